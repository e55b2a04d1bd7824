"""Where an experiment's time goes."""

from monty_sim.experiments.base import MontyExperiment


class ProfileExperimentMixin(MontyExperiment):
    """Name it before an experiment's class to add `stage_seconds` to the summary, and to write profile.prof.

    Stages are timed inside the kernels and summed over threads. The profile, in `pstats` format, covers Python.
    Both are left in the attributes `stage_seconds` and `profile`.
    """

    _is_profiled = True
