"""The built-in parts of a policy. Each returns whether it has chosen the agent's next actions.

The view finder is drawn only when a part reads it.
"""

import numpy as np

from monty_kernels.jit.compile import Array, allocating, bundling, inner
from monty_kernels.loop.labelling import attended_window, hide_others
from monty_kernels.loop.perceiving import capture
from monty_kernels.loop.state import RENDERING, Agent, charge
from monty_kernels.policy import distant, heading, saccades, salience, surface
from monty_kernels.policy.jump import jump, save_pose, undo
from monty_kernels.policy.vocus import vocus2
from monty_kernels.render.colors import read_rgba
from monty_kernels.render.raster import CENTRE, DEPTHS, HITS
from monty_kernels.render.view import WHOLE, up_to
from monty_kernels.sense.surface import BACKGROUND, centre_pixel, surface_span

MOST_STEPS_OFF = 5


@allocating
def _actions(agent: Agent) -> Array:
    """The two that a built-in part may fill. A user's may come before them."""
    return agent.actions[agent.motor.default_at :]


@inner
def _has_missed(agent: Agent) -> bool:
    """Whether the last move was a jump that left the object. It says so only once."""
    missed, agent.motor.has_jumped = agent.motor.has_jumped and not agent.percept.on_object, False
    return missed


@inner
def follow_spiral(agent: Agent) -> bool:
    distant.spiral(agent.rules, agent.motor, _actions(agent))
    return True


@inner
def walk(agent: Agent) -> bool:
    distant.random_walk(agent.rules, agent.motor, agent.percept, agent.progress.streams, _actions(agent))
    return True


@inner
def jump_to_goal(agent: Agent) -> bool:
    """Or undo a jump that missed."""
    if _has_missed(agent):
        undo(agent.motor, _actions(agent))
        return True
    return jump(agent.motor, agent.finder.body, agent.modules, _actions(agent))


@bundling
def _fixate(agent: Agent, detail: int) -> salience.FinderImage:
    (body, finder, _), depth = agent.finder, agent.canvas.depth
    window = attended_window(agent)
    window = up_to(window.far) if detail == HITS else window  # Vocus2 reads the colours round the object too.
    capture(agent.canvas, agent.finder, agent.finder_rules, agent.progress, detail, window)
    if agent.motor.knows_others:
        hide_others(agent)
    view = salience.FinderImage(depth, surface_span(depth, finder, BACKGROUND), agent.pixels, body, finder)
    salience.fixate(agent.motor, view)
    return view


@allocating
def look_by_salience(agent: Agent) -> bool:
    """Goals come first. All of the surface in view is equally salient."""
    view, uniform, streams = _fixate(agent, DEPTHS), agent.canvas.depth[:0], agent.progress.streams
    return jump_to_goal(agent) or salience.look(agent.motor, view, uniform, streams, _actions(agent))


@allocating
def look_by_vocus2(agent: Agent) -> bool:
    view, (body, finder, scene) = _fixate(agent, HITS), agent.finder
    if jump_to_goal(agent):
        return True
    rgba = np.empty(4 * finder.height * finder.width, np.uint8)
    read_rgba(agent.canvas, body, finder, scene, rgba)
    charge(agent.progress, RENDERING)
    image = vocus2(rgba, agent.canvas.depth, finder.height, finder.width)
    return salience.look(agent.motor, view, image, agent.progress.streams, _actions(agent))


@inner
def saccade_to_goal(agent: Agent) -> bool:
    """`jump_to_goal` in a frame."""
    if _has_missed(agent):
        saccades.go_to(agent.gaze, agent.motor.saved_gaze[0], agent.motor.saved_gaze[1], _actions(agent))
        return True
    return saccades.go_to_goal(agent.gaze, agent.cutting[0], agent.modules, _actions(agent))


@allocating
def saccade_by_salience(agent: Agent) -> bool:
    """`look_by_salience` in a frame."""
    motor, gaze, cutting, (body, finder, _) = agent.motor, agent.gaze, agent.cutting[0], agent.finder
    saccades.fixate(motor, gaze, cutting)
    if saccade_to_goal(agent):
        return True
    view = salience.FinderImage(agent.canvas.depth, (-np.inf, cutting.off), agent.pixels, body, finder)
    return saccades.go_to_salient(motor, gaze, cutting, view, agent.progress.streams, _actions(agent))


@inner
def _save_way_back(agent: Agent) -> None:
    has_jumped = agent.motor.has_jumped
    save_pose(agent.motor, agent.finder.body)
    agent.motor.has_jumped, agent.motor.has_way_back = has_jumped, True


@inner
def _go_back(agent: Agent) -> None:
    undo(agent.motor, _actions(agent))
    agent.motor.has_jumped = agent.motor.has_way_back = False


@inner
def look_back(agent: Agent) -> bool:
    """A gaze that has lost the attended object among others goes back to where it last was on it."""
    motor = agent.motor
    motor.steps_off = 0 if agent.percept.on_object else motor.steps_off + 1
    if agent.percept.on_object:
        _save_way_back(agent)
    elif motor.steps_off >= MOST_STEPS_OFF and motor.has_way_back and motor.has_ever_strayed:
        _go_back(agent)
        return True
    return False


@inner
def slide_back(agent: Agent) -> bool:
    """The surface agent goes back from another object to where it last faced its own, and slides another way."""
    motor = agent.motor
    if motor.has_strayed and motor.has_way_back:
        _go_back(agent)
        heading.turn_away(agent.rules, motor, agent.progress.streams)
        motor.last_move, motor.is_searching, motor.is_motor_only = surface.FACED, False, True
        return True
    is_facing = motor.last_move == surface.FACED and not (motor.has_jumped or surface.is_lost(motor, agent.percept))
    if (is_facing and agent.percept.on_object) or not (motor.has_way_back or motor.has_strayed):
        _save_way_back(agent)
    return False


@inner
def follow_surface(agent: Agent) -> bool:
    """The modules are given the observations after a jump, an undo, and the turn that faces the surface."""
    (body, finder, _), progress, motor, percept = agent.finder, agent.progress, agent.motor, agent.percept
    actions, ahead = _actions(agent), BACKGROUND
    if motor.has_jumped or surface.is_lost(motor, percept):
        capture(agent.canvas, agent.finder, agent.finder_rules, progress, CENTRE, WHOLE)
        ahead = np.float64(agent.canvas.depth[centre_pixel(finder)])
    if motor.last_move == surface.FACED:
        heading.remember(motor, percept)
    motor.is_motor_only = False
    if motor.has_jumped:
        motor.has_jumped = False
        if ahead >= BACKGROUND:
            undo(motor, actions)
            return True
        motor.last_move = surface.SLID
    if jump(motor, body, agent.modules, actions):
        return True
    if surface.is_lost(motor, percept):
        surface.touch(agent.rules, motor, ahead, finder, progress.streams, actions[0])
        motor.is_motor_only = True
    else:
        surface.cycle(agent.rules, motor, percept, body, progress.streams, actions[0])
        motor.is_motor_only = motor.last_move != surface.FACED
    return True
