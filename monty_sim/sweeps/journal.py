"""journal.sqlite: a sweep's finished episodes. SQLite keeps each exactly once, whenever the process is killed."""

import json
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from monty_sim.results.episode_files import Entry
from monty_sim.storage import has_locks

JOURNAL = "journal.sqlite"
COMMIT_SECONDS = 0.1  # Episodes that finish within this of each other reach the disk together.


class Journal:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._committed = database, time.monotonic()
        database.execute("PRAGMA cache_size = -500")
        database.execute("CREATE TABLE IF NOT EXISTS episodes (number INTEGER PRIMARY KEY, entry TEXT)")
        database.execute("CREATE TABLE IF NOT EXISTS models (name TEXT PRIMARY KEY, digest TEXT)")

    def add(self, first: int, entries: list[str]) -> None:
        """Consecutive episodes, all or none."""
        self._database.executemany("INSERT OR IGNORE INTO episodes VALUES (?, ?)", enumerate(entries, first))

    def commit(self, unless_recent: bool = False) -> None:
        if not unless_recent or time.monotonic() - self._committed > COMMIT_SECONDS:
            self._database.commit()
            self._committed = time.monotonic()

    def gaps(self, total: int) -> list[range]:
        """The numbers below `total` that are missing."""
        gaps, expected = [], 0
        for (number,) in self._database.execute("SELECT number FROM episodes UNION ALL SELECT ? ORDER BY 1", [total]):
            gaps += [range(expected, number)] * (number > expected)
            expected = number + 1
        return gaps

    def entries(self) -> Iterator[tuple[int, Entry]]:
        for number, text in self._database.execute("SELECT number, entry FROM episodes ORDER BY number"):
            yield number, Entry(*json.loads(text))

    def first_digest(self, model: str, digest: str) -> Any:
        """The digest that this model had when it was first used."""
        self._database.execute("INSERT OR IGNORE INTO models VALUES (?, ?)", (model, digest))
        return self._database.execute("SELECT digest FROM models WHERE name = ?", [model]).fetchone()[0]


@contextmanager
def open_journal(folder: Path) -> Iterator[Journal]:
    path = (folder / JOURNAL).absolute()
    address = path if has_locks(folder) else f"{path.as_uri()}?vfs=unix-none"  # SQLite refuses a URI with a host.
    try:
        with closing(sqlite3.connect(address, timeout=60, uri=True)) as database:
            journal = Journal(database)
            try:
                yield journal
            finally:
                journal.commit()
    except sqlite3.Error as error:
        hint = "; the disk may be full" if "I/O" in str(error) else ""
        raise OSError(f"cannot use {folder / JOURNAL}: {error}{hint}") from None


@contextmanager
def read_journal(folder: Path) -> Iterator[Journal]:
    """With no locks, SQLite would undo what a running sweep is writing, so a copy is read."""
    with ExitStack() as stack:
        if not has_locks(folder):
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            for name in (JOURNAL, f"{JOURNAL}-journal"):
                with suppress(FileNotFoundError):
                    shutil.copyfile(folder / name, copy / name)
            folder = copy
        yield stack.enter_context(open_journal(folder))
