"""Choosing among jumps and the agent's policy. The view finder is drawn only when a policy reads it."""

from typing import NamedTuple

import numpy as np

from monty_kernels.compile import Array, Record, allocating, inner
from monty_kernels.deferring import FLOATS, deferred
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


class Cockpit(NamedTuple):
    """One episode's side of a decision."""

    progress: Record
    pilot: Record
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
def steer_distant(canvas: Canvas, eye: Eye, pixels: Pixels, rules: Record, cockpit: Cockpit) -> None:
    """By priority: undo a jump that missed, jump to a goal, follow salience, walk.

    A salience policy finds the view finder captured on the canvas.
    """
    (body, finder, _), (progress, pilot, percept, modules, actions, _) = eye, cockpit
    if rules.kind == SPIRAL:
        distant.spiral(rules, pilot, actions)
        return
    sees = rules.kind == SALIENCE or rules.kind == VOCUS2
    view = canvas.depth, surface_span(canvas.depth, finder, BACKGROUND) if sees else (0.0, 0.0), body, finder
    if sees:
        salience.fixate(pilot, view, pixels)
    missed, pilot.has_jumped = pilot.has_jumped and not percept.on_object, False
    if missed:
        undo(pilot, actions)
    elif not jump(pilot, body, modules, actions):
        image = _salience_image(canvas, eye, progress) if rules.kind == VOCUS2 else canvas.depth[:0]
        if not (sees and salience.look(pilot, view, pixels, image, progress.streams, actions)):
            distant.random_walk(rules, pilot, percept, progress.streams, actions)


@deferred(lambda rules: len(rules.cutting))
@allocating
def steer_gaze(canvas: Canvas, finder: tuple, rules: Record, cockpit: Cockpit) -> None:
    """`steer_distant` in a frame. `finder` is the view finder's (body, sensor, cutting, pixels)."""
    (progress, pilot, percept, modules, actions, gaze), cutting, sees = cockpit, finder[2], rules.kind == SALIENCE
    if rules.kind == SPIRAL:
        distant.spiral(rules, pilot, actions)
        return
    if sees:
        saccades.fixate(pilot, gaze, cutting)
    if saccades.go_to_goal(gaze, cutting, modules, actions):
        return
    if not (sees and saccades.go_to_salient(pilot, gaze, finder, canvas.depth, progress.streams, actions)):
        distant.random_walk(rules, pilot, percept, progress.streams, actions)


@inner
def needs_view_finder(rules: Record, pilot: Record, percept: Record) -> bool:
    if rules.kind > VOCUS2:
        return pilot.has_jumped or surface.is_lost(pilot, percept)
    return rules.kind >= SALIENCE


@deferred(lambda rules: rules.policy["kind"][0] >= SURFACE)
@inner
def steer_surface(canvas: Canvas, eye: Eye, rules: Record, cockpit: Cockpit) -> None:
    """The modules are given the observations after a jump, an undo, and the turn that faces the surface."""
    (body, finder, _), (progress, pilot, percept, modules, actions, _) = eye, cockpit
    ahead = np.float64(canvas.depth[centre_pixel(finder)])  # Meaningful if needs_view_finder was true.
    if pilot.last_move == surface.FACED:
        heading.remember(pilot, percept)
    progress.is_motor_only = False
    if pilot.has_jumped:
        pilot.has_jumped = False
        if ahead >= BACKGROUND:
            undo(pilot, actions)
            return
        pilot.last_move = surface.SLID
    if jump(pilot, body, modules, actions):
        return
    if surface.is_lost(pilot, percept):
        surface.touch(rules, pilot, ahead, finder, progress.streams, actions[0])
        progress.is_motor_only = True
    else:
        surface.cycle(rules, pilot, percept, body, progress.streams, actions[0])
        progress.is_motor_only = pilot.last_move != surface.FACED
