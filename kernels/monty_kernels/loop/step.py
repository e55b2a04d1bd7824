"""One kernel runs the loop: whole episodes at a time, or a stage at a time where Python takes part."""

from monty_kernels.frames.gaze import saccade
from monty_kernels.jit.clock import nanoseconds
from monty_kernels.jit.compile import Array, Record, borrowed, bundling, inlined, inner, kernel
from monty_kernels.jit.parts import deferred
from monty_kernels.kinematics.actions import act, clear
from monty_kernels.kinematics.motion import drift
from monty_kernels.loop import state
from monty_kernels.loop.inference import check_in_loop, infer
from monty_kernels.loop.labelling import go_round, take_view
from monty_kernels.loop.matching import has_room
from monty_kernels.loop.parts import run_attention, run_policy
from monty_kernels.loop.perceiving import Buffers, SensorModule, make_buffers, perceive, pixels_of
from monty_kernels.loop.state import Agent, Rules, SceneCamera, Slots, charge
from monty_kernels.match.state import Learners
from monty_kernels.maths.geometry import Vec, matrix, put_mat, quat, transpose
from monty_kernels.policy.surface import FACED
from monty_kernels.render.scene import Canvas
from monty_kernels.sense.channel import passes

LONGEST_WAIT = 3  # Steps: the moves of the surface agent's cycle that give its modules nothing.

_saccade = deferred(lambda rules: len(rules.cutting))(saccade)


@inner
def _choose_who_waits(motors: Array) -> None:
    """Agents vote on what they sense at the same step, so one that is ready waits for any that is between percepts."""
    between = 0
    for index in range(len(motors)):
        between += motors[index].is_motor_only
    for index in range(len(motors)):
        motor = motors[index]
        motor.waited = motor.waited + 1 if between and not motor.is_motor_only and motor.waited < LONGEST_WAIT else 0


@inner
def _is_shown(motors: Array) -> bool:
    """Whether the modules are given any agent's observation."""
    shown = 0
    for index in range(len(motors)):
        shown += not (motors[index].is_motor_only or motors[index].waited)
    return shown > 0


@inner
def _move(slots: Slots, slot: int, motion: Record, cutting: Array) -> None:
    """The agents take their actions, and the target drifts."""
    progress, target, logs = slots.progress[slot], slots.scenes[slot, 0], slots.logs[slot]
    for index in range(len(slots.bodies)):
        if slots.motors[slot, index].waited:
            continue
        if len(cutting):
            _saccade(slots.gazes[slot], cutting[0], slots.actions[slot, index])
        else:
            act(slots.bodies[index, slot], slots.actions[slot, index])
        clear(slots.actions[slot, index])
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
    motor, first, (body, _, scene) = agent.motor, agent.rules.first_module, agent.finder
    is_read = is_watched or agent.rules.reads_percepts or not motor.is_motor_only or motor.last_move == FACED
    for index in range(first, first + agent.rules.module_count):
        sensor, percept, last = index + agent.rules.number, slots.percepts[slot, index], slots.filters[slot, index]
        percept.processed = False
        if motor.waited:
            continue
        camera, sensing = SceneCamera(body, slots.sensors[slot, sensor], scene), rules.sensing[sensor]
        given = camera, pixels_of(buffers, rules, sensor), sensing, rules.features[index], agent.gaze
        own = percept, last, slots.charts[slot, index], slots.logs[slot, index], slots.modules[slot, index].fault
        sm = SensorModule(*given, rules.cutting[sensor:], *own, motor.is_motor_only)
        place = perceive(buffers, sm, agent.progress, is_read or sensing.transform_count > 0 or sensing.is_flat)
        if agent.rules.attention_parts:
            _attend(agent, percept, place, index == first)
        percept.processed = percept.valid and not motor.is_motor_only and passes(percept, last, sensing, sm.table)


@inner
def _keep_view(agent: Agent, views: Array, rules: Rules) -> None:
    """Checks every few steps need whole views, to know an object soon by a small part of it."""
    if len(views) and not len(agent.regions):
        take_view(agent, views, False)
    elif len(views) and not views[0].step:
        go_round(agent, views, rules.matching[0].check_every == 0)


@bundling
def _agent(buffers: Buffers, slots: Slots, slot: int, rules: Rules, number: int) -> Agent:
    policy, at = rules.policy[number], (slot, number)
    first, end = policy.first_module, policy.first_module + policy.module_count
    finder, regions = end + number, slots.regions[slot]
    camera = SceneCamera(slots.bodies[number, slot], slots.sensors[slot, finder], slots.scenes[slot])
    own = slots.motors[at], slots.percepts[slot, first], slots.modules[slot][first:end], slots.actions[at]
    of_finder = rules.sensing[finder], rules.cutting[finder:], pixels_of(buffers, rules, finder), buffers.canvas
    return Agent(policy, slots.progress[slot], *own, slots.gazes[slot], slots.attended[at], regions, camera, *of_finder)


@inner
def _run(buffers: Buffers, slots: Slots, slot: int, graphs: Array, rules: Rules, stages: int, until: int) -> None:
    """One episode's steps."""
    progress, motors, views, logs = slots.progress[slot], slots.motors[slot], slots.views[slot], slots.logs[slot]
    learners = Learners(slots.modules[slot], slots.beliefs[slot], graphs, rules.matching, rules.features)
    progress.last_tick = nanoseconds()
    while not progress.done and (progress.is_paused or not stages & state.INFER or has_room(learners.beliefs)):
        if stages & state.PERCEIVE and not progress.is_paused:
            _move(slots, slot, rules.motion[0], rules.cutting)
            for number in range(len(motors)):
                agent = _agent(buffers, slots, slot, rules, number)
                _perceive(agent, buffers, slots, slot, rules, until == 0)
                if agent.percept.processed and not progress.is_exploring:
                    every = rules.matching[0].check_every if len(views) else 0
                    progress.is_check_due = 0 < every * (progress.checks + 1) <= progress.monty_matching_step + 1
                    _keep_view(agent, views, rules)
        if stages & state.INFER and not _has_fault(learners.modules):
            infer(learners, slots, slot, rules.limits[0], _is_shown(motors))
            charge(progress, state.MATCHING)
            if progress.is_paused:
                break
        for number in range(len(motors)):
            agent = _agent(buffers, slots, slot, rules, number)
            if progress.done:
                _keep_view(agent, views, rules)
            elif stages & state.ACT and not (agent.motor.waited or _has_fault(learners.modules)):
                run_policy(agent.rules.policy_parts, agent)
                charge(progress, state.POLICY)
        if stages & state.ACT:
            _choose_who_waits(motors)
        if progress.done and len(views) and not rules.limits[0].pauses:
            check_in_loop(learners, views, logs)
            charge(progress, state.MATCHING)
        progress.done |= _has_fault(learners.modules)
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
        _run(borrowed(buffers), slots, slot, graphs, rules, stages, until)
