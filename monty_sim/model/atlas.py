"""Memories laid out as the matching kernels read them."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from monty_kernels.compile import aligned_zeros
from monty_kernels.match.index import list_candidates
from monty_kernels.match.state import GRAPH
from monty_kernels.render.cluster import sort_into_blocks
from monty_kernels.simd import LANES, QUAD
from monty_sim import threads
from monty_sim.config.schema import LearnerSettings
from monty_sim.model.memory import Graph, Memory
from monty_sim.records import Layout

CELLS_PER_REACH = 2  # Finer cells list fewer nodes, but the lists then leave the processor's cache.
MOST_CELLS = 128  # Along a graph's longest side.
FAR = 1e9  # Where padding lies.

_layouts: weakref.WeakKeyDictionary[Graph, dict[tuple[float, int], Layout]] = weakref.WeakKeyDictionary()


def _aligned(array: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(array.shape)
    copy[:] = array
    return copy


def _spheres(locations: np.ndarray) -> np.ndarray:
    blocks = np.pad(locations, ((0, -len(locations) % LANES), (0, 0)), "edge").reshape(-1, LANES, 3)
    centres = (blocks.min(axis=1) + blocks.max(axis=1)) / 2
    radii = np.linalg.norm(blocks - centres[:, None], axis=2).max(axis=1) + 1e-5 * locations.max()
    spheres = np.zeros((4, -(-len(blocks) // LANES) * LANES), np.float32)
    spheres[0], spheres[:, : len(blocks)] = FAR, [*centres.T, radii]
    return spheres


def _node_arrays(graph: Graph, order: np.ndarray, locations: np.ndarray) -> dict[str, np.ndarray]:
    padding, vectors = (0, -len(order) % LANES), graph.pose_vectors[order]
    nodes = np.hstack([locations, vectors[:, 0], graph.hsv[order], graph.principal_curvatures_log[order]])
    nodes = np.pad(nodes.T, ((0, 0), padding))
    nodes[:3, len(order) :] = FAR
    poses = aligned_zeros((3, nodes.shape[1], QUAD))
    poses[:, : len(order), :3], poses[:, : len(order), 3] = vectors.swapaxes(0, 1), graph.pose_fully_defined[order]
    return {
        "nodes": _aligned(nodes),
        "poses": poses,
        "spheres": _spheres(locations),
        "numbers": np.pad(order, padding, constant_values=-1),
    }


def _lay_out(graph: Graph, reach: float, neighbors: int) -> Layout:
    order = np.arange(len(graph), dtype=np.int32)
    sort_into_blocks(np.ascontiguousarray(graph.location.T), order)
    stored = graph.location[order].astype(np.float64)
    extent = np.ptp(stored, axis=0) + 2 * reach
    cell_size = max(reach / CELLS_PER_REACH, extent.max() / MOST_CELLS)
    origin = stored.min(axis=0) - reach - cell_size  # A layer of empty cells takes all places outside.
    cells = (np.ceil(extent / cell_size) + 2).astype(int)
    in_cells = np.pad((stored - origin) / cell_size, ((0, 0), (0, 1))).astype(np.float32)
    starts, entries = list_candidates(in_cells, reach / cell_size, neighbors, np.zeros(cells, np.int32))
    longest = np.diff(starts).max()

    arrays = _node_arrays(graph, order, stored - origin)
    arrays |= {"starts": starts, "entries": np.pad(entries, (0, longest + 2 * QUAD))}
    counts = {"node_count": len(graph), "block_count": -(-len(graph) // LANES), "entry_count": len(arrays["entries"])}
    return Layout.of_one(GRAPH, arrays, origin=origin, cell_size=cell_size, cells=cells, longest_list=longest, **counts)


class Atlas:
    """The memories of an agent's modules. `graphs[module, i]` is the GRAPH of `names[i]`, or padding."""

    def __init__(self, memories: Sequence[Memory], settings: LearnerSettings) -> None:
        self.memories, self.names = list(memories), list(dict.fromkeys(name for memory in memories for name in memory))
        self._settings, key = settings, (settings.max_match_distance, settings.neighbors)
        every = [graph for memory in memories for graph in memory.values()]
        self._held: dict[Graph, Any] = {graph: _layouts.get(graph, {}).get(key) for graph in every}
        new = [graph for graph, layout in self._held.items() if layout is None]

        def lay_out(share: np.ndarray) -> None:
            for graph in (new[index] for index in share):
                _layouts.pop(graph, None)  # Only the last layout is cached, so that a sweep's memory stays level.
                self._held[graph] = layout = _lay_out(graph, *key)
                _layouts[graph] = {key: layout}

        lay_out(np.arange(min(len(new), 1)))  # Compile on this thread.
        threads.spread(lay_out, np.arange(1, len(new)), least=4, most=4)
        self.graphs = np.zeros((len(memories), max(1, len(self.names))), GRAPH)
        for row, memory in zip(self.graphs, memories, strict=True):
            for index, name in enumerate(self.names):
                if name in memory:
                    row[index] = self._held[memory[name]].records[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Atlas, (self.memories, self._settings)  # Addresses must not travel.
