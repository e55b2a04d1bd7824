"""The built-in parts of attention. The view finder is drawn only for a place that no remembered image shows."""

from monty_kernels.jit.compile import Record, allocating, inner
from monty_kernels.kinematics.body import world_pose
from monty_kernels.loop.joints import look_for_joint
from monty_kernels.loop.keyframes import take_depth
from monty_kernels.loop.labelling import joining_of, label_canvas, remember
from monty_kernels.loop.perceiving import capture
from monty_kernels.loop.state import Agent
from monty_kernels.match.views import seen_through
from monty_kernels.maths.geometry import Vec, norm, sub, vec
from monty_kernels.policy.attention import ATTENDED, LATEST, NONE, REMEMBERED, SIGMAS, look_up
from monty_kernels.policy.region import is_marked
from monty_kernels.render.raster import DEPTHS
from monty_kernels.render.view import WHOLE

SAME_PLACE = 0.001  # Metres. An image from so near to the last replaces that one.
MOST_MOVED = 0.5  # Of an image's surface.
MOST_REFUSALS = 30  # Of percepts in a row.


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
    reach = 2 * (agent.rules.attention_gap + SIGMAS * agent.finder_rules.depth_noise)
    return first.step > 0 and max(seen_through(first, latest, reach), seen_through(latest, first, reach)) > MOST_MOVED


@allocating
def _look(agent: Agent) -> None:
    views, motor = agent.attended, agent.motor
    capture(agent.canvas, agent.finder, agent.finder_rules, agent.progress, DEPTHS, WHOLE)
    take_depth(views[REMEMBERED], agent.canvas, agent.finder)
    if _has_scene_changed(agent):
        _start_anew(agent)
    if label_canvas(agent) or views[REMEMBERED].is_in_doubt:
        if views[0].step and (_has_moved(agent) or not motor.last_view):
            motor.last_view = REMEMBERED - LATEST + (motor.last_view + 1) % LATEST
        remember(agent, motor.last_view)
        if views[motor.last_view].is_in_doubt and not motor.knows_others:
            look_for_joint(agent, views[motor.last_view])
            motor.knows_others = views[motor.last_view].is_in_doubt


@inner
def _is_stuck(agent: Agent) -> bool:
    """Whether the agent keeps meeting other surfaces, and finds nothing new on the attended one."""
    motor, processed = agent.motor, agent.progress.monty_matching_step + agent.progress.exploratory_step
    motor.refusals, motor.processed = motor.refusals * (processed == motor.processed), processed
    return motor.refusals >= MOST_REFUSALS * len(agent.modules)


@inner
def keep_to_region(agent: Agent, percept: Record, place: Vec) -> None:
    agent.motor.is_foreign = percept.on_object and not is_marked(agent.regions[0], place)


@allocating
def keep_to_surface(agent: Agent, percept: Record, place: Vec) -> None:
    """A foreign surface gets a second look from a new place, which may show that it is joined to the attended one."""
    views, motor = agent.attended, agent.motor
    if percept.on_object and _is_stuck(agent):
        _start_anew(agent)
    if not views[0].step:
        _look(agent)
    if percept.on_object:
        found = look_up(views, place, joining_of(agent))[0]
        if found == NONE or (found != ATTENDED and _has_moved(agent)):
            _look(agent)
            found = look_up(views, place, joining_of(agent))[0]
        motor.is_foreign = motor.knows_others and found != ATTENDED
        motor.refusals += motor.is_foreign
