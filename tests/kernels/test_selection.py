import numba
import numpy as np
import pytest

from monty_kernels.jit import simd
from monty_kernels.jit.simd import LANES, QUAD
from monty_kernels.match import neighbors
from monty_kernels.maths import selection, sorting

pytestmark = pytest.mark.slow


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


@numba.njit
def ten_greatest(keys, count):
    out = np.empty((10, LANES), np.int32)
    for index, key in enumerate(sorting.ten_greatest(keys, count)):
        simd.store(out, index * LANES, key)
    return out


def test_the_networks_sort_every_list_of_two_values():
    """A network that does so sorts any list. The second ten meet each number of greater keys among the first."""
    patterns = (np.arange(1024).reshape(-1, 1, LANES) >> np.arange(10)[:, None]) & 1
    for held in range(11):
        for pattern in patterns:
            keys = np.vstack([np.tile(np.arange(10)[:, None] < held, LANES), pattern]).astype(np.int32) << 29
            np.testing.assert_array_equal(ten_greatest(keys, 20), np.sort(keys, axis=0)[-10:])


def test_the_ten_greatest_equal_sorting():
    rng = np.random.default_rng(1)
    for count in range(1, 50):
        keys = rng.integers(sorting.LEAST_KEY, 0x7F800000, (count + 9, LANES), np.int32)
        keys[count:] = 0
        np.testing.assert_array_equal(ten_greatest(keys, count), np.sort(keys, axis=0)[-10:])


@numba.njit
def nearest(spots, places, nodes, lengths, reach, wanted, node_bits):
    search, place = (
        neighbors.make_search(len(nodes)),
        simd.gather(places, 0, simd.lane_numbers() * QUAD, 0),
    )
    query = neighbors.Query(spots, place[:3], reach, wanted, node_bits)
    search.nodes[: nodes.size] = nodes.ravel()
    neighbors.measure(search, query, simd.load(lengths, 0), len(nodes))
    found, cut = neighbors.pick_nearest(search, query, len(nodes))
    cuts = np.empty(LANES, np.int32)
    simd.store(cuts, 0, cut)
    return search.nearest[: found * LANES].reshape(found, LANES), cuts


@pytest.mark.parametrize("claimed_nodes", [200, 2**16, 2**24])
@pytest.mark.parametrize("side", [3, 12, 1000])
def test_the_nearest_nodes_are_exact_however_rough_the_keys(claimed_nodes, side):
    """Whole numbers make the squares exact, and on a small lattice most of them tie."""
    rng, node_bits = np.random.default_rng(side), numba.njit(lambda n: neighbors.node_bits_of(n))(claimed_nodes)
    for wanted in (1, 5, 10, 11, 20, 37):
        spots, places = (rng.integers(side, size=(count, QUAD)).astype(np.float32) for count in (200, LANES))
        lengths, reach = rng.integers(1, 201, LANES, np.int32), np.float32(rng.integers(side // 3, side))
        nodes = np.minimum(np.arange(lengths.max(), dtype=np.int32)[:, None], lengths - 1) * QUAD
        found, cuts = nearest(spots, places, nodes, lengths, reach, wanted, node_bits)
        for lane, length in enumerate(lengths):
            squares = np.square(spots[:length, :3] - places[lane, :3]).sum(axis=1)
            expected = (squares <= np.sort(squares)[:wanted].max()) & (squares < reach**2)
            counts = (reach**2).view(np.int32) - squares.view(np.int32) >= cuts[lane]
            assert {node for node in found[:, lane] // QUAD if counts[node]} == set(np.flatnonzero(expected))
