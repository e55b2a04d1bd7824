"""Running the paper's presets at a chosen size. Each is stored as a sweep of one setting, and resumed as one."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from monty_sim.config.loading import load_config
from monty_sim.config.presets import DISTINCT, SIMILAR, YCB_77
from monty_sim.errors import InputError, first_few
from monty_sim.experiments.base import execute, task_of
from monty_sim.experiments.kinds import make_experiment
from monty_sim.objects import ObjectLibrary
from monty_sim.paper.migration import earlier_rows
from monty_sim.planning.episode import Episode, choose_objects
from monty_sim.planning.inputs import stand_ins
from monty_sim.planning.setup import Progress
from monty_sim.results.summary import RunTally
from monty_sim.results.tables import Row
from monty_sim.results.written import MANIFEST
from monty_sim.sweeps.comparison import wilson
from monty_sim.sweeps.grid import Grid
from monty_sim.sweeps.journal import Entry, open_journal
from monty_sim.sweeps.manifest import Manifest
from monty_sim.sweeps.preparation import Preparation

QUICK_EPISODES = 20
PLAIN = "recognition"  # The experiment of a run that measures nothing further.


class Run(NamedTuple):
    """The sampled episodes of one of the paper's runs."""

    name: str
    rows: list[Row]
    planned: int  # The episodes of the whole run.
    in_memory: int  # Objects.

    def values(self, column: str) -> list[float]:
        return [row[column] for row in self.rows if row.get(column) is not None]

    def mean(self, column: str) -> float | None:
        return float(np.mean(values)) if (values := self.values(column)) else None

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

    def run(self, preset: str, experiment: str | type = PLAIN, suffix: str = "", **settings: Any) -> Run:
        """Run those of the sampled episodes that the folder lacks."""
        name, settings = preset + suffix, {"objects": self.objects} | settings
        config = load_config(preset, name=name, experiment=experiment, folders=self._folders, **settings)
        shown, learned = config.objects or [], config.pretraining.objects or config.objects or []
        folder, numbers = self._out / "rows" / name, sorted(sample(len(shown), config.epochs, self._limit))
        digests = [self._library[each].mesh.digest for each in (*shown, *learned)]
        earlier = earlier_rows(folder.with_suffix(".json"), config, digests)
        manifest = Preparation(Grid({name: config}, {}), self._library).manifest()
        if (folder / MANIFEST).exists():
            manifest.check_resumes(Manifest.read(folder), folder)
        manifest.write(folder)
        with open_journal(folder) as journal:

            def keep(episode: Episode) -> None:
                journal.add(episode.number, [Entry(episode.row, [], episode.traceback).dumps()])
                journal.commit()
                self._progress(name, missing.index(episode.number) + 1, len(missing))

            for number, row in earlier.items():
                journal.add(number, [Entry(row, [], None).dumps()])
            if missing := sorted(set(numbers) - dict(journal.entries()).keys()):
                running = make_experiment(config, self._library)
                task_of(running).setup.progress = self._progress
                execute(running, missing, None, keep)
            entries = dict(journal.entries())
        return Run(name, [entries[number].row for number in numbers], manifest.sizes[0], len(learned))
