"""The view finder's images that an episode keeps, and how badly a graph in some pose agrees with them.

A pose's anchor is the world's origin. Unless said otherwise, lengths in constants are shares of the matching distance.
"""

import math
from typing import NamedTuple

import numpy as np

from monty_kernels.jit.compile import Array, Record, allocating, inner, record
from monty_kernels.match.hypotheses import Pose
from monty_kernels.match.surfaces import BRIGHTNESS, sample_of
from monty_kernels.match.verifying import (
    CLEAR,
    DEPTH,
    NEAREST,
    PIXEL,
    PIXEL_LOOK,
    Pinhole,
    Tolerances,
    compare,
    pixel_of,
    saturating,
    unexplained,
    unproject,
)
from monty_kernels.maths.geometry import (
    Mat,
    Vec,
    X,
    add,
    apply,
    cross,
    mat,
    norm,
    product,
    put,
    scale,
    sub,
    times,
    transpose,
    unit,
    vec,
)
from monty_kernels.sense.surface import BACKGROUND

KEPT, SIDE = 8, 64  # Views in an episode, and the most pixels along a view's side.

FOREIGN = -1  # The label of a pixel that shows another object than the attended one.
MASKED = -2  # The same, in a view that has no colour there. No node shows on it, but one may be seen through.

DEPTH_VIEW = dict(  # noqa: C408
    step="i8",  # At which it was taken, from 1; 0 for none.
    position=("f8", 3),  # Of the camera, in the world.
    rotation=("f8", (3, 3)),  # From the camera to the world.
    height="i8",
    width="i8",
    focal="f8",  # These three are in pixels.
    centre_row="f8",
    centre_column="f8",
    depth=("f4", (SIDE, SIDE)),
    labels=("i1", (SIDE, SIDE)),  # See policy/attention.py. All are 0 until another object is seen.
)
VIEW = record(**DEPTH_VIEW, rgb=("u1", (SIDE, SIDE, 3)))

POINTS, MOST_NODES = 256, 1024  # That are compared.
FARTHEST = 0.95 * BACKGROUND  # Depth noise can bring the background nearer.
SLACK, CLEARLY_AHEAD, ON_SURFACE = 0.2, 0.3, 0.4  # Of a node's depth from a pixel's.
HEIGHT_SPREAD, POINT_REACH = 0.2, 1.2  # Of a point from its nearest node.
MOVED, MOST_SEEN_THROUGH = 0.5, 0.05  # How far, and how much, one view may see through the surface in another.
DARK, CHROMA_SPREAD, BRIGHTNESS_SPREAD = 0.05, 0.04, 0.3
PIXEL_HEIGHT_SPREAD = 0.15  # Of a pixel's point above the plane of its node.
STEEPEST = 3.0  # Pixels' widths between neighbours on one surface.
IMAGINED = 2.0  # Nodes that are all wrong keep a pose from gaining by showing next to nothing.


class KeptViews(NamedTuple):
    """Views, made ready for comparing."""

    views: Array
    pixels: Array  # (views, SIDE, SIDE, PIXEL) float32, whose looks are `shade_free` and have no detail
    points: Array  # (points, 6): places on the surfaces in view, and roughly their normals


class Misfit(NamedTuple):
    """Each is from 0 to 1."""

    absent: float  # The share of the nodes that should show which the views see through.
    unexplained: float  # The share of the points in view that lie on no part of the graph.
    chroma: float
    brightness: float  # Apart from a factor for each view, since shading alone can halve it.
    height: float  # How far the pixels lie from the planes of the nodes that show.


