"""A rough misfit of poses in the kept views, which is cheap enough for thousands. Poses are as in `views.py`."""

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, inner
from monty_kernels.jit.simd import LANES
from monty_kernels.match.candidates import of_origin
from monty_kernels.match.fitting import load_points
from monty_kernels.match.hypotheses import rows
from monty_kernels.match.surfaces import rotated, sample_of
from monty_kernels.match.verifying import CLEAR, PIXEL, misses, pixels_of
from monty_kernels.match.views import SIDE, KeptViews, axes_of, camera_of
from monty_kernels.maths.geometry import Vec, add, apply, product, sub, times, transpose, vec

HOPELESS = 0.2  # If more of a pose is seen through, its points are not looked at.
GLIMPSE_REACH, GLIMPSE_SPREAD = 2.0, 0.6  # Of a point from a pose that has not been fitted, in matching distances.
STANDING = 0.3  # What a pose's standing takes off its rough misfit.


@inner
def screen(kept: KeptViews, skin: Record, anchor: Vec, reach: float, candidates: Array) -> None:
    """Each costs the share of 16 nodes that the first view sees through, plus up to 1 for how far 16 points lie off.

    The first loop has no branch, so that the processor can work on several poses at once.
    """
    view, nodes, points = kept.views[0], rows(sample_of(skin), 0, 0), load_points(kept.points, 0)
    camera, position, axes = camera_of(view), vec(view.position), axes_of(view)
    for candidate in candidates:
        origin, rotation = of_origin(candidate, anchor)
        to_camera = transpose(times(product(rotation, axes), candidate.size * candidate.size))
        point = rotated(to_camera, sub(nodes, add(origin, apply(rotation, position))))
        is_inside, i, j = pixels_of(camera, point)
        clear = simd.gather(kept.pixels[0], 0, (i * SIDE + j) * PIXEL, 0)[CLEAR]
        candidate.cost = simd.count(is_inside & (clear - point[2] > reach)) / LANES
    for candidate in candidates:
        missed = 1.0
        if candidate.cost <= HOPELESS:
            pose = of_origin(candidate, anchor)
            missed = simd.total(misses(skin, points, pose, GLIMPSE_REACH * reach, GLIMPSE_SPREAD * reach)) / LANES
        candidate.cost = candidate.cost + missed - STANDING * candidate.standing
