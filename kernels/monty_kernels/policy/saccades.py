"""Goals and salience in a frame, where the gaze moves by pixels and cannot go round the object."""

import numpy as np

from monty_kernels.frames.gaze import can_reach, cut_view, frame_of, surface_at, view_pixel
from monty_kernels.frames.patches import project
from monty_kernels.jit.compile import Array, Record, allocating, inner
from monty_kernels.kinematics.actions import LOOK_DOWN, LOOK_UP, TURN_LEFT, TURN_RIGHT, issue
from monty_kernels.match.verifying import unproject
from monty_kernels.maths.geometry import add, dot, scale, vec
from monty_kernels.policy.jump import best_goal
from monty_kernels.policy.salience import FinderImage, most_salient, remember

STRIDE, STRIDES = 0.001, 200  # A goal's line of sight is followed in this many steps of these metres,
CONTACT = 0.003  # until it comes this near to the depth that the frame has there.


@inner
def go_to(gaze: Record, row: int, column: int, actions: Array) -> None:
    """A move by 0 would be taken as one by 1, so it is left out."""
    down, across = row - gaze.row, column - gaze.column
    if across:
        issue(actions[0], TURN_RIGHT if across > 0 else TURN_LEFT, (float(abs(across)), 0.0))
    if down:
        issue(actions[1 if across else 0], LOOK_DOWN if down > 0 else LOOK_UP, (float(abs(down)), 90.0))


@inner
def go_to_goal(gaze: Record, cutting: Record, modules: Array, actions: Array) -> bool:
    """Move to the surface that the most confident goal would look at, if the frame shows it."""
    best = best_goal(modules)
    if best < 0:
        return False
    start, direction = vec(modules[best].goal_location), vec(modules[best].goal_direction)
    for stride in range(STRIDES):
        point = add(start, scale(direction, stride * STRIDE))
        row, column = project(frame_of(gaze), point)
        if can_reach(gaze, row, column) and dot(point, direction) > 0:  # Or else it looks at the far side.
            depth = surface_at(gaze, cutting, row, column)
            if depth and abs(depth - point[2]) < CONTACT:
                go_to(gaze, row, column, actions)
                return True
    return False


@inner
def fixate(motor: Record, gaze: Record, cutting: Record) -> None:
    depth = surface_at(gaze, cutting, gaze.row, gaze.column)
    remember(motor, unproject(frame_of(gaze), gaze.row, gaze.column, depth), depth > 0)


@allocating
def go_to_salient(motor: Record, gaze: Record, cutting: Record, view: FinderImage, streams: Array, out: Array) -> bool:
    """The view's depth is filled in here."""
    depth, _, pixels, _, sensor = view
    cut_view(gaze, cutting, sensor, pixels, depth, np.empty(0, np.uint8))
    for at in range(sensor.height * sensor.width):
        row, column = view_pixel(gaze, sensor, at)
        if not can_reach(gaze, row, column):
            depth[at] = cutting.off
    winner = most_salient(motor, view, np.empty(0, np.float32), streams)
    if winner >= 0:
        row, column = view_pixel(gaze, sensor, winner)
        go_to(gaze, row, column, out)
    return winner >= 0
