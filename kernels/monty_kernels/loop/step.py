"""One kernel runs the loop: whole episodes at a time, or a stage at a time where Python takes part."""

from monty_kernels.frames.gaze import saccade
from monty_kernels.jit.clock import nanoseconds
from monty_kernels.jit.compile import Array, Record, allocating, borrowed, bundling, inlined, inner, kernel
from monty_kernels.kinematics.actions import act, clear
from monty_kernels.kinematics.motion import drift
from monty_kernels.loop import state
from monty_kernels.loop.attending import mark_others
from monty_kernels.loop.inference import check_in_loop, infer
from monty_kernels.loop.keyframes import keep_view
from monty_kernels.loop.matching import has_room
from monty_kernels.loop.parts import run_attention, run_policy
from monty_kernels.loop.perceiving import Buffers, SensorModule, make_buffers, perceive, pixels_of
from monty_kernels.loop.state import Agent, Rules, SceneCamera, Slots, charge
from monty_kernels.match.state import Learners
from monty_kernels.maths.geometry import Vec, matrix, put_mat, quat, transpose
from monty_kernels.policy.surface import FACED
from monty_kernels.render.scene import Canvas
from monty_kernels.sense.channel import passes


@inner
def _move(slots: Slots, slot: int, motion: Record, cutting: Array) -> None:
    """The agent takes its actions, and the target drifts."""
    progress, target, logs = slots.progress[slot], slots.scenes[slot, 0], slots.logs[slot]
    if len(cutting):
        saccade(slots.gazes[slot], cutting[0], slots.actions[slot])
    else:
        act(slots.bodies[slot], slots.actions[slot])
    clear(slots.actions[slot])
    if motion.is_moving and progress.monty_step:
        drift(target, progress.pivot, motion)
        for index in range(len(logs)):
            put_mat(logs[index].true_rotation, transpose(matrix(quat(target.rotation))))
    charge(progress, state.KINEMATICS)


@inner
def _has_fault(modules: Array) -> bool:
    faults = 0
    for index in range(len(modules)):
        faults += modules[index].fault[0] != 0
    return faults > 0


@inner
def _hand_over(giver: Array, taker: Array) -> None:
    for given, taken in zip(giver.flat, taker.flat):
        taken.table, taken.capacity, given.table, given.capacity = given.table, given.capacity, 0, 0


@inlined
def _attend(agent: Agent, percept: Record, place: Vec, steers: bool) -> None:
    """A percept of another object is one that is off the object, for the learner and for the policy."""
    agent.motor.is_foreign = False
    run_attention(agent.rules.attention_parts, agent, percept, place)
    if agent.motor.is_foreign:
        percept.on_object, percept.valid, percept.object_coverage = False, False, 0.0
    if steers:
        agent.motor.has_strayed = agent.motor.is_foreign
        agent.motor.has_ever_strayed |= agent.motor.is_foreign
    charge(agent.progress, state.POLICY)


@inlined
def _perceive(agent: Agent, buffers: Buffers, slots: Slots, slot: int, rules: Rules, is_watched: bool) -> None:
    """Unless Python or a user's function looks on, only the learner and the move after FACED read features."""
    progress, gaze, scene = slots.progress[slot], slots.gazes[slot], slots.scenes[slot]
    is_read = is_watched or not progress.is_motor_only or slots.motors[slot].last_move == FACED
    for index in range(len(rules.matching)):
        sensing, camera = rules.sensing[index], SceneCamera(slots.bodies[slot], slots.sensors[slot, index], scene)
        given = camera, pixels_of(buffers, rules, index), sensing, rules.features[index], gaze, rules.cutting[index:]
        percept, last, chart = slots.percepts[slot, index], slots.filters[slot, index], slots.charts[slot, index]
        sm = SensorModule(*given, percept, last, chart, slots.logs[slot, index], slots.modules[slot, index].fault)
        place = perceive(buffers, sm, progress, is_read or sensing.transform_count > 0 or sensing.is_flat)
        if agent.rules.attention_parts:
            _attend(agent, percept, place, index == 0)
        percept.processed = percept.valid and not progress.is_motor_only and passes(percept, last, sensing, sm.table)


