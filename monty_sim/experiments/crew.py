"""A workspace whose threads go on working while the runner scores, writes and admits episodes."""

import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np

from monty_kernels.loop.state import WHOLE_STEP, Rules, Slots
from monty_sim import threads
from monty_sim.experiments.slots import ROUND, STINT, Workspace
from monty_sim.model.minds import Minds
from monty_sim.positioning import CompiledProcedures
from monty_sim.world.environment import Environment

POSITIONED_TOGETHER = 8  # At most, by one thread.
WORTH_A_ROUND = 8  # Towards the end of a run, fewer finished episodes than this wait for the rest.


class Crew(Workspace):
    """Each thread takes the next episode that waits, and runs it to its end.

    A slot is *lent* to the threads from `run` until `finished` answers it. Meanwhile nothing else may touch it.
    """

    def __init__(self, world: Environment, rules: Rules, minds: Minds) -> None:
        super().__init__(world, rules, minds)
        self._threads: list[threading.Thread] = []
        self._jobs = SimpleQueue[Callable[[], None] | None]()  # None ends a thread.
        self._unpositioned: list[tuple[np.ndarray, CompiledProcedures]] = []
        self._lent, self._returned, self._faults = set[int](), deque[int](), list[BaseException]()
        self._wanted, self._has_enough, self._is_closed = 0, threading.Event(), False

    def position(self, chosen: np.ndarray, procedures: CompiledProcedures) -> None:
        """Leave it to the threads."""
        if not self._threads:
            self._position(chosen[:0], procedures)  # Compile here, where Ctrl-C can interrupt.
        self._unpositioned.append((chosen, procedures))

    def run(self, chosen: np.ndarray) -> None:
        """Lend out the slots that are new. Return after a round, or when half of those that wait have ended."""
        slots = self._slots()
        if not self._threads:
            self._advance(chosen[:0], slots, WHOLE_STEP, 0)
            for _ in range(min(threads.thread_count(), len(self))):
                thread = threading.Thread(target=self._work, name="monty-sim", daemon=True)
                thread.start()
                self._threads.append(thread)
        while self._unpositioned:
            fresh, procedures = self._unpositioned.pop(0)
            self._lent.update(fresh.tolist())
            size = min(max(len(fresh) // len(self._threads), 1), POSITIONED_TOGETHER)
            for start in range(0, len(fresh), size):
                self._jobs.put(partial(self._position_and_queue, fresh[start : start + size], procedures, slots))
        self._queue(chosen[[slot not in self._lent for slot in chosen.tolist()]], slots)
        self._lent.update(chosen.tolist())
        half = (len(self._lent) - len(self._threads)) // 2  # Of those that wait for a thread.
        self._wait_for(max(half, 1) if len(self._lent) == len(self) or half >= WORTH_A_ROUND else len(self._lent))

    def finished(self) -> np.ndarray:
        slots = [self._returned.popleft() for _ in range(len(self._returned))]
        self._lent.difference_update(slots)
        return np.array(slots, np.int64)

    def close(self) -> None:
        """It takes a stint at most."""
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
        for _ in range(ROUND // STINT):  # On Windows, Ctrl-C does not end a wait.
            if len(self._returned) >= count or self._faults or self._has_enough.wait(STINT / 1e9):
                break
        if self._faults:
            raise self._faults[0]

    def _queue(self, chosen: np.ndarray, slots: Slots) -> None:
        for share in chosen[:, None]:
            self._jobs.put(partial(self._run_one, share, slots))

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

    def _position_and_queue(self, share: np.ndarray, procedures: CompiledProcedures, slots: Slots) -> None:
        self._position(share, procedures)
        self._queue(share, slots)

    def _run_one(self, share: np.ndarray, slots: Slots) -> None:
        while not self._go_on(share, slots):
            if self._is_closed:
                return
        self._returned.append(share.item())
        if len(self._returned) >= self._wanted:
            self._has_enough.set()
