"""Keeping a few of the view finder's images, from places well apart, for `match/checking.py`."""

import numpy as np

from monty_kernels.jit.compile import Array, Record, allocating, inner
from monty_kernels.jit.parts import INTEGER, deferred
from monty_kernels.kinematics.body import world_pose
from monty_kernels.loop.perceiving import capture
from monty_kernels.loop.state import RENDERING, Agent, SceneCamera, charge, checks_views
from monty_kernels.match.views import FARTHEST, MASKED, VIEW, contradict, stride_of
from monty_kernels.maths.geometry import Vec, matrix, norm, put, put_mat, sub, vec
from monty_kernels.render.raster import HITS
from monty_kernels.render.scene import Canvas
from monty_kernels.render.shading import read_colors
from monty_kernels.render.view import up_to

APART = 0.02  # Metres.
USUAL_REACH = 0.01  # Metres. It only decides whether a view is taken again.
IN_LINE = 7.0  # Deviations of the depth's noise. A second difference has the square root of 6 of them.


@inner
def _view_near(views: Array, position: Vec) -> int:
    """The last that was taken near here, or -1."""
    near = -1
    for index in range(len(views)):
        if views[index].step and norm(sub(vec(views[index].position), position)) < APART:
            near = index
    return near


@inner
def _oldest(views: Array) -> int:
    """An empty one, if there is any. The first shows the most, and stays."""
    oldest = 1
    for index in range(1, len(views)):
        oldest = index if views[index].step < views[oldest].step else oldest
    return oldest if views[0].step else 0


@inner
def take_depth(view: Record, canvas: Canvas, finder: SceneCamera) -> int:
    """Copy the view finder's pose, and its depth from the canvas, with no labels. Return the stride of the pixels."""
    sensor, (position, rotation) = finder.sensor, world_pose(finder.body, finder.sensor)
    stride = stride_of(sensor)
    view.height, view.width = -(-sensor.height // stride), -(-sensor.width // stride)
    view.focal = sensor.width / (2 * sensor.half_width * stride)
    view.centre_row, view.centre_column = (sensor.height - 1) / (2 * stride), (sensor.width - 1) / (2 * stride)
    put(view.position, position)
    put_mat(view.rotation, matrix(rotation))
    for row in range(view.height):
        for column in range(view.width):
            view.depth[row, column] = canvas.depth[(row * sensor.width + column) * stride]
            view.labels[row, column] = 0
    return stride


@inner
def _smooth(view: Record, depth: Array, strides: tuple[int, int], noise: float) -> None:
    """Average each pixel of the canvas's `depth` with those pairs of opposite neighbours that lie in line with it."""
    down, right = strides
    for row in range(1, view.height - 1):
        for column in range(1, view.width - 1):
            at = row * down + column * right
            total, count = depth[at], 1
            for step in (right, down - right, down, down + right):
                pair = depth[at - step] + depth[at + step]
                is_in_line = abs(pair - 2 * depth[at]) < IN_LINE * noise
                total, count = total + pair * is_in_line, count + 2 * is_in_line
            view.depth[row, column] = total / count


@allocating
def _still_holds(view: Record, canvas: Canvas, finder: SceneCamera) -> bool:
    """Whether a view agrees with the depth on the canvas."""
    present = np.empty(1, VIEW)
    take_depth(present[0], canvas, finder)
    return not contradict(view, present[0], USUAL_REACH)


@deferred(checks_views, INTEGER)
@allocating
def keep_depth(agent: Agent, views: Array, far: float) -> int:
    """Return the view whose depth was taken, up to `far`, and whose image is still on the canvas; or -1.

    None is taken near another, but before a check, when it tells whether the others still hold.
    """
    canvas, finder, rules, progress = agent.canvas, agent.finder, agent.finder_rules, agent.progress
    body, sensor, _ = finder
    step = progress.monty_step + (not progress.done)  # A step is counted once it has been matched.
    near = _view_near(views, world_pose(body, sensor)[0])
    if near >= 0 and (views[near].step == step or not (progress.is_check_due or progress.done)):
        return -1
    capture(canvas, finder, rules, progress, HITS, up_to(far))
    for pixel in range(sensor.height * sensor.width if far < FARTHEST else 0):
        canvas.depth[pixel] = min(canvas.depth[pixel], far)
    if near >= 0 and not progress.done and _still_holds(views[near], canvas, finder):
        views[near].step = step
        return -1
    index = near if near > 0 else _oldest(views)
    view = views[index]
    view.step, stride = step, take_depth(view, canvas, finder)
    if rules.depth_noise:
        _smooth(view, canvas.depth, (sensor.width * stride, stride), rules.depth_noise)
    return index


@deferred(checks_views)
@allocating
def keep_colors(agent: Agent, view: Record) -> None:
    """Of a view whose image is still on the canvas."""
    (body, sensor, scene), rgb = agent.finder, view.rgb[: view.height, : view.width]
    read_colors(agent.canvas, body, sensor, scene, stride_of(sensor), view.labels, MASKED, rgb)
    charge(agent.progress, RENDERING)
