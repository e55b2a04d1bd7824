"""Writing a run's results as its episodes finish."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

from monty_sim.config.loading import dump_config, functions_in, load_config
from monty_sim.config.schema import Config
from monty_sim.config.values import GivenModel
from monty_sim.errors import unknown
from monty_sim.functions.saving import save_functions
from monty_sim.memory.archive import MODEL_FILE
from monty_sim.memory.store import save_model
from monty_sim.results.episode_files import ANSWERS, Entry, EpisodeFiles
from monty_sim.results.folder import INPUT_MODEL, locked, place_to_write, publish, refuse_results
from monty_sim.results.summary import RESULTS_VERSION, RunTally
from monty_sim.results.tables import Row, html_table, read_table
from monty_sim.results.written import UNFINISHED
from monty_sim.storage import write_text

SHOWN_EPISODES = 10  # In a notebook.


@dataclass(frozen=True)
class Results:
    """What a run or a sweep returns. A notebook shows it as tables.

    `summary` is summary.json, and `folder` is None if nothing was written.
    `comparison_table` holds a sweep's comparison as the command prints it: lines of cells, the header first.
    """

    summary: dict[str, Any]
    folder: Path | None
    _read_rows: Callable[[], Iterable[Row]] = field(repr=False)
    comparison_table: list[list[str]] = field(default_factory=list, repr=False)
    _answers: list[Row] = field(default_factory=list, repr=False)  # Where nothing was written.

    @cached_property
    def rows(self) -> list[Row]:
        """The rows of episodes.csv, as dicts."""
        return list(self._read_rows())

    @cached_property
    def answers(self) -> list[Row]:
        """A survey's rows of answers.csv, as dicts."""
        is_written = self.folder and "found_percent" in self.summary and (self.folder / ANSWERS).exists()
        return list(read_table(self.folder / ANSWERS)) if self.folder and is_written else self._answers

    def to_pandas(self, table: str = "episodes") -> Any:
        """Return a pandas DataFrame of the "episodes", of a survey's "answers" or of a sweep's "comparison"."""
        tables = (
            ["episodes"]
            + ["answers"] * ("found_percent" in self.summary)
            + ["comparison"] * ("comparison" in self.summary)
        )
        if table not in tables:
            raise unknown("table", table, tables)
        try:
            import pandas
        except ImportError as error:
            raise ImportError("to_pandas needs pandas; install the pandas extra, or read `rows`") from error
        return pandas.DataFrame(
            self.summary[table] if table == "comparison" else self.rows if table == "episodes" else self.answers
        )

    def __str__(self) -> str:
        """A sweep's comparison, or a run's summary, in columns."""
        lines = self.comparison_table or [[key, str(value)] for key, value in self.summary.items()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def _repr_html_(self) -> str:
        figures = [(key, value) for key, value in self.summary.items() if key != "comparison" and value is not None]
        text = html_table(self.comparison_table) + html_table([("Summary", ""), *figures])
        if rows := list(islice(self._read_rows(), SHOWN_EPISODES)):
            columns = list({column: None for row in rows for column in row})
            text += f"<p>The first {len(rows)} of {self.summary['episodes']} episodes:</p>"
            text += html_table([columns, *(map(row.get, columns) for row in rows)])
        return text


def rows_in(path: Path) -> Callable[[], Iterable[Row]]:
    return partial(read_table, path.absolute())


def _set_inputs_aside(config: Config, folder: Path, place: Path) -> Config:
    """Rename an input model whose name the run's own will take. Return the config that then repeats the run."""
    if (place / MODEL_FILE).exists() and (config.mode == "train" or not config.model):
        (place / MODEL_FILE).replace(place / INPUT_MODEL)
        key = "model" if config.model else "pretraining.settings.model"
        return load_config(config, **{key: folder.resolve() / INPUT_MODEL})
    return config


class Recorder(ExitStack):
    """Gathers rows in a folder or, with none, in memory. `folder` is where files go until the run has finished."""

    def __init__(self, out: str | os.PathLike | None, overwrite: bool) -> None:
        super().__init__()
        self.tally, self._rows, self._answers = RunTally(), list[Row](), list[Row]()
        with ExitStack() as opening:
            self.folder = self._out = None if out is None else opening.enter_context(locked(out))
            if self.folder is not None and not overwrite:
                refuse_results(self.folder)
            self.push(opening.pop_all())

    def begin(self, config: Config, episodes: int, inputs: list[Path], stand_ins: list[str]) -> None:
        self._stand_ins, self._mode = stand_ins, config.mode
        if self._out is not None:
            self.folder = place_to_write(self._out, inputs)
            if self.folder != self._out:
                config = _set_inputs_aside(config, self._out, self.folder)
            if isinstance(config.model, GivenModel) and any(config.model):
                save_model(self.folder, config.model, INPUT_MODEL)
            save_functions(functions_in(config), self.folder)
            plan = {"version": RESULTS_VERSION, "episodes": episodes, "stand_ins": stand_ins}
            write_text(self.folder / UNFINISHED, json.dumps(plan) + "\n")
            write_text(self.folder / "config.yaml", dump_config(config))
            self._files = self.enter_context(EpisodeFiles(self.folder, is_atomic=False))
            self._files.table("episodes.csv")

    def add(self, entry: Entry) -> None:
        self.tally.add(entry.row)
        if self.folder is None:
            self._rows.append(entry.row)
            self._answers += entry.answers
        else:
            self._files.add(entry, self._mode)
            self._files.flush()

    def finish(self, additions: dict[str, Any]) -> Results:
        summary = self.tally.summary() | {"stand_ins": self._stand_ins} | additions
        if self.folder is None or self._out is None:
            return Results(summary, None, self._rows.copy, _answers=self._answers)
        self._files.close()
        is_void = self.tally.failed == self.tally.episodes or summary.get("learned_objects") == 0
        publish(self._out, self.folder, summary, is_void)
        return Results(summary, self._out, rows_in(self._out / "episodes.csv"))
