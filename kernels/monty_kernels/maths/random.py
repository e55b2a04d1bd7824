"""Keyed randomness. An episode owns one stream per purpose, so no draw depends on any other episode."""

import math

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, inlined, inner
from monty_kernels.jit.simd import Vector, fma
from monty_kernels.maths.geometry import Vec

STREAMS = 8
PERCEPT_NOISE, DEPTH_NOISE, POLICY, GOALS, USERS_UPDATE, USERS_GOAL, USERS_VERDICT, USERS_POLICY = range(STREAMS)
GREATEST_NORMAL = 6.7  # No draw of `pixel_normals` is as great, since its radius is at most sqrt(-2 log(2**-32)).


@inner
def uniform(streams: Array, purpose: int) -> float:
    """In [0, 1). SplitMix64 (Steele, Lea and Flood, 2014)."""
    streams[purpose] += np.uint64(0x9E3779B97F4A7C15)
    z = streams[purpose]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.float64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@inner
def between(streams: Array, purpose: int, limit: float) -> float:
    """In [-limit, limit)."""
    return (2 * uniform(streams, purpose) - 1) * limit


@inner
def normal(streams: Array, purpose: int, sigma: float) -> float:
    radius = math.sqrt(-2 * math.log(1 - uniform(streams, purpose)))
    return sigma * radius * math.cos(between(streams, purpose, math.pi))


@inner
def normal3(streams: Array, purpose: int, sigma: float) -> Vec:
    return normal(streams, purpose, sigma), normal(streams, purpose, sigma), normal(streams, purpose, sigma)


@inner
def image_key(streams: Array, purpose: int) -> int:
    """A key for `pixel_normals`."""
    return int(uniform(streams, purpose) * 2.0**53)


@inlined
def _scramble(x: Vector) -> Vector:
    x = (x ^ (x >> 16)) * 0x7FEB352D
    x = (x ^ (x >> 15)) * 0x846CA68B
    return x ^ (x >> 16)


@inlined
def log(x: Vector) -> Vector:
    """The natural logarithm of positive lanes, within 2e-6."""
    exponent = simd.to_floats((simd.as_ints(x) >> 23) - 127)
    mantissa = simd.as_floats((simd.as_ints(x) & 0x7FFFFF) | 0x3F800000) * math.sqrt(0.5)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    series = fma(fma(fma(s * s, 2 / 7, 2 / 5), s * s, 2 / 3), s * s, 2.0)
    return fma(exponent + 0.5, math.log(2), s * series)


@inlined
def pixel_normals(key: int, first_pixel: int) -> Vector:
    """Standard normal draws for 16 pixels: a hash of key and pixel, through Box and Muller's transform."""
    first = _scramble(_scramble((simd.lane_numbers() + first_pixel) ^ key) + (key >> 32))
    second = _scramble(first + key)
    radius = simd.sqrt(simd.absolute(log((simd.to_floats(first >> 1) + 0.5) * 2.0**-31) * 2.0))
    angle = simd.to_floats(second) * (math.pi / 2**32)  # Within a quarter turn of 0, where the series holds.
    square = angle * angle
    sine = fma(fma(fma(fma(square, 1 / 362880, -1 / 5040), square, 1 / 120), square, -1 / 6), square, 1.0)
    return radius * sine * angle
