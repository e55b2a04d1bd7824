import numpy as np
from scipy.spatial import KDTree
from ycbv_symmetries import ycbv_symmetries

from monty_sim.frames.pose_errors import moved


def test_each_symmetry_lays_its_mesh_on_itself(scans):
    things = {thing.name: thing for thing in scans}
    for name, stack in ycbv_symmetries(things).items():
        points = things[name].mesh.vertices
        gaps = KDTree(points).query(moved(points[::20], stack[1 :: len(stack) // 8 or 1]))[0]
        assert np.percentile(gaps, 95, axis=1).max() < 0.004, name
