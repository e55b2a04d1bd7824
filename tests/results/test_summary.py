"""The figures that summarise a run."""

import numpy as np
import pytest

from monty_sim.results.summary import Median


@pytest.mark.parametrize("count", [1, 2, 7, 100_000])
def test_the_median_is_numpys_in_little_memory(count):
    median, values = Median(), np.random.default_rng(count).uniform(1, 180, count)
    for value in (None, *values.tolist()):
        median.add(value)
    assert median.value == pytest.approx(np.median(values), rel=5e-4) and Median().value is None
    assert len(median._counts) < 20_000
