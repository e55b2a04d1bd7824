"""Where compiled kernels are kept. Imports no numba, so that it is cheap to ask."""

import functools
import hashlib
import os
from pathlib import Path

import platformdirs


def cache_root() -> Path:
    """The folder for everything that can be made again: kernels, meshes and pretrained models."""
    return Path(os.environ.get("MONTY_SIM_CACHE") or platformdirs.user_cache_dir("monty-sim"))


@functools.cache
def source_hash(folder: Path = Path(__file__).parents[1]) -> str:
    """A digest of all Python source below `folder`, which is the same on every system and with Windows line ends."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*.py"), key=lambda path: path.parts):  # Windows paths ignore case.
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:16]


@functools.cache
def kernel_folder() -> Path | None:
    """The cache folder for today's kernel sources, or None where it cannot be written.

    numba notices edits only to a kernel's own file and ignores NUMBA_BOUNDSCHECK, so both name the folder.
    """
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or cache_root() / "kernels")
    folder = root / f"{source_hash()}-{os.environ.get('NUMBA_BOUNDSCHECK', '0')}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None
