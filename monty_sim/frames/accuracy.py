"""Scoring answers against the truth."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from monty_sim.frames.recognition import Recognition
from monty_sim.frames.truth import Instance

FOUND_WITHIN, AUC_RANGE = 0.02, 0.1  # Metres of ADD-S.
LEAST_VISIBLE = 0.1  # As in BOP, an instance that is known to show less is not scored.


class Verdict(NamedTuple):
    """On one true instance."""

    answer: str | None
    add_s: float | None  # Metres; None where it was missed or misnamed.


class Scorer:
    """Running totals. `points_of` gives an object's vertices in its own frame."""

    def __init__(self, points_of: Callable[[str], np.ndarray], least_visible: float = LEAST_VISIBLE) -> None:
        self._tree = cache(lambda name: KDTree(points_of(name)))
        self._least_visible, self._counts, self._area = least_visible, Counter[str](), 0.0

    def add_s(self, true: Instance, found: Recognition) -> float | None:
        """The mean distance from each vertex at the true pose to the nearest at the pose found."""
        if found.object != true.object or found.rotation is None:
            return None
        tree = self._tree(true.object)
        return float(
            tree.query((tree.data @ true.rotation.T + true.position - found.position) @ found.rotation)[0].mean()
        )

    def add_masked(self, truth: Sequence[Instance], answers: Sequence[Recognition]) -> list[Verdict]:
        """A frame with an answer for each instance."""
        verdicts = [Verdict(found.object, self.add_s(true, found)) for true, found in zip(truth, answers, strict=True)]
        return self._count(truth, verdicts)

    def add_searched(self, truth: Sequence[Instance], answers: Sequence[Recognition]) -> list[Verdict]:
        """A frame without masks. Answers pair off with instances of their name, the closest first, and each once."""
        errors = {(i, j): self.add_s(true, found) for i, true in enumerate(truth) for j, found in enumerate(answers)}
        verdicts, taken = [Verdict(None, None)] * len(truth), set()
        for error, i, j in sorted((error, *pair) for pair, error in errors.items() if error is not None):
            if verdicts[i].answer is None and j not in taken:
                verdicts[i] = Verdict(truth[i].object, error)
                taken.add(j)
                self._counts["right"] += error < FOUND_WITHIN
        self._counts["answers"] += sum(found.object is not None for found in answers)
        return self._count(truth, verdicts)

    def _count(self, truth: Sequence[Instance], verdicts: list[Verdict]) -> list[Verdict]:
        for true, (_, error) in zip(truth, verdicts, strict=True):
            is_hidden = true.visible is not None and true.visible < self._least_visible
            self._counts["hidden" if is_hidden else "instances"] += 1
            if error is not None and not is_hidden:
                self._counts.update(named=1, found=int(error < FOUND_WITHIN))
                self._area += max(0.0, 1 - error / AUC_RANGE)
        return verdicts

    def summary(self, with_masks: bool) -> dict[str, Any]:
        """A share of nothing is None."""
        counts = self._counts

        def percent(part: float, whole: str = "instances") -> float | None:
            return 100 * part / counts[whole] if counts[whole] else None

        figures = {"instances": counts["instances"], "hidden_instances": counts["hidden"]}
        shares = {"add_s_auc": percent(self._area), "found_percent": percent(counts["found"])}
        if with_masks:
            return figures | {"correct_percent": percent(counts["named"])} | shares
        return figures | shares | {"right_answers_percent": percent(counts["right"], "answers")}
