"""A run's headline figures, tallied row by row so that memory does not grow with the run."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

RESULTS_VERSION = 1
CORRECT, BY_MLH = ("correct", "correct_mlh"), ("correct_mlh", "confused_mlh")
FLIPPED_DEGREES = 45
SURVEY_COUNTS = ("object_count", "unknown_objects", "found", "names_given", "unknown_named")
MEDIANS = {  # Each with its column.
    "median_true_rotation_error_degrees": "true_rotation_error",
    "median_rotation_error_degrees": "rotation_error",
    "median_position_error_metres": "position_error",
}


def stand_in_notice(names: Sequence[str]) -> str:
    listed = ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
    return f"Built-in shapes stood in for these of Monty's objects, so the figures are not for its meshes: {listed}."


class Score(NamedTuple):
    """The sum of several values."""

    total: float
    values: int


class Mean:
    """Of the values added that are not None. A `Score` counts as many."""

    def __init__(self) -> None:
        self.total, self.count = 0.0, 0

    def add(self, value: float | Score | None) -> None:
        if value is not None:
            total, count = value if isinstance(value, Score) else (value, 1)
            self.total, self.count = self.total + total, self.count + count

    @property
    def value(self) -> float | None:
        return self.total / self.count if self.count else None


class Median:
    """Of the values added that are not None. They are counted by their first four digits, so memory stays small."""

    def __init__(self) -> None:
        self._counts = Counter[float]()

    def add(self, value: float | None) -> None:
        if value is not None:
            self._counts[float(f"{value:.4g}")] += 1

    @property
    def value(self) -> float | None:
        if not (values := sorted(self._counts)):
            return None
        ends = list(accumulate(self._counts[value] for value in values))
        return sum(values[bisect_right(ends, rank)] for rank in ((ends[-1] - 1) // 2, ends[-1] // 2)) / 2


def is_survey(row: Mapping[str, Any]) -> bool:
    """A sweep's table may hold other kinds of episode too, whose cells for a survey are then empty."""
    return "names_given" in row and row.get("unknown_objects") is not None


def _survey_scores(row: Mapping[str, Any]) -> dict[str, Score]:
    objects, unknown, found, given, misnamed = (row.get(key) or 0 for key in SURVEY_COUNTS)
    return {
        "found_percent": Score(100.0 * found, objects - unknown),
        "right_answers_percent": Score(100.0 * found, given),
        "unknown_named_percent": Score(100.0 * misnamed, unknown * (row["status"] == "ok")),
        "mean_matching_steps": Score(row["monty_matching_step"] or 0, row["status"] == "ok"),
    }


def scores(row: Mapping[str, Any]) -> Mapping[str, float | Score | None]:
    """What one episode adds to each mean. A failed episode counts as not correct, or as having found nothing."""
    if is_survey(row):
        return _survey_scores(row)
    if "primary_performance" not in row:
        return {}
    label, error = row["primary_performance"], row.get("true_rotation_error")
    found = {
        "correct_percent": 100.0 * (label in CORRECT),
        "mean_true_rotation_error_degrees": error,
        "over_45_degrees_percent": None if error is None else 100.0 * (error > FLIPPED_DEGREES),
        "used_mlh_percent": 100.0 * (label in BY_MLH),
        "stepwise_correct_percent": 100.0 * (row["stepwise_performance"] in CORRECT),
        "mean_matching_steps": row["monty_matching_step"],
        "mean_rotation_error_degrees": row["rotation_error"],
        "mean_position_error_metres": row.get("position_error"),
    }
    if "mean_objects_per_graph" in row:  # Learning without labels.
        found["first_epoch_new_percent"] = 100.0 * (label == "no_match") if row["epoch"] == 0 else None
        found["later_epochs_correct_percent"] = found["correct_percent"] if row["epoch"] else None
    return found


class RunTally:
    def __init__(self) -> None:
        self.episodes = self.failed = self.monty_steps = 0
        self.first_error: str | None = None
        self._means: defaultdict[str, Mean] = defaultdict(Mean)
        self._medians: defaultdict[str, Median] = defaultdict(Median)
        self._latest: dict[str, float] = {}

    def add(self, row: Mapping[str, Any]) -> None:
        self.episodes += 1
        self.monty_steps += row["monty_step"] or 0
        if row["status"] == "failed":
            self.failed += 1
            self.first_error = self.first_error or f"episode {row['episode']} ({row['object']}): {row['error']}"
        for name, value in scores(row).items():
            self._means[name].add(value)
        for name, column in MEDIANS.items() if "primary_performance" in row else ():
            self._medians[name].add(row.get(column))
        if "scale_error_percent" in row:
            self._medians["median_scale_error_percent"].add(row["scale_error_percent"])
        self._latest |= {key: row[key] for key in ("mean_objects_per_graph", "mean_graphs_per_object") if row.get(key)}

    def summary(self) -> dict[str, Any]:
        figures = {"version": RESULTS_VERSION, "episodes": self.episodes, "failed_episodes": self.failed}
        averages = {name: average.value for name, average in (self._means | self._medians).items()}
        return figures | {"first_error": self.first_error, "monty_steps": self.monty_steps} | averages | self._latest
