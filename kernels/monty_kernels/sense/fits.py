"""The surface's normal and curvatures, from sums of moments over a patch. All in the sensor's frame."""

import math
from typing import NamedTuple

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, inner, summing
from monty_kernels.jit.simd import LANES, fma, load
from monty_kernels.maths.cholesky import factorise, solve
from monty_kernels.maths.geometry import ZERO, Mat, Vec, Z, add, cross, dot, norm, scale, sub, unit
from monty_kernels.sense.surface import Span, on_surface

EPSILON = float(np.finfo(np.float64).eps)
QUADRIC_SCRATCH = (8, 6)  # The normal equations, their right side, and a trial vector.


class Pixels(NamedTuple):
    """Constants of a camera's pixels: flat float32, padded to whole vectors with zeros."""

    x: Array  # The point at depth z is (x z, y z, -z).
    y: Array
    in_disc: Array  # 1 where a pixel counts towards the normal.
    weight: Array  # In the curvature fit; above 0 for every real pixel.


@inner
def coverage(depth: Array, pixels: Pixels, span: Span) -> tuple[int, float, float]:
    """The number of on-surface pixels, and their least and mean depth."""
    count, least, total = 0, simd.floats(np.inf), simd.floats(0.0)
    for i in range(0, len(pixels.x), LANES):
        z = load(depth, i)
        on = on_surface(z, span) & (load(pixels.weight, i) > 0)
        count += simd.count(on)
        least, total = simd.minimum(least, simd.where(on, z, np.inf)), total + simd.where(on, z, 0.0)
    return count, np.float64(simd.least(least)), simd.total(total) / max(count, 1)


@inner
def _least_eigenvector(m: Mat) -> Vec:
    """Of a symmetric matrix, by the closed form of its eigenvalues (Smith, 1961)."""
    mean = (m[0][0] + m[1][1] + m[2][2]) / 3
    a, b, c = sub(m[0], (mean, 0.0, 0.0)), sub(m[1], (0.0, mean, 0.0)), sub(m[2], (0.0, 0.0, mean))
    spread = math.sqrt((dot(a, a) + dot(b, b) + dot(c, c)) / 6)
    if not spread > 1e-60:
        return Z
    third = math.acos(min(max(dot(a, cross(b, c)) / (2 * spread**3), -1.0), 1.0)) / 3
    shift = 2 * spread * math.cos(third + 2 * math.pi / 3)
    a, b, c = sub(a, (shift, 0.0, 0.0)), sub(b, (0.0, shift, 0.0)), sub(c, (0.0, 0.0, shift))
    longest = ZERO
    for candidate in (cross(a, b), cross(b, c), cross(c, a)):
        if norm(candidate) > norm(longest):
            longest = candidate
    return Z if longest == ZERO else unit(longest)


@inner
def fit_normal(depth: Array, pixels: Pixels, span: Span, centre: Vec, is_fixed: bool) -> Vec:
    """Total least squares over the disc, facing the sensor. Monty divides the points' mean by their count again."""
    sx = sy = sz = xx = xy = xz = yy = yz = zz = simd.floats(0.0)
    count = 0
    for i in range(0, len(pixels.x), LANES):
        d, in_disc = load(depth, i), load(pixels.in_disc, i) > 0
        if not simd.bits(in_disc):
            continue
        on = on_surface(d, span) & in_disc
        x = simd.where(on, fma(load(pixels.x, i), d, -centre[0]), 0.0)
        y = simd.where(on, fma(load(pixels.y, i), d, -centre[1]), 0.0)
        z = simd.where(on, -centre[2] - d, 0.0)
        count, sx, sy, sz = count + simd.count(on), sx + x, sy + y, sz + z
        xx, xy, xz = fma(x, x, xx), fma(x, y, xy), fma(x, z, xz)
        yy, yz, zz = fma(y, y, yy), fma(y, z, yz), fma(z, z, zz)
    share = 1 / count
    mean = scale((simd.total(sx) * share, simd.total(sy) * share, simd.total(sz) * share), 1.0 if is_fixed else share)
    sum_xy, sum_xz, sum_yz = simd.total(xy) * share, simd.total(xz) * share, simd.total(yz) * share
    normal = _least_eigenvector(
        (
            sub((simd.total(xx) * share, sum_xy, sum_xz), scale(mean, mean[0])),
            sub((sum_xy, simd.total(yy) * share, sum_yz), scale(mean, mean[1])),
            sub((sum_xz, sum_yz, simd.total(zz) * share), scale(mean, mean[2])),
        )
    )
    return normal if normal[2] >= 0 else scale(normal, -1.0)


