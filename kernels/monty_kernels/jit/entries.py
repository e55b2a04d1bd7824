"""Compiled kernels on disk, in place of numba's own cache, which aborts on a damaged file.

An entry is one file, named after all that its code depends on, the processor included. So there is no index for two
machines to disagree about. An entry that fails its checksum, or cannot be read or written, only costs a compilation.
"""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

SEAL = hashlib.sha256().digest_size

# The types that the loop passes to each part in parts.py, by its name. They must outlive the process with it.
NOTED_TYPES: dict[str, tuple[Any, ...]] = {}


def name_of(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__name__}"


class Entries(NullCache):
    """One function's compilations. `folder` already stands for its source."""

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        self._name, self._folder = name_of(function), folder

    @property
    def cache_path(self) -> str:
        return str(self._folder)

    def has_any(self) -> bool:
        return any(self._folder.glob(f"{self._name}-*.nbc"))

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = str(signature), codegen.magic_tuple(), numba.__version__, sys.implementation.cache_tag
        return self._folder / f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.nbc"

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        context.refresh()
        try:
            content = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        if hashlib.sha256(content[SEAL:]).digest() != content[:SEAL]:
            return None
        reduced, noted = pickle.loads(content[SEAL:])
        NOTED_TYPES.update(noted)
        return CompileResult._rebuild(context, *reduced)

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        if result.library.has_dynamic_globals:  # Addresses that hold in this process alone.
            return
        called = {each.name for each in result.library._final_module.global_variables}
        noted = {name: kinds for name, kinds in NOTED_TYPES.items() if name in called}
        content, temporary = dumps((result._reduce(), noted)), self._folder / f"{uuid.uuid4().hex}.tmp"
        with suppress(OSError):
            try:
                temporary.write_bytes(hashlib.sha256(content).digest() + content)
                os.replace(temporary, self._path(signature, result.codegen))
            finally:
                temporary.unlink(missing_ok=True)
