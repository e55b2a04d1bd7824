"""The rotations that lay a mesh on itself."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_sim.objects.symmetry import symmetries
from tests.worlds import LIBRARY


@pytest.mark.parametrize(
    ("name", "count"), [("box", 24), ("sphere", 0), ("cylinder", 1440), ("bowl", 720), ("c_lego_duplo", 2), ("mug", 1)]
)
def test_symmetries_are_found(name, count):
    assert len(symmetries(LIBRARY[name].mesh)) == count


def test_symmetries_follow_the_shape_and_heed_colour():
    brick, turn = trimesh.creation.box([0.1, 0.06, 0.03]), Rotation.random(rng=1)
    vertices = turn.apply(brick.vertices) + 0.3
    found = Rotation.from_matrix(symmetries(ms.Mesh(vertices, brick.faces)))
    axes = np.abs((turn.inv() * found * turn).as_quat())
    np.testing.assert_allclose(axes[axes.argmax(axis=1).argsort()], np.eye(4), atol=0.01)
    assert len(symmetries(ms.Mesh(vertices, brick.faces, colors=(brick.vertices[:, :1] > 0) * np.ones(3)))) == 2
