"""Keeping a few of the view finder's images, from places well apart, for `match/checking.py`."""

import numpy as np

from monty_kernels.jit.compile import Array, Record, inner
from monty_kernels.jit.parts import INTEGER, deferred
from monty_kernels.kinematics.body import world_pose
from monty_kernels.loop.perceiving import capture
from monty_kernels.loop.state import RENDERING, SceneCamera, charge
from monty_kernels.match.views import SIDE
from monty_kernels.maths.geometry import Vec, matrix, norm, put, put_mat, sub, vec
from monty_kernels.render.raster import HITS
from monty_kernels.render.scene import Canvas
from monty_kernels.render.shading import color_at

APART = 0.02  # Metres.


@inner
def _room_for(views: Array, position: Vec, step: int, is_last: bool) -> int:
    """The view to fill or replace, or -1 if one was taken near here.

    The first shows the most, and stays. The last step always has one, which tells whether the others still hold.
    """
    oldest = 1
    for index in range(len(views)):
        if views[index].step == 0:
            return index
        if norm(sub(vec(views[index].position), position)) < APART:
            if not is_last or views[index].step == step:
                return -1
            if index:
                return index
        if index and views[index].step < views[oldest].step:
            oldest = index
    return oldest


@inner
def take_depth(view: Record, canvas: Canvas, finder: SceneCamera) -> int:
    """Copy the view finder's pose, and its depth from the canvas. Return the stride of the pixels that are kept."""
    sensor, (position, rotation) = finder.sensor, world_pose(finder.body, finder.sensor)
    stride = -(-max(sensor.height, sensor.width) // SIDE)
    view.height, view.width = -(-sensor.height // stride), -(-sensor.width // stride)
    view.focal = sensor.width / (2 * sensor.half_width * stride)
    view.centre_row, view.centre_column = (sensor.height - 1) / (2 * stride), (sensor.width - 1) / (2 * stride)
    put(view.position, position)
    put_mat(view.rotation, matrix(rotation))
    for row in range(view.height):
        for column in range(view.width):
            view.depth[row, column] = canvas.depth[(row * sensor.width + column) * stride]
    return stride


@deferred(lambda rules: rules.matching["check_views"].any(), INTEGER)
@inner
def keep_view(canvas: Canvas, finder: SceneCamera, rules: Record, progress: Record, views: Array) -> int:
    """`rules` are the view finder's. Return the view that was taken, whose depth is still on the canvas; or -1."""
    body, sensor, scene = finder
    step = progress.monty_step + (not progress.done)  # A step is counted once it has been matched.
    index = _room_for(views, world_pose(body, sensor)[0], step, progress.done)
    if index < 0:
        return index
    capture(canvas, finder, rules, progress, HITS, np.inf)
    view = views[index]
    view.step, stride = step, take_depth(view, canvas, finder)
    for row in range(view.height):
        for column in range(view.width):
            view.labels[row, column] = 0
            put(view.rgb[row, column], color_at(canvas, body, sensor, scene, row * stride, column * stride))
    charge(progress, RENDERING)
    return index
