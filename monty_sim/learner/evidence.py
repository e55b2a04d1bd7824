"""The evidence learner on its own, fed with percepts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numba
import numpy as np

from monty_kernels.loop.matching import feed
from monty_kernels.loop.parts import LEARNER_ROLES
from monty_kernels.match.refining import refine
from monty_kernels.match.state import Learners
from monty_kernels.maths.random import STREAMS
from monty_kernels.sense.custom import transform_one
from monty_kernels.sense.percept import PERCEPT
from monty_sim.config.effects import MATCHING_FIXES, VIEWS, idle_keys, warn_of_idle
from monty_sim.config.loading import load_config
from monty_sim.config.schema import Config
from monty_sim.errors import InputError
from monty_sim.functions.compiling import FunctionFault, take_fault
from monty_sim.learner.beliefs import Beliefs
from monty_sim.learner.network import Network
from monty_sim.learner.packing import PackedMemory
from monty_sim.learner.percept import Percept, fill_record
from monty_sim.learner.rules import learner_rules, sensing_rules
from monty_sim.learner.state import LearningModules
from monty_sim.memory.graph import Graph
from monty_sim.memory.memory import Memory

_OF_THE_RUN = ("fixes", "variant", "sensing", "modules")  # Other settings are the learner's.


def _warn_of_idle(config: Config) -> None:
    read = {"variant", "modules", "agent.patch_offsets", "sensing.features", "sensing.transforms", "sensing.kind"}
    given = config.given - read - set(MATCHING_FIXES.split())
    for index, own in enumerate(config.modules or ()):
        keys = [f"{section}.{key}" for section in ("patch", "sensing", "learning") for key in getattr(own, section)]
        given |= {f"modules.{index}.{key}" for key in keys if key not in read}
    idle = {key: "a learner on its own does not read it" for key in given if not key.startswith("learner.")}
    idle |= dict.fromkeys(VIEWS.split(), "a learner on its own has no view finder")
    if config.learner.name != "evidence":
        raise InputError(f"this is the evidence learner, so its name cannot be {config.learner.name!r}")
    warn_of_idle(config, idle_keys(config, "recognition") | idle)


class LearnerGroup:
    """Learning modules that vote. Each takes its own sensor's percept, or None, at every step."""

    def __init__(self, memories: Sequence[Mapping[str, Graph]], **settings: Any) -> None:
        memories = [memory if isinstance(memory, Memory) else Memory(memory) for memory in memories]
        offsets = [(0, 0, 0)] * len(memories)  # So that the settings are checked against the number of modules.
        run = {key: settings.pop(key) for key in list(settings) if key.partition(".")[0] in _OF_THE_RUN}
        config = load_config(
            "data_collection", learner={"goals": False} | settings, agent={"patch_offsets": offsets}, **run
        )
        if len(config.patch_ids) != len(memories):
            raise InputError(f"modules lists {len(config.patch_ids)}, but the memories are {len(memories)}")
        _warn_of_idle(config)
        for index, memory in enumerate(memories):  # Unless it is given, a module's kind is that of its memory.
            is_given = "sensing.kind" in config.given or (config.modules and "kind" in config.modules[index].sensing)
            if not is_given and any(graph.sensing and graph.sensing.kind == "2d" for graph in memory.values()):
                config = load_config(config, **{f"modules.{index}.sensing.kind": "2d"})
        stored = [next((graph.table for graph in memory.values()), ()) for memory in memories]
        self._lms = LearningModules(1, PackedMemory(memories, Network(config, stored)))
        self._percepts, self._streams = np.zeros(len(self._lms.packed.graphs), PERCEPT), np.zeros(STREAMS, np.uint64)
        self.modules = [Beliefs(self._lms, 0, index) for index in range(len(memories))]
        self._make_rules()
        self.reset()

    def _make_rules(self) -> None:
        network = self._lms.packed.network
        self._rules, self._is_prepared = learner_rules(network), False
        self._transforms = {
            index: sensing_rules(network, module._replace(features=[]))
            for index, module in enumerate(network.modules)
            if module.transforms
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._make_rules()  # They hold addresses.

    def reset(self) -> None:
        """Forget the episode, and keep the memories."""
        with self._lms.lock:
            self._lms.reset(0)
            self._percepts[:], self._steps = 0, 0
            self._fault: FunctionFault | None = None

    def step(self, percepts: Sequence[Percept | None]) -> None:
        """Match a percept in each module, and exchange votes."""
        if len(percepts) != len(self.modules) or not all(isinstance(each, Percept | None) for each in percepts):
            raise InputError(f"a step takes one Percept for each of {len(self.modules)} learning modules")
        with self._lms.lock:  # Two steps at once would overrun the room for hypotheses.
            if self._fault is not None:
                raise InputError(f"this episode has failed, so call reset(): {self._fault}")
            self._take(percepts)
            self._match()

    def _take(self, percepts: Sequence[Percept | None]) -> None:
        network, records, faults = self._lms.packed.network, self._percepts.copy(), self._lms.modules["fault"][0]
        records["processed"] = records["on_object"] = False
        for index, percept in enumerate(percepts):
            if percept is not None:
                fill_record(records.view(network.overlay)[index], percept, network.modules[index].table)
            if index in self._transforms and records["processed"][index]:
                transform_one(self._transforms[index], records[index:], faults[index])
                records["processed"][index] = records["valid"][index]
                if fault := take_fault(faults):
                    raise fault
        self._percepts = records

    def _match(self) -> None:
        lms, is_matching = self._lms, bool(self._percepts["processed"].any())
        lms.make_room(0)
        self._steps += is_matching
        learners = Learners(lms.modules[0], lms.beliefs[0], lms.packed.graphs, *self._rules)
        if not self._is_prepared:
            kinds = map(numba.typeof, (learners, self._percepts, 0, self._streams))
            feed.compile(tuple(kinds))  # type: ignore[attr-defined]
            for role in LEARNER_ROLES:
                for part in role.chosen(learners.rules):
                    part.prepare()
            if learners.rules["refine_pose"].any():
                refine.prepare()
            self._is_prepared = True
        feed(learners, self._percepts, self._steps * is_matching, self._streams)
        self._fault = take_fault(lms.modules["fault"][0])
        if self._fault is not None:
            raise self._fault


class EvidenceLearner(Beliefs):
    """One learning module. Its `settings` are the keys under `learner` in docs/settings.md.

    It matches the features that its memory has. `sensing` may give their functions, and transforms.
    """

    def __init__(self, memory: Mapping[str, Graph], neighbors: int | None = None, **settings: Any) -> None:
        self._group = LearnerGroup([memory], **settings | ({} if neighbors is None else {"neighbors": neighbors}))
        super().__init__(self._group._lms, 0, 0)

    def step(self, percept: Percept) -> None:
        """Match one percept, and update the beliefs."""
        self._group.step([percept])

    def reset(self) -> None:
        """Forget the episode, and keep the memory."""
        self._group.reset()
