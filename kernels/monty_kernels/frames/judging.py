"""Fitting many candidates to a cloud, and measuring how well each agrees with it. Python turns that into evidence."""

import math

import numpy as np

from monty_kernels.frames.cloud import CREASE, STEEPEST, Cloud, noise_at
from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, inlined, inner, kernel, record
from monty_kernels.jit.simd import LANES
from monty_kernels.match.fitting import Fit, icp_step, make_room
from monty_kernels.match.hypotheses import Pose
from monty_kernels.match.surfaces import LOOKS, nearest, points_at, points_of, rotated, sample_of
from monty_kernels.match.verifying import NEAREST, Moments, Pinhole, Tally, Tolerances, compare, misses, unexplained
from monty_kernels.maths.geometry import ZERO, add, apply, dot, mat, norm, put, put_mat, scale, sub, transpose, vec

# What lies just beyond a place on the outline of the cells that a candidate explains. In the last three the surface
# runs on, ever farther, as it does where a small object is taken for part of a large one.
OUTLINES = ("unread", "farther", "nearer", "crease", "step", "runs_on", "runs_farther", "runs_far")
UNREAD, FARTHER, NEARER, CREASED, STEP, RUNS_ON = range(6)
CELLS_LOOKED_AT = 1500  # About how many, in the box round a candidate.
CHROMA_SPREAD = 0.2
# Less variance than this, in each of the moments, is no pattern.
PLAIN = tuple(np.square([0.06, 0.06, 0.12, 0.06, 0.2, 0.2]))

CANDIDATE = record(
    skin="i8",
    patch="i8",
    finalist="i8",  # The numbers of the finalist that it is a variant of, and of the variant that it was shaken from.
    parent="i8",
    eye=("f8", 3),  # Where the camera lies in the skin's frame,
    rotation=("f8", (3, 3)),  # and the rotation from the camera to the skin.
    score="f4",  # Left to Python.
    # From `weigh`.
    noise="f4",
    unexplained="f4",  # The share of its patch.
    tally=("f4", len(Tally._fields)),
    moments=("f4", (LOOKS + 2, len(Moments._fields))),  # As means.
    # From `trace`, of the cells that it explains.
    cells="f4",
    cells_in_region="f4",
    area="f4",  # Square metres, as the camera sees them.
    middle=("f4", 3),
    flatness="f4",  # The length of their mean normal.
    segments="f4",  # The mean share of their segments that is explained.
    outline=("f4", len(OUTLINES)),
    box=("i4", 4),  # Its `_window`.
)


@inlined
def _pose(candidate: Record) -> Pose:
    return vec(candidate.eye), mat(candidate.rotation)


@inlined
def _range(skin: Record, pose: Pose) -> float:
    return apply(transpose(pose[1]), sub(vec(skin.centre), pose[0]))[2]


@inlined
def _noise(skin: Record, pose: Pose) -> float:
    """An object that is lost in the noise must not fit everything."""
    return min(noise_at(_range(skin, pose)), 0.2 * skin.radius)


@kernel
def fit(candidates: Array, skins: Array, patches: Array, count: int, reaches: Array) -> None:
    """Fit each to the first `count` points of its patch, with a round for each reach, in radii of its skin."""
    room = make_room()
    for candidate in candidates:
        skin, points, (eye, rotation) = skins[candidate.skin], patches[candidate.patch, :count], _pose(candidate)
        anchor, noise = vec(points[0]), _noise(skin, (eye, rotation))
        pose = add(eye, apply(rotation, anchor)), rotation
        for radii in reaches:
            reach = skin.spacing + noise + radii * skin.radius
            rules = Fit(reach, 0.4, 0.25 * reach, 0.3, 0.3 * skin.radius, True, math.inf, skin.spacing, 1.0, False)
            pose = icp_step(skin, points, anchor, pose, rules, room)
        put(candidate.eye, sub(pose[0], apply(pose[1], anchor)))
        put_mat(candidate.rotation, pose[1])


