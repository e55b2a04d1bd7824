"""GetGoodView: approach the target until it fills the view, then centre it."""

import math

import numpy as np

from monty_kernels.jit.compile import Array, Record, allocating, inner, kernel, record
from monty_kernels.kinematics.actions import ACTION, LOOK_DOWN, MOVE_FORWARD, TURN_LEFT, act, clear, issue
from monty_kernels.kinematics.body import relative_pose
from monty_kernels.maths.geometry import Quat, Vec, compose, quat, rotate, scale, sub, unrotate
from monty_kernels.render.images import read_depth, read_semantic
from monty_kernels.render.raster import DEPTHS, HITS, draw
from monty_kernels.render.scene import Canvas
from monty_kernels.render.view import WHOLE
from monty_kernels.sense.surface import BACKGROUND, centre_pixel, on_surface, pad, pixel_ray, surface_span

STRIDE = 0.01  # Metres per approach step.
MARGIN = 32  # An outline nearer to the view's edge than its side divided by this is about to leave it.

GOOD_VIEW = record(
    agent="i8",
    sensor="i8",
    good_view_distance="f8",
    good_view_percentage="f8",
    multiple_objects_present="?",
    keep_in_view="?",
    # These three change as the procedure runs.
    allow_translation="?",
    attempts_left="i8",
    started="?",
)

MOVING, CENTRED, GAVE_UP, NOT_VISIBLE, OUT_OF_STEPS = range(5)

OUTCOME = record(target="i8", steps="i8", verdict="i8")  # `target` is given; the rest found.


@allocating
def _densest_pixel(mask: Array, height: int, width: int) -> int:
    """The first pixel of the mask at which its Gaussian blur is greatest."""
    sigma = height // 16
    weights = np.ones(4 * sigma + 1)
    for offset in range(1, len(weights)):
        weights[offset] = math.exp(-0.5 * (offset / sigma) ** 2)
    reach = len(weights) - 1
    rows = np.zeros((height, width + 2 * reach))
    for row in range(height):
        for offset in range(reach, -1, -1):  # Mirrored taps are summed first, so that symmetric masks tie.
            above, below = row - offset, row + offset
            for column in range(width):
                taps = above >= 0 and mask[above * width + column]
                both = taps + (offset > 0 and below < height and mask[below * width + column])
                rows[row, column + reach] += both * weights[offset]
    best, densest = -1.0, 0
    for pixel in range(height * width):
        if mask[pixel]:
            row, at = pixel // width, pixel % width + reach
            value = rows[row, at]
            for offset in range(reach, 0, -1):
                value += (rows[row, at - offset] + rows[row, at + offset]) * weights[offset]
            if value > best:
                best, densest = value, pixel
    return densest


@inner
def _count_inside(mask: Array, height: int, width: int) -> int:
    """Of the mask's pixels, those that keep clear of the image's edges."""
    rows, columns, count = max(height // MARGIN, 1), max(width // MARGIN, 1), 0
    for row in range(rows, height - rows):
        for is_set in mask[row * width + columns : (row + 1) * width - columns]:
            count += is_set
    return count


@inner
def _aim(point: Vec, mount: Vec, rotations: tuple[Quat, Quat], actions: Array) -> None:
    """Turn towards a point in the sensor's frame. Monty takes the mount as if the agent were unrotated."""
    agent, sensor = rotations
    x, y, z = sub(point, unrotate(compose(agent, sensor), sub(mount, rotate(agent, mount))))
    issue(actions[0], LOOK_DOWN, (-math.degrees(math.atan2(y, math.hypot(x, z))), 90.0))
    issue(actions[1], TURN_LEFT, (-math.degrees(math.atan2(x, -z)),))


@allocating
def _decide(plan: Record, body: Record, sensor: Record, images: tuple, target: int, actions: Array) -> int:
    """One step of the procedure. `images` is (depth, semantic); ids are read only among several objects."""
    depth, semantic = images
    pixels, several = sensor.height * sensor.width, plan.multiple_objects_present
    span = surface_span(depth, sensor, BACKGROUND)
    mask = np.empty(pixels, np.bool_)
    count, is_near, is_blocked, distance = 0, False, False, plan.good_view_distance
    for i in range(pixels):
        z, seen = depth[i], on_surface(depth[i], span)
        mask[i] = is_target = seen & (not several or semantic[i] == target)
        count += is_target
        is_near |= is_target & (z <= distance)
        is_blocked |= seen & (z < distance / 4)
    centred, first = mask[centre_pixel(sensor)], not plan.started
    plan.started = True

    clear(actions)
    if not (several and first and not centred):
        if plan.allow_translation:
            if count == 0 and not several:
                if first:
                    return NOT_VISIBLE
                plan.allow_translation = False  # The approach led through a hole or past an edge, so step back.
                issue(actions[0], MOVE_FORWARD, (-STRIDE,))
                return MOVING
            far = count / pixels < plan.good_view_percentage and not is_near
            far = far and not (plan.keep_in_view and _count_inside(mask, sensor.height, sensor.width) < count)
            if far and count and not (several and is_blocked):
                issue(actions[0], MOVE_FORWARD, (STRIDE,))
                return MOVING
            plan.allow_translation = False
        if centred:
            return CENTRED
        if plan.attempts_left <= 0:
            return GAVE_UP
        plan.attempts_left -= 1

    pixel = _densest_pixel(mask, sensor.height, sensor.width)
    point = scale(pixel_ray(sensor, pixel // sensor.width, pixel % sensor.width), np.float64(depth[pixel]))
    mount, rotation = relative_pose(body, sensor)
    _aim(point, mount, (quat(body.rotation), rotation), actions)
    return MOVING


@kernel
def decide(plans: Array, bodies: Array, sensors: Array, images: tuple, target: int, actions: Array) -> int:
    """One step for plans[0], on images that came from any world."""
    return _decide(plans[0], bodies[0], sensors[0], images, target, actions)


@kernel
def position(episodes: Array, canvas: Canvas, worlds: tuple, plans: Array, limit: int, outcomes: Array) -> None:
    """Run the procedures `plans` in turn in each episode, taking at most `limit` looks. Bodies are by agent first."""
    bodies, sensors, scenes = worlds
    depth = canvas.depth
    semantic = np.zeros(len(depth), np.int32)
    actions = np.zeros(2, ACTION)
    for episode in episodes:
        scene, outcome = scenes[episode], outcomes[episode]
        running = plans.copy()
        for index in range(len(plans)):
            plan = running[index]
            body, sensor = bodies[plan.agent, episode], sensors[episode, plan.sensor]
            outcome.verdict = MOVING
            clear(actions)
            while outcome.verdict == MOVING:
                if outcome.steps >= limit:
                    outcome.verdict = OUT_OF_STEPS
                    break
                outcome.steps += 1
                act(body, actions)
                draw(canvas, body, sensor, scene, HITS if plan.multiple_objects_present else DEPTHS, WHOLE)
                read_depth(canvas, sensor, BACKGROUND, depth)
                pad(depth, sensor.height * sensor.width)
                if plan.multiple_objects_present:
                    read_semantic(canvas, sensor, scene, semantic)
                outcome.verdict = _decide(plan, body, sensor, (depth, semantic), outcome.target, actions)
            if outcome.verdict >= NOT_VISIBLE:
                break
