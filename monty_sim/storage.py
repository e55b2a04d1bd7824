"""Where caches live, how JSON is read, and how files are written so that none is ever half there."""

import errno
import filecmp
import json
import os
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from monty_kernels.jit.cache import cache_root
from monty_sim.errors import InputError

__all__ = ["atomic", "cache_root", "has_locks", "read_json", "write_text"]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp{path.suffix}")
    try:
        yield temporary
        try:
            os.replace(temporary, path)
        except PermissionError:  # Windows replaces no file that is open or mapped. Its content may be right already.
            if not (path.is_file() and filecmp.cmp(temporary, path, shallow=False)):
                raise
    finally:
        temporary.unlink(missing_ok=True)


def has_locks(folder: Path) -> bool:
    """False where the file system refuses locks, as Lustre and NFS do when mounted without them."""
    if sys.platform != "win32":
        import fcntl

        try:
            with tempfile.TemporaryFile(dir=folder) as file:
                for lock in (fcntl.flock, fcntl.lockf):  # The kinds that filelock and SQLite take.
                    lock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)
    return True


def read_json(path: Path, kind: type = dict) -> Any:
    """Return the content of a user's JSON file, which must be of this `kind`: dict or list."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, kind):
        raise InputError(f"{path} must hold a JSON {'object' if kind is dict else 'list'}")
    return content


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
