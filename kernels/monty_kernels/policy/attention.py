"""Attention: telling the surface on which the agent started from all others, by the view finder's depth.

An image is cut into *pieces*, between which there is a gap in space. In the first image, the piece at the centre is
attended. Any other piece, of any image, is attended once it touches one that is, and until then it is foreign.
"""

import math
from typing import NamedTuple

import numpy as np

from monty_kernels.jit.compile import Array, Record, allocating, inner, record
from monty_kernels.match.verifying import pixel_of, unproject
from monty_kernels.match.views import DEPTH_VIEW, FARTHEST, FOREIGN, SIDE, axes_of, camera_of, place_at
from monty_kernels.maths.geometry import Vec, apply_transposed, dot, sub, vec

ATTENDED, NONE = 1, 0  # With FOREIGN, the labels of pixels.
# An agent remembers its first image, those of `loop/joints.py`, and the latest few. One more is for working in.
SIDES, CLOSE_LOOKS, LATEST = 5, 3, 3
REMEMBERED = 1 + SIDES + CLOSE_LOOKS + LATEST

SEGMENTED_VIEW = record(
    **DEPTH_VIEW,
    has_foreign="?",
    is_in_doubt="?",  # It has a foreign piece that is more than a sliver.
    radius="f8",  # Of the ball that an image from the side was taken to show.
)

# These are in pixels, or in their widths at that depth. Depth noise adds to the first two.
STEP = 2.0  # Neighbouring pixels join within this, or within the gap.
NEAR = 1.5  # A place lies on a pixel's surface within this.
BRIDGE = 3  # Pixels within the gap join over so many others, since thin parts fall between them.
SIGMAS = 5.0
SAMPLES = 128  # Of a piece's pixels are looked up.
SLIVER, SLIVER_SHARE = 16, 0.15  # A sliver has no more pixels than this, nor than this share of the attended ones.


class Joining(NamedTuple):
    """In metres."""

    gap: float  # Surfaces that come nearer than this are one object's.
    noise: float  # Of the depth.


@inner
def _row_and_column(pixel: int) -> tuple[int, int]:
    return divmod(pixel, SIDE)


@inner
def _look_up_in(view: Record, place: Vec, joining: Joining) -> tuple[int, float]:
    """The label of the surface on which a place lies, or NONE, and how far it is from the nearest pixel of that."""
    point, camera = apply_transposed(axes_of(view), sub(place, vec(view.position))), camera_of(view)
    (row, column), found, least = pixel_of(camera, point), NONE, np.inf
    reach = max(NEAR * point[2] / view.focal, joining.gap) + SIGMAS * joining.noise
    for i in range(max(row - 1, 0), min(row + 2, view.height) if row >= 0 else 0):
        for j in range(max(column - 1, 0), min(column + 2, view.width)):
            if view.labels[i, j] != NONE and abs(view.depth[i, j] - point[2]) < reach:
                offset = sub(unproject(camera, i, j, view.depth[i, j]), point)
                if dot(offset, offset) < least:
                    found, least = view.labels[i, j], dot(offset, offset)
    return found, math.sqrt(least)


@inner
def look_up(views: Array, place: Vec, joining: Joining) -> tuple[int, float]:
    """As `_look_up_in`, over all remembered images. Within the gap of an attended pixel, no other counts."""
    found, least = NONE, np.inf
    for index in range(REMEMBERED):
        if views[index].step:
            label, distance = _look_up_in(views[index], place, joining)
            if label == ATTENDED and distance < joining.gap:
                return label, distance
            found, least = (label, distance) if distance < least else (found, least)
    return found, least


