"""From a config to the experiment that it names."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from monty_sim.config.classes import class_path, find_class, is_users
from monty_sim.config.loading import Source, load_config
from monty_sim.config.presets import DEFAULT
from monty_sim.config.schema import Config
from monty_sim.errors import InputError, unknown
from monty_sim.experiments.base import MontyExperiment
from monty_sim.experiments.collection import DataCollectionExperiment
from monty_sim.experiments.pretraining import MontySupervisedObjectPretrainingExperiment
from monty_sim.experiments.profiling import ProfileExperimentMixin
from monty_sim.experiments.recognition import (
    MontyGeneralizationExperiment,
    MontyObjectRecognitionExperiment,
    ObjectSwappingExperiment,
    SurveyExperiment,
)
from monty_sim.objects import WorldObject
from monty_sim.planning.setup import Progress
from monty_sim.results.recorder import Results

_CLASSES: list[type[MontyExperiment]] = [
    DataCollectionExperiment,
    MontySupervisedObjectPretrainingExperiment,
    MontyObjectRecognitionExperiment,
    MontyGeneralizationExperiment,
    ObjectSwappingExperiment,
    SurveyExperiment,
]
KINDS = {kind._kind: kind for kind in _CLASSES}


def experiment_class(config: Config) -> type[MontyExperiment]:
    if not is_users(config.experiment) and config.experiment not in KINDS:
        raise unknown("experiment", config.experiment, KINDS)
    kind = find_class(config.experiment) if is_users(config.experiment) else KINDS[str(config.experiment)]
    if not (isinstance(kind, type) and issubclass(kind, MontyExperiment)):
        raise InputError(f"{class_path(config.experiment)} is not a subclass of MontyExperiment")
    if config.profile and not issubclass(kind, ProfileExperimentMixin):
        kind = type(kind.__name__, (ProfileExperimentMixin, kind), {"__module__": kind.__module__})
    return kind


def is_serial(config: Config) -> bool:
    """Whether the run's episodes build on each other."""
    return config.mode == "train" or issubclass(experiment_class(config), ObjectSwappingExperiment)


def make_experiment(config: Config, library: Mapping[str, WorldObject] | None = None) -> MontyExperiment:
    return experiment_class(config)(config, library=library)


def run(
    config: Source = DEFAULT,
    /,
    *,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    episodes: Iterable[int] | None = None,
    library: Mapping[str, WorldObject] | None = None,
    progress: Progress | None = None,
    **overrides: Any,
) -> Results:
    """The twin of `monty-sim run`: run a preset or a config, with overrides such as `epochs=2`."""
    experiment = make_experiment(load_config(config, **overrides), library)
    return experiment.run(out, overwrite=overwrite, episodes=episodes, progress=progress)
