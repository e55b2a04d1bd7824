"""A results folder, read back."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from monty_sim.config.loading import load_config
from monty_sim.config.schema import Config
from monty_sim.errors import InputError
from monty_sim.model.store import MODEL_FILE
from monty_sim.results.tables import Row, read_table
from monty_sim.sweeps.journal import JOURNAL, open_journal
from monty_sim.sweeps.manifest import MANIFEST, Manifest
from monty_sim.sweeps.outputs import episode_rows

REQUIRED = ("episode", "epoch", "object", "status", "error", "monty_step")


class StoredRun:
    """`objects` and `model` say where those are, if they have moved since."""

    def __init__(self, folder: Path, objects: Sequence[Path] | None = None, model: Path | None = None) -> None:
        self.folder, self.name = folder, folder.resolve().name
        self._moved: dict[str, Any] = {
            key: value for key, value in {"folders": objects, "model": model}.items() if value
        }
        self.manifest = Manifest.read(folder) if (folder / MANIFEST).exists() else None
        if self.manifest is None and not (folder / "episodes.csv").is_file():
            raise InputError(f"{folder} holds no results: there is no episodes.csv")
        first = next(self.rows(), REQUIRED)
        if missing := [column for column in REQUIRED if column not in first]:
            raise InputError(f"{folder / 'episodes.csv'} has no column {missing[0]!r}")

    def rows(self) -> Iterator[Row]:
        """A sweep's come from its journal where it has one, so an unfinished sweep has rows too."""
        if self.manifest is None or not (self.folder / JOURNAL).exists():
            yield from read_table(self.folder / "episodes.csv")
        else:
            with open_journal(self.folder) as journal:
                yield from episode_rows(self.manifest, journal)

    def source_of(self, number: int) -> tuple[Config, int]:
        """The config that gave this row, and the episode's number under that config."""
        if self.manifest is not None:
            config, number = self.manifest.source_of(number, self.folder)
        else:
            config = load_config(self.folder / "config.yaml")
            if config.mode == "eval" and not config.model and (self.folder / MODEL_FILE).exists():
                config = load_config(config, model=self.folder)
        return load_config(config, **self._moved), number
