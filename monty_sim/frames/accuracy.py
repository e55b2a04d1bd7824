"""Scoring answers against the truth."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from monty_sim.frames.frame import Frame, Instance
from monty_sim.frames.pose_errors import FOUND_WITHIN, TrueShape, transform
from monty_sim.frames.recognition import Recognition

AUC_RANGE = 0.1  # Metres of ADD-S.
TURNED_BY = 20  # Degrees.
LEAST_VISIBLE = 0.1  # As in BOP, an instance that is known to show less is not scored.
MSSD_LIMITS, MSPD_LIMITS = np.arange(1, 11) * 0.05, np.arange(1, 11) * 5.0  # In diameters, and in pixels.
MSPD_WIDTH = 640  # BOP counts pixels as if the image had this width.

Targets = Mapping[str, int]  # How many instances of each object are to be found in a frame.


class Grade(NamedTuple):
    """How well one true instance was found. The errors are None where it was missed or misnamed."""

    answer: str | None
    add_s: float | None = None  # Metres.
    rotation_error: float | None = None  # Degrees.
    mssd: float | None = None  # Metres.
    mspd: float | None = None  # Pixels of an image that is 640 wide. It needs the frame.
    is_scored: bool = True


def _matches(errors: np.ndarray, limit: float) -> int:
    """Each row's answer in turn takes the nearest instance that is still free, if that is within the limit."""
    free = np.ones(errors.shape[1], bool)
    for row in errors:
        if (is_near := free & (row < limit)).any():
            free[np.where(is_near, row, np.inf).argmin()] = False
    return int((~free).sum())


class Scorer:
    """Running totals. `points_of` gives an object's vertices in its own frame.

    `symmetries_of` returns a stack of 4×4 matrices, or None for an object that has none. `diameters` outrank those of
    the vertices.
    """

    def __init__(
        self,
        points_of: Callable[[str], np.ndarray],
        symmetries_of: Callable[[str], np.ndarray | None],
        diameters: Mapping[str, float] | None = None,
    ) -> None:
        self._shape = cache(lambda name: TrueShape(points_of(name), symmetries_of(name), (diameters or {}).get(name)))
        self._counts, self._area = Counter[str](), 0.0
        self._rotation_errors: list[float] = []  # Of the instances that were found.

    def _grade(self, true: Instance, found: Recognition, frame: Frame | None) -> Grade:
        if found.object != true.object or found.rotation is None:
            return Grade(found.object)
        shape = self._shape(true.object)
        poses = transform(true.rotation, true.position), transform(found.rotation, found.position)
        mspd = None if frame is None else shape.mspd(*poses, frame.intrinsics) * MSPD_WIDTH / frame.depth.shape[1]
        return Grade(found.object, shape.add_s(*poses), shape.rotation_error(*poses), shape.mssd(*poses), mspd)

    def add_masked(
        self,
        truth: Sequence[Instance],
        answers: Sequence[Recognition],
        frame: Frame | None = None,
        targets: Targets | None = None,
    ) -> list[Grade]:
        """A frame with an answer for each instance."""
        table = [[self._grade(true, found, frame) for found in answers] for true in truth]
        grades = [row[j] for row, j in zip(table, range(len(answers)), strict=True)]
        return self._count(truth, answers, table, grades, targets)

    def add_searched(
        self,
        truth: Sequence[Instance],
        answers: Sequence[Recognition],
        frame: Frame | None = None,
        targets: Targets | None = None,
    ) -> list[Grade]:
        """A frame without masks. Answers pair off with instances of their name, the closest first, and each once."""
        table = [[self._grade(true, found, frame) for found in answers] for true in truth]
        pairs = [(v.add_s, i, j) for i, row in enumerate(table) for j, v in enumerate(row) if v.add_s is not None]
        grades, taken = [Grade(None)] * len(truth), set()
        for error, i, j in sorted(pairs):
            if grades[i].answer is None and j not in taken:
                grades[i] = table[i][j]
                taken.add(j)
                self._counts["right"] += error < FOUND_WITHIN
        self._counts["answers"] += sum(found.object is not None for found in answers)
        return self._count(truth, answers, table, grades, targets)

    def _count(
        self,
        truth: Sequence[Instance],
        answers: Sequence[Recognition],
        table: list[list[Grade]],
        grades: list[Grade],
        targets: Targets | None,
    ) -> list[Grade]:
        """Of each object, the most visible instances are scored, as many as the targets say."""
        shares = [1.0 if true.visible is None else true.visible for true in truth]
        if targets is None:
            targets = Counter(true.object for i, true in enumerate(truth) if shares[i] >= LEAST_VISIBLE)
        most_visible, scored = sorted(range(len(truth)), key=lambda i: -shares[i]), set()
        surest = sorted(range(len(answers)), key=lambda j: -answers[j].evidence)
        for name, count in targets.items():
            rows = sorted([i for i in most_visible if truth[i].object == name][:count])
            columns = [j for j in surest if answers[j].object == name][:count]
            scored.update(rows)
            if rows and columns:
                self._count_recalls(name, [[table[i][j] for i in rows] for j in columns])
        for index, grade in enumerate(grades):
            is_hidden = shares[index] < LEAST_VISIBLE
            self._counts["instances" if index in scored else "hidden" if is_hidden else "unlisted"] += 1
            if grade.add_s is not None and index in scored:
                self._counts.update(named=1, found=int(grade.add_s < FOUND_WITHIN))
                self._area += max(0.0, 1 - grade.add_s / AUC_RANGE)
                if grade.add_s < FOUND_WITHIN and grade.rotation_error is not None:
                    self._rotation_errors.append(grade.rotation_error)
        return [grade._replace(is_scored=index in scored) for index, grade in enumerate(grades)]

    def _count_recalls(self, name: str, table: list[list[Grade]]) -> None:
        """As in BOP, which knows nothing of masks. The table has a row for each answer, the surest first."""
        for key, limits in (("mssd", MSSD_LIMITS * self._shape(name).diameter), ("mspd", MSPD_LIMITS)):
            errors = np.array([[getattr(grade, key) for grade in row] for row in table], float)
            self._counts[key] += sum(_matches(errors, limit) for limit in limits)
        self._counts["frameless"] += table[0][0].mspd is None

    def summary(self, with_masks: bool) -> dict[str, Any]:
        """A share of nothing is None."""
        counts, turns = self._counts, self._rotation_errors

        def percent(part: float, whole: str = "instances") -> float | None:
            return 100 * part / counts[whole] if counts[whole] else None

        figures: dict[str, Any] = {"instances": counts["instances"], "hidden_instances": counts["hidden"]}
        if counts["unlisted"]:
            figures["unlisted_instances"] = counts["unlisted"]
        shares = {
            "add_s_auc": percent(self._area),
            "found_percent": percent(counts["found"]),
            "median_rotation_error": float(np.median(turns)) if turns else None,
            "turned_percent": percent(sum(turn > TURNED_BY for turn in turns), "found"),
            "mssd_recall_percent": percent(counts["mssd"] / len(MSSD_LIMITS)),
            "mspd_recall_percent": None if counts["frameless"] else percent(counts["mspd"] / len(MSPD_LIMITS)),
        }
        if with_masks:
            return figures | {"correct_percent": percent(counts["named"])} | shares
        return figures | shares | {"right_answers_percent": percent(counts["right"], "answers")}
