"""From percepts to beliefs, counters and the end of the episode."""

from monty_kernels.jit.compile import Array, Record, allocating, array_at, inner
from monty_kernels.jit.parts import deferred
from monty_kernels.loop.matching import conclude, match, time_out
from monty_kernels.loop.state import Slots, checks_views
from monty_kernels.match.checking import can_check, check
from monty_kernels.match.glance import glance
from monty_kernels.match.hypotheses import TEST, rotation_of, table_of
from monty_kernels.match.messages import send
from monty_kernels.match.settling import settle
from monty_kernels.match.state import MATCH, NO_MATCH, UNDECIDED, Learners, channel_of, cosine_between, nearest_rotation
from monty_kernels.match.verdict import is_settled
from monty_kernels.match.views import drop_stale, prepare_views
from monty_kernels.maths.geometry import mat, put_mat
from monty_kernels.sense.percept import PERCEPT


@inner
def _note_symmetry(module: Record, belief: Record, log: Record) -> None:
    """Monty scores a symmetric match by the best of its poses."""
    table, best = table_of(belief), -2.0
    for i in range(belief.count):
        if table[TEST, i] == module.tests:
            rotation = nearest_rotation(rotation_of(table, i))
            if cosine_between(rotation, mat(log.true_rotation)) > best:
                best, log.was_symmetric = cosine_between(rotation, mat(log.true_rotation)), True
                put_mat(log.symmetric_rotation, rotation)


@inner
def _note_verdict(module: Record, beliefs: Array, log: Record, processed: bool, rules: Record) -> None:
    log.was_symmetric &= not rules.symmetry_reset
    if module.is_symmetric:
        _note_symmetry(module, beliefs[module.mlh_graph], log)
    if log.first_state == UNDECIDED and module.state != UNDECIDED:
        log.first_state, log.first_graph = module.state, module.detected_graph
        log.first_step = log.num_steps - (module.state == NO_MATCH and processed)  # As Monty counts it.
        put_mat(log.first_rotation, mat(log.symmetric_rotation if log.was_symmetric else module.detected_rotation))


@inner
def _note_percept(percepts: Array, own: int, rules: Record, log: Record, limits: Record) -> None:
    if log.trail:
        kept = array_at(log.trail, (limits.max_total_steps, 1 + rules.input_count), PERCEPT)[log.num_steps]
        for k in range(len(kept)):
            kept[k] = percepts[channel_of(rules, own, k)]
            kept[k].valid = kept[k].processed and (log.only_id == 0 or log.only_id == log.semantic_id)
    log.num_steps += 1


@inner
def _wants_check(learners: Learners, own: int) -> bool:
    """A pose that the views have settled has been fitted to them already, though less widely."""
    rules = learners.rules[own]
    return can_check(learners, own) and (rules.refine_pose or not is_settled(learners.modules[own], rules))


@allocating
def check_poses(learners: Learners, views: Array, logs: Array) -> None:
    """A match that the views amend is logged again."""
    (modules, beliefs, _, rules, _), wanted = learners, 0
    for index in range(len(modules)):
        wanted += _wants_check(learners, index)
    if not wanted:
        return
    drop_stale(views, rules[0].max_match_distance)
    kept = prepare_views(views)
    for index in range(len(modules)):
        module, log = modules[index], logs[index]
        is_amended = _wants_check(learners, index) and check(learners, index, kept)
        if is_amended and module.state == MATCH:
            log.was_symmetric = False
            if log.first_state == MATCH and log.first_step == log.num_steps:
                log.first_state = UNDECIDED
            _note_verdict(module, beliefs[index], log, True, rules[0])


check_in_loop = deferred(checks_views)(check_poses)
glance_in_loop, settle_in_loop = map(
    deferred(lambda rules: checks_views(rules) and rules.matching["check_every"][0]), (glance, settle)
)


@inner
def _collect_inputs(learners: Learners, percepts: Array, logs: Array, progress: Record, limits: Record) -> bool:
    """Pass messages up and log the percepts. Return whether any module has a processed percept."""
    any_processed = False
    send(learners, percepts, not progress.is_exploring)
    for index in range(len(learners.modules)):
        learners.modules[index].has_goal = False
        if percepts[index].processed:
            _note_percept(percepts, index, learners.rules[index], logs[index], limits)
            any_processed = True
    return any_processed


@inner
def _decide(learners: Learners, percepts: Array, logs: Array, progress: Record, limits: Record) -> None:
    """Take the modules' verdicts. When matching is over, the episode ends or turns to exploring."""
    is_over, may_end = conclude(learners, percepts, progress.monty_matching_step, progress.streams)
    for index in range(len(learners.modules)):
        module, beliefs = learners.modules[index], learners.beliefs[index]
        _note_verdict(module, beliefs, logs[index], percepts[index].processed, learners.rules[0])
    progress.is_exploring = is_over and limits.explores_after_matching
    progress.done = is_over and may_end and not progress.is_exploring


@inner
def _count_step(progress: Record, any_processed: bool) -> None:
    progress.monty_step += 1
    progress.exploratory_step += any_processed and progress.is_exploring
    progress.monty_matching_step += any_processed and not progress.is_exploring


@inner
def _is_out_of_steps(progress: Record, limits: Record) -> bool:
    if progress.monty_step >= limits.max_total_steps:
        return True
    if progress.is_exploring:
        return progress.exploratory_step >= limits.max_exploratory_steps
    return progress.monty_matching_step >= limits.max_matching_steps


@inner
def infer(learners: Learners, slots: Slots, slot: int, limits: Record, is_shown: bool) -> None:
    """Unless the step `is_shown` to the modules, it is only counted. After a pause, it goes on with the verdicts."""
    percepts, logs, progress, views = slots.percepts[slot], slots.logs[slot], slots.progress[slot], slots.views[slot]
    is_matched = progress.is_paused
    if learners.rules[0].check_every and len(views) and views[0].step and not progress.has_glanced:
        progress.has_glanced = True
        glance_in_loop(learners, views[0])
    any_processed = is_matched or _collect_inputs(learners, percepts, logs, progress, limits)
    progress.is_paused = limits.pauses and any_processed and not (is_matched or progress.is_exploring)
    if progress.is_paused:
        return
    _count_step(progress, any_processed)
    if limits.matches and is_shown and not progress.is_exploring:
        if not is_matched:
            match(learners, percepts, progress.streams)
            if progress.is_check_due:
                settle_in_loop(learners, views, progress.checks)
        if any_processed:
            _decide(learners, percepts, logs, progress, limits)
    progress.checks, progress.is_check_due = progress.checks + progress.is_check_due, False
    progress.done |= _is_out_of_steps(progress, limits)
    if progress.done:
        time_out(learners)
