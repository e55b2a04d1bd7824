"""Setting an episode's objects in their places."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from monty_sim.objects import WorldObject
from monty_sim.world.scene import Placement
from monty_sim.world.values import Pose, Vec

GAP = 0.01  # Metres between a distractor and anything else.


def facing(position: ArrayLike, place: ArrayLike) -> Pose:
    """The pose of an upright agent that looks from a position at a place."""
    x, y, z = np.subtract(position, place)
    halves = np.array([np.arctan2(x, z), -np.arctan2(y, np.hypot(x, z))]) / 2  # Of the yaw, and then the pitch.
    (a, b), (c, d) = np.cos(halves), np.sin(halves)
    return Pose(tuple(np.asarray(position)), (a * b, a * d, c * b, -c * d))


def random_factors(sizes: tuple[float, float] | None, rng: np.random.Generator, count: int) -> np.ndarray:
    """Log-uniform between the least and the greatest; or all 1."""
    least, most = sizes or (1, 1)
    return np.exp(rng.uniform(np.log(least), np.log(most), count))


def pivot(thing: WorldObject, scale: Vec) -> np.ndarray:
    """The point that an experiment places and turns an object by: its origin or, if that is off to one side, the
    middle of its bounding box. Scans are seldom centred.
    """
    mesh, rest = thing.at_scale(scale)
    low, high = mesh.bounds * rest
    return (low + high) / 2 * (np.linalg.norm(low + high) > np.linalg.norm(high - low) / 2)


def _extent(placement: Placement, direction: np.ndarray) -> tuple[float, float]:
    """The least and the greatest coordinate of its vertices along a direction."""
    mesh, rest = placement.object.at_scale(placement.scale)
    local = Rotation.from_quat(placement.rotation, scalar_first=True).apply(direction, inverse=True) * rest
    along = mesh.vertices @ local + direction @ placement.position
    return along.min(), along.max()


def centred(placement: Placement) -> Placement:
    """Moved so that the object's pivot lies where its origin did."""
    offset = pivot(placement.object, placement.scale)
    if not offset.any():
        return placement
    turned = Rotation.from_quat(placement.rotation, scalar_first=True).apply(offset)
    return replace(placement, position=tuple(placement.position - turned))


def beside(target: Placement, others: Sequence[Placement], eye: Vec, rng: np.random.Generator) -> list[Placement]:
    """The target, and the others turned at random and slid away from it across the line of sight, which is -Z.

    Each ends beyond a plane that has the eye and all earlier objects on its other side, so it neither touches nor
    hides them.
    """
    placed, first = [target], rng.uniform(0, 2 * np.pi)
    for index, other in enumerate(others):
        angle = first + 2 * np.pi * index / len(others)
        direction = np.array([np.cos(angle), np.sin(angle), 0])
        other = centred(replace(other, rotation=tuple(rng.normal(size=4))))
        edge = max(direction @ eye, *(_extent(each, direction)[1] for each in placed))
        shift = direction * (edge + GAP - _extent(other, direction)[0])
        placed.append(replace(other, position=tuple(other.position + shift)))
    return placed
