"""The built-in parts of attention. The view finder is drawn only for a place that no remembered image shows."""

import numpy as np

from monty_kernels.jit.compile import Array, Record, allocating, inner
from monty_kernels.jit.parts import BOOLEAN, deferred
from monty_kernels.kinematics.body import world_pose
from monty_kernels.loop.keyframes import keep_view, take_depth
from monty_kernels.loop.perceiving import capture
from monty_kernels.loop.state import Agent
from monty_kernels.match.views import FARTHEST, FOREIGN, SIDE, seen_through
from monty_kernels.maths.geometry import IDENTITY, Vec, norm, put, quat, sub, vec
from monty_kernels.policy.attention import ATTENDED, NONE, REMEMBERED, SIGMAS, label, look_up, tint_of
from monty_kernels.policy.region import is_marked, label_by_region
from monty_kernels.render.raster import HITS
from monty_kernels.render.shading import color_at
from monty_kernels.sense.surface import BACKGROUND

SAME_PLACE = 0.001  # Metres. An image from so near to the last replaces that one.
MOST_MOVED = 0.5  # Of an image's surface.
MOST_REFUSALS = 30  # Of percepts in a row.


@deferred(lambda rules: rules.policy["attends"].any(), BOOLEAN)
@allocating
def label_canvas(agent: Agent) -> bool:
    """Label the view finder's image, which is on the canvas, in the working view. Return whether it shows anything."""
    take_depth(agent.attended[REMEMBERED], agent.canvas, agent.finder)
    if len(agent.regions):
        label_by_region(agent.attended[REMEMBERED], agent.regions[0])
        return True
    gap, noise = agent.rules.attention_gap, agent.finder_rules.depth_noise
    return label(agent.attended[REMEMBERED], agent.attended, agent.motor, gap, noise)


@inner
def hide_others(agent: Agent) -> None:
    """Make all but the attended object background in the view finder's image, which is on the canvas."""
    sensor, labels = agent.finder.sensor, agent.attended[REMEMBERED].labels
    label_canvas(agent)
    stride = -(-max(sensor.height, sensor.width) // SIDE)
    for row in range(sensor.height):
        for column in range(sensor.width):
            if labels[row // stride, column // stride] != ATTENDED:
                agent.canvas.depth[row * sensor.width + column] = BACKGROUND


@inner
def _mark_others(agent: Agent, view: Record) -> None:
    """Label a view that has just been kept for the check, so that no pose has to explain the other objects in it."""
    label_canvas(agent)
    for row in range(view.height):
        for column in range(view.width):
            view.labels[row, column] = agent.attended[REMEMBERED].labels[row, column]


@inner
def take_view(agent: Agent, views: Array) -> None:
    """Keep the view finder's image for the check at the end, unless one was taken near here."""
    index = keep_view(agent.canvas, agent.finder, agent.finder_rules, agent.progress, views)
    if index >= 0 and agent.motor.knows_others:
        _mark_others(agent, views[index])


@deferred(lambda rules: rules.policy["surveys"][0] and rules.matching["check_views"].any())
@allocating
def go_round(agent: Agent, views: Array) -> None:
    """Take all views at once, from the viewpoints of the attended region."""
    body = agent.finder.body
    position, rotation, head = vec(body.position), quat(body.rotation), quat(body.head_rotation)
    put(body.head_rotation, IDENTITY)
    for viewpoint in agent.regions[0].viewpoints:
        put(body.position, vec(viewpoint))
        put(body.rotation, quat(viewpoint[3:]))
        take_view(agent, views)
    put(body.position, position)
    put(body.rotation, rotation)
    put(body.head_rotation, head)


@inner
def _has_moved(agent: Agent) -> bool:
    """Since the last image that it remembers."""
    position, last = world_pose(agent.finder.body, agent.finder.sensor)[0], agent.attended[agent.motor.last_view]
    return norm(sub(position, vec(last.position))) > SAME_PLACE


@inner
def _start_anew(agent: Agent) -> None:
    for index in range(REMEMBERED):
        agent.attended[index].step = 0
    agent.motor.last_view, agent.motor.refusals, agent.motor.knows_others = 0, 0, False


@inner
def _has_scene_changed(agent: Agent) -> bool:
    """Whether the first image or the working one shows much of its surface where the other shows empty space."""
    first, latest = agent.attended[0], agent.attended[REMEMBERED]
    reach = 2 * max(agent.rules.attention_gap, first.pixel_width) + 2 * SIGMAS * agent.finder_rules.depth_noise
    return first.step > 0 and max(seen_through(first, latest, reach), seen_through(latest, first, reach)) > MOST_MOVED


@inner
def _take_tints(agent: Agent, view: Record, stride: int) -> None:
    (body, sensor, scene), view.has_tints = agent.finder, True
    for row in range(0, view.height, 2):
        for column in range(0, view.width, 2):
            if view.depth[row, column] < FARTHEST:
                color = color_at(agent.canvas, body, sensor, scene, row * stride, column * stride)
                view.tints[row // 2, column // 2] = tint_of(color)


@inner
def _look(agent: Agent) -> None:
    views, motor = agent.attended, agent.motor
    capture(agent.canvas, agent.finder, agent.finder_rules, agent.progress, HITS, np.inf)
    stride = take_depth(views[REMEMBERED], agent.canvas, agent.finder)
    if _has_scene_changed(agent):
        _start_anew(agent)
    _take_tints(agent, views[REMEMBERED], stride)
    if label_canvas(agent):
        if views[0].step and (_has_moved(agent) or not motor.last_view):
            motor.last_view = 1 + motor.last_view % (REMEMBERED - 1)
        views[motor.last_view] = views[REMEMBERED]
        views[motor.last_view].step = 1 + agent.progress.monty_step
    views[REMEMBERED].has_tints = False  # Others label it by depth alone.


@inner
def _is_stuck(agent: Agent) -> bool:
    """Whether the agent keeps meeting other surfaces, and finds nothing new on the attended one."""
    motor, processed = agent.motor, agent.progress.monty_matching_step + agent.progress.exploratory_step
    motor.refusals, motor.processed = motor.refusals * (processed == motor.processed), processed
    return motor.refusals >= MOST_REFUSALS * len(agent.modules)


@inner
def keep_to_region(agent: Agent, percept: Record, place: Vec) -> None:
    agent.motor.is_foreign = percept.on_object and not is_marked(agent.regions[0], place)


@inner
def keep_to_surface(agent: Agent, percept: Record, place: Vec) -> None:
    """A foreign surface gets a second look from a new place, which may show that it is joined to the attended one."""
    views, noise = agent.attended, agent.finder_rules.depth_noise
    if percept.on_object and _is_stuck(agent):
        _start_anew(agent)
    if not views[0].step:
        _look(agent)
    if percept.on_object:
        found, votes = look_up(views, place, noise)
        if found == NONE or (found == FOREIGN and _has_moved(agent)):
            _look(agent)
            found, votes = look_up(views, place, noise)
        is_doubtful = votes < 0 or (votes == 0 and agent.motor.knows_others)
        agent.motor.is_foreign = found == FOREIGN or (found == NONE and is_doubtful)
        agent.motor.refusals += agent.motor.is_foreign