@kernel
def explain(candidates: Array, skins: Array, patches: Array, count: int) -> None:
    """Measure how much of the first `count` points of its patch each leaves unexplained."""
    for candidate in candidates:
        skin, points, pose = skins[candidate.skin], patches[candidate.patch, :count], _pose(candidate)
        noise = _noise(skin, pose)
        candidate.unexplained = unexplained(skin, points, pose, skin.spacing + noise, noise)


@inner
def _compare(camera: Pinhole, pixels: Array, skin: Record, pose: Pose, count: int) -> tuple[Tally, tuple]:
    noise = _noise(skin, pose)
    within = Tolerances(noise, noise, 1.5 * noise, 5 * noise, 0.5 * noise, CHROMA_SPREAD)
    return compare(camera, pixels, sample_of(skin), count, pose, within)


@inner
def _keep(tally: Tally, moments: tuple, out: Array) -> None:
    for k in range(len(out)):
        for i, value in enumerate(moments[k]):
            out[k, i] = value / (tally.shown + 1e-9)


@inner
def _correlation(tally: Tally, moments: tuple) -> float:
    """Of the patterns in all parts of the looks."""
    count, found = tally.shown + 1e-9, 0.0
    for k in range(LOOKS):
        sums, plain = moments[k], PLAIN[k] * count
        stored, seen = sums.stored_squares - sums.stored**2 / count, sums.seen_squares - sums.seen**2 / count
        found += (sums.products - sums.stored * sums.seen / count) / math.sqrt((stored + plain) * (seen + plain))
    return found


@kernel
def weigh(candidates: Array, skins: Array, cloud: Cloud, count: int, shifts: Array) -> None:
    """Compare the first `count` points of each one's skin with the cloud.

    A camera's colour is seldom quite in register with its depth, nor a scan's print with its shape. So the image is
    moved by each of the `shifts`, in noises, in whichever direction makes the patterns agree best.
    """
    camera = cloud.camera
    for candidate in candidates:
        skin, pose, best = skins[candidate.skin], _pose(candidate), (camera.cx, camera.cy)
        tally, moments = _compare(camera, cloud.pixels, skin, pose, count)
        put(candidate.tally, tally)
        _keep(tally, moments, candidate.moments)
        candidate.noise, most = noise_at(_range(skin, pose)), _correlation(tally, moments)
        for shift in shifts:
            (cx, cy), cells = best, shift * _noise(skin, pose) * camera.fx / max(_range(skin, pose), NEAREST)
            for place in ((cx + cells, cy), (cx - cells, cy), (cx, cy + cells), (cx, cy - cells)):
                moved = Pinhole(camera.height, camera.width, camera.fx, camera.fy, place[0], place[1], camera.skew)
                tally, moments = _compare(moved, cloud.pixels, skin, pose, count)
                if _correlation(tally, moments) > most:
                    most, best = _correlation(tally, moments), place
                    _keep(tally, moments, candidate.moments[:LOOKS])


@inner
def _window(skin: Record, pose: Pose, cloud: Cloud, radii: float) -> tuple[int, int, int, int]:
    """The top, left, bottom and right of the cells within some radii of a skin; the last two lie just outside."""
    points = points_of(skin)
    camera, top, left, bottom, right = cloud.camera, math.inf, math.inf, -math.inf, -math.inf
    for i in range(min(len(points), 64)):
        x, y, z = apply(transpose(pose[1]), sub(vec(points[i]), pose[0]))
        z = max(z, NEAREST)
        row, column = camera.cy + camera.fy * y / z, camera.cx + (camera.fx * x + camera.skew * y) / z
        margin = max(radii, 0.15) * skin.radius * camera.fx / z
        top, left = min(top, row - margin), min(left, column - margin)
        bottom, right = max(bottom, row + margin + 1), max(right, column + margin + 1)
    height, width = float(camera.height), float(camera.width)
    return (
        int(min(max(top, 0.0), height)),
        int(min(max(left, 0.0), width)),
        int(min(max(bottom, 0.0), height)),
        int(min(max(right, 0.0), width)),
    )


