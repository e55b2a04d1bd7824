"""The files that a mesh is made from."""

import hashlib
import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from monty_sim.errors import InputError
from monty_sim.storage import read_json

# Where else a named file may lie. The last is where Google Scanned Objects keep their textures.
NEARBY = ("textures", "../textures", "../materials/textures")


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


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

    def read_json(self, path: Path) -> dict[str, Any]:
        """Return the object in a JSON file, or an empty one if there is no such file."""
        return {} if self.read(path) is None else read_json(path)

    def find(self, folder: Path, name: str) -> tuple[Path, bytes] | None:
        """The file that a mesh names. Exporters leave other machines' paths, and Windows ignores case."""
        written = PurePosixPath(name.strip().strip('"').replace("\\", "/"))
        for path in (folder / written, folder / written.name):
            if (content := self.read(path)) is not None:
                return path, content
        for path in (path for parent in (folder / written.parent, folder) for path in sorted(parent.glob("*"))):
            if _plain(path.name) == _plain(written.name) and (content := self.read(path)) is not None:
                return path, content
        for path in (folder / nearby / written.name for nearby in NEARBY):
            if (content := self.read(path)) is not None:
                return path, content
        return None

    def warn(self, message: str) -> None:
        """Note a warning, to be shown whenever the mesh is loaded."""
        if message not in self.warnings:
            self.warnings.append(message)

    def lacks(self, path: Path, what: str, has_other_colors: bool = False) -> None:
        """A file names another that is missing. Unless the colours can be had elsewhere, the mesh is refused."""
        message = f"names the {what}, which is missing"
        if not has_other_colors:
            raise InputError(f"{path.name} {message}; supply it, or remove its name to do without its colours")
        self.warn(f"{path} {message}")

    def leave_out(self, path: Path, what: Iterable[str]) -> None:
        """Warn of whatever a file holds that cannot be drawn."""
        if names := ", ".join(dict.fromkeys(what)):
            self.warn(f"{path}: cannot show {names}")
