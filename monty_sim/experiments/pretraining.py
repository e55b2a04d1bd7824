"""Monty's class for learning with labels."""

from monty_sim.experiments.base import MontyExperiment
from monty_sim.experiments.pretrained import PretrainStage
from monty_sim.memory.memory import Memory


class MontySupervisedObjectPretrainingExperiment(MontyExperiment):
    """Explores each object at known poses, and learns one graph for it in each learning module."""

    default_preset = "learn"
    _kind, _tasks = "pretraining", {"train": PretrainStage, "eval": PretrainStage}

    @property
    def memories(self) -> list[Memory]:
        """What each learning module has learned so far."""
        return list(self._task.setup.stored_model())
