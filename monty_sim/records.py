"""Filling the records that kernels read."""

from collections.abc import Mapping
from functools import cache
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


@cache
def rules_dtype(derived: np.dtype, *sections: Any) -> np.dtype:
    """The `derived` fields, and one for each setting of these sections (classes) that is a number or a flag."""
    kinds = {key: field.annotation for section in sections for key, field in section.model_fields.items()}
    plain = {key: kind for key, kind in kinds.items() if kind in (bool, int, float)}
    return np.dtype(list((plain | {name: derived[name] for name in derived.names or ()}).items()), align=True)


def rules_record(derived: np.dtype, *sections: Any, **values: Any) -> np.ndarray:
    """What kernels read of these sections of the settings. `values` fill the `derived` fields, and replace settings."""
    dtype = rules_dtype(derived, *map(type, sections))
    plain = set(dtype.names or ()) - set(derived.names or ())
    return one_record(dtype, **{key: value for section in sections for key, value in section if key in plain} | values)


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
