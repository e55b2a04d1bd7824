import numba
import numpy as np

from monty_kernels import selection, simd


@numba.njit
def select(keys, values, start, end, k):
    top = np.empty(16, np.int32)
    both = selection.descending(simd.load(keys, 0)), selection.descending(simd.load(keys, 16))
    simd.store(top, 0, selection.greatest_of_both(*both))
    return top, selection.kth_greatest(keys, start, end, k), selection.first_greatest(values, start, end - start)


def test_selections_equal_sorting():
    rng = np.random.default_rng(0)
    for limit in [3, 50, 2**31] * 100:
        keys, start = rng.integers(limit, size=120, dtype=np.int32), rng.integers(20)
        end, values = start + rng.integers(1, 80), rng.integers(-9, 0, size=120).astype(np.float32)
        k = rng.integers(end - start) + 1
        top, kth, first = select(keys, values, start, end, k)
        assert top.tolist() == sorted(keys[:32], reverse=True)[:16]
        assert (kth, first) == (np.sort(keys[start:end])[-k], values[start:end].argmax())
