"""model.npz: the memories of one or more learning modules, as plain arrays. docs/formats.md lists them."""

import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from monty_sim.errors import InputError
from monty_sim.model.memory import FIELDS, Graph, Memory
from monty_sim.storage import atomic

MODEL_VERSION = 1
MODEL_FILE = "model.npz"


def _index(memories: Sequence[Memory]) -> str:
    return json.dumps(
        [[{"name": name, "nodes": len(m[name]), "targets": m.targets[name]} for name in m] for m in memories]
    )


def model_digest(memories: Sequence[Memory]) -> str:
    digest = hashlib.sha256(_index(memories).encode())
    for graph in (graph for memory in memories for graph in memory.values()):
        for field in FIELDS:
            digest.update(getattr(graph, field).tobytes())
    return digest.hexdigest()


def save_model(folder: str | os.PathLike, memories: Sequence[Memory], name: str = MODEL_FILE) -> None:
    graphs = [graph for memory in memories for graph in memory.values()]
    if not graphs:
        raise InputError("the model is empty: no object was learned")
    arrays: dict[str, Any] = {field: np.concatenate([getattr(graph, field) for graph in graphs]) for field in FIELDS}
    with atomic(Path(folder).expanduser() / name) as temporary:
        np.savez(temporary, version=MODEL_VERSION, index=_index(memories), **arrays)


def _model_file(path: Path) -> Path:
    file = path if path.is_file() else path / MODEL_FILE
    if file.suffix == ".pt" or (not file.is_file() and any(path.glob("**/model.pt"))):
        raise InputError(f"{path} is a model of Monty's own; convert it with `monty-sim import-model`")
    if not file.is_file():
        raise InputError(f"there is no model at {path}: no {MODEL_FILE} is there")
    if not file.stat().st_size:
        raise InputError(f"the model {file} is an empty file")
    return file


def load_model(path: str | os.PathLike) -> list[Memory]:
    """A memory per learning module, from a folder that holds model.npz or from that file."""
    file = _model_file(Path(path).expanduser())
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as stored:
            if (version := int(stored["version"])) != MODEL_VERSION:
                raise InputError(f"it has version {version}, and this monty-sim reads version {MODEL_VERSION}; upgrade")
            memories = _memories(json.loads(stored["index"].item()), {field: stored[field] for field in FIELDS})
    except InputError as error:
        raise InputError(f"cannot use the model {file}: {error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, NotImplementedError):
        raise InputError(f"the model {file} is truncated or damaged, or monty-sim did not write it") from None
    except OSError as error:
        raise InputError(f"cannot read the model {file}: {error.strerror or error}") from None
    if not any(memories):
        raise InputError(f"the model {file} is empty: it holds no object")
    return memories


def _memories(index: list[list[dict]], arrays: dict[str, np.ndarray]) -> list[Memory]:
    if {len(array) for array in arrays.values()} != {sum(entry["nodes"] for entries in index for entry in entries)}:
        raise InputError("its arrays and its index differ in length")
    memories, start = [], 0
    for entries in index:
        graphs = {}
        for entry in entries:
            nodes, start = slice(start, start + entry["nodes"]), start + entry["nodes"]
            graphs[entry["name"]] = Graph(**{field: array[nodes] for field, array in arrays.items()})
        memories.append(Memory(graphs, {entry["name"]: entry["targets"] for entry in entries}))
    return memories


def load_for_modules(path: str | os.PathLike | tuple[Memory, ...], modules: int) -> list[Memory]:
    """`path` may be the memories themselves."""
    memories, path = (list(path), "given") if isinstance(path, tuple) else (load_model(path), path)
    if len(memories) != modules:
        raise InputError(f"the model {path} was built for {len(memories)} learning module(s); this run has {modules}")
    return memories