@inner
def stride_of(sensor: Record) -> int:
    """How many of a sensor's pixels lie from one of its view's to the next."""
    return -(-max(sensor.height, sensor.width) // SIDE)


@inner
def is_own(view: Record, row: int, column: int) -> bool:
    """Whether a pixel shows the attended object."""
    return view.depth[row, column] < FARTHEST and view.labels[row, column] > FOREIGN


@inner
def shade_free(rgb: Vec) -> Vec:
    """Hue and saturation as a point in a hexagon, which shading leaves alone; then the logarithm of the brightness."""
    (red, green, blue), value = rgb, max(rgb) + DARK
    return (red - (green + blue) / 2) / value, (green - blue) * math.sqrt(0.75) / value, math.log(value)


@inner
def _clear_to(view: Record, row: int, column: int) -> np.float32:
    """The least depth round a pixel."""
    clear, left, right = np.float32(FARTHEST), max(column - 1, 0), min(column + 1, view.width - 1)
    for i in (max(row - 1, 0), row, min(row + 1, view.height - 1)):
        clear = min(clear, view.depth[i, left], view.depth[i, column], view.depth[i, right])
    return clear


@inner
def _prepare(view: Record, pixels: Array, least: Array) -> None:
    """`least` is room for a row and two more."""
    for row in range(view.height):
        above, below = max(row - 1, 0), min(row + 1, view.height - 1)
        for column in range(view.width):
            least[column + 1] = min(view.depth[above, column], view.depth[row, column], view.depth[below, column])
        least[0] = least[view.width + 1] = FARTHEST
        for column in range(view.width):
            is_masked = view.labels[row, column] == MASKED
            pixels[row, column, DEPTH] = NEAREST if is_masked else view.depth[row, column]
            pixels[row, column, CLEAR] = min(least[0], least[column], least[column + 1], least[column + 2])
            if view.depth[row, column] < FARTHEST and not is_masked:
                put(pixels[row, column, PIXEL_LOOK:], shade_free(scale(vec(view.rgb[row, column]), 1 / 255)))


@inner
def camera_of(view: Record) -> Pinhole:
    return Pinhole(view.height, view.width, view.focal, view.focal, view.centre_column, view.centre_row, 0.0)


@inner
def axes_of(view: Record) -> Mat:
    """The rotation to the world from the camera, with its y and z reversed as in `verifying.py`."""
    return product(mat(view.rotation), (X, (0.0, -1.0, 0.0), (0.0, 0.0, -1.0)))


@inner
def way_to(view: Record, row: int, column: int) -> Vec:
    """From the camera to what a pixel shows, in the world."""
    return apply(axes_of(view), unproject(camera_of(view), row, column, view.depth[row, column]))


@inner
def place_at(view: Record, row: int, column: int) -> Vec:
    """What a pixel shows, in the world."""
    return add(vec(view.position), way_to(view, row, column))


@inner
def seen_through(view: Record, other: Record, reach: float) -> float:
    """The share of the surface in one view that lies where another view shows empty space."""
    to_other, through, total = transpose(axes_of(other)), 0, 0
    for row in range(1, view.height, 3):
        for column in range(1, view.width, 3):
            if view.depth[row, column] < FARTHEST:
                point = apply(to_other, sub(place_at(view, row, column), vec(other.position)))
                i, j = pixel_of(camera_of(other), point)
                through += bool(i >= 0 and _clear_to(other, i, j) - point[2] > MOVED * reach)
                total += i >= 0
    return through / (total + IMAGINED)


@inner
def contradict(view: Record, other: Record, reach: float) -> bool:
    return max(seen_through(view, other, reach), seen_through(other, view, reach)) > MOST_SEEN_THROUGH


@inner
def drop_stale(views: Array, reach: float) -> None:
    """If the latest view contradicts any other, something has moved, so keep that one alone."""
    latest, has_moved = 0, False
    for index in range(len(views)):
        latest = index if views[index].step > views[latest].step else latest
    for index in range(len(views)):
        if 0 < views[index].step < views[latest].step:
            has_moved |= contradict(views[index], views[latest], reach)
    if has_moved:
        views[0] = views[latest]
        for index in range(1, len(views)):
            views[index].step = 0


@inner
def _tangent(view: Record, row: int, column: int, down: int, right: int) -> Vec:
    """Along a row or a column, between a pixel and whichever of its two neighbours there is nearer in depth."""
    before, after = (max(row - down, 0), max(column - right, 0)), (row + down, column + right)
    own, has_after = (row, column), after[0] < view.height and after[1] < view.width
    rise = abs(view.depth[before] - view.depth[own]) if before != own else np.inf
    start, end = (own, after) if has_after and abs(view.depth[after] - view.depth[own]) < rise else (before, own)
    return sub(way_to(view, *end), way_to(view, *start))


@inner
def _facing(view: Record, row: int, column: int, way: Vec) -> Vec:
    """A pixel's normal. On a part too thin to have one, it is the way to the camera."""
    across, down = _tangent(view, row, column, 0, 1), _tangent(view, row, column, 1, 0)
    is_smooth = 0 < norm(across) * norm(down) < (STEEPEST * view.depth[row, column] / view.focal) ** 2
    return unit(cross(down, across) if is_smooth else scale(way, -1.0))


@inner
def spread_pixel(view: Record, k: int) -> tuple[int, int]:
    """The k-th of a sequence, made from the plastic number, whose first few are evenly spread however many they are."""
    down, across = k * 0.7548776662, k * 0.5698402910
    return int((down - math.floor(down)) * view.height), int((across - math.floor(across)) * view.width)


@inner
def _spread_points(views: Array, points: Array) -> int:
    """Try the views in turn. Return how many pixels hit."""
    count = 0
    for attempt in range(len(views) * SIDE * SIDE):
        view = views[attempt % len(views)]
        row, column = spread_pixel(view, attempt)
        if count == len(points):
            break
        if is_own(view, row, column):
            way = way_to(view, row, column)
            put(points[count], add(vec(view.position), way) + _facing(view, row, column, way))
            count += 1
    return count


@allocating
def prepare_views(views: Array) -> KeptViews:
    """Those that were taken come first."""
    count = 0
    for index in range(len(views)):
        count += views[index].step > 0
    pixels, points = np.zeros((count, SIDE, SIDE, PIXEL), np.float32), np.empty((POINTS, 6), np.float32)
    for index in range(count):
        _prepare(views[index], pixels[index], np.empty(SIDE + 2, np.float32))
    return KeptViews(views[:count], pixels, points[: _spread_points(views[:count], points)])


@inner
def misfit(kept: KeptViews, skin: Record, count: int, pose: Pose, reach: float, size: float) -> Misfit:
    """Project the first `count` of a graph's nodes into each view. One behind what was seen counts neither way.

    The pose is scaled, by `size`.
    """
    (origin, rotation), absent, seen, chroma, brightness, height = pose, 0.0, 0.0, 0.0, 0.0, 0.0
    within = Tolerances(
        SLACK * reach,
        CLEARLY_AHEAD * reach,
        ON_SURFACE * reach,
        0.0,
        PIXEL_HEIGHT_SPREAD * reach * size * size,
        CHROMA_SPREAD,
    )
    for index in range(len(kept.views)):
        view = kept.views[index]
        eye = add(origin, apply(rotation, vec(view.position))), times(product(rotation, axes_of(view)), size * size)
        tally, moments = compare(camera_of(view), kept.pixels[index], sample_of(skin), count, eye, within)
        light = moments[BRIGHTNESS]
        gaps, squares = light.seen - light.stored, light.seen_squares - 2 * light.products + light.stored_squares
        variance = max(squares - gaps * gaps / (tally.shown + IMAGINED), 0.0) / max(tally.shown, 1)
        absent += tally.absent
        seen += tally.shown
        chroma += tally.chroma
        height += tally.height
        brightness += tally.shown * saturating(variance, BRIGHTNESS_SPREAD)
    missed = unexplained(skin, kept.points, pose, POINT_REACH * reach, HEIGHT_SPREAD * reach)
    means = scale(add((chroma, brightness, height), (IMAGINED, IMAGINED, IMAGINED)), 1 / (seen + IMAGINED))
    return Misfit(absent / max(absent + seen, 1.0), missed, *means)
