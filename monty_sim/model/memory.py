"""Graphs, and a learning module's memory of them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from monty_sim.errors import InputError, unknown
from monty_sim.world.values import assign, check_array, whole_number

MAX_NODES = 1_000_000  # In one graph.

# What a percept and a node both hold, with the shape of each.
FIELDS: dict[str, tuple[int, ...]] = {
    "location": (3,),
    "pose_vectors": (3, 3),
    "pose_fully_defined": (),
    "hsv": (3,),
    "principal_curvatures_log": (2,),
}


def checked_field(owner: str, name: str, value: Any, leading: tuple[int, ...]) -> np.ndarray:
    """One of `FIELDS` as finite float64 of its shape. Pose vectors may come flat, as Monty stores them."""
    shape = (*leading, *FIELDS[name])
    try:
        array = np.array(value, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{owner}'s {name} must be numbers of shape {shape}") from None
    if array.shape not in (shape, (*leading, int(np.prod(FIELDS[name])))):
        raise InputError(f"{owner}'s {name} must have shape {shape}, not {array.shape}")
    check_array(f"{owner}'s {name}", array)
    return array.reshape(shape)


@dataclass(frozen=True, eq=False)
class Graph:
    """An object as nodes: read-only float32 arrays with a leading node axis, shaped as a percept's fields."""

    location: np.ndarray
    pose_vectors: np.ndarray
    pose_fully_defined: np.ndarray
    hsv: np.ndarray
    principal_curvatures_log: np.ndarray

    def __post_init__(self) -> None:
        count = len(self.location) if hasattr(self.location, "__len__") else 0
        if not 0 < count <= MAX_NODES:
            raise InputError(f"a graph needs from 1 to {MAX_NODES:,} nodes, not {count:,}")
        for name in FIELDS:
            array = checked_field("a graph", name, getattr(self, name), (count,))
            array = array != 0 if name == "pose_fully_defined" else array.astype(np.float32)
            array.flags.writeable = False
            assign(self, **{name: array})

    def __len__(self) -> int:
        return len(self.location)

    def __repr__(self) -> str:
        return f"<Graph of {len(self)} nodes>"


class Memory(Mapping[str, Graph]):
    """One learning module's graphs by name. `targets` names the objects that went into each; by default itself."""

    def __init__(self, graphs: Mapping[str, Graph], targets: Mapping[str, Iterable[str]] | None = None) -> None:
        self._graphs = dict(graphs)
        for name, graph in self._graphs.items():
            if not (isinstance(name, str) and isinstance(graph, Graph)):
                raise InputError(f"a memory maps names to Graph values, not {name!r} to a {type(graph).__name__}")
        self.targets = {name: tuple((targets or {}).get(name, (name,))) for name in self._graphs}

    @staticmethod
    def load(path: str | os.PathLike, module: int = 0) -> "Memory":
        """One learning module's memory, from a model's folder."""
        from monty_sim.model.store import load_model

        memories = load_model(path)
        return memories[whole_number("module", module, 0, len(memories) - 1)]

    def save(self, path: str | os.PathLike) -> None:
        """Write this memory into a folder, as a model of one learning module."""
        from monty_sim.model.store import save_model

        save_model(path, [self])

    def __getitem__(self, name: str) -> Graph:
        if name not in self._graphs:
            raise unknown("object", name, self._graphs)
        return self._graphs[name]

    def __contains__(self, name: object) -> bool:
        return name in self._graphs

    def __iter__(self) -> Iterator[str]:
        return iter(self._graphs)

    def __len__(self) -> int:
        return len(self._graphs)

    def __repr__(self) -> str:
        return f"<Memory of {len(self)} graphs>"
