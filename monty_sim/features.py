"""What a feature is: a row in the table that drives noise, filters, thinning, graphs, storage and scoring."""

import hashlib
import keyword
from dataclasses import dataclass
from typing import Any

import numpy as np

from monty_sim.errors import InputError, unknown

KINDS = ("linear", "circular", "category")
MOST_COLUMNS = 32  # Of users' features in one run.
TOLERANCE = 0.1


@dataclass(frozen=True)
class Feature:
    """A name for one or more numbers. `kind`, `tolerance` and `weight` have an entry for each."""

    name: str
    kind: tuple[str, ...]
    tolerance: tuple[float, ...]  # The gap at which a node no longer fits at all.
    weight: tuple[float, ...]

    @property
    def width(self) -> int:
        return len(self.kind)

    @property
    def shape(self) -> tuple[int, ...]:
        return () if self.width == 1 else (self.width,)


HSV = Feature("hsv", ("circular", "linear", "linear"), (0.1, 0.2, 0.2), (2.0, 0.5, 0.5))
CURVATURES = Feature("principal_curvatures_log", ("linear", "linear"), (1.0, 1.0), (1.0, 1.0))
BUILT_IN = (HSV, CURVATURES)

# A percept's own fields, in the order that users see. Their features follow.
PERCEPT_FIELDS = (
    *("location", "pose_vectors", "hsv", "principal_curvatures", "principal_curvatures_log", "object_coverage"),
    *("min_depth", "mean_depth", "pose_fully_defined", "on_object", "valid", "processed"),
)
EDGE_FIELDS = ("edge_strength", "coherence")  # Only in a run with a 2D module.


def _each(name: str, key: str, value: Any, width: int, dtype: type) -> tuple:
    try:
        return tuple(np.broadcast_to(np.array(value, dtype), width).tolist())
    except (TypeError, ValueError):
        raise InputError(
            f"the feature {name}'s {key} must be one value, or one for each of its {width}, not {value!r}"
        ) from None


def checked_feature(name: Any, width: Any = 1, kind: Any = "linear", tolerance: Any = None, weight: Any = 1) -> Feature:
    """A user's feature, from values that stand for all its columns or for each."""
    if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
        raise InputError(f"a feature's name must be a Python identifier, not {name!r}; pass name=")
    if name in PERCEPT_FIELDS + EDGE_FIELDS:
        raise InputError(f"a percept already has a field {name!r}; give the feature another name")
    if not isinstance(width, int | np.integer) or isinstance(width, bool) or not 1 <= width <= MOST_COLUMNS:
        raise InputError(f"the feature {name}'s width must be a whole number from 1 to {MOST_COLUMNS}, not {width!r}")
    width = int(width)
    kinds, weights = _each(name, "kind", kind, width, str), _each(name, "weight", weight, width, float)
    for each in set(kinds) - set(KINDS):
        raise InputError(f"the feature {name}: {unknown('kind', each, KINDS)}")
    tolerances = _each(name, "tolerance", TOLERANCE if tolerance is None else tolerance, width, float)
    if not all(1e-9 <= each <= 1e9 for each in tolerances):
        raise InputError(f"the feature {name}'s tolerance must lie between 1e-9 and 1e9, not {tolerance!r}")
    if not all(0 <= each <= 1e6 for each in weights):
        raise InputError(f"the feature {name}'s weight must lie between 0 and 1e6, not {weight!r}")
    if set(kinds) == {"category"} and max(tolerances) >= 1:
        raise InputError(f"the feature {name} is a category, which is equal or not, so it takes no tolerance")
    tolerances = tuple(0.5 if each == "category" else gap for each, gap in zip(kinds, tolerances, strict=True))
    return Feature(name, kinds, tolerances, weights)


OBJECT_ID = Feature("object_id", ("category",), (0.5,), (1.0,))  # A child's message is matched by this alone.
CHILD_LOCATION = Feature("child_location", ("linear",) * 3, (1e9,) * 3, (0.0,) * 3)  # Kept for top-down messages.


def object_id(name: str) -> int:
    """As Monty makes it."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:3], "big")
