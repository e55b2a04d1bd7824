"""Monty's classes for recognising objects."""

from collections.abc import Mapping, Sequence
from typing import Any

from monty_sim.config.loading import Source
from monty_sim.errors import InputError
from monty_sim.experiments.base import MontyExperiment
from monty_sim.experiments.pretrained import warn_of_idle_pretraining
from monty_sim.experiments.tasks.recognise import Evaluate, Generalise, LearnUnlabelled, Recognise
from monty_sim.experiments.tasks.survey import Survey
from monty_sim.experiments.tasks.swap import Swap
from monty_sim.memory.graph import Graph
from monty_sim.memory.memory import Memory
from monty_sim.objects import WorldObject


class MontyObjectRecognitionExperiment(MontyExperiment):
    """Evaluates a model or, in train mode, learns without labels, one episode after another.

    `memories`, one for each learning module, replace the config's model.
    """

    default_preset = "recognise"
    _kind, _tasks = "recognition", {"train": LearnUnlabelled, "eval": Evaluate}
    _task: Recognise

    def __init__(
        self,
        config: Source | None = None,
        /,
        *,
        library: Mapping[str, WorldObject] | None = None,
        memories: Sequence[Mapping[str, Graph]] | None = None,
        **overrides: Any,
    ) -> None:
        super().__init__(config, library=library, **overrides)
        modules = len(self.config.patch_ids)
        if memories is not None and len(memories) * self.config.model_copies == modules:
            memories = [*memories] * self.config.model_copies
        if memories is not None and len(memories) != modules:
            raise InputError(f"this run has {modules} learning module(s), not {len(memories)}")
        if memories is not None:
            self._task.setup.memories = [each if isinstance(each, Memory) else Memory(each) for each in memories]
        elif not self.config.model and self.config.mode == "eval":
            warn_of_idle_pretraining(self.config)

    @property
    def memories(self) -> list[Memory]:
        """Each learning module's memory as it stands. An evaluation with no model pretrains one."""
        return list(self._task.memories())


class MontyGeneralizationExperiment(MontyObjectRecognitionExperiment):
    """Recognition in which each episode's target is missing from every learning module's memory."""

    _kind, _tasks = "generalization", {"train": Generalise, "eval": Generalise}


class SurveyExperiment(MontyObjectRecognitionExperiment):
    """Each episode is a scene, in which the agent finds, names and places as many objects as it can."""

    default_preset = "survey"
    _kind, _tasks = "survey", {"train": Survey, "eval": Survey}


class ObjectSwappingExperiment(MontyObjectRecognitionExperiment):
    """Recognition in which one object follows another, and the learner and the policy are never reset."""

    default_preset = "unsupervised_inference_distinctobj_dist_agent"
    _kind, _tasks = "swapping", {"train": Swap, "eval": Swap}
