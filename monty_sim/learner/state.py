"""The learning modules of a batch of episodes: their arrays, and the room for their hypotheses."""

import mmap
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from monty_kernels.jit.compile import aligned_zeros
from monty_kernels.jit.simd import LANES
from monty_kernels.loop.matching import MOST_HYPOTHESES, MOST_STEPS_WORTH
from monty_kernels.loop.users_update import SPARE
from monty_kernels.match import state
from monty_kernels.match.hypotheses import ROWS
from monty_kernels.match.sampling import UNDEFINED_VARIANTS
from monty_kernels.match.state import BELIEF, MODULE
from monty_sim.errors import InputError
from monty_sim.learner.packing import PackedMemory
from monty_sim.learner.rules import scale_count
from monty_sim.records import as_bytes

STATES = {state.UNDECIDED: None, state.MATCH: "match", state.NO_MATCH: "no_match", state.TIME_OUT: "time_out"}
SPARSE_BYTES = 128 * 2**20  # From this size on, saving memory counts for more than the speed of huge pages.


class TooManyHypotheses(InputError):
    """The settings let one episode's hypotheses grow without bound."""


def _most_added(packed: PackedMemory) -> np.ndarray:
    """For each module and graph, the columns that one step can write."""
    learners = (module.settings.learner for module in packed.network.modules)
    shares = [[each.sampling_multiplier if each.burst_sampling else UNDEFINED_VARIANTS] for each in learners]
    owners = [*range(len(shares)), *(parent for parent, _ in packed.network.links)]
    added = np.zeros_like(packed.graphs["node_count"][: len(shares)])
    by_channel = np.rint(packed.graphs["node_count"] * np.minimum(shares, UNDEFINED_VARIANTS)[owners])
    np.add.at(added, owners, by_channel.astype(np.int64))
    added *= [[scale_count(module.settings.learner) or 1] for module in packed.network.modules]
    may_add = [["add" in module.update_reads] for module in packed.network.modules]
    parents = [
        [bool(module.settings.learner.top_down) * len(packed.network.links) * len(packed.names)]
        for module in packed.network.modules
    ]
    return added + parents + LANES + may_add * (packed.graphs["node_count"][: len(shares)] + SPARE)


