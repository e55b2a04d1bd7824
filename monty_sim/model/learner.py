"""The evidence learner on its own, fed with percepts."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from monty_kernels.match.state import Learners
from monty_kernels.match.step import feed
from monty_kernels.random import STREAMS
from monty_kernels.sense.percept import PERCEPT
from monty_sim.config.effects import MATCHING_FIXES, idle_keys, warn_of_idle
from monty_sim.config.loading import load_config
from monty_sim.config.schema import Config
from monty_sim.errors import InputError
from monty_sim.model.atlas import Atlas
from monty_sim.model.memory import Graph, Memory
from monty_sim.model.minds import STATES, Minds, matching_rules
from monty_sim.model.percept import Percept
from monty_sim.world.values import assign


@dataclass(frozen=True, eq=False)
class Guess:
    """A hypothesis: an object and, if known, its rotation as a 3x3 matrix from the model to the world.

    A user's learner sets `is_final` to end the episode; with no object, that is no_match.
    """

    object: str | None
    rotation: Any = None
    evidence: float | None = None
    is_final: bool = False

    def __post_init__(self) -> None:
        if self.rotation is not None:
            assign(self, rotation=np.array(self.rotation, np.float64))
            if self.rotation.shape != (3, 3) or not np.linalg.det(np.nan_to_num(self.rotation)) > 0.5:
                raise InputError("a guess's rotation must be a 3x3 rotation matrix")


class Beliefs:
    """What one learning module believes now."""

    def __init__(self, minds: Minds, slot: int, index: int) -> None:
        self._minds, self._at, self._names = minds, (slot, index), minds.atlas.names

    @property
    def _module(self) -> np.void:
        return self._minds.modules[self._at]

    @property
    def _beliefs(self) -> np.ndarray:
        return self._minds.beliefs[self._at]

    @property
    def evidence(self) -> dict[str, np.float64]:
        """Each object's best evidence; minus infinity where it has no hypotheses."""
        return dict(zip(self._names, self._beliefs["evidence"], strict=False))

    @property
    def possible_matches(self) -> list[str]:
        return [name for name, possible in zip(self._names, self._beliefs["possible"], strict=False) if possible]

    @property
    def state(self) -> str | None:
        """None while undecided, and then "match" or "no_match"."""
        return STATES[self._module["state"]]

    @property
    def most_likely(self) -> Guess | None:
        """The most likely hypothesis; None before the first percept."""
        module = self._module
        if not module["mlh_rotation"].any():
            return None
        rotation, evidence = module["mlh_rotation"].T.copy(), float(module["mlh_evidence"])
        return Guess(self._names[module["mlh_graph"]], rotation, evidence, self.state == "match")


class KeptBeliefs(Beliefs):
    """What one learning module believed when this was made."""

    def __init__(self, minds: Minds, slot: int, index: int) -> None:
        self._names = minds.atlas.names
        self._kept = minds.modules[slot, index].copy(), minds.beliefs[slot, index].copy()

    @property
    def _module(self) -> np.void:
        return self._kept[0]

    @property
    def _beliefs(self) -> np.ndarray:
        return self._kept[1]


def _warn_of_idle(config: Config) -> None:
    read = {"variant", "agent.patch_offsets", *MATCHING_FIXES.split()}
    idle = {key: "a learner on its own does not read it" for key in config.given - read if "learner." not in key}
    if config.learner.name != "evidence":
        raise InputError(f"this is the evidence learner, so its name cannot be {config.learner.name!r}")
    warn_of_idle(config, idle_keys(config, "recognition") | idle)


class LearnerGroup:
    """Learning modules that vote. Each takes its own sensor's percept, or None, at every step."""

    def __init__(self, memories: Sequence[Mapping[str, Graph]], **settings: Any) -> None:
        memories = [memory if isinstance(memory, Memory) else Memory(memory) for memory in memories]
        offsets = [(0, 0, 0)] * len(memories)  # So that the settings are checked against the number of modules.
        run = {key: settings.pop(key) for key in ("fixes", "variant") if key in settings}
        config = load_config(
            "data_collection", learner={"goals": False} | settings, agent={"patch_offsets": offsets}, **run
        )
        _warn_of_idle(config)
        self._minds = Minds(1, Atlas(memories, config.learner), config.learner)
        self._rules = matching_rules(config)
        self._percepts, self._streams = np.zeros(len(memories), PERCEPT), np.zeros(STREAMS, np.uint64)
        self.modules = [Beliefs(self._minds, 0, index) for index in range(len(memories))]
        self._lock = threading.Lock()  # Two steps at once would overrun the room for hypotheses.
        self.reset()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def reset(self) -> None:
        """Forget the episode, and keep the memories."""
        with self._lock:
            self._minds.reset(0)
            self._percepts[:], self._steps = 0, 0

    def step(self, percepts: Sequence[Percept | None]) -> None:
        if len(percepts) != len(self.modules) or not all(isinstance(each, Percept | None) for each in percepts):
            raise InputError(f"a step takes one Percept for each of {len(self.modules)} learning modules")
        with self._lock:
            self._step(percepts)

    def _step(self, percepts: Sequence[Percept | None]) -> None:
        self._percepts["processed"] = False
        for record, percept in zip(self._percepts, percepts, strict=True):
            if percept is not None:
                percept._fill(record)
        is_matching = bool(self._percepts["processed"].any())
        self._steps += is_matching
        self._minds.make_room(0)
        learners = Learners(self._minds.modules[0], self._minds.beliefs[0], self._minds.atlas.graphs)
        feed(learners, self._percepts, self._steps * is_matching, self._rules, self._streams)


class EvidenceLearner(Beliefs):
    """One learning module. Its `settings` are the keys under `learner` in docs/settings.md."""

    def __init__(self, memory: Mapping[str, Graph], neighbors: int | None = None, **settings: Any) -> None:
        self._group = LearnerGroup([memory], **settings | ({} if neighbors is None else {"neighbors": neighbors}))
        super().__init__(self._group._minds, 0, 0)

    def step(self, percept: Percept) -> None:
        self._group.step([percept])

    def reset(self) -> None:
        """Forget the episode, and keep the memory."""
        self._group.reset()
