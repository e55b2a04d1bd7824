"""Running the paper's presets at a chosen size. Each finished episode is stored, and never run again."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from monty_sim.config.loading import dump_settings, load_config
from monty_sim.config.presets import DISTINCT, SIMILAR, YCB_77
from monty_sim.errors import InputError, first_few
from monty_sim.objects import ObjectLibrary
from monty_sim.paper.measures import Measured
from monty_sim.planning.episode import choose_objects
from monty_sim.planning.inputs import stand_ins
from monty_sim.planning.setup import Progress
from monty_sim.results.summary import RunTally
from monty_sim.results.tables import Row
from monty_sim.storage import write_text
from monty_sim.sweeps.comparison import wilson

QUICK_EPISODES = 20


class Run(NamedTuple):
    name: str
    rows: list[Row]
    planned: int  # The episodes of the whole run.
    in_memory: int  # Objects.

    def mean(self, column: str) -> float | None:
        values = [row[column] for row in self.rows if row.get(column) is not None]
        return float(np.mean(values)) if values else None

    @property
    def summary(self) -> Row:
        tally = RunTally()
        for row in self.rows:
            tally.add(row)
        found, steps = tally.summary(), [row["monty_matching_step"] or 0 for row in self.rows]
        low, high = wilson(found["correct_percent"], len(self.rows))
        return {
            "run": self.name,
            "objects_in_memory": self.in_memory,
            "episodes": len(self.rows),
            "planned_episodes": self.planned,
            "failed_episodes": found["failed_episodes"],
            "correct_percent": found["correct_percent"],
            "correct_percent_low": max(low, 0),
            "correct_percent_high": min(high, 100),
            "median_matching_steps": float(np.median(steps)),
            "mean_rotation_error_degrees": found["mean_rotation_error_degrees"],
            "median_rotation_error_degrees": found["median_rotation_error_degrees"],
            "mean_hypothesis_updates": self.mean("hypothesis_updates"),
            "mean_flops": self.mean("flops"),
        }


def sample(objects: int, epochs: int, count: int | None) -> list[int]:
    """Episodes spread over the objects and the rotations. A larger sample holds every smaller one."""
    order, places = np.random.default_rng(0).permutation(objects), range(objects * epochs)[:count]
    return [(k // objects + k % objects) % epochs * objects + int(order[k % objects]) for k in places]


class Study:
    """`episodes` limits each run; by default to 20, or not at all if `is_full`."""

    def __init__(
        self, out: Path, folders: Sequence[str | os.PathLike], is_full: bool, episodes: int | None, progress: Progress
    ) -> None:
        self._out, self._library, self._progress, self._is_full = out, ObjectLibrary(*folders), progress, is_full
        self._folders, self._limit = list(folders), episodes or (None if is_full else QUICK_EPISODES)
        names, own = YCB_77 if is_full else DISTINCT, self._library.folder_names
        if own and (missing := [name for name in names if name not in own]):
            raise InputError(f"the folders lack the paper's {first_few(missing)}; `monty-sim fetch` downloads them")
        asked = load_config(objects=names, folders=self._folders)
        self.objects = list(choose_objects(asked, self._library))
        self.stand_ins = stand_ins(asked, self.objects, self._library)

    def similar(self) -> dict[str, Any]:
        """The settings for figure 4's targets. Where the scans of the similar objects are absent, the others serve."""
        targets = SIMILAR if all(name in self._library for name in SIMILAR) else self.objects[: len(SIMILAR)]
        return {"objects": targets, "pretraining.objects": self.objects if self._is_full else targets}

    def run(self, preset: str, kind: type[Measured] = Measured, suffix: str = "", **settings: Any) -> Run:
        name = preset + suffix
        config = load_config(preset, name=name, folders=self._folders, **{"objects": self.objects} | settings)
        shown, learned = config.objects or [], config.pretraining.objects or config.objects or []
        digests = [self._library[each].mesh.digest for each in (*shown, *learned)]
        stored = dump_settings(config)
        stored.update(folders=None, version=1)  # As the keys of earlier rows were taken.
        del stored["learner"]["rename_by_views"], stored["fixes"]["whole_view"]
        key = hashlib.sha256(json.dumps([stored, digests]).encode()).hexdigest()
        path, numbers = self._out / "rows" / f"{name}.json", sample(len(shown), config.epochs, self._limit)
        rows = _stored_rows(path, key)

        def keep(row: Row) -> None:
            rows[row["episode"]] = row
            write_text(path, json.dumps({"key": key, "rows": list(rows.values())}, default=lambda value: value.item()))

        if missing := [number for number in numbers if number not in rows]:
            experiment = kind(config, library=self._library)
            experiment.keep = keep  # type: ignore[method-assign]
            experiment.run(episodes=missing, progress=self._progress)
        return Run(name, [rows[each] for each in sorted(numbers)], len(shown) * config.epochs, len(learned))


def _stored_rows(path: Path, key: str) -> dict[int, Row]:
    if not path.exists():
        return {}
    try:
        stored = json.loads(path.read_bytes())
        stored_key, rows = stored["key"], {row["episode"]: row for row in stored["rows"]}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged; delete it to run its episodes again") from None
    if stored_key != key:
        raise InputError(f"{path} was made with other objects or settings; choose another --out")
    return rows