@summing
def _normal_equations(depth: Array, pixels: Pixels, span: Span, centre: Vec, basis: Mat, out: Array) -> None:
    """For height over (uu, vv, uv, u, v, 1): the lower triangle in out[:6], and the right side in out[6].

    In float64, since slivers of a patch make them ill-conditioned.
    """
    (ux, uy, uz), (vx, vy, vz), (nx, ny, nz) = basis
    low, high = np.float32(span[0]), np.float32(span[1])
    m00 = m10 = m01 = m20 = m11 = m02 = m30 = m21 = m12 = m03 = m40 = m31 = m22 = m13 = m04 = 0.0
    h00 = h10 = h01 = h20 = h11 = h02 = 0.0
    for i in range(len(pixels.x)):
        d, weight = np.float64(depth[i]), np.float64(pixels.weight[i])
        w = weight if (depth[i] > low) & (depth[i] < high) else 0.0
        x, y, z = pixels.x[i] * d - centre[0], pixels.y[i] * d - centre[1], -d - centre[2]
        u, v, h = x * ux + y * uy + z * uz, x * vx + y * vy + z * vz, x * nx + y * ny + z * nz
        wu, wv, uu, vv = w * u, w * v, u * u, v * v
        wuu, wuv, wvv = wu * u, wu * v, wv * v
        m00, m10, m01, m20, m11, m02 = m00 + w, m10 + wu, m01 + wv, m20 + wuu, m11 + wuv, m02 + wvv
        m30, m21, m12, m03 = m30 + wuu * u, m21 + wuu * v, m12 + wvv * u, m03 + wvv * v
        m40, m31, m22, m13, m04 = m40 + wuu * uu, m31 + wuv * uu, m22 + wuu * vv, m13 + wuv * vv, m04 + wvv * vv
        h00, h10, h01 = h00 + w * h, h10 + wu * h, h01 + wv * h
        h20, h11, h02 = h20 + wuu * h, h11 + wuv * h, h02 + wvv * h
    rows = (
        (m40, 0.0, 0.0, 0.0, 0.0, 0.0),
        (m22, m04, 0.0, 0.0, 0.0, 0.0),
        (m31, m13, m22, 0.0, 0.0, 0.0),
        (m30, m12, m21, m20, 0.0, 0.0),
        (m21, m03, m12, m11, m02, 0.0),
        (m20, m02, m11, m10, m01, m00),
        (h20, h02, h11, h10, h01, h00),
    )
    for row in range(7):
        for column in range(6):
            out[row, column] = rows[row][column] * (1 / m00)


@inner
def _is_well_conditioned(factor: Array, trial: Array) -> bool:
    """In metres the greatest eigenvalue is 1, the weights' sum. Inverse iteration finds the least."""
    for k in range(6):
        trial[k] = 1 / (k + 1)
    length = solve(factor, trial)
    return solve(factor, trial) / length < 1 / EPSILON


@inner
def _direction(shape: tuple[float, float, float, float], curvature: float, basis: Mat) -> Vec:
    """The eigenvector of the 2x2 `shape` operator, with its larger component positive."""
    first, second = (shape[1], curvature - shape[0]), (curvature - shape[3], shape[2])
    a, b = first if math.hypot(first[0], first[1]) > math.hypot(second[0], second[1]) else second
    sign = math.copysign(1.0, a if abs(a) >= abs(b) else b)
    return unit(add(scale(basis[0], a * sign), scale(basis[1], b * sign)))


@inner
def fit_quadric(depth: Array, pixels: Pixels, span: Span, centre: Vec, basis: Mat, scratch: Array) -> bool:
    """Whether a quadric fits over `basis` (u, v, normal). Its coefficients are left in scratch[6]."""
    _normal_equations(depth, pixels, span, centre, basis, scratch)
    if not (factorise(scratch) and _is_well_conditioned(scratch, scratch[7])):
        return False
    solve(scratch, scratch[6])
    return True


@inner
def curvatures(quadric: Array, basis: Mat, is_fixed: bool) -> tuple[float, float, Vec, Vec]:
    """k1 >= k2, and their directions. Monty neither normalises the second fundamental form nor squares them up."""
    a, b, c, d, e = quadric[0], quadric[1], quadric[2], quadric[3], quadric[4]
    factor = (1 + d * d + e * e) ** (-1.5 if is_fixed else -1.0)
    uu, uv, vv = (1 + e * e) * factor, -d * e * factor, (1 + d * d) * factor
    shape = 2 * a * uu + c * uv, c * uu + 2 * b * uv, 2 * a * uv + c * vv, c * uv + 2 * b * vv
    mean = (shape[0] + shape[3]) / 2
    half_gap = math.sqrt(max(((shape[0] - shape[3]) / 2) ** 2 + shape[1] * shape[2], 0.0))
    first, second = _direction(shape, mean + half_gap, basis), _direction(shape, mean - half_gap, basis)
    if half_gap < 1e-9:
        first, second = basis[0], basis[1]
    if is_fixed:
        second = cross(basis[2], first)
    elif dot(cross(first, second), basis[2]) < 0:
        second = scale(second, -1.0)
    return mean + half_gap, mean - half_gap, first, second