@inner
def _grow(view: Record, queue: Array, first: int, is_taken: Array, joining: Joining) -> int:
    """Add the rest of its piece after the pixel `queue[first]`, and return the queue's new length."""
    end = first + 1
    while first < end:
        row, column = _row_and_column(queue[first])
        depth, first, is_inside = view.depth[row, column], first + 1, True
        width = depth / view.focal
        most = (max(STEP * width, joining.gap) + SIGMAS * joining.noise) ** 2
        for i, j in ((row, column + 1), (row, column - 1), (row + 1, column), (row - 1, column)):
            if 0 <= i < view.height and 0 <= j < view.width:
                is_joined = (view.depth[i, j] - depth) ** 2 + width**2 < most
                is_inside &= is_joined
                if is_joined and not is_taken[i * SIDE + j]:
                    queue[end], is_taken[i * SIDE + j], end = i * SIDE + j, True, end + 1
        if is_inside:
            continue
        for i in range(max(row - BRIDGE, 0), min(row + BRIDGE + 1, view.height)):
            for j in range(max(column - BRIDGE, 0), min(column + BRIDGE + 1, view.width)):
                square = (view.depth[i, j] - depth) ** 2 + ((i - row) ** 2 + (j - column) ** 2) * width**2
                if square < joining.gap**2 and not is_taken[i * SIDE + j]:
                    queue[end], is_taken[i * SIDE + j], end = i * SIDE + j, True, end + 1
    return end


@allocating
def _pieces(view: Record, joining: Joining) -> tuple[Array, Array]:
    """The pixels (row * SIDE + column) of the pieces that are not attended, and where each one's start."""
    queue, starts = np.empty(SIDE * SIDE, np.int32), np.zeros(SIDE * SIDE + 1, np.int32)
    is_taken, count = np.empty(SIDE * SIDE, np.bool_), 0
    for row in range(view.height):
        for column in range(view.width):
            is_empty = not view.depth[row, column] < FARTHEST
            is_taken[row * SIDE + column] = is_empty or view.labels[row, column] == ATTENDED
    for row in range(view.height):
        for column in range(view.width):
            if not is_taken[row * SIDE + column]:
                first = starts[count]
                queue[first], is_taken[row * SIDE + column] = row * SIDE + column, True
                starts[count + 1], count = _grow(view, queue, first, is_taken, joining), count + 1
    return queue, starts[: count + 1]


@inner
def _central_piece(view: Record, pixels: Array, starts: Array) -> int:
    central, least = -1, np.inf
    for k in range(len(starts) - 1):
        for pixel in pixels[starts[k] : starts[k + 1]]:
            row, column = _row_and_column(pixel)
            square = (row - view.height // 2) ** 2 + (column - view.width // 2) ** 2
            central, least = (k, square) if square < least else (central, least)
    return central


@inner
def _touches(view: Record, pixels: Array, views: Array, joining: Joining) -> bool:
    """Whether a piece comes within the gap of the attended surface."""
    for index in range(0, len(pixels), -(-len(pixels) // SAMPLES)):
        label, distance = look_up(views, place_at(view, *_row_and_column(pixels[index])), joining)
        if label == ATTENDED and distance < joining.gap:
            return True
    return False


@allocating
def label(view: Record, views: Array, joining: Joining) -> bool:
    """Label what is not yet attended in an image, by the remembered `views`. Return whether any of it now is."""
    (pixels, starts), has_grown, largest, attended = _pieces(view, joining), False, 0, 0
    central = -1 if views[0].step else _central_piece(view, pixels, starts)
    for k in range(len(starts) - 1):
        piece = pixels[starts[k] : starts[k + 1]]
        is_attended = k == central or _touches(view, piece, views, joining)
        for pixel in piece:
            view.labels[_row_and_column(pixel)] = ATTENDED if is_attended else FOREIGN
        has_grown, largest = has_grown or is_attended, largest if is_attended else max(largest, len(piece))
    for row in range(view.height if largest else 0):
        for column in range(view.width):
            attended += view.labels[row, column] == ATTENDED
    view.has_foreign, view.is_in_doubt = largest > 0, largest > min(SLIVER, SLIVER_SHARE * attended)
    return has_grown
