"""model.npz: the graphs of one or more learning modules, as plain arrays. docs/formats.md lists them."""

import json
import os
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from monty_sim.errors import InputError
from monty_sim.features import checked_feature
from monty_sim.memory.graph import FIELDS, HOME, Fields, Graph, Sensing, fields_of, graph_of
from monty_sim.memory.skin import SKIN_FIELDS, Skin
from monty_sim.storage import atomic
from monty_sim.world.values import Camera, vector

MODEL_VERSION = 3
MODEL_FILE = "model.npz"

Contents = tuple[Mapping[str, Graph], Mapping[str, Sequence[str]]]  # One module's graphs, and each one's targets.


def channels(modules: Sequence[Contents]) -> Iterator[Graph]:
    """Every graph, in the order of the arrays."""
    return (each for graphs, _ in modules for graph in graphs.values() for each in (graph, *graph.inputs.values()))


def _further(graph: Graph) -> dict[str, Any]:
    entry = {
        "features": [vars(row) for row in graph.table],
        "inputs": [{"module": key, "nodes": len(each), **_further(each)} for key, each in graph.inputs.items()],
    }
    return {key: value for key, value in entry.items() if value}


def index_of(modules: Sequence[Contents]) -> list[list[dict[str, Any]]]:
    return [
        [{"name": name, "nodes": len(g), "targets": targets[name], **_further(g)} for name, g in graphs.items()]
        for graphs, targets in modules
    ]


def _key(name: str) -> str:
    return name if name in FIELDS else f"feature.{name}"


def write(folder: str | os.PathLike, modules: Sequence[Contents], name: str = MODEL_FILE) -> None:
    graphs, parts, index = list(channels(modules)), defaultdict[str, list](list), index_of(modules)
    if not graphs:
        raise InputError("the model is empty: no object was learned")
    for graph in graphs:
        for field, array in fields_of(graph).items():
            parts[_key(field)].append(array if field in FIELDS else array.ravel())
    for entries, (own, _) in zip(index, modules, strict=True):
        for entry in entries:
            graph = own[entry["name"]]
            entry |= {"origin": graph.origin, "sensing": graph.sensing and graph.sensing._asdict()}
            entry["skin"] = len(graph.skin or ())
            for field in SKIN_FIELDS if graph.skin else ():
                parts[f"skin.{field}"].append(getattr(graph.skin, field))
    arrays: dict[str, Any] = {key: np.concatenate(each) for key, each in parts.items()}
    with atomic(Path(folder).expanduser() / name) as temporary:
        np.savez(temporary, version=MODEL_VERSION, index=json.dumps(index), **arrays)


def _model_file(path: Path) -> Path:
    file = path if path.is_file() else path / MODEL_FILE
    if file.suffix == ".pt" or (not file.is_file() and any(path.glob("**/model.pt"))):
        raise InputError(f"{path} is a model of Monty's own; convert it with `monty-sim import-model`")
    if not file.is_file():
        raise InputError(f"there is no model at {path}: no {MODEL_FILE} is there")
    if not file.stat().st_size:
        raise InputError(f"the model {file} is an empty file")
    return file


def _home(file: Path) -> Any:
    """Where objects stood, for a model that does not say: as the config beside it has it, or else as usual."""
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError, ValueError):
        config = yaml.safe_load(file.with_name("config.yaml").read_bytes())
        learning = config if config["mode"] == "train" else config["pretraining"]["settings"]
        return vector("positions", learning["positions"][0])
    return HOME


def _sensing(entry: dict[str, Any], fields: Fields) -> Sensing | None:
    """Before version 3 there is no record, but only a 3D module stored curvatures."""
    if "sensing" not in entry:
        return Sensing("3d", (64, 64), {}) if fields["principal_curvatures_log"].any() else None
    if (stored := entry["sensing"]) is None:
        return None
    return Sensing(stored["kind"], Camera(stored["resolution"]).resolution, dict(stored["features"]))


class _Arrays:
    """Hands out the stored nodes, graph by graph."""

    def __init__(self, stored: Any) -> None:
        self._arrays = {key: stored[key] for key in stored if key in FIELDS or key.startswith(("feature.", "skin."))}
        self._used = Counter[str]()

    def _take(self, key: str, count: int) -> np.ndarray:
        part = self._arrays[key][self._used[key] :][:count]
        self._used[key] += count
        if len(part) != count:
            raise InputError("its arrays and its index differ in length")
        return part

    def graph(self, entry: dict[str, Any], origin: Any) -> Graph:
        count = entry["nodes"]
        table = [checked_feature(width=len(row["kind"]), **row) for row in entry.get("features", ())]
        fields = {name: self._take(name, count) for name in FIELDS}
        fields |= {row.name: self._take(_key(row.name), count * row.width).reshape(count, -1) for row in table}
        inputs = {each["module"]: self.graph(each, origin) for each in entry.get("inputs", ())}
        skin = Skin(*(self._take(f"skin.{name}", entry["skin"]) for name in SKIN_FIELDS)) if entry.get("skin") else None
        return graph_of(fields, table, origin, inputs=inputs, sensing=_sensing(entry, fields), skin=skin)

    def check_spent(self) -> None:
        if any(len(array) != self._used[key] for key, array in self._arrays.items()):
            raise InputError("its arrays and its index differ in length")


def _modules(stored: Any, file: Path) -> list[Contents]:
    if not 1 <= (version := int(stored["version"])) <= MODEL_VERSION:
        raise InputError(f"it has version {version}, and this monty-sim reads up to version {MODEL_VERSION}; upgrade")
    index, arrays, modules = json.loads(stored["index"].item()), _Arrays(stored), list[Contents]()
    home = HOME if all("origin" in entry for entries in index for entry in entries) else _home(file)
    for entries in index:
        graphs = {entry["name"]: arrays.graph(entry, entry.get("origin", home)) for entry in entries}
        modules.append((graphs, {entry["name"]: tuple(entry["targets"]) for entry in entries}))
    arrays.check_spent()
    return modules


def read(path: str | os.PathLike) -> list[Contents]:
    """From a folder that holds model.npz, or from that file."""
    file = _model_file(Path(path).expanduser())
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as stored:
            modules = _modules(stored, file)
    except InputError as error:
        raise InputError(f"cannot use the model {file}: {error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, NotImplementedError):
        raise InputError(f"the model {file} is truncated or damaged, or monty-sim did not write it") from None
    except OSError as error:
        raise InputError(f"cannot read the model {file}: {error.strerror or error}") from None
    if not any(graphs for graphs, _ in modules):
        raise InputError(f"the model {file} is empty: it holds no object")
    return modules
