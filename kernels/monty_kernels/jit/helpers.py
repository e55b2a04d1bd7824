"""Compiling on several cores. numba compiles one function at a time, so other processes fill the cache beside this one.

A helper only saves time. Whatever it leaves undone is compiled here when it is first called.
"""

import importlib
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps

from monty_kernels.jit.compile import CACHED
from monty_kernels.jit.entries import NOTED_TYPES, name_of

SERVE = "import sys; sys.path[:] = sys.argv[1:]; from monty_kernels.jit.helpers import serve; serve()"
PATIENCE = 0.05  # Seconds between looks at whether the types of some part have become known.


def serve() -> None:
    """In a helper: compile each job that comes in, and write a line when it is in the cache."""
    while True:  # Until it is killed, or meets an EOFError because the run has died.
        name, signature = pickle.load(sys.stdin.buffer)
        importlib.import_module(name.rpartition(".")[0])
        importlib.import_module("monty_kernels.loop.parts")
        CACHED[name].compile(signature)
        print(flush=True)


class Helpers:
    """In this context, they compile the calls, each a kernel and its arguments, and then the parts with these names.

    A part waits until this process has compiled its caller, which tells its types.
    """

    def __init__(self, count: int, calls: Iterable[tuple[Any, tuple]], parts: Iterable[str]) -> None:
        self._types = {name_of(kernel.py_func): tuple(map(numba.typeof, given)) for kernel, given in calls}
        self._waiting, self._lock, self._is_over = [*self._types, *parts], threading.Lock(), threading.Event()
        self._processes: list[subprocess.Popen[bytes]] = []
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with suppress(OSError):
            for _ in range(count):
                self._processes.append(subprocess.Popen([sys.executable, "-c", SERVE, *map(str, sys.path)], **pipes))
        self._feeders = [threading.Thread(target=self._feed, args=[each], daemon=True) for each in self._processes]

    def _take(self) -> tuple[str, tuple] | None:
        with self._lock:
            for name in self._waiting:
                if signature := self._types.get(name) or NOTED_TYPES.get(name):
                    self._waiting.remove(name)
                    return name, signature
        return None

    def _feed(self, process: Any) -> None:
        with suppress(OSError), process:
            while (job := self._take()) or not self._is_over.wait(PATIENCE):
                if job:
                    process.stdin.write(dumps(job))
                    process.stdin.flush()
                    if not process.stdout.readline():
                        return
            process.kill()  # It is idle, and would take seconds to collect numba's objects on its way out.

    def join_in(self) -> None:
        """Compile here what no helper has begun."""
        while job := self._take():
            CACHED[job[0]].compile(job[1])

    def __enter__(self) -> "Helpers":
        for feeder in self._feeders:
            feeder.start()
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        self._is_over.set()
        try:
            with global_compiler_lock:  # So that the wait counts as compiling.
                for feeder in self._feeders if kind is None else ():
                    feeder.join()
        finally:
            for process in self._processes:
                process.kill()
