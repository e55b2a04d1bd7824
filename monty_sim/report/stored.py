"""A results folder, read back."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from monty_sim.config.loading import load_config
from monty_sim.config.schema import Config
from monty_sim.errors import InputError
from monty_sim.model.store import MODEL_FILE
from monty_sim.results.tables import Row, read_table

REQUIRED = ("episode", "epoch", "object", "status", "error", "monty_step")


class StoredRun:
    """`objects` and `model` say where those are, if they have moved since."""

    def __init__(self, folder: Path, objects: Sequence[Path] | None = None, model: Path | None = None) -> None:
        self.folder, self.name = folder, folder.resolve().name
        self._moved: dict[str, Any] = {
            key: value for key, value in {"folders": objects, "model": model}.items() if value
        }
        if not (folder / "episodes.csv").is_file():
            raise InputError(f"{folder} holds no results: there is no episodes.csv")
        if missing := [column for column in REQUIRED if column not in next(self.rows(), REQUIRED)]:
            raise InputError(f"{folder / 'episodes.csv'} has no column {missing[0]!r}")

    def rows(self) -> Iterator[Row]:
        return read_table(self.folder / "episodes.csv")

    def source_of(self, number: int) -> tuple[Config, int]:
        """The config that gave this row, and the episode's number under that config."""
        config = load_config(self.folder / "config.yaml", **self._moved)
        if config.mode == "eval" and not config.model and (self.folder / MODEL_FILE).exists():
            config = load_config(config, model=self.folder)
        return config, number
