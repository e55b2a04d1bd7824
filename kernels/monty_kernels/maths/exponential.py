"""An exponential that LLVM can vectorise. A call to the C library's would keep a user's score to one pair at a time."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_LOG_2 = (
    6.93147180369123816490e-01,
    1.90821492927058770002e-10,
)  # The first part has few digits, so multiples are exact.
_ROUNDER = 1.5 * 2**52  # Adding it leaves the nearest whole number in the low bits.


def exp(x: Any) -> Any:
    return np.exp(x)


@overload(exp, jit_options={"forceinline": True, "fastmath": {"contract"}})
def _exp(x: Any) -> Any:
    def of_number(x: Any) -> Any:
        shifted = np.float64(x) * (1 / math.log(2)) + _ROUNDER
        doublings, total = shifted - _ROUNDER, 0.0
        rest = x - doublings * _LOG_2[0] - doublings * _LOG_2[1]
        for term in _SERIES:
            total = total * rest + term
        power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
        return 0.0 if x < -708 else math.inf if x > 709 else total * power

    return of_number if isinstance(x, types.Float | types.Integer) else lambda x: np.exp(x)
