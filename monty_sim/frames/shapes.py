"""What recognition prepares of an object: its skin as kernels read it, its pairs of nodes, and its near symmetries."""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import hsv_to_rgb
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from monty_kernels.frames.cloud import DETAIL_REACH, NORMAL_REACH
from monty_kernels.frames.judging import CANDIDATE, explain, fit
from monty_kernels.frames.voting import KEYS, NODES, PAIRS, list_pairs
from monty_kernels.jit.simd import LANES
from monty_kernels.match.surfaces import SKIN
from monty_sim.frames.candidates import distinct
from monty_sim.frames.cloud import GREY, brightness_of, chroma_of, spread
from monty_sim.frames.evidence import load_weights
from monty_sim.frames.own_features import OwnFeatures
from monty_sim.frames.planes import depth_noise
from monty_sim.memory.graph import Graph
from monty_sim.memory.memory import Memory
from monty_sim.memory.skin import Skin
from monty_sim.memory.skin_layout import bounding_ball, skin_layout
from monty_sim.records import Layout

MOST_POINTS = 4096
CELLS_ACROSS, MARGIN = 48, 0.15  # Of the grid: along a skin's diameter, and round it in radii.
USUAL_NOISE = depth_noise(0.8)  # A skin is smoothed as a frame is at this range.
THIN, THICK = 0.01, 0.025  # Metres. A depth camera may miss a part that is thin, but hardly one that is thick.
RUNG, PROPOSING = 0.04, 3  # The step between the logarithms of scales; poses are proposed at every third.
STARTS, MOST_SYMMETRIES = 1000, 200


class Shape(NamedTuple):
    skin: Layout  # One SKIN.
    pairs: Layout  # One PAIRS.
    symmetries: np.ndarray  # CANDIDATE records whose poses take the skin nearly on to itself.
    outline: np.ndarray  # (64, 3): evenly spread points.
    is_dense: bool  # Whether it is from a learned skin, and not from the graph's nodes.
    is_coloured: bool


_shapes: weakref.WeakKeyDictionary[Graph, Shape] = weakref.WeakKeyDictionary()


