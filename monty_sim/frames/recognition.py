"""Naming and placing the objects in a frame."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from monty_sim.errors import InputError
from monty_sim.frames import search
from monty_sim.frames.cloud import Cells
from monty_sim.frames.frame import Frame
from monty_sim.frames.masks import checked_masks
from monty_sim.frames.shapes import Shapes
from monty_sim.functions.contents import digest
from monty_sim.functions.marks import FEATURE
from monty_sim.learner.network import load_function
from monty_sim.memory.graph import Graph
from monty_sim.memory.memory import Memory
from monty_sim.world.values import number, vector

MIN_EVIDENCE = 2 / 3  # A wrong name is taken to cost twice as much as none.
PRETRAINING: dict[str, Any] = {"preset": "only_surf_agent_training_10obj"}  # Touch reaches into hollows.

_local = threading.local()


@dataclass(frozen=True, eq=False)
class Recognition:
    """An object that `recognise` found, with its pose and its pixels in `mask`.

    `rotation` (3×3) and `position` take the object's own frame to the camera's, in OpenCV's axes. Where nothing in
    memory fits, those and `object` are None. `evidence` is the chance that the best fit is right. `scale` is the
    object's size over its learned size, and applies before the rotation.
    """

    object: str | None
    rotation: np.ndarray | None
    position: np.ndarray | None
    evidence: float
    mask: np.ndarray
    scale: float = 1.0


def _checked_scales(scales: Any) -> tuple[float, float]:
    least, most = (1, 1) if scales is None else vector("scales", scales, 2)
    if not 0.1 <= least <= most <= 10:
        raise InputError(f"scales must be the least and then the greatest, from 0.1 to 10, not {scales!r}")
    return least, most


def _shapes(memory: Mapping[str, Graph], features: Iterable[Any], scales: Any) -> Shapes:
    """Each thread keeps its last one, for the next frame."""
    if not (isinstance(memory, Mapping) and memory):
        raise InputError("the memory must be a Memory with at least one object, such as Memory.load(folder) gives")
    functions = [load_function(each, FEATURE) for each in features]
    key = [*memory.items(), *map(digest, functions), scales := _checked_scales(scales)]
    if getattr(_local, "key", None) != key:
        _local.shapes, _local.key = Shapes(Memory(memory), functions, scales), key
    return _local.shapes


def _answer(shapes: Shapes, candidates: np.ndarray, mask: np.ndarray, least: float) -> Recognition:
    evidence = float(expit(candidates["score"][0])) if len(candidates) else 0.0
    if not len(candidates) or evidence < least:
        return Recognition(None, None, None, evidence, mask)
    rotation = candidates["rotation"][0].T.copy()
    name, scale = (
        list(shapes.memory)[shapes.objects[candidates["skin"][0]]],
        float(shapes.scales[candidates["skin"][0]]),
    )
    return Recognition(name, rotation, -rotation @ candidates["eye"][0], evidence, mask, scale)


def recognise(
    frame: Frame,
    memory: Mapping[str, Graph],
    masks: Iterable[Any] | None = None,
    *,
    min_evidence: float = MIN_EVIDENCE,
    features: Iterable[Any] = (),
    scales: Sequence[float] | None = None,
) -> list[Recognition]:
    """Name and place objects in a frame. Each mask gets an answer, which names none below `min_evidence`.

    A mask or a box says where to look. With none, it searches the frame, and returns the objects that it can name, the
    surest first. `features` are the functions of any further features that the memory was learned with.
    `scales` allows objects from the first to the second of these two factors times their learned size.
    """
    if not isinstance(frame, Frame):
        raise InputError(f"recognise takes a Frame, not a {type(frame).__name__}")
    checked, least = None if masks is None else checked_masks(masks, frame), number("min_evidence", min_evidence)
    shapes = _shapes(memory, features, scales)
    cells = Cells(frame, shapes.sizes)
    if checked is not None:
        return [_answer(shapes, search.in_mask(shapes, cells, each), each, least) for each in checked]
    finds = search.everywhere(shapes, cells, least)
    return [_answer(shapes, find.candidate, cells.pixels(find.region), least) for find in finds]
