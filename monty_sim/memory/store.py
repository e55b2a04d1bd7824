"""A model is a memory for each learning module: saving, loading and comparing one."""

import hashlib
import json
import os
from collections.abc import Sequence

from monty_sim.errors import InputError
from monty_sim.memory import archive
from monty_sim.memory.archive import MODEL_FILE, Contents
from monty_sim.memory.graph import fields_of
from monty_sim.memory.memory import Memory


def _contents(memories: Sequence[Memory]) -> list[Contents]:
    return [(memory, memory.targets) for memory in memories]


def model_digest(memories: Sequence[Memory]) -> str:
    """Of all that matching reads."""
    digest = hashlib.sha256(json.dumps(archive.index_of(_contents(memories))).encode())
    for graph in archive.channels(_contents(memories)):
        for array in fields_of(graph).values():
            digest.update(array.tobytes())
    return digest.hexdigest()


def save_model(folder: str | os.PathLike, memories: Sequence[Memory], name: str = MODEL_FILE) -> None:
    archive.write(folder, _contents(memories), name)


def load_model(path: str | os.PathLike) -> list[Memory]:
    return [Memory(*contents) for contents in archive.read(path)]


def load_for_modules(path: str | os.PathLike | tuple[Memory, ...], modules: int, copies: int = 1) -> list[Memory]:
    """`path` may be the memories themselves. One agent's model is repeated, where `copies` agents can each take it."""
    memories, path = (list(path), "given") if isinstance(path, tuple) else (load_model(path), path)
    if modules not in (len(memories), len(memories) * copies):
        raise InputError(f"the model {path} was built for {len(memories)} learning module(s); this run has {modules}")
    return memories * (modules // len(memories))
