"""All of an episode's learning modules take one step together."""

import numpy as np

from monty_kernels.jit.compile import Array, Record, allocating, inner, kernel
from monty_kernels.match import goals, voting
from monty_kernels.match.messages import send
from monty_kernels.match.refining import refine, remember
from monty_kernels.match.state import MATCH, NO_MATCH, TIME_OUT, UNDECIDED, Learners, is_among
from monty_kernels.match.update import rank_objects, update
from monty_kernels.match.verdict import judge
from monty_kernels.maths.geometry import put, vec

# An episode may hold this many hypotheses, about a gigabyte, or as many as this many steps can add if that is more.
MOST_HYPOTHESES, MOST_STEPS_WORTH = 10_000_000, 12


@inner
def has_room(beliefs: Array) -> bool:
    spare, held, added = 0, 0, 0
    for belief in beliefs.flat:
        spare = min(spare, belief.capacity - belief.count - belief.most_added)
        held, added = held + belief.count, added + belief.most_added
    return spare == 0 and held <= max(MOST_HYPOTHESES, MOST_STEPS_WORTH * added)


@allocating
def _vote(learners: Learners, percepts: Array) -> None:
    """Among the modules that processed a percept."""
    modules, beliefs, graphs, rules, _ = learners
    present = heard = np.uint64(0)
    for index in range(len(modules)):
        if percepts[index].processed:
            present, heard = present | np.uint64(1) << np.uint64(index), heard | rules[index].voters
    if present & heard:
        votes = voting.collect(learners, present & heard)
        for index in range(len(modules)):
            if percepts[index].processed and rules[index].voters & present:
                voting.receive(votes, learners, index)
                rank_objects(modules[index], beliefs[index], graphs[index], rules[index])


@inner
def notice(module: Record, percept: Record) -> bool:
    """Before an update: return whether one is due."""
    put(module.last_location, vec(percept.location))
    if percept.processed:
        goals.note_arrival(module, percept)
    return percept.processed


@inner
def reflect(module: Record, beliefs: Array, graphs: Array, percept: Record, rules: Record, streams: Array) -> None:
    """After an update."""
    remember(module, percept)
    if module.match_count == 0:
        module.state = NO_MATCH
    if rules.goals:
        goals.propose(module, beliefs, graphs, rules, streams)


@inner
def recover(modules: Array, rules: Record) -> None:
    """After the votes. In Monty, a lone module's no_match is for good."""
    for index in range(len(modules) if len(modules) > 1 or rules.no_match_recovery else 0):
        if modules[index].state == NO_MATCH and modules[index].match_count:
            modules[index].state = UNDECIDED


@allocating
def match(learners: Learners, percepts: Array, streams: Array) -> None:
    """Update each module that has a processed percept, let it set a goal, and exchange votes."""
    modules, beliefs, graphs, rules, _ = learners
    for index in range(len(modules)):
        if notice(modules[index], percepts[index]):
            update(learners, index, percepts)
            reflect(modules[index], beliefs[index], graphs[index], percepts[index], rules[index], streams)
    _vote(learners, percepts)
    recover(modules, rules[0])


@allocating
def conclude(learners: Learners, percepts: Array, matching_steps: int) -> bool:
    """After a step on which some module processed a percept: whether matching is over."""
    modules, beliefs, graphs, rules, _ = learners
    lost, matches = 0, 0
    for index in range(len(modules)):
        lost += modules[index].state == NO_MATCH
    if lost == len(modules) or matching_steps <= rules[0].min_steps:
        return lost == len(modules)
    for index in range(len(modules)):
        if modules[index].updates:
            judge(modules[index], beliefs[index], graphs[index], percepts[index].processed, rules[index])
        matches += modules[index].state == MATCH and is_among(index, rules[0].deciders)
    return matches >= rules[0].match_count


@allocating
def time_out(learners: Learners) -> None:
    modules, beliefs, graphs, rules, _ = learners
    for index in range(len(modules)):
        if modules[index].state == UNDECIDED:
            modules[index].state = TIME_OUT
            if rules[index].refine_pose:
                refine(modules[index], beliefs[index], graphs[index], rules[index])


@kernel
def feed(learners: Learners, percepts: Array, matching_steps: int, streams: Array) -> None:
    """One step of modules that stand alone. `matching_steps` counts this one, or is 0 if none processes."""
    for index in range(len(learners.modules)):
        learners.modules[index].has_goal = False
    send(learners, percepts, True)
    match(learners, percepts, streams)
    if matching_steps:
        conclude(learners, percepts, matching_steps)
