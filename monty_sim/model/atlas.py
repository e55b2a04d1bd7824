"""Memories laid out as the matching kernels read them."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from monty_kernels.compile import aligned_zeros
from monty_kernels.match.index import list_blocks
from monty_kernels.match.state import FEATURE_COUNT, GRAPH, NODE_BLOCK
from monty_kernels.render.cluster import sort_into_blocks
from monty_kernels.simd import LANES
from monty_sim import threads
from monty_sim.model.memory import Graph, Memory

MOST_CELLS = 128  # Along a graph's longest side.
FAR = 1e9  # Where padding lies.


@dataclass(frozen=True)
class _Layout:
    record: np.ndarray  # One GRAPH.
    arrays: dict[str, np.ndarray]  # What its addresses point to.


_layouts: weakref.WeakKeyDictionary[Graph, dict[float, _Layout]] = weakref.WeakKeyDictionary()


def _blocks(graph: Graph, order: np.ndarray, locations: np.ndarray) -> np.ndarray:
    vectors, count = graph.pose_vectors[order], -(-len(graph) // LANES)
    lanes = np.zeros((count * LANES, NODE_BLOCK // LANES), np.float32)
    lanes[: len(graph)] = np.column_stack([locations, vectors.reshape(-1, 9), graph.pose_fully_defined[order]])
    lanes[len(graph) :, :3] = FAR
    blocks = aligned_zeros((count, NODE_BLOCK // LANES, LANES))
    blocks[:] = lanes.reshape(count, LANES, -1).transpose(0, 2, 1)
    return blocks


def _cell_lists(in_cells: np.ndarray, reach: float, cells: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    counts = np.zeros(cells, np.int32)
    list_blocks(in_cells, reach, np.full(cells, -1, np.int32), counts, np.empty(0, np.int32))
    starts = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    entries = np.zeros(starts[-1] + LANES, np.int32)
    list_blocks(in_cells, reach, np.full(cells, -1, np.int32), starts[:-1].reshape(cells).copy(), entries)
    return starts, entries


def _lay_out(graph: Graph, reach: float) -> _Layout:
    order = np.arange(len(graph), dtype=np.int32)
    sort_into_blocks(np.ascontiguousarray(graph.location.T), order)
    stored = graph.location[order].astype(np.float64)
    extent = np.ptp(stored, axis=0) + 2 * reach
    cell_size = max(reach / 2, extent.max() / MOST_CELLS)
    origin = stored.min(axis=0) - reach - cell_size  # A layer of empty cells takes all places outside.
    cells = tuple((np.ceil(extent / cell_size) + 2).astype(int).tolist())
    starts, entries = _cell_lists((stored - origin) / cell_size, reach / cell_size + 1e-3, cells)

    arrays = {"blocks": _blocks(graph, order, stored - origin), "starts": starts, "entries": entries}
    arrays["numbers"] = np.pad(order, (0, -len(order) % LANES), constant_values=-1)
    arrays["features"] = aligned_zeros((FEATURE_COUNT, len(arrays["numbers"])))
    arrays["features"][:, : len(graph)] = np.hstack([graph.hsv, graph.principal_curvatures_log])[order].T
    record = np.zeros(1, GRAPH)
    record["node_count"], record["block_count"] = len(graph), len(arrays["blocks"])
    record["origin"], record["cell_size"], record["cells"] = origin, cell_size, cells
    record["longest_list"], record["entry_count"] = np.diff(starts).max(), len(entries)
    for name, array in arrays.items():
        record[name] = array.ctypes.data
    return _Layout(record, arrays)


class Atlas:
    """The memories of an agent's modules. `graphs[module, i]` is the GRAPH of `names[i]`, or padding."""

    def __init__(self, memories: Sequence[Memory], reach: float) -> None:
        self.memories, self.names = list(memories), list(dict.fromkeys(name for memory in memories for name in memory))
        self._reach = reach
        every = [graph for memory in memories for graph in memory.values()]
        new = [graph for graph in every if reach not in _layouts.setdefault(graph, {})]

        def lay_out(share: np.ndarray) -> None:
            for graph in (new[index] for index in share):
                _layouts[graph].setdefault(reach, _lay_out(graph, reach))

        lay_out(np.arange(min(len(new), 1)))  # Compile on this thread.
        threads.spread(lay_out, np.arange(1, len(new)), least=4, most=4)
        self.graphs = np.zeros((len(memories), max(1, len(self.names))), GRAPH)
        for row, memory in zip(self.graphs, memories, strict=True):
            for index, name in enumerate(self.names):
                if name in memory:
                    row[index] = _layouts[memory[name]][reach].record[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Atlas, (self.memories, self._reach)  # Addresses must not travel.
