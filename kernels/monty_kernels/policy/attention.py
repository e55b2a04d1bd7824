"""Attention: telling the surface on which the agent started from all others, by the view finder's depth and colour.

An image is cut into *segments*, between which there is a gap in space, and each segment is labelled. In the first
image, the one at the centre is attended. In a later one, a segment is attended if part of it lies on a surface that
already is, or if most of it lies hidden behind such surfaces. So an object's far side is known as soon as it shows.
"""

from typing import NamedTuple

import numpy as np

from monty_kernels.jit.compile import Array, Record, allocating, inner, record
from monty_kernels.match.verifying import pixel_of
from monty_kernels.match.views import DEPTH_VIEW, FARTHEST, FOREIGN, SIDE, axes_of, camera_of, shade_free, way_to
from monty_kernels.maths.geometry import Vec, add, apply_transposed, put, scale, sub, vec

ATTENDED, NONE = 1, 0  # With FOREIGN, the labels of pixels.
REMEMBERED = 6  # Images. The first stays, and the others are replaced in turn. One more is for working in.
TINTS = 8  # A *tint* is a cell of a grid, with so many a side, over the hexagon of hue and saturation.

SEGMENTED_VIEW = record(
    **DEPTH_VIEW,
    is_bounded=("u1", 4),  # Whether the attended object is known to end before the top, bottom, left and right edges.
    pixel_width="f8",  # Metres, at its mean depth.
    size="f8",  # Metres across.
    tints=("u1", (SIDE // 2, SIDE // 2)),  # Of every other pixel,
    has_tints="?",  # if it was drawn in colour.
    palette=("u1", TINTS**2),  # Whether the attended object has each tint. This and the next are the first image's.
    is_thin="?",
    span="f8",  # It is taken to reach no farther than this behind its surface.
)

# These are in pixels, or in their widths at that depth. Depth noise adds to the first two.
STEP = 3.0  # See `Joining`.
NEAR = 1.5  # A point lies on a pixel's surface within this.
BRIDGE = 3  # A segment of the first image reaches over so many pixels, since thin parts fall between them.
SIGMAS = 5.0
LEAST_PIXELS, SAMPLES = 4, 32  # A smaller segment has no label. So many points of a larger one are looked up.
LEAST_ON, LEAST_BEHIND = 0.12, 0.85  # The shares of those that make it attended.
LEAST_CONTACT = 0.3  # Of an outline.
SLIVER, LARGEST_PIECE = 16, 0.15  # Pixels, and a share of the attended ones, that say too little to be another object.
LEAST_ALIKE = 0.3  # Of the pixels of a piece that is apart, which must have the attended object's tints.
THIN = 0.4  # Of a thin object's pixels lie on its outline.
LONGEST = 4  # An object that is first seen end on may be so many times as long as it looks.
FIRST_VOTES = REMEMBERED  # The first image outvotes all others, since it alone was made to show the object.


class Joining(NamedTuple):
    """In metres. Neighbouring pixels join if they lie within `STEP` in space, which is kept within these bounds."""

    least: float  # Pixels within this join even over a `BRIDGE`.
    most: float
    noise: float  # Of the depth.


@inner
def _row_and_column(pixel: int) -> tuple[int, int]:
    return divmod(pixel, SIDE)


@inner
def _is_beyond_bounds(view: Record, point: Vec) -> bool:
    (x, y, depth), (top, bottom, left, right) = point, view.is_bounded
    high, wide = depth * view.height / (2 * view.focal), depth * view.width / (2 * view.focal)
    return bool((top and y < -high) or (bottom and y > high) or (left and x < -wide) or (right and x > wide))


@inner
def _look_up_in(view: Record, place: Vec, noise: float) -> tuple[int, int]:
    """The label of the surface on which a place lies, and that of the surface which hides it. Either may be NONE."""
    point = apply_transposed(axes_of(view), sub(place, vec(view.position)))
    (row, column), depth = pixel_of(camera_of(view), point), point[2]
    if row < 0:
        return NONE, FOREIGN if _is_beyond_bounds(view, point) else NONE
    least, on, hiding = NEAR * depth / view.focal + SIGMAS * noise, NONE, NONE
    for i in range(max(row - 1, 0), min(row + 2, view.height)):
        for j in range(max(column - 1, 0), min(column + 2, view.width)):
            label, behind = view.labels[i, j], depth - view.depth[i, j]
            if label != NONE and abs(behind) < least:
                least, on = abs(behind), label
            if label == ATTENDED and 0 < behind < view.span:
                hiding = label
    is_behind_foreign = view.labels[row, column] == FOREIGN and depth > view.depth[row, column]
    return on, FOREIGN if is_behind_foreign else hiding


@inner
def look_up(views: Array, place: Vec, noise: float) -> tuple[int, int]:
    """A place's label where it was last seen, or NONE; and the sum of the labels that hide it. The first's holds."""
    label, latest, votes = NONE, 0, 0
    for index in range(REMEMBERED):
        if views[index].step:
            on, hiding = _look_up_in(views[index], place, noise)
            if index == 0 and on == ATTENDED:
                return on, FIRST_VOTES
            votes += hiding * (1 if index else FIRST_VOTES)
            if on != NONE and views[index].step >= latest:
                label, latest = on, views[index].step
    return label, votes


@inner
def _grow(view: Record, queue: Array, first: int, is_taken: Array, joining: Joining) -> int:
    """Add the rest of its segment after the pixel `queue[first]`, and return the queue's new length."""
    end = first + 1
    while first < end:
        row, column = _row_and_column(queue[first])
        depth, first, is_inside = view.depth[row, column], first + 1, True
        width = depth / view.focal
        most = (min(max(STEP * width, joining.least), joining.most) + SIGMAS * joining.noise) ** 2
        for i, j in ((row, column + 1), (row, column - 1), (row + 1, column), (row - 1, column)):
            if 0 <= i < view.height and 0 <= j < view.width:
                is_joined = (view.depth[i, j] - depth) ** 2 + width**2 < most and view.depth[i, j] < FARTHEST
                is_inside &= is_joined
                if is_joined and not is_taken[i * SIDE + j]:
                    queue[end], is_taken[i * SIDE + j], end = i * SIDE + j, True, end + 1
        if is_inside or not joining.least:
            continue
        for i in range(max(row - BRIDGE, 0), min(row + BRIDGE + 1, view.height)):
            for j in range(max(column - BRIDGE, 0), min(column + BRIDGE + 1, view.width)):
                square = (view.depth[i, j] - depth) ** 2 + ((i - row) ** 2 + (j - column) ** 2) * width**2
                if square < joining.least**2 and view.depth[i, j] < FARTHEST and not is_taken[i * SIDE + j]:
                    queue[end], is_taken[i * SIDE + j], end = i * SIDE + j, True, end + 1
    return end


@allocating
def _segments(view: Record, joining: Joining) -> tuple[Array, Array]:
    """The pixels (row * SIDE + column) of all segments that are large enough, and where each one's start."""
    queue, starts = np.empty(SIDE * SIDE, np.int32), np.zeros(SIDE * SIDE // LEAST_PIXELS + 1, np.int32)
    is_taken, count = np.zeros(SIDE * SIDE, np.bool_), 0
    for row in range(view.height):
        for column in range(view.width):
            view.labels[row, column] = NONE
            if view.depth[row, column] < FARTHEST and not is_taken[row * SIDE + column]:
                first = starts[count]
                queue[first], is_taken[row * SIDE + column] = row * SIDE + column, True
                end = _grow(view, queue, first, is_taken, joining)
                if end - first >= LEAST_PIXELS:
                    starts[count + 1], count = end, count + 1
    return queue, starts[: count + 1]


@inner
def _paint(view: Record, pixels: Array, label: int) -> None:
    for pixel in pixels:
        view.labels[_row_and_column(pixel)] = label


@inner
def _central_segment(view: Record, pixels: Array, starts: Array) -> int:
    central, least = 0, np.inf
    for k in range(len(starts) - 1):
        for pixel in pixels[starts[k] : starts[k + 1]]:
            row, column = _row_and_column(pixel)
            square = (row - view.height // 2) ** 2 + (column - view.width // 2) ** 2
            central, least = (k, square) if square < least else (central, least)
    return central


@inner
def _contacts(view: Record, pixels: Array, label: int, reach: float) -> int:
    """How many of these pixels have a neighbour with this label, at a depth within reach of their own."""
    count = 0
    for pixel in pixels:
        (row, column), touches = _row_and_column(pixel), False
        for i, j in ((row, column + 1), (row, column - 1), (row + 1, column), (row - 1, column)):
            if 0 <= i < view.height and 0 <= j < view.width and view.labels[i, j] == label:
                touches |= abs(view.depth[i, j] - view.depth[row, column]) < reach
        count += touches
    return count


@inner
def tint_of(rgb: Vec) -> int:
    x, y, _ = shade_free(scale(rgb, 1 / 255))
    return int((x + 1) * TINTS / 2 + 0.5) % TINTS * TINTS + int((y + 1) * TINTS / 2 + 0.5) % TINTS


@inner
def _tint_at(view: Record, pixel: int) -> int:
    """Or -1, where none was taken."""
    row, column = _row_and_column(pixel)
    return -1 if row % 2 or column % 2 or not view.has_tints else view.tints[row // 2, column // 2]


@inner
def _is_alike(view: Record, pixels: Array, palette: Array) -> bool:
    """Whether a segment has the attended object's colours, as far as is known."""
    alike = count = 0
    for pixel in pixels:
        if _tint_at(view, pixel) >= 0:
            alike, count = alike + palette[_tint_at(view, pixel)], count + 1
    return alike >= LEAST_ALIKE * count


@inner
def _may_belong(view: Record, pixels: Array, attended: int, first: Record) -> bool:
    """Whether a segment may be a handle or a far end, which shows from behind the `attended` pixels.

    A thin object falls apart in an image, so a piece of any size may be its own if it shows close by.
    """
    is_behind = len(pixels) <= max(SLIVER, LARGEST_PIECE * attended) and _contacts(view, pixels, ATTENDED, np.inf) > 0
    for pixel in pixels[: len(pixels) * first.is_thin]:
        row, column = _row_and_column(pixel)
        for i in range(max(row - BRIDGE, 0), min(row + BRIDGE + 1, view.height)):
            for j in range(max(column - BRIDGE, 0), min(column + BRIDGE + 1, view.width)):
                is_behind |= view.labels[i, j] == ATTENDED
    return is_behind and _is_alike(view, pixels, first.palette)


@inner
def _shares(view: Record, pixels: Array, views: Array, noise: float) -> Vec:
    """Of a segment's points: those on the attended surface, those on it or behind it, and those known to be foreign."""
    on, behind, against, count = 0, 0, 0, 0
    for index in range(0, len(pixels), -(-len(pixels) // SAMPLES)):
        row, column = _row_and_column(pixels[index])
        label, votes = look_up(views, add(vec(view.position), way_to(view, row, column)), noise)
        on += label == ATTENDED
        behind += label == ATTENDED or votes > 0
        against += label == FOREIGN or votes < 0
        count += 1
    return on / count, behind / count, against / count


@allocating
def _label_later(view: Record, pixels: Array, starts: Array, views: Array, knows_others: bool, noise: float) -> None:
    """Where the attended surface is in view, a segment that is apart from it may as well be a neighbour that it hid.

    Until another object has been seen, a segment is foreign only on good grounds, and otherwise has no label.
    """
    shares, shows_attended = np.empty((len(starts), 3)), False
    for k in range(len(starts) - 1):
        put(shares[k], _shares(view, pixels[starts[k] : starts[k + 1]], views, noise))
        shares[k, 1] *= not knows_others or _is_alike(view, pixels[starts[k] : starts[k + 1]], views[0].palette)
        shows_attended |= shares[k, 0] > LEAST_ON and starts[k + 1] - starts[k] > SLIVER
    attended = 0
    for k in range(len(starts) - 1):
        own, (on, behind, _) = pixels[starts[k] : starts[k + 1]], vec(shares[k])
        if on > LEAST_ON or (behind > LEAST_BEHIND and not shows_attended):
            _paint(view, own, ATTENDED)
            attended += len(own)
    for k in range(len(starts) - 1):
        own, (on, behind, against) = pixels[starts[k] : starts[k + 1]], vec(shares[k])
        if on <= LEAST_ON and behind <= LEAST_BEHIND:
            has_grounds = len(own) > SLIVER and (shows_attended or against > LEAST_ON)
            if knows_others or (has_grounds and not _may_belong(view, own, attended, views[0])):
                _paint(view, own, FOREIGN)


@inner
def _measure(view: Record, pixels: Array, is_first: bool) -> bool:
    """Find the attended object's size, and return whether any of these pixels is foreign.

    Only the first image bounds the object, since a later one may show no more than a piece of it.
    """
    top, bottom, left, right, depths, count, has_foreign = SIDE, -1, SIDE, -1, 0.0, 0, False
    for pixel in pixels:
        row, column = _row_and_column(pixel)
        has_foreign |= view.labels[row, column] == FOREIGN
        if view.labels[row, column] == ATTENDED:
            top, bottom, left, right = min(top, row), max(bottom, row), min(left, column), max(right, column)
            depths, count = depths + view.depth[row, column], count + 1
    for side, is_clear in enumerate((top > 0, bottom < view.height - 1, left > 0, right < view.width - 1)):
        view.is_bounded[side] = is_first and is_clear
    view.pixel_width = depths / max(count, 1) / view.focal
    view.size = max(bottom - top + 1, right - left + 1, 0) * view.pixel_width
    view.span = view.size * (LONGEST if is_first else 1)
    return has_foreign


@inner
def _label_first(view: Record, pixels: Array, starts: Array) -> None:
    """What lies close behind much of the central segment's outline is taken to carry it, as a mug does its handle."""
    central = _central_segment(view, pixels, starts)
    own = pixels[starts[central] : starts[central + 1]]
    _paint(view, own, ATTENDED)
    _measure(view, own, True)
    for tint in range(TINTS**2):
        view.palette[tint] = len(own) < 4 * SLIVER  # So few pixels say little of its colours.
    for pixel in own:
        if _tint_at(view, pixel) >= 0:
            view.palette[_tint_at(view, pixel)] = True
    outline = _contacts(view, own, NONE, np.inf)
    view.is_thin = outline > THIN * len(own)
    for k in range(len(starts) - 1):
        other = pixels[starts[k] : starts[k + 1]]
        if k != central:
            if _contacts(view, other, ATTENDED, view.size / 2) > LEAST_CONTACT * outline:
                _paint(view, other, ATTENDED)
            elif not _may_belong(view, other, len(own), view):
                _paint(view, other, FOREIGN)


@allocating
def label(view: Record, views: Array, motor: Record, gap: float, noise: float) -> bool:
    """Label the pixels of an image, by the remembered `views`. Return whether it shows anything.

    The first image is cut warily, since a piece that it cuts off counts as foreign until another shows the joint. Later
    ones are cut finely, since each of their pieces is looked up.
    """
    is_first = views[0].step == 0
    joining = Joining(gap, np.inf, noise) if is_first else Joining(0.0, max(gap, STEP * views[0].pixel_width), noise)
    pixels, starts = _segments(view, joining)
    if len(starts) == 1:
        return False
    if is_first:
        _label_first(view, pixels, starts)
    else:
        _label_later(view, pixels, starts, views, motor.knows_others, noise)
    motor.knows_others |= _measure(view, pixels[: starts[-1]], is_first)
    return True
