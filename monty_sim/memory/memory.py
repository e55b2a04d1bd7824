"""A learning module's memory of graphs."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from monty_sim.errors import InputError, unknown
from monty_sim.memory import archive
from monty_sim.memory.graph import Graph
from monty_sim.world.values import whole_number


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
        modules = archive.read(path)
        return Memory(*modules[whole_number("module", module, 0, len(modules) - 1)])

    def save(self, path: str | os.PathLike) -> None:
        """Write this memory into a folder, as a model of one learning module."""
        archive.write(path, [(self, self.targets)])

    def __getitem__(self, name: str) -> Graph:
        if name not in self._graphs:
            raise unknown("object", name, self._graphs)
        return self._graphs[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self._graphs.get(name, default)

    def __contains__(self, name: object) -> bool:
        return name in self._graphs

    def __iter__(self) -> Iterator[str]:
        return iter(self._graphs)

    def __len__(self) -> int:
        return len(self._graphs)

    def __repr__(self) -> str:
        return f"<Memory of {len(self)} graphs>"