def _skin_of_nodes(graph: Graph) -> Skin:
    """For a graph that has none: a small disc for each node."""
    every = -(-len(graph) // (4 * MOST_POINTS))
    location, normal, hsv = graph.location[::every] - graph.origin, graph.pose_vectors[::every, 0], graph.hsv[::every]
    gaps = KDTree(location).query(location, [min(4, len(location))])[0]
    ways = np.cross(normal[:, None], np.random.default_rng(0).normal(size=(len(location), 6, 3)))
    radii = 0.4 * np.minimum(gaps, np.quantile(gaps, 0.9))
    ways *= radii[..., None] / (np.linalg.norm(ways, axis=2, keepdims=True) + 1e-9)
    rgb = 255 * hsv_to_rgb(hsv.clip(0, 1))
    rgb = rgb if np.ptp(rgb, axis=1).max() > GREY else np.full_like(rgb, 128)  # Its shading is no pattern.
    return Skin((location[:, None] + ways).reshape(-1, 3), normal.repeat(6, axis=0), rgb.repeat(6, axis=0))


def _thickness(location: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """From 0 to 1, by the distance to the nearest point that faces the other way."""
    others = KDTree(np.hstack([location, -THICK / 2 * normal])[::4])
    return np.interp(others.query(np.hstack([location, THICK / 2 * normal]), eps=0.2)[0], (THIN, THICK), (0, 1))


def _sample(skin: Skin) -> np.ndarray:
    """As `surfaces.py` has it, but with a row for each point."""
    chosen = spread(skin.location, MOST_POINTS)
    location, normal, rgb = (each[chosen].astype(np.float32) for each in (skin.location, skin.normal, skin.rgb))
    distances, near = KDTree(location).query(location, range(1, min(24, len(location)) + 1))
    is_alike = np.einsum("nkj,nj->nk", normal[near], normal) > -0.2
    noise = min(USUAL_NOISE, 0.1 * np.ptp(location, axis=0).max()) + 1e-9

    def mean(values: np.ndarray, reach: float) -> np.ndarray:
        weights = np.exp(-((distances / (reach * noise)) ** 2)) * is_alike
        return np.einsum("nk,nk...->n...", weights / weights.sum(axis=1, keepdims=True), values[near])

    smoothed, rgb = mean(normal, NORMAL_REACH), mean(rgb, 0.5)
    smoothed /= np.linalg.norm(smoothed, axis=1, keepdims=True) + 1e-9
    brightness = brightness_of(rgb)
    detail = brightness - mean(brightness, DETAIL_REACH)
    columns = location, smoothed, chroma_of(rgb), brightness, detail, _thickness(location, smoothed)
    return np.pad(np.column_stack(columns), ((0, -len(location) % LANES), (0, 0)), "wrap").astype(np.float32, order="C")


def _skin_layout(sample: np.ndarray) -> Layout:
    location = sample[:, :3]
    gap = np.quantile(KDTree(location).query(location[:NODES], [min(3, len(location))])[0], 0.9)
    return skin_layout(sample, 2 * bounding_ball(location)[1] / CELLS_ACROSS, MARGIN * CELLS_ACROSS / 2, gap)


def _pairs_layout(skin: Layout) -> Layout:
    listed = np.empty((min(NODES, skin.records["point_count"][0]),) * 2, np.int64)
    list_pairs(skin.records, listed)
    listed = np.sort(listed[listed >= 0])
    listed = listed[np.diff(listed, prepend=-1) > 0]  # A point votes once for a hypothesis.
    starts = np.searchsorted(listed >> 16, np.arange(KEYS + 1)).astype(np.int32)
    return Layout.of_one(PAIRS, {"starts": starts, "entries": listed.astype(np.uint16)})


def _symmetries(skin: Layout, sample: np.ndarray) -> np.ndarray:
    """The best fits of a skin to itself, from turns every way. Many objects look much the same from several sides."""
    found, patch, centre = np.zeros(STARTS, CANDIDATE), sample[None, :64, :6].copy(), skin.records["centre"][0]
    patch[..., :3] -= centre  # So that the camera, whose range sets the noise, is at the centre.
    found["rotation"], found["eye"] = Rotation.random(STARTS, rng=0).as_matrix(), centre
    fit(found, skin.records, patch, 32, np.geomspace(0.8, 0.1, 6))
    fit(found, skin.records, patch, 64, np.geomspace(0.1, 0.02, 2))
    explain(found, skin.records, patch, 64)
    found["eye"] -= found["rotation"] @ centre
    return distinct(found[np.argsort(found["unexplained"])], skin.records, 0.12)[:MOST_SYMMETRIES]


def shape_of(graph: Graph) -> Shape:
    """It lasts as long as the graph."""
    if graph not in _shapes:
        skin = graph.skin or _skin_of_nodes(graph)
        layout = _skin_layout(sample := _sample(skin))
        outline, is_coloured = np.resize(sample[:, :3], (64, 3)), bool(np.ptp(skin.rgb) > GREY)
        symmetries = _symmetries(layout, sample)
        _shapes[graph] = Shape(layout, _pairs_layout(layout), symmetries, outline, bool(graph.skin), is_coloured)
    return _shapes[graph]


def _resized(shape: Shape, scale: float) -> Shape:
    """Its grid's lists and its pairs go by shares of its size, so they stay as they are."""
    skin, symmetries = shape.skin.records[0], shape.symmetries.copy()
    sample, points, listed = (np.asarray(shape.skin.targets[0, name]) for name in ("sample", "points", "listed"))
    arrays = {"sample": sample.copy(), "points": points.copy(), "listed": listed}
    arrays["sample"][:3] *= scale
    arrays["points"][:, :3] *= scale
    symmetries["eye"] *= scale
    lengths = {name: skin[name] * scale for name in ("spacing", "centre", "radius", "corner", "cell_size")}
    layout = Layout.of_one(SKIN, arrays, point_count=skin["point_count"], cells=skin["cells"], **lengths)
    return shape._replace(skin=layout, symmetries=symmetries)


def _ladder(least: float, most: float) -> np.ndarray:
    """Scales a `RUNG` apart, of which one is the learned size or as near to it as is allowed."""
    home = min(max(1.0, least), most)
    below, above = (round(abs(np.log(end / home)) / RUNG) for end in (least, most))
    return (home * np.exp(RUNG * np.arange(-below, above + 1))).clip(least, most)


class Shapes:
    """A memory, ready for frames: a *skin* for each object at each rung of a ladder of scales, rung by rung.

    Poses are proposed for the skins in `proposing`. Any other must be made ready with `prepare`.
    """

    def __init__(self, memory: Memory, features: Sequence[Any] = (), scales: tuple[float, float] = (1, 1)) -> None:
        self.memory, self.features, self.weights = memory, OwnFeatures(memory, features), load_weights()
        self._learned, ladder = [shape_of(graph) for graph in memory.values()], _ladder(*scales)
        rungs, self.objects = np.divmod(np.arange(len(ladder) * len(memory)), len(memory))
        self.scales, self.each = ladder[rungs], self._learned * len(ladder)
        self.proposing = np.flatnonzero((rungs - np.abs(np.log(ladder)).argmin()) % PROPOSING == 0)
        self.skins = np.hstack([shape.skin.records for shape in self.each], dtype=self.each[0].skin.records.dtype)
        self.pairs = np.hstack([shape.pairs.records for shape in self.each], dtype=self.each[0].pairs.records.dtype)
        self.outlines = np.array([shape.outline for shape in self.each]) * self.scales[:, None, None].astype(np.float32)
        self.sizes = 2 * self.skins["radius"] * self.scales
        self.prepare(self.proposing)

    def prepare(self, skins: np.ndarray) -> None:
        for index in np.unique(skins).tolist():
            if self.scales[index] != 1 and self.each[index] is self._learned[self.objects[index]]:
                self.each[index] = _resized(self.each[index], self.scales[index])
                self.skins[index] = self.each[index].skin.records[0]
