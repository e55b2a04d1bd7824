"""What the first view says about each object before any pose is known: how well its size and its colours fit.

That is the object's *prior*, which `shortlist.py` adds to what the percepts say.
"""

import math
from typing import NamedTuple

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, allocating, array_at, inner
from monty_kernels.jit.simd import LANES, fma, maximum
from monty_kernels.match.checking import can_check
from monty_kernels.match.hypotheses import row
from monty_kernels.match.state import Learners
from monty_kernels.match.surfaces import LOOK, sample_of, skin_of
from monty_kernels.match.verifying import unproject
from monty_kernels.match.views import FOREIGN, camera_of, is_own, shade_free, spread_pixel
from monty_kernels.maths.geometry import scale, vec
from monty_kernels.sense.features import weighs_chroma

OUTLINES, BEARINGS = 4 * LANES, 8  # A graph is looked at from so many sides, and each outline measured so many ways.
PIXELS, NODES = 8, 8 * LANES  # The pixels whose colours are looked for, and the nodes among which.
OVER, UNDER = 0.05, 0.12  # The shares by which an outline may be too wide, or too narrow, as it is from close by.
IF_CUT = 0.3  # How much being too narrow still counts when part of the outline may not show.
CHROMA_SPREAD = 0.12
LEAST_SIZE_FIT, LEAST_COLOR_FIT = 1e-6, 0.02  # So that no object is ruled out.
WEIGHT = 6.0  # Of both, where a percept's features have 1.

ANGLES = np.pi * np.arange(LANES) / BEARINGS
WAYS = np.array([np.cos(ANGLES), np.sin(ANGLES)], np.float32)


class Outline(NamedTuple):
    """Of the attended object in a view, in metres."""

    widths: tuple[float, float]  # The greatest and the least.
    pixel_width: float
    is_cut: bool


@inner
def outline_in(view: Record) -> Outline:
    low, high, depth, is_cut = simd.floats(np.inf), simd.floats(-np.inf), 0.0, False
    for i in range(view.height):
        for j in range(view.width):
            is_cut |= view.labels[i, j] == FOREIGN
            if is_own(view, i, j):
                x, y, z = unproject(camera_of(view), i, j, view.depth[i, j])
                along = fma(row(WAYS, 0, 0), x, row(WAYS, 1, 0) * y)
                low, high, depth = simd.minimum(along, low), maximum(along, high), max(depth, z)
                is_cut |= not (0 < i < view.height - 1 and 0 < j < view.width - 1)
    return Outline((simd.greatest(high - low), simd.least(high - low)), depth / view.focal, is_cut)


@inner
def size_fit(graph: Record, seen: Outline) -> float:
    """The logarithm of a likelihood with heavy tails, averaged over the graph's outlines."""
    outlines, total = array_at(graph.outlines, (2, OUTLINES), np.float32), simd.floats(0.0)
    for first in range(0, OUTLINES, LANES):
        squares = simd.floats(1.0)
        for k, width in enumerate(seen.widths):
            stored = row(outlines, k, first)
            over = maximum(width - stored, 0.0) / fma(stored, OVER, seen.pixel_width)
            under = maximum(stored - width - seen.pixel_width, 0.0) / fma(stored, UNDER, seen.pixel_width)
            squares += fma(over, over, under * under * (IF_CUT**2 if seen.is_cut else 1.0))
        total += 1.0 / (squares * squares)
    return math.log(simd.total(total) / OUTLINES + LEAST_SIZE_FIT)


@inner
def color_fit(skin: Record, chromas: Array) -> float:
    """The same for a pixel's chroma among the graph's nodes, averaged over the pixels."""
    sample, count, product = sample_of(skin), min(NODES, skin.point_count), 1.0
    for k in range(len(chromas)):
        total = simd.floats(0.0)
        for first in range(0, count, LANES):
            x, y = row(sample, LOOK, first) - chromas[k, 0], row(sample, LOOK + 1, first) - chromas[k, 1]
            square = fma(fma(x, x, y * y), 1 / CHROMA_SPREAD**2, 1.0)
            total += 1.0 / (square * square)
        product *= simd.total(total) / count + LEAST_COLOR_FIT
    return math.log(product) / PIXELS


@allocating
def glance(learners: Learners, view: Record) -> None:
    chromas, count, outline = np.empty((PIXELS, 2)), 0, outline_in(view)
    for attempt in range(view.height * view.width):
        i, j = spread_pixel(view, attempt)
        if is_own(view, i, j):
            chromas[count, 0], chromas[count, 1], _ = shade_free(scale(vec(view.rgb[i, j]), 1 / 255))
            count += 1
        if count == PIXELS:
            break
    for own in range(len(learners.modules) if count else 0):
        has_color, is_scaled = weighs_chroma(learners.features[own]), learners.rules[own].scale_count > 0
        for index in range(learners.beliefs.shape[1] if can_check(learners, own) else 0):
            graph = learners.graphs[own, index]
            if graph.node_count:
                by_color = color_fit(skin_of(graph), chromas[:count]) if has_color else 0.0
                by_size = 0.0 if is_scaled else size_fit(graph, outline)
                learners.beliefs[own, index].prior = WEIGHT * (by_color + by_size)
