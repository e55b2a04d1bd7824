"""Running episodes whose hypotheses live on a GPU. The host senses and acts, and each episode pauses to be matched."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from monty_kernels.cuda.host import check_views, settle_views
from monty_kernels.loop.state import INFER, MATCHING, WHOLE_STEP, Rules
from monty_kernels.match.checking import OBJECTS
from monty_kernels.match.state import Learners
from monty_sim import threads
from monty_sim.cuda.device import Device
from monty_sim.engine.device_state import DeviceModules
from monty_sim.engine.workspace import ROUND, TIME_SLICE, Workspace
from monty_sim.learner.packing import PackedMemory
from monty_sim.world.environment import Environment

COHORTS = 2  # While the GPU matches one, the host's threads sense and act for the other.
REFILL = 0.25  # A round ends once this share of its episodes has, so that the GPU stays supplied.


def _interleave(device: Device, jobs: Iterable[Iterator[Any]]) -> None:
    """Take the jobs in turn. Each yields the GPU's events that it must wait for."""
    waiting = deque[tuple[Iterator[Any], Any]]((job, None) for job in jobs)
    try:
        while waiting:
            job, event = waiting[0]
            if event is not None:
                event.synchronize()
            if (event := next(job, None)) is not None:
                waiting.append((job, event))
            waiting.popleft()
    finally:
        device.event().synchronize()  # After Ctrl-C, kernels may still be writing to the host's arrays.


class DeviceWorkspace(Workspace):
    lms: DeviceModules

    def __init__(self, world: Environment, rules: Rules, size: int, packed: PackedMemory) -> None:
        limits = rules.limits.copy()
        limits["pauses"] = True
        super().__init__(world, rules._replace(limits=limits), DeviceModules(size, packed, rules))

    def step(self, chosen: np.ndarray, stages: int) -> None:
        if not stages & INFER:
            super().step(chosen, stages)
            return
        self.lms.changes += 1

        def one_step(cohort: np.ndarray) -> Iterator[Any]:
            yield from self._match(paused := self._to_pause(cohort, stages, 0))
            self._to_pause(paused, stages, 0)

        _interleave(self.lms.device, map(one_step, np.array_split(chosen, COHORTS)))

    def run(self, chosen: np.ndarray) -> None:
        """For a round, step all the episodes together. They may be left paused, but matched."""
        self._advance(chosen[:0], self._slots(), WHOLE_STEP, 0)  # Compile before the clock starts.
        until, done = time.perf_counter_ns() + ROUND, self.progress["done"]

        def steps(cohort: np.ndarray) -> Iterator[Any]:
            while not done[cohort].all() and done[chosen].mean() < REFILL and time.perf_counter_ns() < until:
                yield from self._match(self._to_pause(cohort, WHOLE_STEP, until))

        _interleave(self.lms.device, map(steps, np.array_split(chosen, COHORTS)))

    def _to_pause(self, chosen: np.ndarray, stages: int, until: int) -> np.ndarray:
        """Advance those that are not done, and return those that have then paused."""
        done, is_paused, slots = self.progress["done"], self.progress["is_paused"], self._slots()
        running = chosen[~done[chosen]]
        for slot in running[self.lms.lack_room(running) & ~is_paused[running]].tolist():
            self._make_room(slot)
        running = running[~done[running]]
        until = min(until, time.perf_counter_ns() + TIME_SLICE)
        try:
            threads.spread(lambda share: self._advance(share, slots, stages, until), running, least=2, most=16)
            if self.views.size:
                threads.spread(self._check_views, running[done[running]], least=1, most=1)
        except KeyboardInterrupt:
            done[running] &= not self.views.size  # A result that may not have been checked must not be kept.
            raise
        return running[is_paused[running]]

    def _match(self, paused: np.ndarray) -> Iterator[Any]:
        if len(paused):
            start = time.perf_counter_ns()
            yield from self.lms.match(paused, self.percepts, self.progress)
            threads.spread(self._settle, paused[self.progress["is_check_due"][paused]], least=1, most=1)
            self.progress["nanoseconds"][paused, MATCHING] += (time.perf_counter_ns() - start) // len(paused)

    def _learners(self, slot: int) -> Learners:
        own = self.lms.modules[slot], self.lms.beliefs[slot]
        return Learners(*own, self.lms.packed.graphs, self.rules.matching, self.rules.features)

    def _settle(self, due: np.ndarray) -> None:
        for slot in due.tolist():
            with self.lms.on_host(slot, np.ndindex(self.lms.beliefs.shape[1:])):
                settle_views(self._learners(slot), self.views[slot], self.progress["checks"][slot])

    def _check_views(self, ended: np.ndarray) -> None:
        lms = self.lms
        for slot in ended[~lms.modules["fault"][ended, :, 0].any(axis=1)].tolist():
            strongest = np.argsort(-lms.beliefs["evidence"][slot], axis=1, kind="stable")[:, :OBJECTS].tolist()
            with lms.on_host(slot, [(module, graph) for module, graphs in enumerate(strongest) for graph in graphs]):
                check_views(self._learners(slot), self.views[slot], self.logs[slot])
