"""A piece of pretraining that needs no files, and so can be done here or on a cluster's worker."""

import itertools
from collections.abc import Callable, Container, Generator, Sequence
from contextlib import closing
from typing import NamedTuple

from monty_sim.config.schema import Config
from monty_sim.engine.runner import Runner
from monty_sim.errors import InputError
from monty_sim.experiments.tasks.pretrain import Pretrain
from monty_sim.memory.memory import Memory
from monty_sim.objects import WorldObject
from monty_sim.planning.episode import Episode
from monty_sim.planning.setup import Progress, Setup


class Learned(NamedTuple):
    memories: list[Memory]
    faults: dict[str, str]  # What users' functions raised, by object.
    broken: dict[str, str]  # Why objects could not be loaded.

    def check_complete(self, names: Sequence[str], shown: Container[str]) -> None:
        """Only a broken object that will be `shown` may be missing, since its own episodes then fail and say why."""
        causes = self.faults | {name: why for name, why in self.broken.items() if name not in shown}
        for name, cause in causes.items():
            raise InputError(f"pretraining failed on {name}, so the model would be incomplete: {cause}")
        accounted = {*itertools.chain(*self.memories), *self.broken}
        if unseen := [name for name in names if name not in accounted]:
            raise InputError(
                f"pretraining never sensed {', '.join(unseen)}, which therefore cannot be recognised; check its size, "
                "`scale`, and the agent's position in pretraining.settings"
            )


def _learning(task: Pretrain, numbers: Sequence[int]) -> Generator[Episode, None, None]:
    task.load()
    with closing(Runner(task, len(numbers)).run(task.plan.episodes(numbers))) as finished:
        for episode in finished:
            if episode.error is None:
                task.learn(episode)
            yield episode


class PretrainingJob(NamedTuple):
    """Stages that each go through the objects, and add to the model that the last one left."""

    stages: list[Config]
    objects: dict[str, WorldObject]
    model: Sequence[Memory] | None  # To start from.

    def learn(self, progress: Progress, on_object: Callable[[str, Learned], object] | None = None) -> Learned:
        """With `on_object`, the objects of its one stage are learned one after another, and it is told of each."""
        model, faults, count = self.model, dict[str, str](), len(self.objects)
        for index, stage in enumerate(self.stages):
            task = Pretrain(Setup(stage, self.objects, self.objects, model), stage.mode)
            numbers, total = range(len(task.plan)), len(task.plan) * len(self.stages)
            order = sorted(numbers, key=lambda number: number % count) if on_object else numbers
            progress(stage.name, index * len(order), total)
            with closing(_learning(task, order)) as episodes:
                for done, episode in enumerate(episodes, index * len(order) + 1):
                    if episode.error is not None and episode.traceback:
                        faults[episode.object] = episode.error
                    if on_object and episode.epoch == stage.epochs - 1:
                        on_object(episode.object, Learned(list(task.setup.stored_model()), faults, {}))
                    progress(stage.name, done, total)
            model = task.setup.stored_model()
        return Learned(list(task.setup.stored_model()), faults, task.plan.broken)
