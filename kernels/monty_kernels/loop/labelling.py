"""Labelling the view finder's images by what is attended, for attention itself, the policies and the check."""

from monty_kernels.jit.compile import Array, Record, allocating, inner
from monty_kernels.jit.parts import BOOLEAN, deferred
from monty_kernels.kinematics.body import set_stance, stance_of
from monty_kernels.loop.keyframes import keep_colors, keep_depth, take_depth
from monty_kernels.loop.state import Agent
from monty_kernels.match.views import FOREIGN, MASKED, stride_of
from monty_kernels.maths.geometry import IDENTITY, quat, vec
from monty_kernels.policy.attention import ATTENDED, REMEMBERED, Joining, label
from monty_kernels.policy.region import label_by_region, middle_of
from monty_kernels.render.view import WHOLE, Crop, window_on
from monty_kernels.sense.surface import BACKGROUND


@inner
def joining_of(agent: Agent) -> Joining:
    return Joining(agent.rules.attention_gap, agent.finder_rules.depth_noise)


@inner
def attended_window(agent: Agent) -> Crop:
    """Of the view finder's image. Outside it, nothing is attended."""
    if not (len(agent.regions) and agent.rules.attends):
        return WHOLE
    return window_on(agent.finder.body, agent.finder.sensor, middle_of(agent.regions[0]), agent.regions[0].radius)


@inner
def remember(agent: Agent, index: int) -> None:
    """Copy the working view to this place among those that are remembered."""
    agent.attended[index] = agent.attended[REMEMBERED]
    agent.attended[index].step = 1 + agent.progress.monty_step


@deferred(lambda rules: rules.policy["attends"].any(), BOOLEAN)
@allocating
def label_canvas(agent: Agent) -> bool:
    """Label the image on the canvas in the working view. Return False if it shows none of the attended surface."""
    view = agent.attended[REMEMBERED]
    take_depth(view, agent.canvas, agent.finder)
    if len(agent.regions):
        label_by_region(view, agent.regions[0])
        return True
    return label(view, agent.attended, joining_of(agent))


@inner
def hide_others(agent: Agent) -> None:
    """Make all but the attended object background in the view finder's image, which is on the canvas."""
    sensor, labels = agent.finder.sensor, agent.attended[REMEMBERED].labels
    label_canvas(agent)
    stride = stride_of(sensor)
    for row in range(sensor.height):
        for column in range(sensor.width):
            if labels[row // stride, column // stride] != ATTENDED:
                agent.canvas.depth[row * sensor.width + column] = BACKGROUND


@inner
def _mark_others(agent: Agent, view: Record, is_masked: bool) -> None:
    """Label a view that has just been kept for the check, so that no pose has to explain the other objects in it."""
    label_canvas(agent)
    for row in range(view.height):
        for column in range(view.width):
            found = agent.attended[REMEMBERED].labels[row, column]
            view.labels[row, column] = MASKED if is_masked and found == FOREIGN else found


@inner
def take_view(agent: Agent, views: Array, is_masked: bool) -> None:
    """Keep the view finder's image for the check at the end, unless one was taken near here.

    One that `is_masked` ends behind the attended region, and has colours only there, so neighbours cost little.
    """
    index = keep_depth(agent, views, attended_window(agent).far if is_masked else WHOLE.far)
    if index >= 0:
        if agent.motor.knows_others:
            _mark_others(agent, views[index], is_masked)
        keep_colors(agent, views[index])


@deferred(lambda rules: rules.policy["surveys"][0] and rules.matching["check_views"].any())
@allocating
def go_round(agent: Agent, views: Array, is_masked: bool) -> None:
    """Take all views at once, from the viewpoints of the attended region."""
    stance = stance_of(agent.finder.body)
    for viewpoint in agent.regions[0].viewpoints:
        set_stance(agent.finder.body, (vec(viewpoint), quat(viewpoint[3:]), IDENTITY))
        take_view(agent, views, is_masked)
    set_stance(agent.finder.body, stance)
