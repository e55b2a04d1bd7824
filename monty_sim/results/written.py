"""Telling the files that monty-sim wrote in an output folder from the user's."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

SUMMARY = "summary.json"  # It marks finished results, so it is the first to go and the last to come.
UNFINISHED = "unfinished.json"  # What a run knows of its summary at the start.
CONFIG, MANIFEST = "config.yaml", "sweep.json"
_EPISODES, _BOP = "episodes.csv", "bop-results.csv"
_MARKS = (_EPISODES, CONFIG, UNFINISHED, MANIFEST, _BOP)  # By these we know what wrote a folder.

# The paths that each command writes. A group holds what the results' own lists call the file.
_MODELS = r"(?:input-)?model\.npz"
_ARRAYS = r"episodes/\d{6,}\.(?:npz|pt)"
_SHARED = rf"{_MODELS}|{SUMMARY}|(?:episodes|eval_stats|train_stats)\.csv|tracebacks\.txt|(answers)\.csv"
_SAVED = r"saved-functions/(\w+-[0-9a-f]{10})\.py"
_RUN = rf"{_SHARED}|{_SAVED}|{CONFIG}|{UNFINISHED}|profile\.prof|live\.png|(episodes/\d{{6,}})\.(?:npz|pt)"
_SWEEP = (
    rf"{_SHARED}|{_SAVED}|{MANIFEST}|comparison\.csv|journal\.sqlite(?:-journal)?"
    rf"|models/([0-9a-f]{{16}})/model\.npz|runs/\d+-\d+/(?:model\.npz|{_ARRAYS})"
)
_FOR_BOP = r"monty-sim(?:-true-masks)?_[A-Za-z0-9]+(?:-[A-Za-z0-9]+){1,2}\.csv"
_FRAMES = (
    rf"{_MODELS}|{SUMMARY}|{_BOP}|({_FOR_BOP})|(?:recognitions|true-instances)\.csv"
    r"|pose-pictures/\d{6,}_\d{6,}\.png"
)
_LISTED = r"episodes/\d{6,}|\w+-[0-9a-f]{10}(?=\.py:)|(?<=\")[0-9a-f]{16}(?=\")"
_SUBFOLDERS = "runs/*/episodes runs/* runs models/* models episodes saved-functions pose-pictures"  # Inner ones first.


def _folders(folder: Path) -> list[Path]:
    found = (path for pattern in _SUBFOLDERS.split() for path in folder.glob(pattern))
    return [path for path in (*found, folder) if path.is_dir()]


def _matches(folder: Path, pattern: str, follow_links: bool = False) -> Iterator[tuple[Path, re.Match[str]]]:
    for inner in _folders(folder):
        if follow_links or inner.resolve() == folder.resolve() / inner.relative_to(folder):
            for path in sorted(inner.iterdir()):
                if match := re.fullmatch(pattern, path.relative_to(folder).as_posix()):
                    yield path, match


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def _has_our_config(folder: Path) -> bool:
    """A run writes the version first, every section, and no comment."""
    text = _text(folder / CONFIG)
    return text.startswith("version:") and "\nlimits:" in text and "\ncollection:" in text and "# " not in text


def _paths_of_its_writer(folder: Path) -> str:
    if re.match(r'\{\s*"version": \d+,\s*"presets"', _text(folder / MANIFEST)):
        return _SWEEP
    has_summary = '"failed_episodes"' in _text(folder / SUMMARY)
    if has_summary or (folder / UNFINISHED).exists() or (_has_our_config(folder) and (folder / _EPISODES).exists()):
        return _RUN
    has_frames = (folder / _BOP).is_file() and _text(folder / _BOP)[:9] in ("scene_id,", "")  # Empty after a kill.
    return _FRAMES if has_frames else _MODELS


def named_as_results(folder: Path) -> list[Path]:
    """What a command could write over, whoever wrote it."""
    return [path for path, _ in _matches(folder, f"{_RUN}|{_SWEEP}|{_FRAMES}", follow_links=True)][::-1]


def written_in(folder: Path) -> list[Path]:
    """Our files, in an order in which to remove them: whichever are left can still be told for ours."""
    is_finished, found = (folder / SUMMARY).exists(), []
    lists = [CONFIG, MANIFEST] + [_EPISODES] * (folder / "episodes").exists()
    listed = {name for file in lists for name in re.findall(_LISTED, _text(folder / file))}
    listed.update(re.findall(f'(?<="bop_file": "){_FOR_BOP}', _text(folder / SUMMARY)))
    listed.update(["answers"] * ('"found_percent"' in _text(folder / SUMMARY)))  # Only a survey writes that name.
    for path, match in _matches(folder, _paths_of_its_writer(folder)):
        is_unlisted = is_finished and match.lastindex and match[match.lastindex] not in listed
        if not (is_unlisted or path.is_dir() or (path.name == CONFIG and not _has_our_config(folder))):
            found.append(path)
    return sorted(found, key=lambda path: (path.name != SUMMARY, path.name in _MARKS))


def remove_temporaries(folder: Path) -> None:
    """Delete the half-written files that a killed command left. Only the lock's holder may."""
    for path, _ in _matches(folder, r"(?:.*/)?\.[0-9a-f]{32}\.tmp(?:\.\w+)?"):
        path.unlink()


def remove_written(folder: Path) -> None:
    """Remove our files, and the subfolders that this leaves empty."""
    written = written_in(folder)
    remove_temporaries(folder)
    for path in written:
        path.unlink()
    emptied = {folder / parent for path in written for parent in path.relative_to(folder).parents[:-1]}
    for inner in sorted(emptied, reverse=True):
        with suppress(OSError):  # It holds a file of the user's.
            inner.rmdir()
