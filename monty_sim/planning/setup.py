"""What an experiment's tasks share: its settings, its objects and its model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from monty_sim.config.schema import Config
from monty_sim.memory.memory import Memory
from monty_sim.memory.store import load_for_modules
from monty_sim.objects import WorldObject

Progress = Callable[[str, int, int], object]  # (what, done, total)


@dataclass
class Setup:
    config: Config
    objects: dict[str, WorldObject]  # The run's, in order.
    library: Mapping[str, WorldObject]  # What they were chosen from.
    memories: Sequence[Memory] | None = None  # The model as it stands, once it has been given, loaded or learned.
    folder: Path | None = None  # Where files go, while a run writes any.
    progress: Progress = field(default=lambda what, done, total: None)
    keeps_data: bool = False  # Whether a hook may read `episode.data`.

    def stored_model(self) -> Sequence[Memory]:
        """The model; to begin with, the config's or else an empty one."""
        if self.memories is None:
            modules, model = len(self.config.patch_ids), self.config.model
            stored = model and load_for_modules(model, modules, self.config.model_copies)
            self.memories = stored or [Memory({})] * modules
        return self.memories
