"""Learning modules whose hypotheses live on the GPU. `monty_kernels/cuda/host.py` describes a step."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from monty_kernels.cuda import host
from monty_kernels.cuda.host import DEVICE_ROWS, MATCHING, MIRRORED_ROWS, PROBE, REMOTE, REQUEST, DeviceStep
from monty_kernels.loop.state import Rules
from monty_kernels.match.state import BELIEF
from monty_sim import threads
from monty_sim.cuda.device import Device, NoMemoryToPin, pinned_size
from monty_sim.errors import InputError
from monty_sim.learner.packing import PackedMemory
from monty_sim.learner.state import HypothesisBuffer, LearningModules, TooManyHypotheses, first_capacities
from monty_sim.records import one_record

MIRROR_BYTES = 2_000_000_000  # Of the host's memory that a batch may pin.


def most_slots(packed: PackedMemory) -> int:
    """How many episodes fit beside the graphs, with half of the GPU's free memory left for tables that grow."""
    device = Device()
    for layout in packed.layouts:
        device.copy_of(layout)
    capacities, free = first_capacities(packed), device.free_bytes()
    needed, pinned = 4 * DEVICE_ROWS * int(capacities.sum()), 4 * MIRRORED_ROWS * len(capacities) * capacities.max()
    if needed > free:
        raise InputError(f"one episode needs {needed / 1e6:,.0f} MB of the GPU, which has {free / 1e6:,.0f} MB free")
    return max(1, min(free // 2 // needed, MIRROR_BYTES // pinned_size(int(pinned))))


def _device_graphs(device: Device, packed: PackedMemory) -> np.ndarray:
    """`packed.graphs` with the GPU's addresses."""
    graphs = packed.graphs.copy()
    for layout in packed.layouts:
        is_its, copy = packed.graphs["nodes"] == layout.records["nodes"][0], device.copy_of(layout)
        for row, field in layout.targets:
            graphs[field][is_its] = copy.records[field][row]
    return graphs


class _DeviceRoom(HypothesisBuffer):
    rows = DEVICE_ROWS

    def __init__(self, device: Device, capacities: np.ndarray) -> None:
        self._device = device
        super().__init__(capacities)
        self.mirrors = device.shared_zeros((len(capacities), MIRRORED_ROWS * int(capacities.max())), np.float32)

    def _allocate(self, count: int) -> Any:
        return self._device.empty((count,), np.float32)

    @cached_property
    def addresses(self) -> np.ndarray:
        return self._device.address(self._buffer) + self._buffer.itemsize * self._starts

    def mirror(self, module: int, graph: int) -> np.ndarray:
        return self.mirrors[module, : MIRRORED_ROWS * self.capacities[module, graph]].reshape(MIRRORED_ROWS, -1)


class DeviceModules(LearningModules):
    """All the episodes of a batch hold their hypotheses at once, and are matched together."""

    def __init__(self, size: int, packed: PackedMemory, rules: Rules) -> None:
        super().__init__(size, packed)
        self.device = device = Device()
        self._rules, graphs = rules, _device_graphs(device, packed)
        self._uploaded = {"graphs": device.upload(graphs), "rules": device.upload(rules.matching)}
        self.beliefs, self._remotes = (device.shared_zeros(self.beliefs.shape, kind) for kind in (BELIEF, REMOTE))
        self._requests = device.shared_zeros(self.modules.shape, REQUEST)
        self._probes = device.shared_zeros((size, len(packed.graphs)), PROBE)

    def _new_room(self, capacities: np.ndarray) -> HypothesisBuffer:
        return _DeviceRoom(self.device, capacities)

    def make_room(self, slot: int) -> None:
        try:
            with self.device.current():
                super().make_room(slot)
        except MemoryError as error:
            if not self._spare:
                self._take_back(slot)
                memory = "the memory that the host can pin" if isinstance(error, NoMemoryToPin) else "the GPU's memory"
                raise TooManyHypotheses(f"the hypotheses have outgrown {memory}; lower batch_size") from None
            self._spare.clear()
            self.make_room(slot)

    def _occupy(self, slot: int, room: Any) -> None:
        earlier: Any = self._lent.get(slot)
        if earlier is None:
            self._remotes["is_mirrored"][slot] = False
        for module, graph in np.argwhere(self._remotes["is_mirrored"][slot]):
            room.mirror(module, graph)[:, : earlier.capacities[module, graph]] = earlier.mirror(module, graph)
        self._lent[slot] = room
        self._remotes["table"][slot], self.beliefs["capacity"][slot] = room.addresses, room.capacities
        self.beliefs["table"][slot] = [[mirror.ctypes.data] for mirror in room.mirrors]

    @contextmanager
    def on_host(self, slot: int, indices: Iterable[tuple[int, int]]) -> Iterator[None]:
        """Tables that are not mirrored are copied. One that becomes the most likely takes over the mirror."""
        room: Any = self._lent.get(slot)
        is_mirrored, copies = self._remotes["is_mirrored"][slot], {}
        for index in (each for each in indices if room and not is_mirrored[each]):
            table = room.table(index)[:MIRRORED_ROWS]
            is_held = self.beliefs["count"][slot][index]
            copies[index] = self.device.download(table) if is_held else np.empty(table.shape, np.float32)
            self.beliefs["table"][slot][index] = copies[index].ctypes.data
        try:
            yield
        finally:
            for (module, graph), copy in copies.items():
                self.beliefs["table"][slot, module, graph] = room.mirrors[module].ctypes.data
                if self.modules["mlh_graph"][slot, module] == graph:
                    room.mirror(module, graph)[:] = copy
                    is_mirrored[module] = np.arange(is_mirrored.shape[1]) == graph

    def match(self, slots: np.ndarray, percepts: np.ndarray, progress: np.ndarray) -> Iterator[Any]:
        """What the kernel `match` does, in these slots. Yields each event that must be waited for before going on.

        The percepts and the progress have a row for every slot.
        """
        device, rules, (_, modules, graphs) = self.device, self._rules, self.beliefs.shape
        listed = device.shared_zeros(slots.shape, np.int64)
        listed[:] = slots
        shared = {"beliefs": self.beliefs, "remotes": self._remotes, "requests": self._requests, "probes": self._probes}
        addresses = {name: array.ctypes.data for name, array in (shared | {"slots": listed}).items()}
        addresses |= {name: device.address(array) for name, array in self._uploaded.items()}
        job = one_record(MATCHING, modules=modules, channels=len(self.packed.graphs), graph_count=graphs, **addresses)
        arrays = shared | {"modules": self.modules, "percepts": percepts, "progress": progress}
        state = DeviceStep(**arrays, graphs=self.packed.graphs, rules=rules.matching, features=rules.features)

        def launch(*kernels: str) -> Any:
            for kernel in kernels:
                device.launch(kernel, len(slots) * modules * graphs, job)
            device.launch("mirror", len(slots) * modules, job)
            return device.event()

        threads.spread(lambda share: host.begin_updates(share, state), slots, least=32, most=64)
        yield launch("update")
        threads.spread(lambda share: host.finish_updates(share, state), slots, least=8, most=64)
        if rules.matching["voters"].any():
            yield launch("vote", "tally")
        host.finish_votes(slots, state)
