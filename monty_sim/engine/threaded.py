"""A workspace whose threads go on working while the runner scores, writes and admits episodes."""

import heapq
import math
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np

from monty_kernels.loop.state import WHOLE_STEP, Rules
from monty_sim import threads
from monty_sim.engine.workspace import ROUND, TIME_SLICE, Workspace
from monty_sim.learner.state import LearningModules
from monty_sim.positioning import CompiledProcedures
from monty_sim.world.environment import Environment

MOST_TAKEN = 8  # Episodes that a thread takes at once, to position or to run. It needs the GIL once for them all.
WORTH_A_ROUND = 8  # Towards the end of a run, fewer finished episodes than this wait for the rest.


class ThreadedWorkspace(Workspace):
    """Each thread takes the next episodes that wait, and runs them to their end. The fewer wait, the fewer it takes.

    A slot is *lent* to the threads from `run` until `finished` returns it. Meanwhile nothing else may touch it.
    """

    def __init__(self, world: Environment, rules: Rules, lms: LearningModules) -> None:
        super().__init__(world, rules, lms)
        self._threads: list[threading.Thread] = []
        self._size = min(threads.thread_count(), len(self))  # How many there will be.
        self._jobs = SimpleQueue[Callable[[], None] | None]()  # None ends a thread.
        self._unpositioned: list[tuple[np.ndarray, CompiledProcedures]] = []
        self._ready: list[tuple[int, int]] = []  # A heap of the episodes that wait to run: (number, slot).
        self._ready_lock = threading.Lock()
        self._lent, self._returned, self._faults = set[int](), deque[int](), list[BaseException]()
        self._wanted, self._has_enough, self._is_closed = 0, threading.Event(), False

    def position(self, chosen: np.ndarray, procedures: CompiledProcedures) -> None:
        """Leave it to the threads."""
        if not self._threads:
            self._position(chosen[:0], procedures)  # Compile here, where Ctrl-C can interrupt.
        self._unpositioned.append((chosen, procedures))

    def run(self, chosen: np.ndarray) -> None:
        """Lend out the slots that are new. Return after a round, or when half of those that wait have ended."""
        if not self._threads:
            self._advance(chosen[:0], self._slots(), WHOLE_STEP, 0)
            for _ in range(self._size):
                thread = threading.Thread(target=self._work, name="monty-sim", daemon=True)
                thread.start()
                self._threads.append(thread)
        while self._unpositioned:
            fresh, procedures = self._unpositioned.pop(0)
            self._lent.update(fresh.tolist())
            size = min(max(len(fresh) // len(self._threads), 1), MOST_TAKEN)
            for start in range(0, len(fresh), size):
                self._jobs.put(partial(self._position_and_queue, fresh[start : start + size], procedures))
        self._queue(chosen[[slot not in self._lent for slot in chosen.tolist()]])
        self._lent.update(chosen.tolist())
        half = (len(self._lent) - len(self._threads)) // 2  # Of those that wait for a thread.
        self._wait_for(max(half, 1) if len(self._lent) == len(self) or half >= WORTH_A_ROUND else len(self._lent))

    def finished(self) -> np.ndarray:
        slots = [self._returned.popleft() for _ in range(len(self._returned))]
        self._lent.difference_update(slots)
        return np.array(slots, np.int64)

    def close(self) -> None:
        """It takes a time_slice at most."""
        self._is_closed = True
        self._jobs.put(None)
        while self._threads:
            self._threads.pop().join()
        self._jobs = SimpleQueue()  # What is left in it refers back to this workspace.

    def _put_world(self, slot: int, world: Any) -> None:
        """A larger scene than any before moves all scenes to a new array, so the threads must finish first."""
        if world._arrays().scenes.shape[1] > self.batch._arrays.scenes.shape[1]:
            while len(self._returned) < len(self._lent):
                self._wait_for(len(self._lent))
        super()._put_world(slot, world)

    def _wait_for(self, count: int) -> None:
        """Until so many slots are back, or for a round."""
        self._wanted = count
        self._has_enough.clear()
        for _ in range(ROUND // TIME_SLICE):  # On Windows, Ctrl-C does not end a wait.
            if len(self._returned) >= count or self._faults or self._has_enough.wait(TIME_SLICE / 1e9):
                break
        if self._faults:
            raise self._faults[0]

    def _queue(self, chosen: np.ndarray) -> None:
        """There is a job for each, though the first jobs may leave nothing for the last."""
        with self._ready_lock:
            for slot in chosen.tolist():
                heapq.heappush(self._ready, (self.episodes[slot].number, slot))
                self._jobs.put(self._run_some)

    # On the threads.

    def _work(self) -> None:
        jobs = self._jobs
        try:
            while (job := jobs.get()) and not self._is_closed:
                job()
        except BaseException as fault:
            self._faults.append(fault)
            self._has_enough.set()
        jobs.put(None)  # For the next thread.

    def _position_and_queue(self, share: np.ndarray, procedures: CompiledProcedures) -> None:
        self._position(share, procedures)
        self._queue(share)

    def _take(self) -> np.ndarray:
        with self._ready_lock:
            count = min(math.ceil(len(self._ready) / (4 * self._size)), MOST_TAKEN)
            return np.array([heapq.heappop(self._ready)[1] for _ in range(count)], np.int64)

    def _run_some(self) -> None:
        """Those that have not begun after a time_slice go back, so that a slow episode holds up no other."""
        share = self._take()
        while len(share) and not self._is_closed:
            ended = self._go_on(share, self._slots())
            self._returned.extend(share[:ended].tolist())
            if len(self._returned) >= self._wanted:
                self._has_enough.set()
            self._queue(share[ended + 1 :])
            share = share[ended : ended + 1]
