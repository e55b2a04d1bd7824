"""Monty's data folder, and fetching the YCB objects into it."""

import os
import shutil
import tarfile
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from filelock import FileLock, Timeout

from monty_sim.errors import InputError
from monty_sim.objects.folders.layouts import MESH
from monty_sim.objects.folders.metadata import HABITAT_SUFFIX
from monty_sim.storage import has_locks

YCB_URL = "https://tbp-data-public-5e789bd48e75350c.s3.us-east-2.amazonaws.com/tbp.monty/ycb_objects_1.0.tgz"
MAX_UNPACKED_BYTES = 50 * 10**9


def data_folder() -> Path:
    return Path(os.environ.get("MONTY_DATA") or "~/tbp/data").expanduser()


def ycb_folder(simulator: str = "mujoco") -> Path:
    return data_folder() / simulator / "objects" / "ycb"


def default_folders() -> list[Path]:
    """The first of Monty's YCB folders that holds objects, if any does."""
    patterns = (f"*/{MESH}", f"*{HABITAT_SUFFIX}", f"configs/*{HABITAT_SUFFIX}")
    folders = (ycb_folder("mujoco"), ycb_folder("habitat"))
    return [folder for folder in folders if any(any(folder.glob(pattern)) for pattern in patterns)][:1]


class _ProgressBar:
    """A progress bar as Pooch drives one."""

    def __init__(self, show: Callable[[str, int, int], object]) -> None:
        self.show, self.done, self.total = show, 0, 0

    def update(self, count: int) -> None:
        self.done += count
        self.show("kB downloaded", min(self.done, self.total or self.done) // 1000, (self.total or self.done) // 1000)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        pass


def _download(url: str, sha256: str | None, work: Path, progress: Callable[[str, int, int], object]) -> str:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(progressbar=_ProgressBar(progress), chunk_size=2**16)
    try:
        return pooch.retrieve(url, sha256, "archive", work, downloader=downloader)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot download {url}: {' '.join(str(error).split())}") from None


def _unpack(archive: str, target: Path) -> Path:
    """Return the folder, at whatever depth, that holds the objects."""
    try:
        with tarfile.open(archive) as opened:
            if sum(member.size for member in opened) > MAX_UNPACKED_BYTES:
                raise InputError(f"the archive unpacks to over {MAX_UNPACKED_BYTES // 10**9} GB")
            opened.extractall(target, filter="data")
    except tarfile.FilterError as error:
        raise InputError(f"the archive would write outside its folder: {error}") from None
    except (tarfile.TarError, EOFError, zlib.error):
        raise InputError("the download is truncated, or no tar archive") from None
    mesh = next(target.glob(f"**/*/{MESH}"), None)
    if mesh is None:
        raise InputError(f"the archive holds no object with a {MESH}")
    return mesh.parents[1]


def fetch(url: str, folder: Path, sha256: str | None, progress: Callable[[str, int, int], object]) -> int:
    """Add the archive's objects that `folder` lacks, each whole or not at all. Return how many."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    work = folder.with_name(f".{folder.name}.download")
    try:
        lock = FileLock(f"{work}.lock", timeout=0).acquire() if has_locks(folder.parent) else nullcontext()
    except Timeout:
        raise InputError(f"another command is downloading to {folder}") from None
    with lock:
        shutil.rmtree(work, ignore_errors=True)  # Left by one that was killed.
        try:
            unpacked = _unpack(_download(url, sha256, work, progress), work / "unpacked")
            new = [path for path in unpacked.iterdir() if not (folder / path.name).exists()]
            count = sum((path / MESH).exists() for path in new)
            moves = {path: folder / path.name for path in new} if folder.exists() else {unpacked: folder}
            for source, target in moves.items():
                source.rename(target)
            return count
        finally:
            shutil.rmtree(work, ignore_errors=True)
