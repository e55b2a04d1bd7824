"""An output folder: one writer at a time, and no results given up before their replacement is whole.

A replacement grows in a folder of its own within the output folder, and moves up once it has its summary.
"""

import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from monty_sim.config.values import GivenModel
from monty_sim.errors import InputError
from monty_sim.functions.saving import SAVED
from monty_sim.storage import has_locks

SUMMARY = "summary.json"  # It marks finished results, so it is the first to go and the last to come.
UNFINISHED = "unfinished.json"  # What a run knows of its summary at the start.
INPUT_MODEL = GivenModel.FILE
REPLACEMENT, _MOVING_UP = "replacement.partial", "replacement.whole"

RESULT_NAMES = (
    *("config.yaml", "episodes.csv", SUMMARY, UNFINISHED, "eval_stats.csv", "train_stats.csv", "tracebacks.txt"),
    *("model.npz", INPUT_MODEL, "profile.prof", "live.png", "episodes", SAVED),
    *("comparison.csv", "journal.sqlite", "journal.sqlite-journal"),
    *("recognitions.csv", "true-instances.csv", "bop-results.csv", "pose-pictures"),
)
SWEEP_NAMES = ("runs", "models", "sweep.json")  # Common words, so they are ours only beside the last.


@contextmanager
def locked(out: str | os.PathLike) -> Iterator[Path]:
    """Make the folder and hold its lock. The system frees the lock when a process dies."""
    folder = Path(out).expanduser()
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if has_locks(folder):
                stack.enter_context(FileLock(folder / ".lock", timeout=0))
            else:
                warnings.warn(
                    f"the file system of {folder} has no locks, so nothing keeps a second command out", stacklevel=1
                )
        except Timeout:
            raise InputError(f"another command is writing to {folder}") from None
        except OSError as error:
            raise InputError(f"cannot write to {folder}: {error.strerror}; choose another --out") from None
        replace_results(folder)  # A command may have been killed while it did this.
        yield folder


def results_in(folder: Path) -> list[Path]:
    names = (*RESULT_NAMES, REPLACEMENT, *SWEEP_NAMES * (folder / SWEEP_NAMES[-1]).exists())
    return [folder / name for name in names if (folder / name).exists()]


def refuse_results(folder: Path, advice: str = "choose another --out, or pass --overwrite") -> None:
    if found := results_in(folder):
        raise InputError(f"{folder} already holds results ({found[0].name}); {advice}")


def remove_temporaries(folder: Path) -> None:
    """Delete the half-written files that a killed command left. Only the lock's holder may."""
    for pattern in ("", "models/*/", "runs/*/", "runs/*/episodes/"):
        for path in folder.glob(f"{pattern}.{'[0-9a-f]' * 32}.tmp*"):
            path.unlink()


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)


def place_to_write(folder: Path, inputs: list[Path]) -> Path:
    """The folder itself or, if it holds results, a place for their replacement, in which `inputs` stay."""
    if not (earlier := results_in(folder)):
        return folder
    for result in filter(Path.is_dir, earlier):
        for path in inputs:
            if path.exists() and path.resolve().is_relative_to(result.resolve()):
                raise InputError(f"--overwrite would remove {path}, which is an input; choose another --out")
    _remove(place := folder / REPLACEMENT)
    place.mkdir()
    for result in filter(Path.is_file, earlier):
        if any(path.exists() and path.samefile(result) for path in inputs):
            shutil.copy2(result, place)
    return place


def replace_results(folder: Path) -> None:
    """If a replacement is whole, put it in the place of the results. Cut short, this can be called again."""
    place, moving = folder / REPLACEMENT, folder / _MOVING_UP
    if (place / SUMMARY).exists():
        _remove(folder / SUMMARY)
        for path in results_in(folder):
            if path != place and not (path.is_file() and (place / path.name).is_file()):
                _remove(path)
        place.rename(moving)
    if moving.exists():
        for path in sorted(moving.iterdir(), key=lambda path: path.name == SUMMARY):
            path.replace(folder / path.name)
        moving.rmdir()
