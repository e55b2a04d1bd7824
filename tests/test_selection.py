import numba
import numpy as np

from monty_kernels import selection


@numba.njit
def select(keys, values, start, length, k):
    return selection.cut_for(keys, length, k), selection.first_greatest(values, start, length)


def test_selections_equal_sorting():
    rng = np.random.default_rng(0)
    for limit in [3, 50, 2**31] * 100:
        keys, values = rng.integers(limit, size=120, dtype=np.int32), rng.integers(-9, 0, size=120).astype(np.float32)
        start, length = rng.integers(20), rng.integers(1, 80)
        k = rng.integers(length) + 1
        cut, first = select(keys, values, start, length, k)
        np.testing.assert_array_equal(keys[:length] >= cut, keys[:length] >= np.sort(keys[:length])[-k])
        assert first == values[start:][:length].argmax()
