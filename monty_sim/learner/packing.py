"""Memories laid out as the matching kernels read them."""

import itertools
import math
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from monty_kernels.jit.compile import aligned_zeros
from monty_kernels.jit.simd import LANES, QUAD
from monty_kernels.match.glance import BEARINGS, OUTLINES
from monty_kernels.match.index import list_candidates
from monty_kernels.match.shortlist import SAMPLE
from monty_kernels.match.state import FEATURES, GRAPH
from monty_kernels.match.surfaces import DETAIL, LOOK, MOST_POINTS, SAMPLE_ROWS, SKIN, TO_CHROMA
from monty_kernels.match.views import DARK
from monty_kernels.render.cluster import sort_into_blocks
from monty_sim import threads
from monty_sim.features import BUILT_IN, OBJECT_ID, object_id
from monty_sim.learner.compatibility import check_model
from monty_sim.learner.network import Network, message_features
from monty_sim.memory.graph import Graph, fields_of
from monty_sim.memory.memory import Memory
from monty_sim.memory.skin_layout import skin_layout
from monty_sim.records import Layout
from monty_sim.world.values import Vec

CELLS_PER_REACH = 2  # Finer cells list fewer nodes, but the lists then leave the processor's cache.
MOST_CELLS = 128  # Along a graph's longest side.
# A skin's grid has so many cells, or more where they would be coarser than the graph's own. One check at the end needs
# fine cells to tell near twins apart. Repeated checks add up their leads, and need cells that stay in the cache.
FINE_CELLS, COARSE_CELLS = 2**16, 2**13
ROUND = 0.06  # The most by which the radius of a ball varies.
FAR = 1e9  # Where padding lies.
WHOLE = 0.6  # Of a parent's nodes. A child's object that it has stored near more of them is no mere part.


class Use(NamedTuple):
    """What a graph's layout depends on."""

    reach: float
    neighbors: int
    features: tuple[str, ...]  # In the order of its channel's table.
    skin_cells: int = 0  # 0 unless poses are refined, or checked against views.
    bounds: tuple[Vec, Vec] | None = None  # Of all its object's channels, where there are several.


_layouts: weakref.WeakKeyDictionary[Graph, dict[Use, Layout]] = weakref.WeakKeyDictionary()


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


def _skin(graph: Graph, order: np.ndarray, locations: np.ndarray, reach: float, cells: int) -> Layout:
    """Lanes are in order of place, so steps of the golden ratio through them spread any first few evenly."""
    stride = next(each for each in itertools.count(int(0.618 * len(order)) + 1) if math.gcd(each, len(order)) == 1)
    lanes = np.arange(min(len(order) + -len(order) % LANES, MOST_POINTS)) * stride % len(order)
    hue, saturation, value = graph.hsv[order[lanes]].T[..., None]
    sixths = ([5, 3, 1] + 6 * hue) % 6
    rgb = value * (1 - saturation * np.minimum(sixths, 4 - sixths).clip(0, 1))
    brightest = np.maximum(rgb.max(axis=1, keepdims=True), 0) + DARK
    sample = np.zeros((len(lanes), SAMPLE_ROWS), np.float32)
    looks = rgb @ TO_CHROMA / brightest, np.log(brightest)
    sample[:, : LOOK + DETAIL] = np.hstack([locations[lanes], graph.pose_vectors[order[lanes], 0], *looks])
    sides = np.maximum(extent := np.ptp(locations, axis=0), extent.max() / 32 or reach)
    cell_size = max(min((sides.prod() / cells) ** (1 / 3), reach / 2), sides.max() / MOST_CELLS)
    return skin_layout(sample, cell_size, 1, reach)


