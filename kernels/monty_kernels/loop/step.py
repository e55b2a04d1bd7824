"""One kernel runs the loop: whole episodes at a time, or a stage at a time where Python takes part."""

import numpy as np

from monty_kernels.compile import Array, Record, inner, kernel
from monty_kernels.kinematics.actions import act, clear
from monty_kernels.loop import state
from monty_kernels.loop.clock import nanoseconds
from monty_kernels.loop.state import Rules, Slots
from monty_kernels.policy.distant import random_walk, spiral
from monty_kernels.policy.state import SPIRAL
from monty_kernels.render.images import read_depth
from monty_kernels.render.raster import draw
from monty_kernels.render.scene import Canvas
from monty_kernels.sense.percept import extract
from monty_kernels.sense.surface import BACKGROUND, pad
from monty_kernels.simd import LANES

TURN = 100_000_000  # Nanoseconds after which an episode hands control back, so that Ctrl-C is heard.


@inner
def _charge(progress: Record, stage: int) -> None:
    now = nanoseconds()
    progress.nanoseconds[stage] += now - progress.last_tick
    progress.last_tick = now


@kernel
def advance(chosen: Array, canvas: Canvas, slots: Slots, rules: Rules, stages: int, steps: int) -> None:
    """Run the `stages` (bits) of up to `steps` steps in each chosen slot."""
    depth = np.empty(len(canvas.nearness) + LANES, np.float32)
    for slot in chosen:
        progress, body, actions = slots.progress[slot], slots.bodies[slot], slots.actions[slot]
        progress.last_tick = began = nanoseconds()
        for _ in range(steps):
            if progress.done or progress.last_tick - began > TURN:
                break
            if stages & state.MOVE:
                act(body, actions)
                clear(actions)
                _charge(progress, state.KINEMATICS)
            if stages & state.SENSE:
                sensor = slots.sensors[slot, 0]
                draw(canvas, body, sensor, slots.scenes[slot])
                read_depth(canvas, sensor, BACKGROUND, depth)
                _charge(progress, state.RENDERING)
                pad(depth, sensor.height * sensor.width)
                extract(depth, sensor, slots.percepts[slot, 0])
                progress.monty_step += 1
                progress.done = progress.monty_step >= rules.limits[0].max_total_steps
                _charge(progress, state.SENSING)
            if stages & state.ACT and not progress.done:
                if rules.policy[0].kind == SPIRAL:
                    spiral(rules.policy[0], slots.pilots[slot], actions)
                else:
                    random_walk(rules.policy[0], slots.pilots[slot], slots.percepts[slot, 0], progress.streams, actions)
                _charge(progress, state.POLICY)
