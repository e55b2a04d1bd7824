"""Settings as the records that kernels read."""

from typing import Any

import numpy as np


def one_record(dtype: np.dtype, *sections: Any, **values: Any) -> np.ndarray:
    """An array of one record. Each field comes from `values`, or else from the first section that has it."""
    array = np.zeros(1, dtype)
    for name in dtype.names or ():
        array[name] = values[name] if name in values else next(getattr(s, name) for s in sections if hasattr(s, name))
    return array
