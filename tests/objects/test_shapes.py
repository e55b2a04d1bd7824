import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from monty_sim.errors import InputError
from monty_sim.objects import BUILT_IN, ObjectLibrary, WorldObject

LIBRARY = ObjectLibrary()
# Half extents and volume at scale (1, 2, 3).
PRIMITIVES = {
    "box": ((1, 3, 2), 48),
    "sphere": ((1, 1, 1), np.pi * 4 / 3),
    "ellipsoid": ((1, 3, 2), np.pi * 8),
    "cylinder": ((1, 2, 1), np.pi * 4),
    "capsule": ((1, 3, 1), np.pi * (4 + 4 / 3)),
    "cubeSolid": ((0.1, 0.3, 0.2), 0.048),
    "cylinderSolid": ((0.1, 0.2, 0.1), np.pi * 0.004),
    "capsule3DSolid": ((0.1, 0.25, 0.1), np.pi * (0.003 + 0.004 / 3)),
    "coneSolid": ((0.1, 0.2, 0.1), np.pi * 0.004 / 3),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", [*PRIMITIVES, *BUILT_IN])
def test_every_part_is_closed_and_faces_outwards(name):
    mesh = LIBRARY[name].mesh
    solid = trimesh.Trimesh(mesh.vertices, mesh.faces)
    assert all(part.is_volume for part in solid.split(only_watertight=False, repair=False))
    assert np.einsum("fki,fi->f", mesh.normals[mesh.faces], solid.face_normals).min() > 0
    np.testing.assert_allclose(mesh.bounds[0], -mesh.bounds[1], atol=1e-7)


@pytest.mark.parametrize("name", PRIMITIVES)
def test_primitive_sizes(name):
    half, volume = PRIMITIVES[name]
    mesh, scale = pickle.loads(pickle.dumps(LIBRARY[name])).at_scale((1, 2, 3))
    np.testing.assert_allclose(mesh.bounds[1] * scale, half, rtol=1e-6)
    assert trimesh.Trimesh(mesh.vertices * scale, mesh.faces).volume == pytest.approx(volume, rel=2e-3)
    assert (mesh.colors * mesh.materials[0].color == 0.5).all()


def test_capsules_of_one_proportion_share_a_mesh():
    capsule = LIBRARY["capsule"]
    assert capsule.at_scale((0.1, 0.3, 1))[0] is capsule.at_scale((1, 3, 5))[0]
    with pytest.raises(InputError, match="positive radius"):
        capsule.at_scale((0, 1, 1))


def test_primitives_pass_through_the_points_that_monty_sensed(shared):
    for line in (shared / "reference" / "frames.jsonl").read_text().splitlines()[-6:]:
        case = json.loads(line)
        (placed,) = case["objects"]
        mesh, scale = LIBRARY[placed["name"]].at_scale(placed["scale"])
        rotation = Rotation.from_quat(placed["rotation"], scalar_first=True)
        point = rotation.inv().apply(np.subtract(case["percept"]["location"], placed["position"]))
        triangles = (mesh.vertices * scale)[mesh.faces]
        nearest = trimesh.triangles.closest_point(triangles, np.tile(point, (len(triangles), 1)))
        assert np.linalg.norm(nearest - point, axis=1).min() < 0.002, placed["name"]


def test_built_ins_are_fine_and_distinct():
    meshes = [LIBRARY[name].mesh for name in BUILT_IN]
    assert len(meshes) == 10
    assert all(len(mesh.faces) > 5000 and 0.015 < np.ptp(mesh.bounds, axis=0).max() < 0.2 for mesh in meshes)
    assert len({tuple(np.median(mesh.colors, axis=0).round(1)) for mesh in meshes}) == 10


def test_built_ins_import_nothing_heavy():
    code = (
        "import sys; from monty_sim.objects import ObjectLibrary;"
        "[thing.mesh for thing in ObjectLibrary().values()];"
        "assert not {'scipy.sparse', 'scipy.spatial', 'PIL', 'trimesh'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})


def test_an_object_from_a_mesh():
    mesh = LIBRARY["dice"].mesh
    assert WorldObject("mine", mesh).at_scale((1, 2, 3)) == (mesh, (1, 2, 3))
    with pytest.raises(InputError, match="needs a Mesh"):
        WorldObject("mine", "dice.obj")
