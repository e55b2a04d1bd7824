"""Filling the records that kernels read."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def one_record(dtype: np.dtype, *sections: Any, **values: Any) -> np.ndarray:
    """An array of one record. Each field comes from `values`, or else from the first section that has it."""
    array = np.zeros(1, dtype)
    for name in dtype.names or ():
        array[name] = values[name] if name in values else next(getattr(s, name) for s in sections if hasattr(s, name))
    return array


class Layout:
    """Records that hold addresses, and the arrays or further layouts that those point to, by row and field."""

    def __init__(self, records: np.ndarray, targets: Mapping[tuple[int, str], "np.ndarray | Layout"]) -> None:
        self.records, self.targets = records, targets
        for (row, field), target in targets.items():
            records[field][row] = (target.records if isinstance(target, Layout) else target).ctypes.data

    @classmethod
    def of_one(cls, dtype: np.dtype, targets: Mapping[str, "np.ndarray | Layout"], **values: Any) -> "Layout":
        record = one_record(dtype, **values, **dict.fromkeys(targets, 0))
        return cls(record, {(0, field): target for field, target in targets.items()})
