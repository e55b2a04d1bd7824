"""Naming and placing the objects in a frame."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from monty_sim.errors import InputError
from monty_sim.frames.candidates import scores
from monty_sim.frames.frame import Frame
from monty_sim.frames.masks import checked_masks
from monty_sim.frames.matching import Matcher
from monty_sim.frames.search import Search
from monty_sim.frames.view import grown, view_of
from monty_sim.functions.contents import digest
from monty_sim.functions.marks import FEATURE
from monty_sim.model.graph import Graph
from monty_sim.model.memory import Memory
from monty_sim.model.wiring import load_function
from monty_sim.world.values import number

MIN_EVIDENCE = 0.53
PRETRAINING: dict[str, Any] = {"preset": "only_surf_agent_training_10obj"}  # Touch reaches into hollows.

_local = threading.local()


@dataclass(frozen=True, eq=False)
class Recognition:
    """One answer. `rotation` (3×3) and `position` take the object's own frame to the camera's, in OpenCV's axes.

    Where nothing in memory fits, those and `object` are None. `evidence` is at most 1. `mask` has its pixels.
    """

    object: str | None
    rotation: np.ndarray | None
    position: np.ndarray | None
    evidence: float
    mask: np.ndarray


def _matcher(memory: Mapping[str, Graph], features: Iterable[Any]) -> Matcher:
    """Each thread keeps its last one, for the next frame."""
    if not (isinstance(memory, Mapping) and memory):
        raise InputError("the memory must be a Memory with at least one object, such as Memory.load(folder) gives")
    functions = [load_function(each, FEATURE) for each in features]
    key = [*memory.items(), *map(digest, functions)]
    if getattr(_local, "key", None) != key:
        _local.matcher, _local.key = Matcher(Memory(memory), functions), key
    return _local.matcher


def _answer(matcher: Matcher, candidates: np.ndarray, mask: np.ndarray, least: float) -> Recognition:
    evidence = float(scores(candidates)[0]) if len(candidates) else 0.0
    if not len(candidates) or evidence < least:
        return Recognition(None, None, None, evidence, mask)
    name, rotation = list(matcher.memory)[candidates[0]["graph"]], candidates[0]["rotation"].copy()
    position = candidates[0]["position"] + rotation @ matcher.memory[name].origin
    return Recognition(name, rotation, position, evidence, mask)


def recognise(
    frame: Frame,
    memory: Mapping[str, Graph],
    masks: Iterable[Any] | None = None,
    *,
    min_evidence: float = MIN_EVIDENCE,
    features: Iterable[Any] = (),
) -> list[Recognition]:
    """An answer for each mask, which names no object if the best has less than `min_evidence`.

    With no masks, it finds the supporting plane and what stands on it, and answers the objects that it can name, the
    surest first. `features` are the functions of any further features that the memory was learned with.
    """
    if not isinstance(frame, Frame):
        raise InputError(f"recognise takes a Frame, not a {type(frame).__name__}")
    checked, least = None if masks is None else checked_masks(masks, frame), number("min_evidence", min_evidence)
    matcher, view = _matcher(memory, features), view_of(frame)
    if checked is not None:
        return [_answer(matcher, matcher.match(view, each, grown(each, view.blur)), each, least) for each in checked]
    search = Search(matcher, view)
    found = [_answer(matcher, find.candidate, search.cloud.pixels(find.cells), least) for find in search.run(least)]
    return sorted(found, key=lambda answer: -answer.evidence)
