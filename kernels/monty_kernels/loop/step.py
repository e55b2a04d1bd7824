"""One kernel runs the loop: whole episodes at a time, or a stage at a time where Python takes part."""

import numpy as np

from monty_kernels.compile import Array, Record, inner, kernel
from monty_kernels.geometry import matrix, put_mat, quat, transpose
from monty_kernels.kinematics.actions import act, clear
from monty_kernels.kinematics.motion import drift
from monty_kernels.loop import state
from monty_kernels.loop.acting import Cockpit, needs_view_finder, steer_distant, steer_surface
from monty_kernels.loop.clock import nanoseconds
from monty_kernels.loop.perceiving import capture, perceive
from monty_kernels.loop.state import Rules, Slots, charge
from monty_kernels.loop.thinking import think
from monty_kernels.match.state import Learners
from monty_kernels.match.step import has_room
from monty_kernels.policy.state import SURFACE, VOCUS2
from monty_kernels.policy.surface import FACED
from monty_kernels.render.scene import Canvas
from monty_kernels.sense.fits import QUADRIC_SCRATCH


@inner
def _move_target(target: Record, logs: Array, progress: Record, motion: Record) -> None:
    drift(target, progress.pivot, motion)
    for index in range(len(logs)):
        put_mat(logs[index].true_rotation, transpose(matrix(quat(target.rotation))))


@kernel
def advance(chosen: Array, canvas: Canvas, slots: Slots, graphs: Array, rules: Rules, stages: int, until: int) -> None:
    """Run the `stages` (bits) of a step in each chosen slot, and go on stepping `until` that time on the clock.

    An episode also stops when its modules need more room for hypotheses.
    """
    scratch = np.empty(QUADRIC_SCRATCH)
    sensing, policy = rules.sensing[0], rules.policy[0]
    for slot in chosen:
        progress, body, sensors, scene = (
            slots.progress[slot],
            slots.bodies[slot],
            slots.sensors[slot],
            slots.scenes[slot],
        )
        percepts, logs, actions = slots.percepts[slot], slots.logs[slot], slots.actions[slot]
        learners = Learners(slots.modules[slot], slots.beliefs[slot], graphs)
        cockpit = Cockpit(progress, slots.pilots[slot], percepts[0], learners.modules, actions)
        progress.last_tick = nanoseconds()
        while not progress.done and (not stages & state.THINK or has_room(learners.beliefs)):
            if stages & state.PERCEIVE:
                act(body, actions)
                clear(actions)
                if rules.motion[0].is_moving and progress.monty_step:
                    _move_target(scene[0], logs, progress, rules.motion[0])
                charge(progress, state.KINEMATICS)
                # Unless Python looks on, only the learner and the move after FACED read curvatures.
                is_read = until == 0 or not progress.is_motor_only or cockpit.pilot.last_move == FACED
                for index in range(len(percepts)):
                    eye = body, sensors[index], scene
                    capture(
                        canvas, eye, sensing, progress, np.False_, sensing.reach
                    )  # A literal would compile it twice.
                    out = percepts[index], slots.filters[slot, index], logs[index], scratch[: len(scratch) * is_read]
                    perceive(canvas, eye, rules.patch, sensing, progress, out)
            if stages & state.THINK:
                think(learners, percepts, logs, progress, rules.matching[0], rules.limits[0])
                charge(progress, state.MATCHING)
            if stages & state.ACT and not progress.done:
                eye = body, sensors[len(percepts)], scene
                if needs_view_finder(policy, cockpit.pilot, cockpit.percept):
                    capture(canvas, eye, sensing, progress, policy.kind == VOCUS2, np.inf)
                if policy.kind >= SURFACE:
                    steer_surface(canvas, eye, policy, cockpit)
                else:
                    steer_distant(canvas, eye, rules.finder, policy, cockpit)
                charge(progress, state.POLICY)
            if progress.last_tick >= until:
                break
