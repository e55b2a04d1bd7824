"""Writing a run's results as its episodes finish."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from monty_sim.config.loading import dump_config
from monty_sim.config.schema import Config
from monty_sim.results.folder import locked, refuse_results, remove_results
from monty_sim.results.summary import Tally
from monty_sim.results.tables import Row, Table, read_table
from monty_sim.storage import write_text

if TYPE_CHECKING:
    from monty_sim.experiments.episode import Episode


@dataclass(frozen=True)
class Results:
    """`summary` is summary.json, and `rows` is episodes.csv. `folder` is None if nothing was written."""

    summary: dict[str, Any]
    folder: Path | None
    _read_rows: Callable[[], Iterable[Row]] = field(repr=False)

    @cached_property
    def rows(self) -> list[Row]:
        return list(self._read_rows())


def rows_in(path: Path) -> Callable[[], Iterable[Row]]:
    return partial(read_table, path.absolute())


class Recorder(ExitStack):
    """Gathers rows in a folder or, with none, in memory."""

    def __init__(self, out: str | os.PathLike | None, overwrite: bool) -> None:
        super().__init__()
        self.tally, self._rows = Tally(), list[Row]()
        self._tables: dict[str, Table] = {}
        with ExitStack() as opening:
            self.folder = None if out is None else opening.enter_context(locked(out))
            if self.folder is not None and not overwrite:
                refuse_results(self.folder)
            self.push(opening.pop_all())

    def begin(self, config: Config) -> None:
        """Only now, when the run is sure to start, are earlier results given up."""
        if self.folder is not None:
            remove_results(self.folder)
            write_text(self.folder / "config.yaml", dump_config(config))
            self._table("episodes.csv")

    def add(self, episode: "Episode") -> None:
        self.tally.add(episode.row)
        if self.folder is None:
            self._rows.append(episode.row)
            return
        self._table("episodes.csv").add(episode.row)
        for row in episode.data.get("eval_stats", ()):
            self._table("eval_stats.csv").add(row)
        if episode.traceback:
            with (self.folder / "tracebacks.txt").open("a", encoding="utf-8") as file:
                file.write(f"Episode {episode.number}\n{episode.traceback}\n")

    def finish(self, additions: dict[str, Any]) -> Results:
        summary = self.tally.summary() | additions
        if self.folder is None:
            return Results(summary, None, self._rows.copy)
        for table in self._tables.values():
            table.close()
        write_text(self.folder / "summary.json", json.dumps(summary, indent=2) + "\n")
        return Results(summary, self.folder, rows_in(self.folder / "episodes.csv"))

    def _table(self, name: str) -> Table:
        assert self.folder is not None
        if name not in self._tables:
            self._tables[name] = Table(self.folder / name)
            self.callback(self._tables[name].close)
        return self._tables[name]
