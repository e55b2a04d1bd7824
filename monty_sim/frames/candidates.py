"""Ranking candidates, which are CANDIDATE records: an object, a pose, and how well that fits a frame."""

import numpy as np

from monty_kernels.frames.fitting import CANDIDATE

# Of a candidate's shares in its evidence, which is then at most 1. They were fitted to rendered table tops.
WEIGHTS = {
    "fit": 0.24,
    "tight": 0.32,
    "color": 0.22,
    "pattern": 0.13,
    "seen": 0.09,
    "light": -0.07,
    "misfit": -0.22,
    "absent": -0.42,
    "hidden": -0.07,
}


def scores(candidates: np.ndarray) -> np.ndarray:
    """Their evidence. A pose that hides most of its object, as under the table, is too easily had."""
    mostly_hidden = np.maximum(candidates["hidden"] - 0.5, 0)
    return sum(weight * candidates[name] for name, weight in WEIGHTS.items()) - 0.25 * mostly_hidden


def ranked(parts: list[np.ndarray]) -> np.ndarray:
    candidates = np.hstack(parts, dtype=CANDIDATE)
    return candidates[np.argsort(-scores(candidates), kind="stable")]


def best_of_each(candidates: np.ndarray, count: int = 1) -> np.ndarray:
    """A copy of each object's first few candidates, in their order."""
    order = np.argsort(candidates["graph"], kind="stable")
    places = np.arange(len(order)) - np.searchsorted(candidates["graph"][order], candidates["graph"][order])
    return candidates[np.sort(order[places < count])]


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("nij,nj->ni", matrices, vectors)


def distinct(candidates: np.ndarray, centres: np.ndarray, turn: float, shift: float) -> np.ndarray:
    """The first of each group that rounds to the same graph and pose."""
    places = times(candidates["rotation"], centres[candidates["graph"]]) + candidates["position"]
    cells = np.column_stack([candidates["graph"], places / shift, candidates["rotation"][:, :2].reshape(-1, 6) / turn])
    keys = np.rint(cells).astype(np.int64) @ (2654435761 ** np.arange(cells.shape[1]))
    return candidates[np.sort(np.unique(keys, return_index=True)[1])]
