"""A memory that grows from what its own learning module concluded."""

import itertools
from dataclasses import replace

import numpy as np

from monty_kernels.match.state import MATCH, NO_MATCH
from monty_sim.learner.network import LoadedModule
from monty_sim.memory.graph import Sensing, fields_of
from monty_sim.memory.grid import VoxelGrid, grid_of, updated
from monty_sim.memory.memory import Memory
from monty_sim.memory.supervised import moved
from monty_sim.world.values import Vec


class GrowingMemory:
    """A new graph gets `home` as its origin, though its own frame is only that in which it was first seen."""

    def __init__(self, memory: Memory, module: LoadedModule, sensing: Sensing, by_visits: bool, home: Vec) -> None:
        self.memory, self._by_visits, self._home = memory, by_visits, home
        self._settings, self._table, self._sensing = module.settings.learning, module.table, sensing
        self._grids: dict[str, VoxelGrid | None] = {}

    def learn(self, percepts: np.ndarray, module: np.void, names: list[str], target: str) -> None:
        """Store an episode's named percepts as the last state of the MODULE, whose graphs have `names`, says.

        `target` is only noted, for scoring.
        """
        if module["state"] == MATCH:
            name = names[module["detected_graph"]]
            percepts = moved(percepts, module["detected_rotation"], module["detected_at"], module["detected_location"])
            if name not in self._grids:
                self._grids[name] = grid_of(self.memory[name], self._settings)
            if self._grids[name] is None:
                return
        elif module["state"] == NO_MATCH and len(percepts):
            fresh = (f"new_object{number}" for number in itertools.count(len(self.memory)))
            name = next(name for name in fresh if name not in self.memory)
        else:
            return
        grid = self._grids[name] = updated(
            self._grids.get(name), fields_of(percepts, self._table), self._settings, self._by_visits, self._table
        )
        if grid is not None:
            targets = self.memory.targets | {name: sorted({*self.memory.targets.get(name, ()), target})}
            origin = self.memory[name].origin if name in self.memory else self._home
            graph = replace(grid.graph(self._settings.max_nodes, self._table, origin), sensing=self._sensing)
            self.memory = Memory({**self.memory, name: graph}, targets)
