"""A run's headline figures, tallied row by row so that memory does not grow with the run."""

from collections.abc import Mapping
from typing import Any

RESULTS_VERSION = 1


class Tally:
    def __init__(self) -> None:
        self.episodes = self.failed = self.monty_steps = 0
        self.first_error: str | None = None

    def add(self, row: Mapping[str, Any]) -> None:
        self.episodes += 1
        self.monty_steps += row["monty_step"] or 0
        if row["status"] == "failed":
            self.failed += 1
            self.first_error = self.first_error or f"episode {row['episode']} ({row['object']}): {row['error']}"

    def summary(self) -> dict[str, Any]:
        figures = {"version": RESULTS_VERSION, "episodes": self.episodes, "failed_episodes": self.failed}
        return figures | {"first_error": self.first_error, "monty_steps": self.monty_steps}