@kernel
def gather(candidates: Array, skins: Array, cloud: Cloud, region: Array, radii: float, patches: Array) -> None:
    """Give each candidate the patch of its own number: evenly spread cells of the region that lie near its skin."""
    for index, candidate in enumerate(candidates):
        skin, pose, patch, count = skins[candidate.skin], _pose(candidate), patches[index], 0
        top, left, bottom, right = _window(skin, pose, cloud, radii)
        reach = skin.spacing + _noise(skin, pose) + radii * skin.radius
        for first in range(0, 12 * len(patch) if top < bottom and left < right else 0, LANES):
            attempts = simd.lane_numbers() + first  # The plastic number's sequence, in 16 bits.
            down = (attempts * 49471 & 0xFFFF) * (bottom - top) >> 16
            across = (attempts * 37345 & 0xFFFF) * (right - left) >> 16
            cells = (down + top) * cloud.camera.width + across + left
            locations, normals = points_at(cloud.points, cells)
            places, ways = add(rotated(pose[1], locations), pose[0]), rotated(pose[1], normals)
            near = simd.bits(nearest(skin, places, ways, locations[2] > 0.0, (0.4, reach))[0])
            while near and count < len(patch):
                row, column = divmod(simd.lane_of(cells, simd.lowest_bit(near)), cloud.camera.width)
                put(patch[count], vec(cloud.points[row, column]) + vec(cloud.points[row, column, 3:]))
                count, near = count + region[row, column], near & (near - 1)
            if count == len(patch):
                break
        for i in range(count, len(patch)):
            put(patch[i], vec(patch[0]) + ZERO if count else ZERO + ZERO)  # With no normal, it pairs with nothing.
        candidate.patch = index


