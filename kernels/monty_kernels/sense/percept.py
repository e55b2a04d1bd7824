"""What a sensor module reports, and how it is extracted from a patch."""

import math

import numpy as np

from monty_kernels.jit.compile import Array, Record, inner, kernel, record
from monty_kernels.kinematics.body import world_pose
from monty_kernels.maths.geometry import ZERO, Mat, Vec, Z, add, apply, cross, matrix, put, put_mat, transpose, unit
from monty_kernels.sense.blur import MOST_TAPS
from monty_kernels.sense.features import BUILT_IN, COLUMNS, CURVATURES, HSV
from monty_kernels.sense.fits import QUADRIC_SCRATCH, Pixels, coverage, curvatures, fit_normal, fit_quadric
from monty_kernels.sense.surface import BACKGROUND, Span, centre_pixel, on_surface, surface_span

PERCEPT = record(
    location=("f8", 3),  # Of the centre pixel, in the world.
    pose_vectors=("f8", (3, 3)),  # Rows: the normal, then the directions of k1 and k2, in the world.
    principal_curvatures=("f8", 2),  # k1 >= k2 per metre; convex is negative. Never noisy.
    object_coverage="f8",
    min_depth="f8",
    mean_depth="f8",
    edge_strength="f8",  # These two are the 2D module's, and 0 where it finds no edge.
    coherence="f8",
    pose_fully_defined="?",
    on_object="?",
    valid="?",  # On the object, and both fits succeeded.
    processed="?",  # Valid, and passed on to the learning module.
    features=("f8", COLUMNS),  # See features.py.
)

MOST_TRANSFORMS = 16

# With the numbers of the `sensing` settings, and the fixes; see MATCHING_RULES.
SENSING_RULES = record(
    reach="f8",  # Depths from here on are off the object.
    is_surface="?",  # Report depths and a placeholder normal even when the centre is off the object.
    is_cut_out="?",  # The patch comes from a frame, with all but its surface already out of reach.
    is_flat="?",  # It is the 2D module.
    tap_count="i8",  # Of the colour's blur; 0 for none.
    taps=("f4", MOST_TAPS),
    filter="i8",
    pixel_start="i8",  # Where the sensor's pixels lie in `Rules.pixels`.
    pixel_count="i8",
    # Users' functions, by address.
    feature_count="i8",
    feature_functions=("i8", COLUMNS),
    feature_columns=("i8", COLUMNS),  # The first that each fills.
    images="i8",  # Bits: those that they read.
    transform_count="i8",
    transforms=("i8", MOST_TRANSFORMS),
)

DISTINCT_CURVATURES = 10.0  # Per metre. A smaller gap leaves their directions undefined.


@inner
def point_at(depth: Array, pixels: Pixels, pixel: int, reach: float) -> Vec:
    """A pixel's point in the sensor's frame."""
    z = np.float64(depth[pixel]) if reach >= BACKGROUND else min(np.float64(depth[pixel]), reach)
    return pixels.x[pixel] * z, pixels.y[pixel] * z, -z


@inner
def span_of(depth: Array, sensor: Record, rules: Record) -> Span:
    return (-np.inf, rules.reach) if rules.is_cut_out else surface_span(depth, sensor, rules.reach)


@inner
def to_hsv(rgb: Vec) -> Vec:
    red, green, blue = rgb
    value, spread = max(red, green, blue), max(red, green, blue) - min(red, green, blue)
    if spread == 0:
        return 0.0, 0.0, value / 255
    if blue == value:
        sixths = 4 + (red - green) / spread
    else:
        sixths = 2 + (blue - red) / spread if green == value else (green - blue) / spread
    return sixths / 6 % 1, spread / value, value / 255


@inner
def _tangent_basis(normal: Vec, to_world: Mat) -> Mat:
    """u, v and the normal in the sensor's frame. Monty lays u in the world's xz plane."""
    x, _, z = apply(to_world, normal)
    u = apply(transpose(to_world), unit((abs(z), 0.0, -x * math.copysign(1.0, z))) if z != 0 else Z)
    return u, cross(normal, u), normal


@inner
def extract(view: tuple, pixels: Pixels, rules: Record, scratch: Array, percept: Record) -> None:
    """Fill a noise-free percept from `view`: (depth, the centre's colour, body, sensor)."""
    depth, color, body, sensor = view
    position, rotation = world_pose(body, sensor)
    to_world, span = matrix(rotation), span_of(depth, sensor, rules)
    centre = point_at(depth, pixels, centre_pixel(sensor), rules.reach)
    count, least, percept.mean_depth = coverage(depth, pixels, span)
    percept.min_depth, percept.object_coverage = least if count else 0.0, count / (sensor.height * sensor.width)
    percept.on_object = on_surface(depth[centre_pixel(sensor)], span)
    put(percept.location, add(position, apply(to_world, centre)))
    for column in range(BUILT_IN, COLUMNS):
        percept.features[column] = 0.0
    put(percept.features[HSV:], to_hsv(color) if depth[centre_pixel(sensor)] < rules.reach else ZERO)

    valid, k1, k2, first, second = False, 0.0, 0.0, ZERO, ZERO
    placeholder = apply(to_world, Z) if rules.placeholder_normal else Z  # One that faces the sensor causes no turn.
    normal = placeholder if rules.is_surface and count else ZERO
    if percept.on_object:
        basis = _tangent_basis(fit_normal(depth, pixels, span, centre, rules.normal_fit), to_world)
        if len(scratch) and fit_quadric(depth, pixels, span, centre, basis, scratch):
            valid, (k1, k2, first, second) = True, curvatures(scratch[6], basis, rules.curvature_fit)
        normal = apply(to_world, basis[2])
    put_mat(percept.pose_vectors, (normal, apply(to_world, first), apply(to_world, second)))
    put(percept.principal_curvatures, (k1, k2))
    logs = math.copysign(math.log1p(abs(k1)), k1), math.copysign(math.log1p(abs(k2)), k2)
    put(percept.features[CURVATURES:], logs)
    percept.pose_fully_defined = k1 - k2 >= DISTINCT_CURVATURES
    percept.valid = percept.processed = valid
    percept.edge_strength = percept.coherence = 0.0


@kernel
def extract_one(image: tuple, bodies: Array, sensors: Array, pixels: Pixels, rules: Array, out: Array) -> None:
    """`extract` for one `image`, (depth, the centre's colour), that came from any world."""
    extract((image[0], image[1], bodies[0], sensors[0]), pixels, rules[0], np.empty(QUADRIC_SCRATCH), out[0])
