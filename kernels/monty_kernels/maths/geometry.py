"""Points, quaternions (w, x, y, z) and 3x3 matrices (rows) as tuples of float64, which live in registers."""

import math
from typing import TypeAlias

import numpy as np

from monty_kernels.jit.compile import Array, inlined, inner

Vec: TypeAlias = tuple[float, float, float]
Quat: TypeAlias = tuple[float, float, float, float]
Mat: TypeAlias = tuple[Vec, Vec, Vec]

ZERO, X, Y, Z = (0.0, 0.0, 0.0), (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
IDENTITY = (1.0, 0.0, 0.0, 0.0)


@inner
def vec(a: Array) -> Vec:
    return np.float64(a[0]), np.float64(a[1]), np.float64(a[2])


@inner
def quat(a: Array) -> Quat:
    return a[0], a[1], a[2], a[3]


@inner
def mat(a: Array) -> Mat:
    return vec(a[0]), vec(a[1]), vec(a[2])


@inner
def put(out: Array, values: tuple[float, ...]) -> None:
    for i in range(len(values)):
        out[i] = values[i]


@inner
def put_mat(out: Array, m: Mat) -> None:
    for i in range(3):
        out[i, 0], out[i, 1], out[i, 2] = m[i]


@inlined
def add(a: Vec, b: Vec) -> Vec:
    """This, `sub`, `scale` and `cross` also take `simd.Vectors`, which are 16 points."""
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inlined
def sub(a: Vec, b: Vec) -> Vec:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def scale(a: Vec, s: float) -> Vec:
    return a[0] * s, a[1] * s, a[2] * s


@inner
def dot(a: Vec, b: Vec) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vec, b: Vec) -> Vec:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inner
def times(m: Mat, factor: float) -> Mat:
    return scale(m[0], factor), scale(m[1], factor), scale(m[2], factor)


@inner
def norm(a: Vec) -> float:
    return math.sqrt(dot(a, a))


@inner
def unit(a: Vec) -> Vec:
    """`a` at length 1; zero stays zero."""
    return scale(a, 1.0 / max(norm(a), 1e-150))


@inner
def apply(m: Mat, v: Vec) -> Vec:
    return dot(m[0], v), dot(m[1], v), dot(m[2], v)


@inner
def transpose(m: Mat) -> Mat:
    return (m[0][0], m[1][0], m[2][0]), (m[0][1], m[1][1], m[2][1]), (m[0][2], m[1][2], m[2][2])


@inner
def apply_transposed(m: Mat, v: Vec) -> Vec:
    return apply(transpose(m), v)


@inner
def product(a: Mat, b: Mat) -> Mat:
    columns = transpose(b)
    return apply(columns, a[0]), apply(columns, a[1]), apply(columns, a[2])


@inner
def about(axis: Vec, radians: float) -> Quat:
    sine = math.sin(radians / 2)
    return math.cos(radians / 2), axis[0] * sine, axis[1] * sine, axis[2] * sine


@inner
def compose(a: Quat, b: Quat) -> Quat:
    """The rotation b, then a."""
    return (
        a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3],
        a[0] * b[1] + a[1] * b[0] + a[2] * b[3] - a[3] * b[2],
        a[0] * b[2] - a[1] * b[3] + a[2] * b[0] + a[3] * b[1],
        a[0] * b[3] + a[1] * b[2] - a[2] * b[1] + a[3] * b[0],
    )


@inner
def facing(way: Vec) -> Quat:
    """The rotation that turns -Z to this unit vector, and keeps X level."""
    x, y, z = way
    return compose(about(Y, math.atan2(-x, -z)), about(X, math.asin(min(max(y, -1.0), 1.0))))


@inner
def matrix(q: Quat) -> Mat:
    w, x, y, z = q
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )


@inner
def rotate(q: Quat, v: Vec) -> Vec:
    return apply(matrix(q), v)


@inner
def unrotate(q: Quat, v: Vec) -> Vec:
    return apply_transposed(matrix(q), v)


@inner
def wrap(radians: float) -> float:
    """The same angle in [-pi, pi)."""
    return radians - 2 * math.pi * math.floor(radians / (2 * math.pi) + 0.5)
