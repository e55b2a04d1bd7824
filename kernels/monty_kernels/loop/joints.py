"""Looking for a joint. One image cannot tell a neighbour from a handle or a far end whose joint is hidden.

So before the agent first calls anything another object, it looks from a few more places, and comes back. As with
positioning, those moves are not steps of the episode.
"""

import math

import numpy as np

from monty_kernels.jit.compile import Array, Record, allocating, inner
from monty_kernels.kinematics.body import set_stance, stance_of, world_pose
from monty_kernels.loop.labelling import joining_of, label_canvas, remember
from monty_kernels.loop.perceiving import capture
from monty_kernels.loop.state import Agent
from monty_kernels.match.views import FOREIGN, axes_of, place_at
from monty_kernels.maths.geometry import IDENTITY, Vec, add, apply, facing, norm, put, scale, sub, unit, vec
from monty_kernels.policy.attention import ATTENDED, CLOSE_LOOKS, REMEMBERED, SIDES, label
from monty_kernels.render.raster import DEPTHS
from monty_kernels.render.view import WHOLE

MARGIN = 1.1  # An image from the side shows a ball of so many times the radius of what was attended by then.
SLANT = 0.35  # By turns from behind and from before, since a flat end shows nothing from straight beside it.
CLOSEST = 5.0  # In gaps: the least radius of what a close look shows.


@inner
def bounding_ball(views: Array) -> tuple[Vec, float]:
    """The centre and the radius of the ball round the box that holds what is attended."""
    low, high = (np.inf, np.inf, np.inf), (-np.inf, -np.inf, -np.inf)
    for view in views[:REMEMBERED]:
        for row in range(view.height if view.step else 0):
            for column in range(view.width):
                if view.labels[row, column] == ATTENDED:
                    x, y, z = place_at(view, row, column)
                    low = min(low[0], x), min(low[1], y), min(low[2], z)
                    high = max(high[0], x), max(high[1], y), max(high[2], z)
    return scale(add(low, high), 0.5), norm(sub(high, low)) / 2


@inner
def _nearest(views: Array, wanted: int, place: Vec) -> Vec:
    """Of the pixels with this label."""
    found, least = place, np.inf
    for view in views[:REMEMBERED]:
        for row in range(view.height if view.step else 0):
            for column in range(view.width):
                if view.labels[row, column] == wanted:
                    other = place_at(view, row, column)
                    if norm(sub(other, place)) < least:
                        found, least = other, norm(sub(other, place))
    return found


@inner
def narrowest_gap(views: Array) -> tuple[Vec, float]:
    """The middle and the width of a gap between what is attended and what is foreign, where it is locally narrowest."""
    own = other = bounding_ball(views)[0]
    for _ in range(2):
        other = _nearest(views, FOREIGN, own)
        own = _nearest(views, ATTENDED, other)
    return scale(add(own, other), 0.5), norm(sub(own, other))


@inner
def _stand_aside(agent: Agent, side: int, centre: Vec, distance: float) -> None:
    """Face a place from one of four sides of the first image's line of sight, or last of all from behind."""
    angle, (body, sensor, _) = math.pi * (side / 2 + 0.25), agent.finder
    way = (
        (0.0, 0.0, -1.0)
        if side == SIDES - 1
        else unit((math.cos(angle), math.sin(angle), SLANT * (2 * (side % 2) - 1)))
    )
    ahead = apply(axes_of(agent.attended[0]), way)
    set_stance(body, ((0.0, 0.0, 0.0), facing(ahead), IDENTITY))
    put(body.position, sub(sub(centre, scale(ahead, distance)), world_pose(body, sensor)[0]))


@allocating
def _look_from(agent: Agent, side: int, centre: Vec, distance: float, index: int) -> bool:
    """Remember the image at this index, and label all anew. Return whether it made more of the others attended."""
    views, rounds = agent.attended, 0
    _stand_aside(agent, side, centre, distance)
    capture(agent.canvas, agent.finder, agent.finder_rules, agent.progress, DEPTHS, WHOLE)
    has_grown = label_canvas(agent)
    remember(agent, index)
    while has_grown:
        has_grown, rounds = False, rounds + 1
        for view in views[:REMEMBERED]:
            if view.step and view.has_foreign:
                has_grown |= label(view, views, joining_of(agent))
    return rounds > 1


@allocating
def look_for_joint(agent: Agent, doubted: Record) -> None:
    """Look from the sides, and then closely, until the foreign pieces of a remembered image are attended.

    A side is taken again if the attended surface has outgrown its image. Close looks find joints thinner than a pixel.
    """
    views, stance = agent.attended, stance_of(agent.finder.body)
    to_fit = MARGIN * math.hypot(1.0, 2 * doubted.focal / min(doubted.height, doubted.width))  # In radii.
    for turn in range(2 * SIDES):
        if doubted.is_in_doubt:
            side, (centre, radius) = turn % SIDES, bounding_ball(views)
            if not views[1 + side].step or radius > MARGIN * views[1 + side].radius:
                distance = max(to_fit * radius, norm(sub(centre, vec(views[0].position))))
                _look_from(agent, side, centre, distance, 1 + side)
                views[1 + side].radius = radius
    has_helped = True
    for side in range(CLOSE_LOOKS):
        if doubted.is_in_doubt and has_helped:
            centre, width = narrowest_gap(views)
            distance = to_fit * max(width / 2, CLOSEST * agent.rules.attention_gap)
            has_helped = _look_from(agent, side, centre, distance, 1 + SIDES + side)
    set_stance(agent.finder.body, stance)
