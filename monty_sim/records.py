"""Filling the records that kernels read."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def one_record(dtype: np.dtype, /, **values: Any) -> np.ndarray:
    """An array of one record. A field with no value, or a value with no field, is a fault in the code."""
    if leftovers := values.keys() ^ set(dtype.names or ()):
        raise TypeError(f"a record and its values differ in {sorted(leftovers)}")
    array = np.zeros(1, dtype)
    for name, value in values.items():
        array[name] = value
    return array


def as_bytes(records: np.ndarray) -> np.ndarray:
    """A view with a row of bytes for each index of the first axis. NumPy copies records slowly, field by field."""
    return records.reshape(len(records), -1).view(np.uint8)


def settings_but(section: Any, *elsewhere: str) -> dict[str, Any]:
    """A section of the schema as a record's values. So a new key must be given a field, or be named here."""
    return {key: value for key, value in section if key not in elsewhere}


def fixes_in(dtype: np.dtype, fixes: Any) -> dict[str, bool]:
    """The fixes that this record has fields for."""
    return {key: value for key, value in fixes if key in (dtype.names or ())}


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
