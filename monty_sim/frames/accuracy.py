"""Scoring answers against the truth."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from monty_sim.frames.frame import Frame, Instance
from monty_sim.frames.pose_errors import TrueShape, transform
from monty_sim.frames.recognition import Recognition

FOUND_WITHIN, AUC_RANGE = 0.02, 0.1  # Metres of ADD-S.
TURNED_BY = 20  # Degrees.
LEAST_VISIBLE = 0.1  # As in BOP, an instance that is known to show less is not scored.
MSSD_LIMITS, MSPD_LIMITS = np.arange(1, 11) * 0.05, np.arange(1, 11) * 5.0  # In diameters, and in pixels.
MSPD_WIDTH = 640  # BOP counts pixels as if the image had this width.

Targets = Mapping[str, int]  # How many instances of each object are to be found in a frame.


class Verdict(NamedTuple):
    """On one true instance. The errors are None where it was missed or misnamed."""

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

    The scores that depend on symmetry need `symmetries_of`, which returns a stack of 4×4 matrices, or None for an
    object that has none. `diameters` outrank those of the vertices.
    """

    def __init__(
        self,
        points_of: Callable[[str], np.ndarray],
        least_visible: float = LEAST_VISIBLE,
        symmetries_of: Callable[[str], np.ndarray | None] | None = None,
        diameters: Mapping[str, float] | None = None,
    ) -> None:
        @cache
        def shape(name: str) -> TrueShape:
            return TrueShape(
                points_of(name), symmetries_of(name) if symmetries_of else None, (diameters or {}).get(name)
            )

        self._shape, self._knows_symmetries = shape, symmetries_of is not None
        self._least_visible, self._counts, self._area = least_visible, Counter[str](), 0.0
        self._rotation_errors: list[float] = []  # Of the instances that were found.

    def _verdict(self, true: Instance, found: Recognition, frame: Frame | None) -> Verdict:
        if found.object != true.object or found.rotation is None:
            return Verdict(found.object)
        shape = self._shape(true.object)
        poses = transform(true.rotation, true.position), transform(found.rotation, found.position)
        if not self._knows_symmetries:
            return Verdict(found.object, shape.add_s(*poses))
        mspd = None if frame is None else shape.mspd(*poses, frame.intrinsics) * MSPD_WIDTH / frame.depth.shape[1]
        return Verdict(found.object, shape.add_s(*poses), shape.rotation_error(*poses), shape.mssd(*poses), mspd)

    def add_masked(
        self,
        truth: Sequence[Instance],
        answers: Sequence[Recognition],
        frame: Frame | None = None,
        targets: Targets | None = None,
    ) -> list[Verdict]:
        """A frame with an answer for each instance."""
        table = [[self._verdict(true, found, frame) for found in answers] for true in truth]
        verdicts = [row[j] for row, j in zip(table, range(len(answers)), strict=True)]
        return self._count(truth, answers, table, verdicts, targets)

    def add_searched(
        self,
        truth: Sequence[Instance],
        answers: Sequence[Recognition],
        frame: Frame | None = None,
        targets: Targets | None = None,
    ) -> list[Verdict]:
        """A frame without masks. Answers pair off with instances of their name, the closest first, and each once."""
        table = [[self._verdict(true, found, frame) for found in answers] for true in truth]
        pairs = [(v.add_s, i, j) for i, row in enumerate(table) for j, v in enumerate(row) if v.add_s is not None]
        verdicts, taken = [Verdict(None)] * len(truth), set()
        for error, i, j in sorted(pairs):
            if verdicts[i].answer is None and j not in taken:
                verdicts[i] = table[i][j]
                taken.add(j)
                self._counts["right"] += error < FOUND_WITHIN
        self._counts["answers"] += sum(found.object is not None for found in answers)
        return self._count(truth, answers, table, verdicts, targets)

    def _count(
        self,
        truth: Sequence[Instance],
        answers: Sequence[Recognition],
        table: list[list[Verdict]],
        verdicts: list[Verdict],
        targets: Targets | None,
    ) -> list[Verdict]:
        """Of each object, the most visible instances are scored, as many as the targets say."""
        shares = [1.0 if true.visible is None else true.visible for true in truth]
        if targets is None:
            targets = Counter(true.object for i, true in enumerate(truth) if shares[i] >= self._least_visible)
        most_visible, scored = sorted(range(len(truth)), key=lambda i: -shares[i]), set()
        surest = sorted(range(len(answers)), key=lambda j: -answers[j].evidence)
        for name, count in targets.items():
            rows = sorted([i for i in most_visible if truth[i].object == name][:count])
            columns = [j for j in surest if answers[j].object == name][:count]
            scored.update(rows)
            if rows and columns and self._knows_symmetries:
                self._count_recalls(name, [[table[i][j] for i in rows] for j in columns])
        for index, verdict in enumerate(verdicts):
            is_hidden = shares[index] < self._least_visible
            self._counts["instances" if index in scored else "hidden" if is_hidden else "unlisted"] += 1
            if verdict.add_s is not None and index in scored:
                self._counts.update(named=1, found=int(verdict.add_s < FOUND_WITHIN))
                self._area += max(0.0, 1 - verdict.add_s / AUC_RANGE)
                if verdict.add_s < FOUND_WITHIN and verdict.rotation_error is not None:
                    self._rotation_errors.append(verdict.rotation_error)
        return [verdict._replace(is_scored=index in scored) for index, verdict in enumerate(verdicts)]

    def _count_recalls(self, name: str, table: list[list[Verdict]]) -> None:
        """As in BOP, which knows nothing of masks. The table has a row for each answer, the surest first."""
        for key, limits in (("mssd", MSSD_LIMITS * self._shape(name).diameter), ("mspd", MSPD_LIMITS)):
            errors = np.array([[getattr(verdict, key) for verdict in row] for row in table], float)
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
        shares = {"add_s_auc": percent(self._area), "found_percent": percent(counts["found"])}
        if self._knows_symmetries:
            shares |= {
                "median_rotation_error": float(np.median(turns)) if turns else None,
                "turned_percent": percent(sum(turn > TURNED_BY for turn in turns), "found"),
                "mssd_recall_percent": percent(counts["mssd"] / len(MSSD_LIMITS)),
                "mspd_recall_percent": None if counts["frameless"] else percent(counts["mspd"] / len(MSPD_LIMITS)),
            }
        if with_masks:
            return figures | {"correct_percent": percent(counts["named"])} | shares
        return figures | shares | {"right_answers_percent": percent(counts["right"], "answers")}
