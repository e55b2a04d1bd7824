"""What the CUDA renderer is told."""

from monty_kernels.jit.compile import Array, kernel, record
from monty_kernels.maths.geometry import put, put_mat, vec
from monty_kernels.render.shading import shading_frame
from monty_kernels.render.view import projection

SIDE = 64  # Of the window of an image that one block of threads draws.

# An instance as one camera sees it. All but the rows are in the mesh's frame.
VIEW = record(
    rows=("f4", (3, 4)),  # As in `View`.
    to_ray=("f8", (3, 3)),
    eye=("f8", 3),
    light=("f8", 3),
    scale=("f8", 3),
    ambient="f8",
    semantic_id="i8",
    mesh="i8",  # The address of a MESH on the device, or 0.
)

RENDERING = record(
    height="i8",
    width="i8",
    instances="i8",
    # The rest are addresses; an image's is 0 if it is not wanted.
    views="i8",  # (episodes, instances) VIEW
    depth="i8",
    rgba="i8",
    semantic="i8",
)


@kernel
def describe(episodes: Array, worlds: tuple, index: int, views: Array) -> None:
    """Fill in how sensor `index` of the given episodes sees each instance, but for its `mesh`."""
    bodies, sensors, scenes = worlds
    for episode in episodes:
        for place in range(scenes.shape[1]):
            instance, view = scenes[episode, place], views[episode, place]
            if instance.mesh:
                linear, offset, _ = projection(bodies[episode], sensors[episode, index], instance)
                for axis in range(3):
                    put(view.rows[axis], linear[axis] + (offset[axis],))
                to_ray, eye, light = shading_frame(bodies[episode], sensors[episode, index], instance)
                put_mat(view.to_ray, to_ray)
                put(view.eye, eye)
                put(view.light, light)
                put(view.scale, vec(instance.scale))
                view.ambient, view.semantic_id = instance.ambient, instance.semantic_id
