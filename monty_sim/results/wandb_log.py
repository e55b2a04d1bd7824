"""Logging a run or a sweep to Weights & Biases. The command line imports this early, so it needs nothing heavy."""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from monty_sim.errors import InputError
from monty_sim.results.summary import CORRECT

_open_runs: list[Any] = []
_finishing = threading.Lock()  # After Ctrl-C, the command line must not exit while another thread finishes a run.


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """A hook may put anything in a row, and W&B raises an error for what JSON cannot hold."""
    return json.loads(json.dumps(values, default=lambda each: each.tolist() if hasattr(each, "tolist") else str(each)))


class WandbLog:
    """Where rows and the summary go. Without a W&B run, it drops them."""

    def __init__(self, run: Any = None) -> None:
        self._run = run

    def add(self, row: Mapping[str, Any]) -> None:
        """Log an episode's row as one step, with `correct` as a number that a chart can show."""
        if self._run is not None:
            score = {"correct": int(row["primary_performance"] in CORRECT)} if "primary_performance" in row else {}
            self._run.log(_plain({f"episode/{key}": v for key, v in {**score, **row}.items() if v is not None}))

    def conclude(self, summary: Mapping[str, Any]) -> None:
        """Log the summary."""
        if self._run is not None:
            self._run.summary.update(_plain(summary))


@contextmanager
def wandb_log(project: bool | str, name: str, settings: dict[str, Any]) -> Iterator[WandbLog]:
    """Open a W&B run, and finish it however the block ends. `project` is the setting `wandb`."""
    if not project:
        yield WandbLog()
        return
    try:
        import wandb
    except ImportError as error:
        raise InputError(f"the setting wandb needs Weights & Biases; install the wandb extra ({error})") from None
    try:  # A run of its own leaves alone any that the user's program has open.
        run = wandb.init(project=None if project is True else project, name=name, config=settings, reinit="create_new")
    except wandb.Error as error:
        raise InputError(f"cannot start a Weights & Biases run: {' '.join(str(error).split())}") from None
    _open_runs.append(run)
    exit_code = 1
    try:
        yield WandbLog(run)
        exit_code = 0
    finally:
        with _finishing:
            run.finish(exit_code)
            _open_runs.remove(run)


def abandon_runs() -> None:
    """Finish every open W&B run as failed, before the process exits without unwinding."""
    with _finishing:
        for run in _open_runs:
            run.finish(1)
