"""Learning modules whose hypotheses live on the GPU."""

from typing import Any

import numpy as np

from monty_kernels.cuda.orders import MATCHING, ORDER, REMOTE, Step, give_orders, take_results, take_votes
from monty_kernels.match.hypotheses import ROWS
from monty_kernels.match.state import BELIEF
from monty_sim import threads
from monty_sim.config.schema import LearnerSettings
from monty_sim.cuda import device as devices
from monty_sim.errors import InputError
from monty_sim.model.atlas import Atlas
from monty_sim.model.minds import Minds, Room, first_capacities
from monty_sim.records import one_record

MIRROR_BYTES = 2_000_000_000  # Of the host's memory that a batch may pin.


def most_slots(atlas: Atlas, settings: LearnerSettings) -> int:
    """How many episodes fit, with half of the GPU's free memory left for tables that grow."""
    capacities, free = first_capacities(atlas, settings), devices.gpu().free_bytes()
    needed = 4 * (ROWS + 1) * int(capacities.sum())
    if needed > free:
        raise InputError(f"one episode needs {needed / 1e9:.1f} GB of the GPU, which has {free / 1e9:.1f} GB free")
    return max(1, min(free // 2 // needed, MIRROR_BYTES // (4 * ROWS * len(capacities) * int(capacities.max()))))


class _DeviceRoom(Room):
    rows = ROWS + 1

    def __init__(self, capacities: np.ndarray) -> None:
        super().__init__(capacities)
        self.mirrors = devices.gpu().shared_zeros((len(capacities), ROWS * int(capacities.max())), np.float32)

    def _allocate(self, shape: tuple[int]) -> Any:
        return devices.gpu().empty(shape, np.float32)

    @property
    def addresses(self) -> np.ndarray:
        return devices.gpu().address(self._buffer) + self._offsets

    def mirror(self, module: int, graph: int) -> np.ndarray:
        return self.mirrors[module, : ROWS * self.capacities[module, graph]].reshape(ROWS, -1)


class DeviceMinds(Minds):
    """All the episodes of a batch hold their hypotheses at once, and are matched together."""

    _room_type = _DeviceRoom

    def __init__(self, size: int, atlas: Atlas, settings: LearnerSettings) -> None:
        super().__init__(size, atlas, settings)
        device, graphs = devices.gpu(), atlas.graphs.copy()
        for index, layout in atlas.layouts.items():
            graphs[index] = devices.on_device(layout).records[0]
        self._graphs = device.upload(graphs)
        self.beliefs, self._remotes = (device.shared_zeros(self.beliefs.shape, kind) for kind in (BELIEF, REMOTE))
        self._orders = device.shared_zeros(self.modules.shape, ORDER)
        self._slots = device.shared_zeros((size,), np.int64)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a learner on the GPU cannot be pickled or copied; its memory can")

    def reset(self, slot: int, forgetting: str | None = None) -> None:
        super().reset(slot, forgetting)
        self._remotes["is_mirrored"][slot] = False

    def _move(self, slot: int, room: Any, larger: Any) -> None:
        super()._move(slot, room, larger)
        for module, graph in np.argwhere(self._remotes["is_mirrored"][slot]):
            larger.mirror(module, graph)[:, : room.capacities[module, graph]] = room.mirror(module, graph)

    def _point_to(self, slot: int, room: Any) -> None:
        self._remotes["table"][slot], self.beliefs["capacity"][slot] = room.addresses, room.capacities
        self.beliefs["table"][slot] = [[mirror.ctypes.data] for mirror in room.mirrors]

    def match(self, slots: np.ndarray, percepts: np.ndarray, streams: np.ndarray, rules: np.ndarray) -> None:
        """What the kernel `match` does, in these slots. The percepts and streams have a row for every slot."""
        device, (modules, graphs) = devices.gpu(), self.atlas.graphs.shape
        state = Step(
            self.modules, self.beliefs, self._remotes, self._orders, percepts, streams, self.atlas.graphs, rules
        )
        shared = {"slots": self._slots, "orders": self._orders, "beliefs": self.beliefs, "remotes": self._remotes}
        addresses = {name: array.ctypes.data for name, array in shared.items()} | {
            "graphs": device.address(self._graphs)
        }
        job = one_record(MATCHING, rules=rules, modules=modules, graph_count=graphs, **addresses)
        self._slots[: len(slots)] = slots

        def run(*kernels: str) -> None:
            for kernel in kernels:
                device.launch(kernel, len(slots) * modules * graphs, job)
            device.launch("mirror", len(slots) * modules, job)
            device.wait()

        give_orders(slots, state)
        run("update")
        threads.spread(lambda share: take_results(share, state), slots, least=32, most=256)
        if modules > 1:
            run("vote", "tally")
        take_votes(slots, state)


def make_minds(device: str, size: int, atlas: Atlas, settings: LearnerSettings) -> Minds:
    return (DeviceMinds if device == "cuda" else Minds)(size, atlas, settings)
