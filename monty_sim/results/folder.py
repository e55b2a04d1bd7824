"""An output folder: one writer at a time, and no results given up before their replacement is whole.

A replacement grows in a folder of its own within the output folder, and moves up once it has its summary.
"""

import itertools
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, SoftFileLease, Timeout

from monty_sim.config.values import GivenModel
from monty_sim.errors import InputError
from monty_sim.results.written import CONFIG, SUMMARY, UNFINISHED, named_as_results, remove_written, written_in
from monty_sim.storage import has_locks, write_text

INPUT_MODEL = GivenModel.FILE
REPLACEMENT, _MOVING_UP = "replacement.partial", "replacement.whole"
LEASE_SECONDS = 10  # Without locks, a holder that has not renewed its claim for this long counts as dead.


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
                lease = SoftFileLease(folder / ".heartbeat", lease_duration=LEASE_SECONDS, timeout=LEASE_SECONDS + 2)
                stack.enter_context(lease)
        except Timeout:
            raise InputError(f"another command is writing to {folder}") from None
        except OSError as error:
            raise InputError(f"cannot write to {folder}: {error.strerror}; choose another --out") from None
        _replace_results(folder)  # A command may have been killed while it did this.
        yield folder


def _results_in(folder: Path) -> list[Path]:
    return named_as_results(folder) + [folder / REPLACEMENT] * (folder / REPLACEMENT).exists()


def refuse_results(folder: Path, advice: str = "choose another --out, or pass --overwrite") -> None:
    if found := _results_in(folder):
        raise InputError(f"{folder} already holds results ({found[0].relative_to(folder).as_posix()}); {advice}")


def _discard_replacement(folder: Path) -> None:
    remove_written(folder / REPLACEMENT)
    with suppress(OSError):  # There is none, or it holds a file of the user's.
        (folder / REPLACEMENT).rmdir()


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def place_to_write(folder: Path, inputs: list[Path]) -> Path:
    """The folder itself or, if it holds results, a place for their replacement, in which `inputs` stay."""
    if not _results_in(folder):
        return folder
    place, read = folder / REPLACEMENT, {_identity(path) for path in inputs if path.exists()}
    kept = [path for path in written_in(folder) + written_in(place) if path.exists() and _identity(path) in read]
    for path in kept:
        if path.parent != folder:
            raise InputError(f"--overwrite would remove {path}, which is an input; choose another --out")
    _discard_replacement(folder)
    for path in named_as_results(place):
        _set_aside(path)
    place.mkdir(exist_ok=True)
    for path in kept:
        shutil.copy2(path, place)
    return place


def publish(folder: Path, place: Path, summary: dict[str, Any], is_void: bool) -> None:
    """Finish the results in `place` with their summary. If they are void, they do not replace those in `folder`."""
    if is_void and place != folder and named_as_results(folder):
        _discard_replacement(folder)
        cause = f"all of this run failed: {error}" if (error := summary["first_error"]) else "nothing came of this run"
        raise InputError(f"the earlier results in {folder} are kept, because {cause}")
    write_text(place / SUMMARY, json.dumps(summary, indent=2) + "\n")
    (place / UNFINISHED).unlink(missing_ok=True)
    _replace_results(folder)


def _set_aside(path: Path) -> None:
    """Give a file of the user's another name, because a result needs this one."""
    prefix = "input" if path.name == CONFIG else "kept"
    names = (f"{prefix}{f'-{number}' * (number > 1)}-{path.name}" for number in itertools.count(1))
    path.rename(next(free for free in map(path.with_name, names) if not os.path.lexists(free)))


def _move(source: Path, target: Path) -> None:
    if source.is_dir() and not source.is_symlink() and target.is_dir():
        for path in sorted(source.iterdir(), key=lambda path: path.name == SUMMARY):
            if (target / path.name).is_symlink():
                _set_aside(target / path.name)
            _move(path, target / path.name)
        source.rmdir()
    else:
        if target.exists():
            _set_aside(target)
        source.replace(target)


def _replace_results(folder: Path) -> None:
    """If a replacement is whole, put it in the place of the results. Cut short, this can be called again."""
    place, moving = folder / REPLACEMENT, folder / _MOVING_UP
    if (place / SUMMARY).exists():
        remove_written(folder)
        place.rename(moving)
    if moving.exists():
        _move(moving, folder)