@inner
def _keep_view(agent: Agent, views: Array) -> None:
    index = keep_view(agent.canvas, agent.finder, agent.finder_rules, agent.progress, views)
    if index >= 0 and agent.motor.knows_others:
        mark_others(agent, views[index])


@inlined
def _infer(agent: Agent, learners: Learners, slots: Slots, slot: int, limits: Record) -> None:
    """With views that are kept along the way, and checked at the end."""
    progress, views, logs = agent.progress, slots.views[slot], slots.logs[slot]
    if len(views) and agent.percept.processed and not progress.is_exploring:
        _keep_view(agent, views)
    infer(learners, slots.percepts[slot], logs, progress, limits)
    charge(progress, state.MATCHING)
    if len(views) and progress.done:
        _keep_view(agent, views)
        if not limits.pauses:
            check_in_loop(learners, views, logs)
            charge(progress, state.MATCHING)


@bundling
def _agent(buffers: Buffers, slots: Slots, slot: int, rules: Rules) -> Agent:
    finder = len(rules.matching)
    camera = SceneCamera(slots.bodies[slot], slots.sensors[slot, finder], slots.scenes[slot])
    own = slots.progress[slot], slots.motors[slot], slots.percepts[slot, 0], slots.modules[slot], slots.actions[slot]
    of_finder = rules.sensing[finder], rules.cutting[finder:], pixels_of(buffers, rules, finder), buffers.canvas
    return Agent(rules.policy[0], *own, slots.gazes[slot], slots.attended[slot], camera, *of_finder)


@allocating
def _run(buffers: Buffers, slots: Slots, slot: int, graphs: Array, rules: Rules, stages: int, until: int) -> None:
    """One episode's steps."""
    buffers, slots, graphs, rules = borrowed((buffers, slots, graphs, rules))
    agent, progress = _agent(buffers, slots, slot, rules), slots.progress[slot]
    learners = Learners(agent.modules, slots.beliefs[slot], graphs, rules.matching, rules.features)
    progress.last_tick = nanoseconds()
    while not progress.done and (progress.is_paused or not stages & state.INFER or has_room(learners.beliefs)):
        if stages & state.PERCEIVE and not progress.is_paused:
            _move(slots, slot, rules.motion[0], rules.cutting)
            _perceive(agent, buffers, slots, slot, rules, until == 0 or agent.rules.reads_percepts)
        if stages & state.INFER and not _has_fault(agent.modules):
            _infer(agent, learners, slots, slot, rules.limits[0])
            if progress.is_paused:
                break
        if stages & state.ACT and not (progress.done or _has_fault(agent.modules)):
            run_policy(agent.rules.policy_parts, agent)
            charge(progress, state.POLICY)
        progress.done |= _has_fault(agent.modules)
        if progress.last_tick >= until:
            break


@kernel
def advance(chosen: Array, canvas: Canvas, slots: Slots, graphs: Array, rules: Rules, stages: int, until: int) -> None:
    """Run the `stages` (bits) of a step in each chosen slot, and go on stepping `until` that time on the clock.

    An episode also stops when it pauses or needs more room for hypotheses, and ends at a fault of a user's function.
    """
    canvas, slots, graphs, rules = borrowed((canvas, slots, graphs, rules))
    buffers = make_buffers(canvas, rules.sensing)
    for turn, slot in enumerate(chosen):
        if stages & state.IN_TURN and turn:
            if not slots.progress[chosen[turn - 1]].done:
                break
            _hand_over(slots.beliefs[chosen[turn - 1]], slots.beliefs[slot])
        _run(buffers, slots, slot, graphs, rules, stages, until)
