"""A region of space to attend to: marked voxels, above a plane. A survey marks one for each thing that it has seen."""

import numpy as np

from monty_kernels.jit.compile import Record, inlined, inner, record
from monty_kernels.match.verifying import unproject
from monty_kernels.match.views import FARTHEST, FOREIGN, KEPT, axes_of, camera_of
from monty_kernels.maths.geometry import Vec, Z, add, apply, dot, scale, sub, vec
from monty_kernels.policy.attention import ATTENDED

VOXELS = 64  # Along each side.

REGION = record(
    origin=("f8", 3),  # The grid's low corner, in the world.
    voxel_size="f8",
    radius="f8",  # Of a ball round the grid's middle that holds all marks.
    floor=("f8", 4),  # A normal and an offset. Places below this plane are outside; all zeros for none.
    viewpoints=("f8", (KEPT, 7)),  # Poses of the agent, from which the views for the check are taken.
    marks=("u1", (VOXELS, VOXELS, VOXELS)),
)


@inlined
def is_marked(region: Record, place: Vec) -> bool:
    x, y, z = scale(sub(place, vec(region.origin)), 1 / region.voxel_size)
    is_inside = min(x, y, z) >= 0 and max(x, y, z) < VOXELS and dot(vec(region.floor), place) + region.floor[3] >= 0
    return is_inside and region.marks[int(x), int(y), int(z)] != 0


@inner
def middle_of(region: Record) -> Vec:
    return add(vec(region.origin), scale((1.0, 1.0, 1.0), region.voxel_size * VOXELS / 2))


@inner
def label_by_region(view: Record, region: Record) -> None:
    camera, axes, eye = camera_of(view), axes_of(view), vec(view.position)
    across, far = (
        apply(axes, (1 / camera.fx, 0.0, 0.0)),
        np.float32(dot(sub(middle_of(region), eye), apply(axes, Z)) + region.radius),
    )
    for row in range(view.height):
        first = apply(axes, unproject(camera, row, 0, 1.0))
        for column in range(view.width):
            depth = view.depth[row, column]
            if depth < FARTHEST:
                is_in = depth < far and is_marked(region, add(eye, scale(add(first, scale(across, column)), depth)))
                view.labels[row, column] = ATTENDED if is_in else FOREIGN
