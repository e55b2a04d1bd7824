"""The files that a mesh is made from."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from monty_sim.errors import InputError
from monty_sim.objects.mesh import Mesh


class Sources:
    """A reader's way to its files. It notes what was read, so that the cache knows when that changes."""

    def __init__(self) -> None:
        self.digests: dict[str, str | None] = {}  # By path; None for a file that was looked for and absent.
        self.warnings: list[str] = []

    def read(self, path: Path) -> bytes | None:
        """The file's content, or None if there is no such file."""
        try:
            content = path.read_bytes() if os.path.isfile(path) else None
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        self.digests[str(path)] = None if content is None else hashlib.sha256(content).hexdigest()
        return content

    def warn(self, message: str) -> None:
        """Note a warning, to be shown whenever the mesh is loaded."""
        if message not in self.warnings:
            self.warnings.append(message)


Reader = Callable[[Path, Sources], Mesh]
