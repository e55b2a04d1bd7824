"""The work that the benchmarks time, and how they time it."""

import os
import time
from contextlib import contextmanager
from pathlib import Path

import numba
import numpy as np
from scipy.spatial.transform import Rotation

import monty_sim as ms

SHARED = Path(os.environ.get("MONTY_SIM_SHARED", Path(__file__).parents[2] / "shared"))
VIEWS = {"patch": ms.Camera((64, 64), zoom=10), "view_finder": ms.Camera((64, 64))}
BATCH_SIZES = [1, 16, 256, 4096]
THREADS = sorted({1, numba.config.NUMBA_NUM_THREADS})
SLACK = 4 / 3  # Over a time that the manual gives, since a shared machine's speed varies by a quarter.


@contextmanager
def using_threads(count):
    before = numba.get_num_threads()
    numba.set_num_threads(count)
    try:
        yield
    finally:
        numba.set_num_threads(before)


def best_seconds(*functions, rounds=7):
    """Each function's least time. They take turns, so that a slow spell of the machine meets all alike."""
    times = np.empty((rounds, len(functions)))
    for index in np.ndindex(times.shape):
        start = time.perf_counter()
        functions[index[1]]()
        times[index] = time.perf_counter() - start
    return times.min(axis=0)


def close_views(objects, count, seed=0):
    """Worlds that take the objects in turn, each looking at its object from 3 to 8 cm outside its surface."""
    rng, worlds = np.random.default_rng(seed), []
    for index in range(count):
        thing, turn = objects[index % len(objects)], Rotation.random(rng=rng)
        back, vertices = turn.apply([0, 0, 1]), thing.mesh.vertices
        point = vertices[np.argmax(vertices @ back)]
        agent = ms.Pose(point + back * rng.uniform(0.03, 0.08), turn.as_quat(scalar_first=True))
        worlds.append(ms.Environment(VIEWS, ms.Scene([ms.Placement(thing)]), views=VIEWS, agent=agent))
    return worlds


def start_views(objects, count, seed=0):
    """Worlds as the distant agent starts in them: 0.2 from an object at a random rotation."""
    turns = Rotation.random(count, rng=seed).as_quat(scalar_first=True)
    scenes = [ms.Scene([ms.Placement(objects[i % len(objects)], rotation=turn)]) for i, turn in enumerate(turns)]
    return [ms.Environment(VIEWS, scene, views=VIEWS, agent=ms.Pose((0, 0, 0.2))) for scene in scenes]
