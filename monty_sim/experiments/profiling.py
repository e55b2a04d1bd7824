"""Where an experiment's time goes."""

import cProfile
from collections import Counter
from typing import Any

from monty_sim.experiments.base import MontyExperiment
from monty_sim.experiments.episode import Episode


class ProfileExperimentMixin(MontyExperiment):
    """Name it before an experiment's class to add `stage_seconds` to the summary, and to write profile.prof.

    Stages are timed inside the kernels and summed over threads. The profile, in `pstats` format, covers Python.
    """

    def _run_epochs(self, mode: str) -> None:
        self.stage_seconds: Counter[str] = Counter()
        with cProfile.Profile() as self.profile:
            super()._run_epochs(mode)

    def _commit(self, episode: Episode) -> None:
        if hasattr(self, "stage_seconds"):
            self.stage_seconds.update(episode.data.get("stage_seconds", {}))
        super()._commit(episode)

    def _conclude(self) -> dict[str, Any]:
        if self._folder is not None:
            self.profile.dump_stats(self._folder / "profile.prof")
        return super()._conclude() | {"stage_seconds": dict(self.stage_seconds)}
