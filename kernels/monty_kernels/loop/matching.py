"""All of an episode's learning modules take one step together, each with the parts that its rules choose."""

from monty_kernels.jit.compile import Array, Record, allocating, inner, kernel
from monty_kernels.loop.parts import run_goal, run_update, run_verdict, run_vote
from monty_kernels.match import goals
from monty_kernels.match.messages import send
from monty_kernels.match.refining import refine, remember
from monty_kernels.match.state import MATCH, NO_MATCH, TIME_OUT, UNDECIDED, Learners, LearningModule, is_among, lm_of
from monty_kernels.match.update import find_best, rank_objects, start_update
from monty_kernels.match.verdict import adopt, is_settled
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


@inner
def before_update(module: Record, percept: Record) -> bool:
    """Return whether an update is due."""
    put(module.last_location, vec(percept.location))
    if percept.processed:
        goals.note_arrival(module, percept)
    return percept.processed


@allocating
def _update(learners: Learners, own: int, percepts: Array, lm: LearningModule) -> None:
    """Module `own` matches its processed percept, and any messages. Each belief has room for `most_added` more."""
    update = start_update(learners, own, percepts, lm)
    is_backwards = lm.state.updates % 2 == 0 and not lm.rules.update  # What came last time is still in the cache.
    for turn in range(len(lm.beliefs)):
        index = len(lm.beliefs) - 1 - turn if is_backwards else turn
        belief = lm.beliefs[index]
        if belief.count or lm.rules.update or (update.share and (belief.is_listed or not update.has_shortlist)):
            run_update(lm.rules.update_parts, update, index)
            find_best(belief)
    put(lm.state.anchor, vec(lm.percept.location))
    rank_objects(lm.state, lm.beliefs, lm.graphs, lm.rules)


@inner
def after_update(lm: LearningModule) -> None:
    module = lm.state
    remember(module, lm.percept)
    if module.possible_count == 0:
        module.state = NO_MATCH
    run_goal(lm.rules.goal_parts, lm)
    if module.has_goal:
        module.goal_sent = module.updates


@inner
def recover(modules: Array, rules: Record) -> None:
    """After the votes. In Monty, a lone module's no_match is for good."""
    for index in range(len(modules) if len(modules) > 1 or rules.no_match_recovery else 0):
        if modules[index].state == NO_MATCH and modules[index].possible_count:
            modules[index].state = UNDECIDED


@inner
def match(learners: Learners, percepts: Array, streams: Array) -> None:
    """Update each module that has a processed percept, let it set a goal, and exchange votes."""
    for index in range(len(learners.modules)):
        lm = lm_of(learners, index, percepts, streams)
        if before_update(lm.state, lm.percept):
            _update(learners, index, percepts, lm)
            after_update(lm)
    run_vote(learners.rules[0].vote_parts, learners, percepts)
    recover(learners.modules, learners.rules[0])


@inner
def _are_all_lost(modules: Array) -> bool:
    lost = 0
    for index in range(len(modules)):
        lost += modules[index].state == NO_MATCH
    return lost == len(modules)


@inner
def _count_matches(modules: Array, rules: Record) -> int:
    """Among the deciders. Monty counts them all, whatever objects they name."""
    most = 0
    for own in range(len(modules) if rules.needs_agreement else 1):
        count = 0
        for index in range(len(modules)):
            is_alike = modules[index].detected_graph == modules[own].detected_graph or not rules.needs_agreement
            count += modules[index].state == MATCH and is_among(index, rules.deciders) and is_alike
        most = max(most, count)
    return most


@inner
def conclude(learners: Learners, percepts: Array, matching_steps: int, streams: Array) -> tuple[bool, bool]:
    """Take each module's verdict. Return whether matching is over, and whether it has gone on for long enough.

    `min_steps` belongs to Monty's verdict, so the views, or a user's that differs from it, may end an episode sooner.
    """
    shared, were_lost = learners.rules[0], _are_all_lost(learners.modules)
    is_late, is_overruled = matching_steps > shared.min_steps, False
    for index in range(len(learners.modules)):
        lm = lm_of(learners, index, percepts, streams)
        if lm.state.updates:
            run_verdict(lm.rules.verdict_parts, lm, is_late and not were_lost)
            adopt(lm)
            is_overruled |= lm.state.is_overruled or is_settled(lm.state, lm.rules)
    are_lost = _are_all_lost(learners.modules) if is_overruled else were_lost
    return are_lost or _count_matches(learners.modules, shared) >= shared.match_count, is_late or is_overruled


@inner
def time_out(learners: Learners) -> None:
    modules, beliefs, graphs, rules, _ = learners
    for index in range(len(modules)):
        if modules[index].state == UNDECIDED:
            modules[index].state = TIME_OUT
            if rules[index].refine_pose and modules[index].updates:
                refine(modules[index], beliefs[index], graphs[index], rules[index])


@kernel
def feed(learners: Learners, percepts: Array, matching_steps: int, streams: Array) -> None:
    """One step of modules that stand alone. `matching_steps` counts this one, or is 0 if none processes."""
    for index in range(len(learners.modules)):
        learners.modules[index].has_goal = False
    send(learners, percepts, True)
    match(learners, percepts, streams)
    if matching_steps:
        conclude(learners, percepts, matching_steps, streams)
