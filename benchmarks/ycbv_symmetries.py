"""The symmetries of YCB-Video's objects, in the frames of the meshes as `ObjectLibrary` loads them.

They follow BOP, the benchmark for 6D object pose estimation (Hodaň and others), whose toolkit lists eight objects of
YCB-V as having ambiguous views. One is the mug, which only hides its handle, and so has no symmetry here. BOP's
matrices are for its own copies of the meshes, so the axes are found from ours. The order of each symmetry is that of
the mesh, except that the coffee can's label leaves it only a half turn. They were not compared with the numbers in
BOP's models_info.json.
"""

from collections.abc import Mapping

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from monty_sim.frames.pose_errors import symmetry_set, turned_about
from monty_sim.objects import WorldObject
from monty_sim.objects.symmetry import symmetries

SHORTEST, LONGEST = 0, 2  # Principal axes of the surface.
ANY_TURN = {"bowl": SHORTEST, "large_marker": LONGEST}
HALF_TURN = {"master_chef_can": LONGEST, "large_clamp": LONGEST, "extra_large_clamp": LONGEST}
BLOCKS = {"wood_block": 8, "foam_brick": 2}  # Their ends are square, so they are searched for this many turns.


def ycbv_symmetries(objects: Mapping[str, WorldObject]) -> dict[str, np.ndarray]:
    """Stacks of 4×4 matrices, for the objects that have any. Pass its `get` to `Scorer` as `symmetries_of`."""
    found = {}
    for name in (*ANY_TURN, *HALF_TURN, *BLOCKS):
        mesh = objects[name].mesh
        surface = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
        axes = np.linalg.eigh(np.cov(surface.triangles_center.T, aweights=surface.area_faces))[1].T
        if name in ANY_TURN:
            found[name] = symmetry_set(continuous=[(axes[ANY_TURN[name]], surface.centroid)])
        elif name in HALF_TURN:
            turn = Rotation.from_rotvec(np.pi * axes[HALF_TURN[name]]).as_matrix()
            found[name] = symmetry_set([turned_about(surface.centroid, turn)])
        else:
            found[name] = turned_about(surface.centroid, symmetries(mesh))
            assert len(found[name]) == BLOCKS[name], name
    return found
