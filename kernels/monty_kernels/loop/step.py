"""One kernel runs the loop: whole episodes at a time, or a stage at a time where Python takes part."""

import numpy as np

from monty_kernels.frames.gaze import saccade
from monty_kernels.jit.clock import nanoseconds
from monty_kernels.jit.compile import Array, Record, allocating, borrowed, inner, kernel
from monty_kernels.kinematics.actions import act, clear
from monty_kernels.kinematics.motion import drift
from monty_kernels.loop import state
from monty_kernels.loop.acting import Agent, needs_view_finder, steer_distant, steer_gaze, steer_surface
from monty_kernels.loop.inference import check_in_loop, think
from monty_kernels.loop.keyframes import keep_view
from monty_kernels.loop.perceiving import Buffers, SensorModule, capture, make_buffers, perceive, pixels_of
from monty_kernels.loop.state import Rules, Slots, charge
from monty_kernels.match.state import Learners
from monty_kernels.match.step import has_room
from monty_kernels.maths.geometry import matrix, put_mat, quat, transpose
from monty_kernels.policy.state import SURFACE, VOCUS2
from monty_kernels.policy.surface import FACED
from monty_kernels.render.raster import CENTRE, DEPTHS, HITS
from monty_kernels.render.scene import Canvas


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


@inner
def _steer_surface(canvas: Canvas, eye: tuple, policy: Record, finder: Record, agent: Agent) -> None:
    """Apart from `_steer`, whose many arrays would weigh on this agent's short steps."""
    if needs_view_finder(policy, agent.motor, agent.percept):
        capture(canvas, eye, finder, agent.progress, CENTRE, np.inf)
    steer_surface(canvas, eye, policy, agent)


@allocating
def _steer(buffers: Buffers, eye: tuple, rules: Rules, agent: Agent) -> None:
    """`eye` is the view finder's."""
    canvas, policy, finder = buffers.canvas, rules.policy[0], len(rules.sensing) - 1
    if len(rules.cutting):
        steer_gaze(canvas, (eye[0], eye[1], rules.cutting[finder], pixels_of(buffers, rules, finder)), policy, agent)
        return
    if needs_view_finder(policy, agent.motor, agent.percept):
        detail = HITS if policy.kind == VOCUS2 else DEPTHS
        capture(canvas, eye, rules.sensing[finder], agent.progress, detail, np.inf)
    steer_distant(canvas, eye, pixels_of(buffers, rules, finder), policy, agent)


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
        progress, body = slots.progress[slot], slots.bodies[slot]
        sensors, scene, percepts, logs = slots.sensors[slot], slots.scenes[slot], slots.percepts[slot], slots.logs[slot]
        modules = slots.modules[slot]
        learners = Learners(modules, slots.beliefs[slot], graphs, rules.matching, rules.features)
        agent = Agent(progress, slots.motors[slot], percepts[0], modules, slots.actions[slot], slots.gazes[slot])
        progress.last_tick = nanoseconds()
        while not progress.done and (progress.is_paused or not stages & state.THINK or has_room(learners.beliefs)):
            if stages & state.PERCEIVE and not progress.is_paused:
                _move(slots, slot, rules.motion[0], rules.cutting)
                # Unless Python or a transform looks on, only the learner and the move after FACED read features.
                is_read = until == 0 or not progress.is_motor_only or agent.motor.last_move == FACED
                for index in range(len(modules)):
                    pixels, cutting = pixels_of(buffers, rules, index), rules.cutting[index:]
                    setup = pixels, rules.sensing[index], rules.features[index], agent.gaze, cutting
                    last, chart = slots.filters[slot, index], slots.charts[slot, index]
                    out = SensorModule(percepts[index], last, chart, logs[index], modules[index].fault)
                    is_always_read = rules.sensing[index].transform_count > 0 or rules.sensing[index].is_flat
                    perceive(buffers, (body, sensors[index], scene), setup, progress, out, is_read or is_always_read)
            if stages & state.THINK and not _has_fault(modules):
                views, finder = slots.views[slot], len(modules)
                if len(views) and percepts[0].processed and not progress.is_exploring:
                    keep_view(canvas, (body, sensors[finder], scene), rules.sensing[finder], progress, views)
                think(learners, percepts, logs, progress, rules.limits[0])
                charge(progress, state.MATCHING)
                if len(views) and progress.done:
                    keep_view(canvas, (body, sensors[finder], scene), rules.sensing[finder], progress, views)
                    if not rules.limits[0].pauses:
                        check_in_loop(learners, views, logs)
                        charge(progress, state.MATCHING)
                if progress.is_paused:
                    break
            progress.done |= _has_fault(modules)
            if stages & state.ACT and not progress.done:
                eye = body, sensors[len(modules)], scene
                if rules.policy[0].kind >= SURFACE:
                    _steer_surface(canvas, eye, rules.policy[0], rules.sensing[len(modules)], agent)
                else:
                    _steer(buffers, eye, rules, agent)
                charge(progress, state.POLICY)
            if progress.last_tick >= until:
                break
