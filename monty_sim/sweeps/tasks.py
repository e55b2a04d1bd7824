"""Pieces of a sweep's work, and doing one. This is all that a worker runs."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from monty_sim.config.schema import Config
from monty_sim.experiments.base import entry_of, execute, task_of
from monty_sim.experiments.kinds import is_serial, make_experiment
from monty_sim.memory.memory import Memory
from monty_sim.objects import WorldObject
from monty_sim.planning.episode import Chosen, Episode
from monty_sim.sweeps.manifest import Manifest


class Job(NamedTuple):
    """All that one setting's episodes need."""

    config: Config
    objects: Mapping[str, WorldObject]
    memories: list[Memory] | None


class Chunk(NamedTuple):
    """Consecutive episodes of one run."""

    setting: int
    seed: int
    first: int  # Its number in the sweep.
    episodes: range  # Their numbers in the run.

    @property
    def folder(self) -> Path:
        """For the run's files, within the sweep's folder."""
        return Path("runs", f"{self.setting}-{self.seed}")


class Queue:
    """Cuts tasks from the missing episodes. A run whose episodes build on each other is one task."""

    def __init__(self, manifest: Manifest, gaps: Iterable[range]) -> None:
        self._manifest, self._gaps = manifest, deque(gaps)

    def __bool__(self) -> bool:
        return bool(self._gaps)

    def take(self, most: Callable[[int], int]) -> Chunk:
        """`most(setting)` limits the number of episodes."""
        gap = self._gaps.popleft()
        setting, seed, start = self._manifest.locate(gap.start)
        count = min(len(gap), self._manifest.sizes[setting.index] - start)
        count = count if is_serial(setting.config) else min(count, most(setting.index))
        self._gaps.extendleft([gap[count:]] * (count < len(gap)))
        return Chunk(setting.index, seed, gap.start, range(start, start + count))


def perform(
    job: Job,
    task: Chunk,
    folder: Path,
    emit: Callable[[int, list[str]], Any],
    tidy: Callable[[], Any] = lambda: None,
) -> None:
    """Call `emit(first, entries)` as episodes finish; for a run that trains, once its model is in `folder`.

    `tidy()` is called after each episode, and now and then while the objects are prepared.
    """
    experiment = make_experiment(job.config.model_copy(update={"seed": task.seed}), Chosen(job.objects))
    setup, held = task_of(experiment).setup, list[str]()
    setup.progress = lambda *_: tidy()
    if job.memories is not None:
        setup.memories = job.memories

    def report(episode: Episode) -> None:
        tidy()
        if episode.row.get("file"):
            episode.row["file"] = (task.folder / episode.row["file"]).as_posix()
        entry = entry_of(episode).dumps()
        if job.config.mode == "train":
            held.append(entry)
        else:
            emit(task.first + episode.number - task.episodes.start, [entry])

    execute(experiment, task.episodes, folder / task.folder, report)
    if held:
        task_of(experiment).conclude()
        emit(task.first, held)