def _capacities(columns: np.ndarray) -> np.ndarray:
    """An odd number of whole vectors, so that a table's rows fall into different sets of the cache."""
    return (-(-columns // LANES) | 1) * LANES


def first_capacities(packed: PackedMemory) -> np.ndarray:
    learners = (module.settings.learner for module in packed.network.modules)
    steps = [[min(each.burst_steps, 10) + 2 if each.burst_sampling else 2] for each in learners]
    return _capacities(_most_added(packed) * steps)


class HypothesisBuffer:
    """The tables of one episode's hypotheses, in one buffer. Pages that are never written cost nothing."""

    rows = ROWS  # Of each table, with any to work in.

    def __init__(self, capacities: np.ndarray) -> None:
        self.capacities, self._buffer = capacities, self._allocate(self.rows * int(capacities.sum()))
        self._starts = self.rows * (capacities.cumsum().reshape(capacities.shape) - capacities)

    def _allocate(self, count: int) -> Any:
        """NumPy asks for huge pages, each of which is taken whole at the first write to it."""
        if 4 * count < SPARSE_BYTES:
            return aligned_zeros((count,))
        return np.frombuffer(mmap.mmap(-1, 4 * count, access=mmap.ACCESS_COPY), np.float32)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "addresses"}

    @cached_property
    def addresses(self) -> np.ndarray:
        return self._buffer.ctypes.data + self._buffer.itemsize * self._starts

    def table(self, index: tuple[int, ...]) -> np.ndarray:
        return self._buffer[self._starts[index] :][: ROWS * self.capacities[index]].reshape(ROWS, -1)


class LearningModules:
    """Hypotheses take most of the memory, so a slot is lent room for them only from its first step to its last."""

    def __init__(self, size: int, packed: PackedMemory) -> None:
        self.packed, self._capacities = packed, first_capacities(packed)
        graphs = packed.graphs[: len(packed.memories)]
        self.modules, self.beliefs = np.zeros((size, len(graphs)), MODULE), np.zeros((size, *graphs.shape), BELIEF)
        self._fresh = np.zeros(graphs.shape, BELIEF)
        self._fresh["evidence"], self._fresh["possible"] = -np.inf, graphs["node_count"] > 0
        self._fresh["most_added"] = _most_added(packed)
        self._fresh["is_scaled"] = [[bool(module.settings.learner.scales)] for module in packed.network.modules]
        self._limit = max(MOST_HYPOTHESES, MOST_STEPS_WORTH * int(self._fresh["most_added"].sum()))
        self._lent: dict[int, HypothesisBuffer] = {}
        self._spare: list[HypothesisBuffer] = []
        self.changes = 0  # It grows whenever hypotheses may have changed.
        self.lock = threading.Lock()  # For a learner on its own, which users may step and read from several threads.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"lock": None, "_spare": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.Lock())
        for slot, room in self._lent.items():
            self.beliefs["table"][slot] = room.addresses

    def reset(self, slots: int | np.ndarray) -> None:
        """Start an episode in this slot, or in each of these."""
        for slot in np.ravel(slots).tolist():
            self.release(slot)
        self.changes += 1
        as_bytes(self.modules)[slots], as_bytes(self.beliefs)[slots] = 0, as_bytes(self._fresh[None])[0]
        self.modules["possible_count"][slots] = self._fresh["possible"].sum(axis=1)

    def forget(self, slot: int, target: str) -> None:
        """Leave the graphs that this object went into out of an episode that has just started."""
        beliefs, names = self.beliefs[slot], self.packed.names
        for row, memory in zip(beliefs, self.packed.memories, strict=True):
            row["forgotten"][: len(names)] |= [target in memory.targets.get(name, ()) for name in names]
        beliefs["possible"] &= ~beliefs["forgotten"]
        self.modules["possible_count"][slot] = beliefs["possible"].sum(axis=1)

    def lend(self, slot: int) -> bool:
        """Give the slot room to begin with, and return whether it had none. Threads may do so for different slots."""
        if slot in self._lent:
            return False
        try:
            self._occupy(slot, self._spare.pop())
        except IndexError:
            self._occupy(slot, self._new_room(self._capacities))
        return True

    def note_handover(self, giver: int, taker: int) -> None:
        """A kernel has passed one slot's room on to another."""
        if giver in self._lent:
            self._lent[taker] = self._lent.pop(giver)
            self.changes += 1

    def _new_room(self, capacities: np.ndarray) -> HypothesisBuffer:
        return HypothesisBuffer(capacities)

    def _occupy(self, slot: int, room: HypothesisBuffer) -> None:
        self._lent[slot] = room
        self.beliefs["table"][slot], self.beliefs["capacity"][slot] = room.addresses, room.capacities

    def make_room(self, slot: int) -> None:
        """Make sure that the slot's modules can take another step. Threads may do so for different slots."""
        beliefs = self.beliefs[slot]
        if beliefs["count"].sum() > self._limit:
            self._take_back(slot)
            raise TooManyHypotheses(
                f"the episode holds over {self._limit:,} hypotheses, which is the limit; raise "
                "learner.deletion_trigger_slope, or lower learner.burst_trigger_slope or learner.sampling_multiplier"
            )
        self.lend(slot)
        room, needed = self._lent[slot], beliefs["count"] + beliefs["most_added"]
        if (needed > room.capacities).any():
            larger = self._new_room(np.maximum(room.capacities, _capacities(needed * 3 // 2)))
            for index, count in np.ndenumerate(beliefs["count"]):
                larger.table(index)[:, :count] = room.table(index)[:, :count]
            self._occupy(slot, larger)

    @contextmanager
    def on_host(self, slot: int, indices: Iterable[tuple[int, int]]) -> Iterator[None]:
        """Within this, kernels can reach the tables of these modules and graphs. Without a GPU they always can."""
        yield

    def lack_room(self, slots: np.ndarray) -> np.ndarray:
        counts, added, capacities = (self.beliefs[name][slots] for name in ("count", "most_added", "capacity"))
        return (counts + added > capacities).any(axis=(1, 2)) | (counts.sum(axis=(1, 2)) > self._limit)

    def _take_back(self, slot: int) -> None:
        self.beliefs["table"][slot] = self.beliefs["capacity"][slot] = 0
        self.changes += 1
        self._lent.pop(slot, None)

    def release(self, slot: int) -> None:
        """The slot's hypotheses are gone. What it concluded from them stays."""
        if slot in self._lent:
            room = self._lent[slot]
            self._take_back(slot)
            self._spare.append(room)
