"""A results folder, read back."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from monty_sim.config.loading import load_config
from monty_sim.config.schema import Config
from monty_sim.errors import InputError
from monty_sim.memory.archive import MODEL_FILE
from monty_sim.planning.episode import subjects
from monty_sim.results.episodes import read_episodes
from monty_sim.results.folder import REPLACEMENT
from monty_sim.results.summary import stand_in_notice
from monty_sim.results.tables import Row
from monty_sim.results.written import MANIFEST, SUMMARY, UNFINISHED
from monty_sim.sweeps.journal import JOURNAL, read_journal
from monty_sim.sweeps.manifest import Manifest
from monty_sim.sweeps.outputs import episode_rows


def _differs(figure: Any, stored: Any) -> bool:
    """By more than a spreadsheet's rounding."""
    return isinstance(figure, int | float) and isinstance(stored, int | float) and abs(figure - stored) > 0.01


def _read_object(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot read {path}: {error}") from None


class StoredRun:
    """`folders` and `model` say where the objects and the model are, if they have moved since."""

    def __init__(self, folder: Path, folders: Any = None, model: Any = None) -> None:
        self.folder, self.name = folder, folder.resolve().name
        self._moved = {key: value for key, value in {"folders": folders, "model": model}.items() if value}
        self.manifest = Manifest.read(folder) if (folder / MANIFEST).exists() else None
        if self.manifest is None and not (folder / "episodes.csv").is_file():
            raise InputError(f"{folder} holds no results: there is no episodes.csv")
        self.is_finished = (folder / SUMMARY).exists()

    def rows(self) -> Iterator[Row]:
        """A sweep's come from its journal where it has one, so an unfinished sweep has rows too."""
        if self.manifest is None or not (self.folder / JOURNAL).exists():
            yield from read_episodes(self.folder / "episodes.csv", may_be_cut=not self.is_finished)
        else:
            with read_journal(self.folder) as journal:
                yield from episode_rows(self.manifest, journal)

    def row(self, number: int) -> Row:
        if (found := next((row for row in self.rows() if row["episode"] == number), None)) is None:
            raise InputError(f"{self.folder} has no episode {number}")
        return found

    def notices(self, tallied: dict[str, Any]) -> list[str]:
        """What a reader must know of the figures that were `tallied` from the rows."""
        stored, found = _read_object(self.folder / (SUMMARY if self.is_finished else UNFINISHED)), []
        if self.manifest is not None:
            stored |= {"episodes": self.manifest.starts[-1], "stand_ins": self.manifest.stand_ins}
        kind, planned = "run" if self.manifest is None else "sweep", stored.get("episodes") or self._planned()
        count = f"{tallied['episodes']} of {planned or 'an unknown number of'} episodes"
        if not self.is_finished:
            found.append(f"This {kind} is unfinished: {count}.")
        elif tallied["episodes"] != planned:
            found.append(f"episodes.csv has changed since the {kind}: it holds {count}.")
        elif changed := [key for key, value in tallied.items() if _differs(value, stored.get(key))]:
            found.append(f"episodes.csv has changed since the {kind}: {SUMMARY} gives another {changed[0]}.")
        if (self.folder / REPLACEMENT).exists():
            found.append(f"These are the earlier results. Their replacement in {REPLACEMENT} is unfinished.")
        return found + ([stand_in_notice(stored["stand_ins"])] if stored.get("stand_ins") else [])

    @property
    def variant(self) -> str | None:
        """None if the run's config.yaml can no longer be read."""
        try:
            return self.source_of(0)[0].variant if self.manifest is None else self.manifest.grid.variants
        except InputError:
            return None

    def _planned(self) -> int | None:
        """The episodes that the config lays out."""
        try:
            config = self.source_of(0)[0]
            return config.epochs * (1 if config.experiment == "survey" else len(subjects(config, None)[1]))
        except InputError:
            return None

    def source_of(self, number: int) -> tuple[Config, int]:
        """The config that gave this row, and the episode's number under that config."""
        if self.manifest is not None:
            config, number = self.manifest.source_of(number, self.folder)
        else:
            config = load_config(self.folder / "config.yaml")
            if config.mode == "eval" and not config.model and (self.folder / MODEL_FILE).exists():
                config = load_config(config, model=self.folder)
        return load_config(config, **self._moved).with_given(()), number
