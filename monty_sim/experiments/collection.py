"""Monty's class for collecting data."""

from monty_sim.experiments.base import MontyExperiment
from monty_sim.experiments.tasks.collect import Collect


class DataCollectionExperiment(MontyExperiment):
    """Explores, and saves each episode as `episodes/<number>.npz`; docs/formats.md lists its arrays.

    With no folder to write to, the same arrays are in `episode.data["arrays"]` during `post_episode`.
    """

    default_preset = "data_collection"
    _kind, _tasks = "data_collection", {"train": Collect, "eval": Collect}
