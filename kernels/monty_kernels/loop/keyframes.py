"""Keeping a few of the view finder's images, from places well apart, for `match/checking.py`."""

import numpy as np

from monty_kernels.jit.compile import Array, Record, inner
from monty_kernels.jit.parts import deferred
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


@deferred(lambda rules: rules.matching["check_views"].any())
@inner
def keep_view(canvas: Canvas, finder: SceneCamera, rules: Record, progress: Record, views: Array) -> None:
    """`rules` are the view finder's. Of a large image, every few pixels are kept."""
    body, sensor, scene = finder
    position, rotation = world_pose(body, sensor)
    step = progress.monty_step + (not progress.done)  # A step is counted once it has been matched.
    index = _room_for(views, position, step, progress.done)
    if index < 0:
        return
    capture(canvas, finder, rules, progress, HITS, np.inf)
    view, stride = views[index], -(-max(sensor.height, sensor.width) // SIDE)
    view.step, view.height, view.width = step, -(-sensor.height // stride), -(-sensor.width // stride)
    view.focal = sensor.width / (2 * sensor.half_width * stride)
    view.centre_row, view.centre_column = (sensor.height - 1) / (2 * stride), (sensor.width - 1) / (2 * stride)
    put(view.position, position)
    put_mat(view.rotation, matrix(rotation))
    for row in range(view.height):
        for column in range(view.width):
            view.depth[row, column] = canvas.depth[(row * sensor.width + column) * stride]
            put(view.rgb[row, column], color_at(canvas, body, sensor, scene, row * stride, column * stride))
    charge(progress, RENDERING)
