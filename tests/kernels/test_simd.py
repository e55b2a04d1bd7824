import time

import numba
import numpy as np
import pytest
from scipy import stats

from monty_kernels.jit import simd
from monty_kernels.jit.clock import nanoseconds
from monty_kernels.maths import random

pytestmark = pytest.mark.slow


@numba.njit
def arithmetic(a, b, out):
    x, y = simd.load(a, 0), simd.load(b, 0)
    results = (
        (x + y) * 2 - 1 / y,
        simd.fma(x, y, 3.0),
        simd.where((x < y) & simd.invert(x > 0), simd.floor(x), simd.ceil(y)),
        simd.minimum(x, y) + simd.maximum(x, 0.5),
        simd.sqrt(simd.absolute(x)),
        simd.to_floats(((simd.to_ints(x) & 7) << 2) + simd.lane_numbers()),
        simd.floats(simd.total(x) + simd.least(y) * simd.greatest(y)),
        random.log(simd.absolute(x)),
    )
    for index in range(len(results)):
        simd.store(out, index * 16, results[index])


@numba.njit
def packing(a, out):
    x = simd.load(a, 0)
    return simd.append(out, 3, x > 0, x), simd.bits(x > 0), simd.lowest_bit(simd.bits(x > 0))


@numba.njit
def regather(values, starts, out):
    vectors = simd.gather(values, 3, starts, 1)
    simd.store_quads(out, 0, vectors)
    return simd.lane_of(vectors[2], 5)


@numba.njit
def draws(streams, out):
    key = random.image_key(streams, 0)
    for index in range(0, out.shape[1], 16):
        simd.store(out, index, random.pixel_normals(key, index))
    for index in range(out.shape[1]):
        out[1, index], out[2, index] = random.normal(streams, 1, 1.0), random.uniform(streams, 2)


@pytest.mark.parametrize("seed", range(5))
def test_lanes_match_numpy(seed):
    x, y = np.random.default_rng(seed).normal(0, 5, (2, 16)).astype(np.float32)
    out = np.zeros((8, 16), np.float32)
    arithmetic(x, y, out)
    expected = [
        (x + y) * 2 - 1 / y,
        x * y + 3,
        np.where((x < y) & ~(x > 0), np.floor(x), np.ceil(y)),
        np.minimum(x, y) + np.maximum(x, 0.5),
        np.sqrt(np.abs(x)),
        ((x.astype(int) & 7) << 2) + np.arange(16),
        np.full(16, x.sum() + y.min() * y.max()),
        np.log(np.abs(x)),
    ]
    np.testing.assert_allclose(out, expected, rtol=1e-5, atol=1e-5)

    packed = np.zeros(19, np.float32)
    length, bits, lowest = packing(x, packed)
    assert packed[3:length].tolist() == x[x > 0].tolist()
    assert set(packed[length:]) <= {*x, 0}  # No lane is undefined.
    assert (bits, lowest) == ((x > 0) @ 2 ** np.arange(16), np.argmax(x > 0))


@pytest.mark.parametrize(("dtype", "lanes"), [(np.float32, np.float32), (np.uint16, np.int32)])
def test_gathered_quads_are_stored_as_they_were(dtype, lanes):
    rng = np.random.default_rng(0)
    values, starts, out = rng.permutation(200).astype(dtype), rng.integers(180, size=17), np.zeros(64, lanes)
    assert regather(values, starts.astype(np.int32), out) == out[5 * 4 + 2]
    expected = values[starts[1:, None] + 3 + np.arange(16 // values.itemsize)]
    np.testing.assert_array_equal(out.view(dtype), expected.ravel())


def test_random_draws_follow_their_distributions():
    out = np.zeros((3, 65536), np.float32)
    draws(np.array([1, 2, 3, 4], np.uint64), out)
    assert min(stats.kstest(row, law).pvalue for row, law in zip(out, ("norm", "norm", "uniform"), strict=True)) > 0.01
    assert abs(np.corrcoef(out[0, 1:], out[0, :-1])[0, 1]) < 0.02


def test_kernels_read_pythons_own_clock():
    now = numba.njit(nogil=True)(lambda: nanoseconds())
    assert time.perf_counter_ns() <= now() <= time.perf_counter_ns()
