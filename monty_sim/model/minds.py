"""The learning modules of a batch of episodes: their arrays, and the room for their hypotheses."""

import numpy as np

from monty_kernels.match import state
from monty_kernels.match.sampling import UNDEFINED_VARIANTS
from monty_kernels.match.state import BELIEF, HYPOTHESIS, MATCHING_RULES, MODULE
from monty_sim.config.schema import LearnerSettings
from monty_sim.model.atlas import Atlas
from monty_sim.records import one_record

STATES = {state.UNDECIDED: None, state.MATCH: "match", state.NO_MATCH: "no_match", state.TIME_OUT: "time_out"}


def _cutoff(threshold: str | float) -> tuple[int, float]:
    if not isinstance(threshold, str):
        return state.ABOVE_NUMBER, threshold
    if threshold.endswith("%"):
        return state.ABOVE_SHARE, float(threshold[:-1]) / 100
    return {"all": state.SCORE_ALL, "mean": state.ABOVE_MEAN, "median": state.ABOVE_MEDIAN}[threshold], 0.0


def matching_rules(settings: LearnerSettings, modules: int) -> np.ndarray:
    cutoff_kind, cutoff = _cutoff(settings.evidence_threshold)
    return one_record(
        MATCHING_RULES,
        settings,
        weights=np.divide(settings.weights, sum(settings.weights)),
        margin=settings.x_percent_threshold / 100,
        cutoff_kind=cutoff_kind,
        cutoff=cutoff,
        deciders=sum(1 << index for index in set(settings.deciders or range(modules))),
    )


class Minds:
    """Hypotheses take most of the memory, so a slot is lent room for them only from its first step to its last."""

    def __init__(self, size: int, atlas: Atlas, settings: LearnerSettings) -> None:
        self.atlas, self._settings = atlas, settings
        self.modules = np.zeros((size, len(atlas.graphs)), MODULE)
        self.beliefs = np.zeros((size, *atlas.graphs.shape), BELIEF)
        self._most_added = most_added(atlas, settings)
        self._lent: dict[int, list[np.ndarray]] = {}
        self._spare: list[list[np.ndarray]] = []

    def reset(self, slot: int, forgetting: str | None = None) -> None:
        """Start an episode. Graphs that the object `forgetting` went into are left out of it."""
        self.release(slot)
        modules, beliefs, names = self.modules[slot], self.beliefs[slot], self.atlas.names
        modules.view(np.uint8).fill(0)
        beliefs.view(np.uint8).fill(0)
        beliefs["evidence"], beliefs["possible"] = -np.inf, self.atlas.graphs["node_count"] > 0
        if forgetting is not None:
            for row, memory in zip(beliefs, self.atlas.memories, strict=True):
                row["forgotten"][: len(names)] = [forgetting in memory.targets.get(name, ()) for name in names]
            beliefs["possible"] &= ~beliefs["forgotten"]
        modules["most_added"], modules["match_count"] = self._most_added, beliefs["possible"].sum(axis=1)

    def make_room(self, slot: int) -> None:
        """Make sure that the slot's modules can take another step. Threads may do so for different slots."""
        modules = self.modules[slot]
        if slot not in self._lent:
            try:
                self._lent[slot] = self._spare.pop()
            except IndexError:
                self._lent[slot] = [np.empty(room(added, self._settings), HYPOTHESIS) for added in self._most_added]
        buffers = self._lent[slot]
        for index, (count, added) in enumerate(modules[["count", "most_added"]].tolist()):
            if count + added > len(buffers[index]):
                larger = np.empty(2 * (count + added), HYPOTHESIS)
                larger[:count] = buffers[index][:count]
                buffers[index] = larger
        modules["hypotheses"], modules["capacity"] = [b.ctypes.data for b in buffers], [len(b) for b in buffers]

    def lack_room(self, slots: np.ndarray) -> np.ndarray:
        modules = self.modules
        return (modules["count"][slots] + modules["most_added"][slots] > modules["capacity"][slots]).any(axis=1)

    def release(self, slot: int) -> None:
        if slot in self._lent:
            self._spare.append(self._lent.pop(slot))

    def hypotheses(self, slot: int, module: int) -> np.ndarray:
        if slot not in self._lent:
            return np.empty(0, HYPOTHESIS)
        return self._lent[slot][module][: self.modules[slot, module]["count"]]


def most_added(atlas: Atlas, settings: LearnerSettings) -> list[int]:
    """For each module, the most hypotheses that one step can add."""
    share = min(settings.sampling_multiplier, UNDEFINED_VARIANTS) if settings.burst_sampling else UNDEFINED_VARIANTS
    return np.rint(atlas.graphs["node_count"] * share).sum(axis=1).astype(int).tolist()


def room(added: int, settings: LearnerSettings) -> int:
    """Hypotheses to make room for at first. Pages that are never written cost nothing."""
    return added * (min(settings.burst_steps, 10) + 3 if settings.burst_sampling else 2)
