"""A run's modules with their users' functions loaded, and the columns that percepts give each feature."""

from collections.abc import Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from monty_kernels.match import messages
from monty_kernels.sense.percept import PERCEPT
from monty_sim.config.classes import find_class
from monty_sim.config.modules import Module
from monty_sim.config.schema import Config
from monty_sim.errors import InputError, unknown
from monty_sim.features import BUILT_IN, CHILD_LOCATION, EDGE_FIELDS, MOST_COLUMNS, OBJECT_ID, PERCEPT_FIELDS, Feature
from monty_sim.functions.contents import Contents
from monty_sim.functions.marks import FEATURE, ROLES, TRANSFORM, UPDATE, mark_of, plain_function
from monty_sim.memory.graph import FIELDS


def load_function(value: Any, role: str) -> FunctionType:
    """This imports one that is given by its path."""
    if (function := plain_function(find_class(value))) is None:
        raise InputError(f"{value} is not a Python function")
    mark = mark_of(function)
    if mark is None and role == FEATURE:
        raise InputError(f"the feature {function.__name__} needs @ms.feature(tolerance=...) above its definition")
    if mark is not None and mark.role != role:
        raise InputError(f"{function.__name__} is marked @ms.{mark.role}, but is given as a {role.replace('_', ' ')}")
    return function


class LoadedModule(NamedTuple):
    """One module."""

    settings: Module
    table: tuple[Feature, ...]  # Its features beyond the built-in ones,
    features: list[FunctionType]  # and what computes them; nothing where percepts come ready made.
    transforms: list[FunctionType]
    parts: dict[str, FunctionType]  # The functions among its `learner` settings, by their keys.

    @property
    def update_reads(self) -> set[str]:
        """The attributes that its update names. What it does not name is not prepared for it."""
        return Contents(self.parts[UPDATE]).attributes if UPDATE in self.parts else set()


def _loaded(module: Module, stored: tuple[Feature, ...]) -> LoadedModule:
    features = [load_function(each, FEATURE) for each in module.sensing.features]
    table = tuple(mark.feature for mark in map(mark_of, features) if mark and mark.feature) or stored
    names = [row.name for row in table]
    for name in (name for name in names if names.count(name) > 1):
        raise InputError(f"sensing.features has two features named {name}; pass name= to @ms.feature")
    for name in module.sensing.feature_noise.keys() - set(names):
        raise InputError(f"sensing.feature_noise: {unknown('feature', name, names)}")
    for row in table:
        if "category" in row.kind and module.sensing.feature_noise.get(row.name):
            raise InputError(f"sensing.feature_noise: {row.name} is a category, which takes no noise")
    transforms = [load_function(each, TRANSFORM) for each in module.sensing.transforms]
    parts = {key: load_function(value, ROLES[key]) for key, value in module.learner if key in ROLES and value}
    return LoadedModule(module, table, features, transforms, parts)


class Network:
    """`stored` has each module's table, for those whose settings name no features."""

    def __init__(self, config: Config, stored: Sequence[tuple[Feature, ...]] = ()) -> None:
        self.config, modules = config, config.each_module
        self.modules = [_loaded(*pair) for pair in zip(modules, stored or [()] * len(modules), strict=True)]
        # Each further channel's module, and the child that sends to it.
        self.links = [(parent, child) for parent, module in enumerate(modules) for child in module.inputs]
        rows = {row.name: row for row in BUILT_IN}
        for row in (row for module in self.modules for row in module.table):
            if rows.setdefault(row.name, row).kind != row.kind:
                raise InputError(f"two modules have features named {row.name} that differ in width or kind")
        self.features, ends = tuple(rows.values()), np.cumsum([row.width for row in rows.values()]).tolist()
        self.columns = dict(zip(rows, [0, *ends], strict=False))  # Each feature's first, in a PERCEPT's `features`.
        if (further := ends[-1] - ends[len(BUILT_IN) - 1]) > MOST_COLUMNS:
            raise InputError(f"the run's features have {further} numbers between them; the limit is {MOST_COLUMNS}")

        places: dict[str, Any] = dict(PERCEPT.fields or {})
        start = places["features"][1]
        places |= {name: (np.dtype(("f8", row.shape)), start + 8 * self.columns[name]) for name, row in rows.items()}
        names = list(dict.fromkeys([*PERCEPT_FIELDS, *rows, *EDGE_FIELDS * config.has_2d_module]))
        formats, offsets = zip(*(places[name] for name in names), strict=True)
        self.overlay = np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": PERCEPT.itemsize})
        self._packed = np.dtype(list(zip(names, formats, strict=True)), align=True)

    def named(self, percepts: np.ndarray) -> np.ndarray:
        """A copy of PERCEPT records, as users see them: with each feature as a field."""
        copy = np.zeros(percepts.shape, self._packed)
        copy[...] = percepts.view(self.overlay)
        return copy


def message_features(child: Module) -> tuple[Feature, ...]:
    """Those that kernels read of what a parent has stored from this child."""
    return *BUILT_IN, OBJECT_ID, *[CHILD_LOCATION] * bool(child.learner.top_down)


_MESSAGE = np.dtype(
    [(name, "f8", shape) for name, shape in (FIELDS | {OBJECT_ID.name: (), CHILD_LOCATION.name: (3,)}).items()]
)


def named_messages(records: np.ndarray) -> np.ndarray:
    """Messages' PERCEPT records, with the fields of their graph."""
    named = np.zeros(len(records), _MESSAGE)
    for name in ("location", "pose_vectors", "pose_fully_defined"):
        named[name] = records[name]
    named[OBJECT_ID.name] = records["features"][:, messages.OBJECT_ID]
    named[CHILD_LOCATION.name] = records["features"][:, messages.CHILD_LOCATION :][:, :3]
    return named
