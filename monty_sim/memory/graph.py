"""An object as nodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from monty_kernels.jit.callbacks import LARGEST
from monty_sim.errors import InputError
from monty_sim.features import BUILT_IN, OBJECT_ID, Feature, checked_feature
from monty_sim.memory.skin import Skin
from monty_sim.read_only import read_only
from monty_sim.world.values import Vec, assign, check_array, number, vector

MAX_NODES = 1_000_000  # In one graph.
HOME = (0.0, 1.5, 0.0)  # Where Monty's experiments put an object.

# What every percept and node holds, with the shape of each.
FIELDS: dict[str, tuple[int, ...]] = {
    "location": (3,),
    "pose_vectors": (3, 3),
    "pose_fully_defined": (),
    "hsv": (3,),
    "principal_curvatures_log": (2,),
}

Fields = dict[str, np.ndarray]  # Those and any further features, with a leading axis.


def _numbers(title: str, value: Any, shape: tuple[int, ...], flat: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.array(value, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{title} must be numbers of shape {shape}") from None
    if array.shape not in (shape, flat):
        raise InputError(f"{title} must have shape {shape}, not {array.shape}")
    return array.reshape(shape)


def checked_field(owner: str, name: str, value: Any, leading: tuple[int, ...]) -> np.ndarray:
    """One of `FIELDS` as finite float64 of its shape. Pose vectors may come flat, as Monty stores them."""
    array = _numbers(f"{owner}'s {name}", value, (*leading, *FIELDS[name]), (*leading, int(np.prod(FIELDS[name]))))
    check_array(f"{owner}'s {name}", array)
    return array


def checked_values(owner: str, feature: Feature, value: Any, leading: tuple[int, ...]) -> np.ndarray:
    """Likewise for a further feature. Circular values are wrapped."""
    title, kinds = f"{owner}'s {feature.name}", np.reshape(feature.kind, feature.shape)
    array = _numbers(title, value, (*leading, *feature.shape), (*leading, feature.width))
    if not (np.abs(array) <= LARGEST).all():
        raise InputError(f"{title} must be finite and within ±{LARGEST:.0f}")
    if ((kinds == "category") & (array % 1 != 0)).any():
        raise InputError(f"{title} is a category, so it must be whole numbers")
    return np.where((kinds == "circular") & (array != 1), array % 1, array)


def _frozen(array: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    return read_only(array.astype(dtype))


class Sensing(NamedTuple):
    """How a graph's nodes were sensed. `learner/compatibility.py` makes this record, and checks runs against it."""

    kind: str  # As `sensing.kind`.
    resolution: tuple[int, int]  # Of the patch.
    features: Mapping[str, Sequence[float | None]]  # What each of the user's returned on the test patches.


@dataclass(frozen=True, eq=False)
class Graph:
    """An object as nodes: read-only float32 arrays with a leading node axis, shaped as a percept's fields.

    `features` holds any further ones by name, and `table` says how they are matched; by default as linear.
    `origin` is where the object's own frame, unrotated, lies among the nodes.
    `inputs` holds a graph in the same frame for each further input channel, by the module that sends it.
    `sensing` says how the nodes were sensed, where that is known.
    `skin` is the object's surface, where it was learned with labels.
    """

    location: np.ndarray
    pose_vectors: np.ndarray
    pose_fully_defined: np.ndarray
    hsv: np.ndarray
    principal_curvatures_log: np.ndarray
    _: KW_ONLY
    features: Mapping[str, np.ndarray] = field(default_factory=dict)
    table: tuple[Feature, ...] = ()
    origin: Vec = (0.0, 0.0, 0.0)
    inputs: Mapping[int, "Graph"] = field(default_factory=dict)
    sensing: Sensing | None = None
    skin: Skin | None = None

    def __post_init__(self) -> None:
        count = len(self.location) if hasattr(self.location, "__len__") else 0
        if not 0 < count <= MAX_NODES:
            raise InputError(f"a graph needs from 1 to {MAX_NODES:,} nodes, not {count:,}")
        for name in FIELDS:
            array = checked_field("a graph", name, getattr(self, name), (count,))
            assign(self, **{name: _frozen(array, bool if name == "pose_fully_defined" else np.float32)})
        known = {row.name: row for row in self.table}
        table = tuple(
            known.get(name) or checked_feature(name, max(np.size(values) // count, 1))
            for name, values in self.features.items()
        )
        features = {
            row.name: _frozen(checked_values("a graph", row, self.features[row.name], (count,))) for row in table
        }
        if not all(
            isinstance(key, int) and isinstance(each, Graph) and not each.inputs for key, each in self.inputs.items()
        ):
            raise InputError("a graph's inputs must map the numbers of modules to graphs that have no inputs")
        assign(self, features=features, table=table, origin=vector("origin", self.origin), inputs=dict(self.inputs))

    def render(self, resolution: int = 512, angle: float = 0) -> Image.Image:
        """Return a picture of the nodes in their colours, from `angle` degrees round the vertical.

        It is a Pillow image of `resolution` pixels a side, which a notebook shows inline.
        """
        from monty_sim.drawing import points_picture  # Importing matplotlib takes a while.

        return points_picture(self.location, self.pose_vectors[:, 0], self.hsv, resolution, number("angle", angle))

    def __len__(self) -> int:
        return len(self.location)

    def __repr__(self) -> str:
        return f"<Graph of {len(self)} nodes>"


def fields_of(source: Graph | np.ndarray, table: Iterable[Feature] = ()) -> Fields:
    """Of a graph; or of named percepts, with these further features."""
    if isinstance(source, Graph):
        return {name: getattr(source, name) for name in FIELDS} | dict(source.features)
    return {name: source[name] for name in (*FIELDS, *(row.name for row in table))}


def graph_of(fields: Fields, table: Iterable[Feature] = (), origin: Any = HOME, **rest: Any) -> Graph:
    table = tuple(table)
    further = {row.name: fields[row.name] for row in table}
    return Graph(*(fields[name] for name in FIELDS), features=further, table=table, origin=origin, **rest)


def message_graph(fields: Fields, origin: Any = HOME) -> Graph:
    """Of a child's messages, which have no colour or curvature."""
    count = len(fields["location"])
    return graph_of({row.name: np.zeros((count, row.width)) for row in BUILT_IN} | fields, [OBJECT_ID], origin)