def _outlines(locations: np.ndarray) -> np.ndarray:
    """From sides that a golden spiral spreads over half a sphere."""
    heights, turns = (np.arange(OUTLINES) + 0.5) / OUTLINES, np.arange(OUTLINES) * np.pi * (3 - 5**0.5)
    level = np.column_stack([np.cos(turns), np.sin(turns), 0 * turns])
    steep = np.cross(level, [0, 0, 1]) * heights[:, None] + np.sqrt(1 - heights**2)[:, None] * [0, 0, 1]
    bearings = np.arange(BEARINGS)[:, None, None] * np.pi / BEARINGS
    ways = (np.cos(bearings) * level + np.sin(bearings) * steep).astype(np.float32)
    widths = np.ptp(ways @ locations[:: -(-len(locations) // 1024)].T.astype(np.float32), axis=2)
    return np.array([widths.max(axis=0), widths.min(axis=0)])


def _node_arrays(graph: Graph, order: np.ndarray, locations: np.ndarray, use: Use) -> dict[str, np.ndarray]:
    padding, vectors = (0, -len(order) % LANES), graph.pose_vectors[order]
    nodes = np.column_stack([locations, vectors[:, 0], *(fields_of(graph)[name][order] for name in use.features)])
    nodes = np.pad(nodes.T, ((0, 0), padding))
    nodes[:3, len(order) :] = FAR
    poses = aligned_zeros((3, nodes.shape[1], QUAD))
    poses[:, : len(order), :3], poses[:, : len(order), 3] = vectors.swapaxes(0, 1), graph.pose_fully_defined[order]
    return {
        "nodes": _aligned(nodes),
        "poses": poses,
        "sample": _aligned(nodes[FEATURES:, np.arange(SAMPLE) * len(order) // SAMPLE]),
        "spheres": _spheres(locations),
        "numbers": np.pad(order, padding, constant_values=-1),
    }


def _principal_frame(locations: np.ndarray, reach: float) -> dict[str, Any]:
    """Nodes crowd where the colour varies, so each counts by the share of its cell that it stands for."""
    _, cell, crowd = np.unique(locations // reach @ [1, 2**12, 2**24], return_inverse=True, return_counts=True)
    axes = np.linalg.eigh(np.cov(locations.T, bias=True, aweights=1 / crowd[cell]))[1].T
    along = locations @ axes.T
    centre = (along.min(axis=0) + along.max(axis=0)) / 2 @ axes
    radii = np.linalg.norm(locations - centre, axis=1)
    return {"centre": centre, "axes": axes, "is_round": radii.std() < ROUND * radii.mean()}


def _lay_out(graph: Graph, use: Use) -> Layout:
    (reach, neighbors, _, skin_cells, bounds), order = use, np.arange(len(graph), dtype=np.int32)
    sort_into_blocks(np.ascontiguousarray(graph.location.T), order)
    stored = graph.location[order].astype(np.float64)
    low, high = (stored.min(axis=0), stored.max(axis=0)) if bounds is None else np.array(bounds)
    extent = high - low + 2 * reach
    cell_size = max(reach / CELLS_PER_REACH, extent.max() / MOST_CELLS)
    origin = low - reach - cell_size  # A layer of empty cells takes all places outside.
    cells = (np.ceil(extent / cell_size) + 2).astype(int)
    in_cells = np.pad((stored - origin) / cell_size, ((0, 0), (0, 1))).astype(np.float32)
    starts, entries = list_candidates(in_cells, reach / cell_size, neighbors, np.zeros(cells, np.int32))
    longest = np.diff(starts).max()

    arrays: dict[str, Any] = _node_arrays(graph, order, stored - origin, use)
    arrays["outlines"] = _outlines(stored) if skin_cells else np.zeros(1)
    arrays["skin"] = _skin(graph, order, stored - origin, reach, skin_cells) if skin_cells else np.zeros(1, SKIN)
    arrays |= {"starts": np.pad(starts, (0, QUAD - 1)), "entries": np.pad(entries, (0, longest + 2 * QUAD))}
    counts = {"node_count": len(graph), "block_count": -(-len(graph) // LANES), "entry_count": len(arrays["entries"])}
    counts["object_id"] = counts["is_redundant"] = 0  # A graph knows neither its name nor its parent.
    counts["feature_count"] = len(arrays["nodes"]) - FEATURES
    grid = {"origin": origin, "cell_size": cell_size, "cells": cells, "longest_list": longest}
    return Layout.of_one(GRAPH, arrays, **_principal_frame(stored - origin, reach), **grid, **counts)


def _laid_out(wanted: Sequence[tuple[Graph, Use]]) -> dict[tuple[Graph, Use], Layout]:
    """Only the layouts last asked for stay cached, so that a sweep's memory stays level."""
    held: dict[tuple[Graph, Use], Any] = {(graph, use): _layouts.get(graph, {}).get(use) for graph, use in wanted}
    new = [key for key, layout in held.items() if layout is None]
    for graph, _ in new:
        _layouts.pop(graph, None)

    def lay_out(share: np.ndarray) -> None:
        for key in (new[index] for index in share):
            held[key] = _lay_out(*key)

    lay_out(np.arange(min(len(new), 1)))  # Compile on this thread.
    threads.spread(lay_out, np.arange(1, len(new)), least=4, most=4)
    for (graph, use), layout in held.items():
        _layouts.setdefault(graph, {})[use] = layout
    return held


def _shared_bounds(graph: Graph) -> Any:
    if not graph.inputs:
        return None
    nodes = np.vstack([each.location for each in (graph, *graph.inputs.values())])
    return tuple(nodes.min(axis=0).tolist()), tuple(nodes.max(axis=0).tolist())


def _is_redundant(network: Network, memory: Memory, parent: int, child: int) -> bool:
    """Whether a child senses nothing that its parent does not, and what it names are wholes rather than parts."""
    own, other, shares = network.modules[parent], network.modules[child], []
    if own.settings.sensing.kind != other.settings.sensing.kind or not set(other.table) <= set(own.table):
        return False
    for graph in (graph for graph in memory.values() if child in graph.inputs):
        heard, reach = graph.inputs[child], own.settings.learner.max_match_distance
        ids, counts = np.unique(heard.features[OBJECT_ID.name], return_counts=True)
        commonest = heard.location[heard.features[OBJECT_ID.name] == ids[counts.argmax()]]
        shares.append((KDTree(commonest).query(graph.location)[0] < reach).mean())
    return bool(shares) and bool(np.median(shares) > WHOLE)


class PackedMemory:
    """The memories of an agent's modules. `graphs[channel, i]` is the GRAPH of `names[i]`, or padding."""

    def __init__(self, memories: Sequence[Memory], network: Network) -> None:
        check_model(network, memories)
        self.memories, self.names = list(memories), list(dict.fromkeys(name for memory in memories for name in memory))
        self.network, places = network, dict[tuple[int, int], tuple[Graph, Use]]()
        for channel, (module, memory) in enumerate(zip(network.modules, memories, strict=True)):
            learner, features = module.settings.learner, tuple(row.name for row in (*BUILT_IN, *module.table))
            cells = (COARSE_CELLS if learner.check_every else FINE_CELLS) * (learner.refine_pose or learner.check_views)
            use = Use(learner.max_match_distance, learner.neighbors, features, cells)
            for i, graph in ((i, memory[name]) for i, name in enumerate(self.names) if name in memory):
                own = use._replace(bounds=_shared_bounds(graph))
                places[channel, i] = graph, own
                for child, heard in graph.inputs.items():
                    read = tuple(row.name for row in message_features(network.modules[child].settings))
                    places[len(memories) + network.links.index((channel, child)), i] = (
                        heard,
                        own._replace(features=read, skin_cells=0),
                    )
        self._held = _laid_out(list(places.values()))
        self.graphs = np.zeros((len(memories) + len(network.links), max(1, len(self.names))), GRAPH)
        self.origins = np.zeros((*self.graphs.shape, 3))  # Each `Graph.origin`.
        for place, key in places.items():
            self.graphs[place], self.origins[place] = self._held[key].records[0], key[0].origin
        self.graphs["object_id"][:, : len(self.names)] = list(map(object_id, self.names))
        is_wanted = network.config.fixes.redundant_messages and network.config.mode == "eval"
        for channel, (parent, child) in enumerate(network.links, len(memories)):
            self.graphs["is_redundant"][channel] = is_wanted and _is_redundant(network, memories[parent], parent, child)

    @property
    def layouts(self) -> list[Layout]:
        """What `graphs` point into."""
        return list(self._held.values())

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedMemory, (self.memories, self.network)  # Addresses must not travel.
