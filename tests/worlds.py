"""Small worlds for tests."""

import numpy as np
from scipy.spatial.transform import Rotation

import monty_sim as ms
from tests.naive import quaternion

LIBRARY = ms.ObjectLibrary()
VIEWS = {"patch": ms.Camera(zoom=10), "view_finder": ms.Camera()}
PROCEDURES = [
    ms.GetGoodView("view_finder"),
    ms.GetGoodView("patch", allow_translation=False, max_orientation_attempts=3),
]


def look(placements, camera=None, agent=None, light=None):
    world = ms.Environment(["eye"], ms.Scene(placements, light), views={"eye": camera or ms.Camera()}, agent=agent)
    return world.step([])[0]["agent_id_0"]["eye"]


def wall(distance, half=(5, 5), centre=(0, 0), **kwargs):
    """A box whose near face is `distance` ahead of the origin. Primitives are sized with Z up."""
    return ms.Placement(LIBRARY["box"], (*centre, -distance - 0.5), scale=(half[0], 0.5, half[1]), **kwargs)


def facing(*placements):
    """The distant agent's world, 0.2 from the origin."""
    return ms.Environment(VIEWS, ms.Scene(placements), views=VIEWS, agent=ms.Pose((0, 0, 0.2)))


def random_worlds(count, seed=0):
    rng, names = np.random.default_rng(seed), ["mug", "spoon", "banana", "dice", "bowl"]
    turns = quaternion(Rotation.random(count, rng=rng))
    return [facing(ms.Placement(LIBRARY[names[i % 5]], rng.normal(0, 0.02, 3), turns[i])) for i in range(count)]
