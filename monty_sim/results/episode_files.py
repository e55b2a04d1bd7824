"""The files that grow with each episode, in a run and in a sweep alike."""

import json
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

from monty_sim.results.tables import Row, Table
from monty_sim.storage import atomic

ANSWERS = "answers.csv"


class Entry(NamedTuple):
    """A finished episode, as its run knows it."""

    row: Row
    eval_stats: Sequence[Row]
    traceback: str | None
    answers: Sequence[Row] = ()  # A survey's.

    def dumps(self) -> str:
        return json.dumps(self, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))

    def labelled(self, labels: Row) -> "Entry":
        """With a sweep's columns, which come first in its own rows and last in Monty's."""
        answers = [labels | each | labels for each in self.answers]
        return Entry(labels | self.row | labels, [each | labels for each in self.eval_stats], self.traceback, answers)


class EpisodeFiles(ExitStack):
    """Each file is made when first needed. If `is_atomic`, it takes its name only once all is written."""

    def __init__(self, folder: Path, is_atomic: bool) -> None:
        super().__init__()
        self._tables: dict[str, Table] = {}
        self._path = cache(lambda name: self.enter_context(atomic(folder / name)) if is_atomic else folder / name)

    def table(self, name: str) -> Table:
        if name not in self._tables:
            self._tables[name] = self.enter_context(closing(Table(self._path(name))))
        return self._tables[name]

    def add(self, entry: Entry, mode: str) -> None:
        row, montys_rows, traceback, answers = entry
        self.table("episodes.csv").add(row)
        for each in answers:
            self.table(ANSWERS).add(each)
        for each in montys_rows:
            self.table("eval_stats.csv").add(each)
            if mode == "train":
                self.table("train_stats.csv").add(each)
        if traceback:
            with self._path("tracebacks.txt").open("a", encoding="utf-8") as file:
                file.write(f"Episode {row['episode']}\n{traceback}\n")

    def flush(self) -> None:
        for table in self._tables.values():
            table.flush()
