"""An output folder: one writer at a time, and no results overwritten unasked."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from monty_sim.errors import InputError

RESULT_NAMES = (
    *("config.yaml", "episodes.csv", "summary.json", "eval_stats.csv", "model.npz", "tracebacks.txt", "profile.prof"),
    *("live.png", "episodes", "comparison.csv", "journal.sqlite", "journal.sqlite-journal"),
)
SWEEP_NAMES = ("runs", "models", "sweep.json")  # Common words, so they are ours only beside the last.


@contextmanager
def locked(out: str | os.PathLike) -> Iterator[Path]:
    """Make the folder and hold its lock. The system frees the lock when a process dies."""
    folder = Path(out).expanduser()
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"another command is writing to {folder}") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; choose another --out") from None
    try:
        yield folder
    finally:
        lock.release()


def results_in(folder: Path) -> list[Path]:
    names = RESULT_NAMES + SWEEP_NAMES * (folder / SWEEP_NAMES[-1]).exists()
    return [folder / name for name in names if (folder / name).exists()]


def refuse_results(folder: Path, advice: str = "choose another --out, or pass --overwrite") -> None:
    if found := results_in(folder):
        raise InputError(f"{folder} already holds results ({found[0].name}); {advice}")


def remove_temporaries(folder: Path) -> None:
    """Delete the half-written files that a killed command left. Only the lock's holder may."""
    for pattern in ("", "models/*/", "runs/*/", "runs/*/episodes/"):
        for path in folder.glob(f"{pattern}.{'[0-9a-f]' * 32}.tmp*"):
            path.unlink()


def remove_results(folder: Path) -> None:
    """Delete results, and nothing else that the folder holds."""
    for path in results_in(folder):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
