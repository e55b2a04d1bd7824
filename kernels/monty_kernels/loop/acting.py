"""Choosing among jumps and the agent's policy. The view finder is drawn only when a policy reads it."""

from typing import NamedTuple

import numpy as np

from monty_kernels.jit.compile import Array, Record, allocating, inner
from monty_kernels.jit.deferring import FLOATS, deferred
from monty_kernels.loop.perceiving import Eye
from monty_kernels.loop.state import RENDERING, charge
from monty_kernels.policy import distant, heading, saccades, salience, surface
from monty_kernels.policy.jump import jump, undo
from monty_kernels.policy.state import SALIENCE, SPIRAL, SURFACE, VOCUS2
from monty_kernels.policy.vocus import vocus2
from monty_kernels.render.colors import read_rgba
from monty_kernels.render.scene import Canvas
from monty_kernels.sense.fits import Pixels
from monty_kernels.sense.surface import BACKGROUND, centre_pixel, surface_span


class Agent(NamedTuple):
    """One episode's side of a decision."""

    progress: Record
    motor: Record
    percept: Record  # Of the first patch.
    modules: Array
    actions: Array
    gaze: Record


@deferred(lambda rules: rules.policy["kind"][0] == VOCUS2, FLOATS)
@allocating
def _salience_image(canvas: Canvas, eye: Eye, progress: Record) -> Array:
    body, finder, scene = eye
    rgba = np.empty(4 * finder.height * finder.width, np.uint8)
    read_rgba(canvas, body, finder, scene, rgba)
    charge(progress, RENDERING)
    return vocus2(rgba, canvas.depth, finder.height, finder.width)


@allocating
def steer_distant(canvas: Canvas, eye: Eye, pixels: Pixels, rules: Record, agent: Agent) -> None:
    """By priority: undo a jump that missed, jump to a goal, follow salience, walk.

    A salience policy finds the view finder captured on the canvas.
    """
    (body, finder, _), (progress, motor, percept, modules, actions, _) = eye, agent
    if rules.kind == SPIRAL:
        distant.spiral(rules, motor, actions)
        return
    sees = rules.kind == SALIENCE or rules.kind == VOCUS2
    view = canvas.depth, surface_span(canvas.depth, finder, BACKGROUND) if sees else (0.0, 0.0), body, finder
    if sees:
        salience.fixate(motor, view, pixels)
    missed, motor.has_jumped = motor.has_jumped and not percept.on_object, False
    if missed:
        undo(motor, actions)
    elif not jump(motor, body, modules, actions):
        image = _salience_image(canvas, eye, progress) if rules.kind == VOCUS2 else canvas.depth[:0]
        if not (sees and salience.look(motor, view, pixels, image, progress.streams, actions)):
            distant.random_walk(rules, motor, percept, progress.streams, actions)


@deferred(lambda rules: len(rules.cutting))
@allocating
def steer_gaze(canvas: Canvas, finder: tuple, rules: Record, agent: Agent) -> None:
    """`steer_distant` in a frame. `finder` is the view finder's (body, sensor, cutting, pixels)."""
    (progress, motor, percept, modules, actions, gaze), cutting, sees = agent, finder[2], rules.kind == SALIENCE
    if rules.kind == SPIRAL:
        distant.spiral(rules, motor, actions)
        return
    if sees:
        saccades.fixate(motor, gaze, cutting)
    if saccades.go_to_goal(gaze, cutting, modules, actions):
        return
    if not (sees and saccades.go_to_salient(motor, gaze, finder, canvas.depth, progress.streams, actions)):
        distant.random_walk(rules, motor, percept, progress.streams, actions)


@inner
def needs_view_finder(rules: Record, motor: Record, percept: Record) -> bool:
    if rules.kind > VOCUS2:
        return motor.has_jumped or surface.is_lost(motor, percept)
    return rules.kind >= SALIENCE


@deferred(lambda rules: rules.policy["kind"][0] >= SURFACE)
@inner
def steer_surface(canvas: Canvas, eye: Eye, rules: Record, agent: Agent) -> None:
    """The modules are given the observations after a jump, an undo, and the turn that faces the surface."""
    (body, finder, _), (progress, motor, percept, modules, actions, _) = eye, agent
    ahead = np.float64(canvas.depth[centre_pixel(finder)])  # Meaningful if needs_view_finder was true.
    if motor.last_move == surface.FACED:
        heading.remember(motor, percept)
    progress.is_motor_only = False
    if motor.has_jumped:
        motor.has_jumped = False
        if ahead >= BACKGROUND:
            undo(motor, actions)
            return
        motor.last_move = surface.SLID
    if jump(motor, body, modules, actions):
        return
    if surface.is_lost(motor, percept):
        surface.touch(rules, motor, ahead, finder, progress.streams, actions[0])
        progress.is_motor_only = True
    else:
        surface.cycle(rules, motor, percept, body, progress.streams, actions[0])
        progress.is_motor_only = motor.last_move != surface.FACED
