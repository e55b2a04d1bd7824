"""The files that grow with each episode, in a run and in a sweep alike."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

from monty_sim.results.tables import Row, Table
from monty_sim.storage import atomic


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

    def add(self, row: Row, montys_rows: Iterable[Row], mode: str, traceback: str | None) -> None:
        self.table("episodes.csv").add(row)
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
