"""Reading Monty's model.pt. This is the only place in monty-sim that reads a pickle.

A pickle can name any function for its reader to call. Here none is imported or called: each name becomes an inert
stand-in that keeps its arguments, and arrays are then read from those. So neither Monty nor PyTorch is needed.
"""

import os
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from monty_sim.errors import InputError
from monty_sim.memory.graph import Fields, Graph, graph_of, message_graph
from monty_sim.memory.memory import Memory

_FEATURE_SHAPES = {"pose_vectors": (3, 3), "pose_fully_defined": (), "hsv": (3,), "principal_curvatures_log": (2,)}
_MESSAGE_SHAPES = {"pose_vectors": (3, 3), "pose_fully_defined": (), "object_id": ()}
_STORAGE_TYPES = {"FloatStorage": "<f4", "DoubleStorage": "<f8"}


class _StandIn:
    """What the pickle would have built: the arguments and the state that it was given."""

    args: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *args: Any) -> "_StandIn":
        self = super().__new__(cls)
        self.args = args
        return self

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *args: Any) -> "_StandIn":
        return _StandIn(*args)

    def __setitem__(self, key: Any, value: Any) -> None:
        """Graphs lie in plain dicts and lists, so what other containers hold is dropped."""

    def extend(self, items: Any) -> None:
        """As `__setitem__`."""


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return type(name, (_StandIn,), {})

    def persistent_load(self, storage: Any) -> Any:
        return storage  # PyTorch's ("storage", its type, its name in the archive, device, length).


class _Archive:
    """The zip file that `torch.save` writes: <name>/data.pkl, and each tensor's bytes in <name>/data/."""

    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file, self._root = file, file.namelist()[0].partition("/")[0]

    def contents(self) -> Any:
        with self._file.open(f"{self._root}/data.pkl") as stream:
            return _InertUnpickler(stream).load()

    def array(self, stored: _StandIn) -> np.ndarray:
        """The floats of a tensor (supervised graphs) or of a NumPy array (unsupervised ones)."""
        if type(stored).__name__ == "_rebuild_tensor_v2":
            (_, kind, key, *_), offset, shape, strides = stored.args[:4]
            dtype = np.dtype(_STORAGE_TYPES[kind.__name__])
            data = self._file.read(f"{self._root}/data/{key}")
            return np.ndarray(shape, dtype, data, offset * dtype.itemsize, [s * dtype.itemsize for s in strides])
        _, shape, kind, is_fortran, data = stored.state
        dtype = np.dtype({"f4": "f4", "f8": "f8"}[kind.args[0]]).newbyteorder(kind.state[1])
        data = data if isinstance(data, bytes) else data.args[0].encode("latin1")  # Old protocols hold bytes as text.
        return np.frombuffer(data, dtype).reshape(shape, order="F" if is_fortran else "C")


def read_monty_model(path: str | os.PathLike[str]) -> list[Memory]:
    """A memory for each learning module in Monty's model.pt. `path` is that file, its folder, or the run's folder."""
    given = Path(path).expanduser()
    file = next(filter(os.path.isfile, (given, given / "model.pt", given / "pretrained" / "model.pt")), None)
    if file is None:
        raise InputError(f"there is no model.pt at {given}")
    try:
        if not file.stat().st_size:
            raise InputError("the file is empty")
        with zipfile.ZipFile(file) as opened:
            archive = _Archive(opened)
            memories = [_memory(archive, module) for module in archive.contents()["lm_dict"].values()]
        if not any(memories):
            raise InputError("it holds no learned objects")
    except InputError as error:
        raise InputError(f"cannot import {file}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror or error}") from None
    except zipfile.BadZipFile:
        raise InputError(f"cannot import {file}: it is truncated or damaged, or PyTorch did not write it") from None
    except Exception as error:  # A pickle of something else can fail in any way.
        raise InputError(f"cannot import {file}: it does not hold a Monty model") from error
    return memories


def _memory(archive: _Archive, module: dict[str, Any]) -> Memory:
    graphs = {name: _graph(archive, name, channels) for name, channels in module["graph_memory"].items()}
    sources = module["graph_id_to_target"]  # Sets, which old protocols hold as a call on a list.
    targets = {name: sorted(found if isinstance(found, set) else found.args[0]) for name, found in sources.items()}
    return Memory(graphs, {name: targets.get(name, [name]) for name in graphs})


def _graph(archive: _Archive, name: str, channels: dict[str, _StandIn]) -> Graph:
    """Monty names a channel after its sender, and learning modules by their numbers."""
    children = {key: int(found[1]) for key in channels if (found := re.fullmatch(r"learning_module_(\d+)", key))}
    sensors = [key for key in channels if key not in children]
    if len(sensors) != 1:
        raise InputError(f"{name!r} has the input channels {list(channels)}; a learning module here takes one sensor")
    inputs = {
        child: message_graph(_fields(archive, name, channels[key], _MESSAGE_SHAPES)) for key, child in children.items()
    }
    return graph_of(_fields(archive, name, channels[sensors[0]], _FEATURE_SHAPES), inputs=inputs)


def _fields(archive: _Archive, name: str, model: _StandIn, shapes: dict[str, Any]) -> Fields:
    fields = model.state["_graph"].state
    if "_store" in fields:  # PyTorch Geometric's Data keeps its fields one level down.
        fields = fields["_store"].state["_mapping"]
    columns, table = fields["feature_mapping"], archive.array(fields["x"])
    if "edge_strength" in columns or "coherence" in columns:  # A 2D module's graph, which has no curvatures.
        table = np.pad(table, ((0, 0), (0, 2)))
        columns = columns | {"principal_curvatures_log": (-2, None)}
    if missing := [feature for feature in shapes if feature not in columns]:
        raise InputError(f"{name!r} was learned without {' and '.join(missing)}")
    features = {
        feature: table[:, slice(*columns[feature])].reshape(len(table), *shape) for feature, shape in shapes.items()
    }
    features["pose_fully_defined"] = features["pose_fully_defined"] != 0  # A voxel may hold a blend.
    return {"location": archive.array(fields["pos"]), **features}
