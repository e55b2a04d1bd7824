"""Choosing among candidates, which are CANDIDATE records: an object, a pose, and how well that fits a frame."""

import numpy as np

from monty_kernels.frames.judging import CANDIDATE
from monty_sim.records import as_bytes


def joined(*parts: np.ndarray) -> np.ndarray:
    return np.vstack([as_bytes(part) for part in parts if len(part)] or [np.zeros(0, np.uint8)]).ravel().view(CANDIDATE)


def ranked(candidates: np.ndarray) -> np.ndarray:
    return candidates.take(np.argsort(-candidates["score"], kind="stable"))


def is_among_first(groups: np.ndarray, count: int) -> np.ndarray:
    """Whether each item is one of the first few of its group."""
    order, is_first = np.argsort(groups, kind="stable"), np.empty(len(groups), bool)
    is_first[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order]) < count
    return is_first


def first_of_each(candidates: np.ndarray, field: str, count: int = 1) -> np.ndarray:
    return candidates.compress(is_among_first(candidates[field], count))


def centres_of(candidates: np.ndarray, skins: np.ndarray) -> np.ndarray:
    """In the camera's frame."""
    return np.einsum("nji,nj->ni", candidates["rotation"], skins["centre"][candidates["skin"]] - candidates["eye"])


def distinct(candidates: np.ndarray, skins: np.ndarray, step: float) -> np.ndarray:
    """The first of each group whose poses round to the same multiples of a step, in radians and radii."""
    places = centres_of(candidates, skins) / skins["radius"][candidates["skin"], None]
    cells = np.rint(np.column_stack([places, candidates["rotation"][:, :2].reshape(-1, 6)]) / step).astype(np.int64)
    return candidates.compress(is_among_first(cells @ 2654435761 ** np.arange(1, 10) + candidates["skin"], 1))


def moved(candidates: np.ndarray, rotations: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Copies whose cameras are turned and then shifted in their skins' frames."""
    result = candidates.copy()
    result["eye"] = np.einsum("nij,nj->ni", rotations, candidates["eye"]) + shifts
    result["rotation"] = rotations @ candidates["rotation"]
    return result