@inner
def _claim(skin: Record, pose: Pose, cloud: Cloud, window: tuple, step: int, claimed: Array) -> None:
    (top, left, bottom, right), noise = window, _noise(skin, pose)
    for row in range(top, bottom, step):
        for first in range(left, right, LANES * step):
            columns = simd.lane_numbers() * step + first
            locations, normals = points_at(cloud.points, simd.minimum(columns, right - 1) + row * cloud.camera.width)
            missed = misses(skin, (locations, normals, locations[2] > 0.0), pose, skin.spacing + noise / 2, noise)
            is_on = simd.bits(missed < 0.5)
            for lane in range(min(LANES, (right - first + step - 1) // step)):
                claimed[row, first + lane * step] = is_on >> lane & 1


@kernel
def claim(candidates: Array, skins: Array, cloud: Cloud, out: Array) -> None:
    """Mark the cells that lie on each candidate's skin, in its own image of `out`."""
    for index, candidate in enumerate(candidates):
        skin, pose = skins[candidate.skin], _pose(candidate)
        _claim(skin, pose, cloud, _window(skin, pose, cloud, 0.0), 1, out[index])


@inlined
def _is_claimed(claimed: Array, window: tuple, row: int, column: int) -> bool:
    return window[0] <= row < window[2] and window[1] <= column < window[3] and claimed[row, column]


@inner
def _beyond(cloud: Cloud, claimed: Array, window: tuple, row: int, column: int, way: tuple[int, int]) -> int:
    """Which of the OUTLINES lies this way from a cell; or -1 if the candidate goes on there. `way` is one step."""
    camera, point, normal = cloud.camera, vec(cloud.points[row, column]), vec(cloud.points[row, column, 3:])
    noise, pitch = noise_at(point[2]), abs(way[0] + way[1]) * point[2] / camera.fx
    found, steps = UNREAD, max(int(noise / pitch + 0.5), 1)
    for probe in range(1, 5):
        i, j = row + probe * steps * way[0], column + probe * steps * way[1]
        if not (0 <= i < camera.height and 0 <= j < camera.width and cloud.points[i, j, 2]):
            if found == UNREAD:  # Depth cameras leave a gap beside an edge.
                continue
            return found
        offset, other = sub(vec(cloud.points[i, j]), point), vec(cloud.points[i, j, 3:])
        height, opening = dot(offset, normal), dot(offset, sub(other, normal)) / norm(offset)
        if abs(offset[2]) > noise + STEEPEST * probe * steps * pitch:
            ending = FARTHER if offset[2] > 0 else NEARER
        elif _is_claimed(claimed, window, i, j):
            return -1
        elif cloud.known[i, j]:
            return NEARER  # As where it is hidden, nothing is wrong with its ending here.
        elif height > 0.6 * noise or opening < -CREASE:
            ending = CREASED
        elif opening < CREASE and height < -0.6 * noise - 0.15 * norm(offset):
            ending = STEP
        else:
            found = RUNS_ON + min(found - RUNS_ON + 1, 2) if found >= RUNS_ON else RUNS_ON
            continue
        return found if found > RUNS_ON or (found == RUNS_ON and ending == FARTHER) else ending
    return found


@inner
def _trace(out: Record, cloud: Cloud, region: Array, window: tuple, step: int, room: tuple[Array, Array]) -> None:
    (top, left, bottom, right), (claimed, counts), middle, normals = window, room, ZERO, ZERO
    cells, in_region, area, segments, in_segments = 0, 0, 0.0, 0.0, 0
    put(out.outline, ZERO + ZERO + (0.0, 0.0))
    for row in range(top, bottom, step):
        for column in range(left, right, step):
            if not claimed[row, column]:
                continue
            cells, in_region = cells + 1, in_region + region[row, column]
            area, normals = area + cloud.points[row, column, 2] ** 2, add(normals, vec(cloud.points[row, column, 3:]))
            middle = add(middle, vec(cloud.points[row, column]))
            counts[cloud.segments[row, column]] += 1
            for way in ((step, 0), (-step, 0), (0, step), (0, -step)):
                if not _is_claimed(claimed, window, row + way[0], column + way[1]):
                    kind = _beyond(cloud, claimed, window, row, column, way)
                    out.outline[max(kind, 0)] += kind >= 0
    for row in range(top, bottom, step):
        for column in range(left, right, step):
            segment = cloud.segments[row, column]
            if claimed[row, column] and segment and counts[segment]:
                segments += counts[segment] * min(counts[segment] * step * step / cloud.segment_sizes[segment], 1.0)
                in_segments, counts[segment] = in_segments + counts[segment], 0
    out.cells, out.cells_in_region = cells * step * step, in_region * step * step
    out.area = area * step * step / (cloud.camera.fx * cloud.camera.fy)
    out.flatness, out.segments = norm(normals) / max(cells, 1), segments / max(in_segments, 1)
    put(out.middle, scale(middle, 1 / max(cells, 1)))
    put(out.box, window)


@kernel
def trace(candidates: Array, skins: Array, cloud: Cloud, region: Array, care: int) -> None:
    """Measure the cells that each explains, and what lies round them. `care` multiplies the cells looked at."""
    room = np.empty(region.shape, np.bool_), np.zeros(len(cloud.segment_sizes), np.int64)
    for candidate in candidates:
        skin, pose = skins[candidate.skin], _pose(candidate)
        top, left, bottom, right = window = _window(skin, pose, cloud, 0.0)
        step = max(int(math.sqrt(max(bottom - top, 0) * max(right - left, 0) / (care * CELLS_LOOKED_AT)) + 0.5), 1)
        _claim(skin, pose, cloud, window, step, room[0])
        _trace(candidate, cloud, region, window, step, room)
