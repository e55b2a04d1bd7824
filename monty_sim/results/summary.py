"""A run's headline figures, tallied row by row so that memory does not grow with the run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

RESULTS_VERSION = 1
CORRECT, BY_MLH = ("correct", "correct_mlh"), ("correct_mlh", "confused_mlh")


def stand_in_notice(names: Sequence[str]) -> str:
    return f"Built-in shapes stood in for these YCB objects, so the figures are not the scans': {', '.join(names)}."


class Mean:
    """Of the values added that are not None."""

    def __init__(self) -> None:
        self.total, self.count = 0.0, 0

    def add(self, value: float | None) -> None:
        if value is not None:
            self.total, self.count = self.total + value, self.count + 1

    @property
    def value(self) -> float | None:
        return self.total / self.count if self.count else None


def scores(row: Mapping[str, Any]) -> dict[str, float | None]:
    """What one episode adds to each mean. A failed episode counts as not correct."""
    if "primary_performance" not in row:
        return {}
    label = row["primary_performance"]
    found = {
        "correct_percent": 100.0 * (label in CORRECT),
        "used_mlh_percent": 100.0 * (label in BY_MLH),
        "stepwise_correct_percent": 100.0 * (row["stepwise_performance"] in CORRECT),
        "mean_matching_steps": row["monty_matching_step"],
        "mean_rotation_error_degrees": row["rotation_error"],
        "mean_true_rotation_error_degrees": row.get("true_rotation_error"),
    }
    if "mean_objects_per_graph" in row:  # Learning without labels.
        found["first_epoch_new_percent"] = 100.0 * (label == "no_match") if row["epoch"] == 0 else None
        found["later_epochs_correct_percent"] = found["correct_percent"] if row["epoch"] else None
    return found


class Tally:
    def __init__(self) -> None:
        self.episodes = self.failed = self.monty_steps = 0
        self.first_error: str | None = None
        self._means: defaultdict[str, Mean] = defaultdict(Mean)
        self._latest: dict[str, float] = {}

    def add(self, row: Mapping[str, Any]) -> None:
        self.episodes += 1
        self.monty_steps += row["monty_step"] or 0
        if row["status"] == "failed":
            self.failed += 1
            self.first_error = self.first_error or f"episode {row['episode']} ({row['object']}): {row['error']}"
        for name, value in scores(row).items():
            self._means[name].add(value)
        self._latest |= {key: row[key] for key in ("mean_objects_per_graph", "mean_graphs_per_object") if row.get(key)}

    def summary(self) -> dict[str, Any]:
        figures = {"version": RESULTS_VERSION, "episodes": self.episodes, "failed_episodes": self.failed}
        means = {name: mean.value for name, mean in self._means.items()}
        return figures | {"first_error": self.first_error, "monty_steps": self.monty_steps} | means | self._latest
