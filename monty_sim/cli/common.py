"""Options and terminal output that commands share."""

import gc
import itertools
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from monty_sim.results.wandb_log import abandon_runs

Objects = Annotated[
    list[Path] | None, typer.Option("--objects", metavar="DIR", help="A folder of objects; repeatable.")
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where results go. Default: a new folder in runs/.")]
Model = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A folder with a learned model. Default: learn one, and cache it.")
]
Threads = Annotated[int | None, typer.Option(min=1, max=1024, help="Default: NUMBA_NUM_THREADS, or all cores.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the results that --out holds.")]


def start(threads: int | None) -> None:
    """Set the threads before numba is imported, and say so if kernels have to be compiled."""
    if threads is not None:
        os.environ["NUMBA_NUM_THREADS"] = str(threads)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads would spin on the kernels' cores.
    gc.set_threshold(50_000)  # Collecting while numba is imported takes a quarter of a second, and frees nothing.
    sys.path.append(os.getcwd())  # For `module:Class` in settings.
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, happening: Any) -> None:
            if not self.said and happening.data["dispatcher"].py_func.__module__.startswith("monty_kernels"):
                self.said = True
                print("Compiling kernels. This takes up to a minute, once.", file=sys.stderr)

        def on_end(self, happening: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


def stop_on_interrupt(message: str) -> None:
    """On Ctrl-C, say this and stop within a second, even from inside the compiler, where Python sees no signal.

    Only finishing a run of Weights & Biases may take longer.
    """
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())

    def watch() -> None:
        while reader.recv(1)[0] != signal.SIGINT:
            pass
        os.write(2, f"\n{message}\n".encode(os.device_encoding(2) or sys.stderr.encoding, "backslashreplace"))
        time.sleep(1)
        os.write(2, b"\x1b[?25h" * os.isatty(2))  # The progress bar hides the cursor.
        abandon_runs()
        os._exit(130)

    threading.Thread(target=watch, daemon=True).start()


def print_totals(summary: dict[str, Any]) -> None:
    """Print the counts of episodes, failures and steps in the summary of a run or a sweep."""
    from monty_sim.config.presets import YCB_77
    from monty_sim.results.summary import stand_in_notice

    print("{episodes} episodes, {failed_episodes} failed; {monty_steps} steps in {seconds:.2f} s".format(**summary))
    if summary.get("resumed_episodes"):
        print(f"{summary['resumed_episodes']} of them were already done")
    if summary["failed_episodes"]:
        print(f"First failure: {summary['first_error']}")
    if summary["stand_ins"]:
        hint = " `monty-sim fetch` downloads the YCB scans." * any(name in YCB_77 for name in summary["stand_ins"])
        print(stand_in_notice(summary["stand_ins"]) + hint)


def _is_assignment(text: str) -> bool:
    """A path may hold "=" too, as runs/seed=1 does."""
    from monty_sim.config.schema import Config

    key, equals, _ = text.partition("=")
    if not equals or os.path.isfile(text):
        return False
    return key.split(".")[0] in Config.model_fields or not (os.path.isdir(text) or os.path.dirname(key))


def split_arguments(arguments: list[str] | None) -> tuple[list[str], list[str]]:
    """Presets and files, then key=value assignments."""
    assignments = [text for text in arguments or () if _is_assignment(text)]
    return [text for text in arguments or () if text not in assignments], assignments


def paths(objects: list[Path] | None, model: Path | None) -> dict[str, Any]:
    """The settings that --objects and --model stand for."""
    return {key: value for key, value in {"folders": objects, "model": model}.items() if value}


def new_folder(name: str) -> Path:
    """Return the first of runs/NAME-1, runs/NAME-2 and so on that does not exist."""
    candidates = (Path("runs", f"{Path(name).name}-{number}") for number in itertools.count(1))
    return next(folder for folder in candidates if not folder.exists())


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function of (what, done, total) that draws a bar on stderr for each `what`."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bar, tasks = Progress(*columns, console=Console(stderr=True), refresh_per_second=4, redirect_stdout=False), {}

    def show(what: str, done: int, total: int) -> None:
        if what not in tasks:
            bar.start()
            tasks[what] = bar.add_task(what)
        bar.update(tasks[what], completed=done, total=total)

    try:
        yield show
    finally:
        if tasks:
            bar.stop()
