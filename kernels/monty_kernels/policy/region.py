"""A region of space to attend to: marked voxels, above a plane. A survey marks one for each thing that it has seen."""

from monty_kernels.jit.compile import Record, inner, record
from monty_kernels.match.views import FARTHEST, FOREIGN, KEPT, place_at
from monty_kernels.maths.geometry import Vec, add, dot, norm, scale, sub, vec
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


@inner
def is_marked(region: Record, place: Vec) -> bool:
    x, y, z = scale(sub(place, vec(region.origin)), 1 / region.voxel_size)
    is_inside = min(x, y, z) >= 0 and max(x, y, z) < VOXELS and dot(vec(region.floor), place) + region.floor[3] >= 0
    return is_inside and region.marks[int(x), int(y), int(z)] != 0


@inner
def far_side(region: Record, eye: Vec) -> float:
    """The distance beyond which nothing is marked."""
    middle = add(vec(region.origin), scale((1.0, 1.0, 1.0), region.voxel_size * VOXELS / 2))
    return norm(sub(middle, eye)) + region.radius


@inner
def label_by_region(view: Record, region: Record) -> None:
    for row in range(view.height):
        for column in range(view.width):
            if view.depth[row, column] < FARTHEST:
                view.labels[row, column] = ATTENDED if is_marked(region, place_at(view, row, column)) else FOREIGN
