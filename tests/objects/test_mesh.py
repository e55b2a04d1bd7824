import pickle
import weakref

import numpy as np
import pytest
import trimesh

from monty_sim.errors import InputError
from monty_sim.objects import Material, Mesh
from monty_sim.objects.mesh import ARRAYS

TRIANGLE = {"vertices": [[0, 0, 0], [1, 0, 0], [0, 1, 0]], "faces": [[0, 1, 2]]}


def face_normals(mesh):
    return trimesh.triangles.normals(mesh.vertices[mesh.faces].astype(float))[0]


def test_arrays_are_private_read_only_and_contiguous():
    box = trimesh.creation.box()
    vertices, faces = np.array(box.vertices, np.float32, order="F"), np.array(box.faces, np.int32)
    texture = np.full((2, 3, 3), 7, np.uint8)
    made = Mesh(vertices, faces, materials=[Material(texture=texture)])
    vertices[:], faces[:], texture[:] = 9, 99, 0
    for mesh in (made, pickle.loads(pickle.dumps(made))):
        arrays = [getattr(mesh, name) for name in ARRAYS] + [mesh.materials[0].texture]
        assert [array.dtype.str[1:] for array in arrays] == ["f4", "i4", "f4", "f4", "f4", "i4", "u1"]
        assert all(array.flags.c_contiguous and not array.flags.writeable for array in arrays)
        assert mesh.bounds.tolist() == [[-0.5] * 3, [0.5] * 3]
        assert (mesh.materials[0].texture == 7).all()
        assert mesh.digest == made.digest
        assert weakref.WeakKeyDictionary({mesh: 1})[mesh] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"faces": []}, "faces must not be empty"),
        ({"vertices": np.empty((0, 3))}, "vertices must not be empty"),
        ({"faces": [[0, 1, 3]]}, "index 3, which is out of range for 3 vertices"),
        ({"faces": [[0, 1, -1]]}, "index -1"),
        ({"faces": [[0, 1, 2**32 + 2]]}, "out of range"),
        ({"faces": [[0, 1, 1.5]]}, "must be integers"),
        ({"faces": [[0, 1, 2, 0]]}, r"shape \(n, 3\)"),
        ({"faces": [[0, 1, 2], [0]]}, "faces must be an array"),
        ({"faces": np.broadcast_to([0, 1, 2], (20_000_001, 3))}, "the limit is 20,000,000"),
        ({"vertices": [[0, 0, 0], [np.nan, 0, 0], [0, 1, 0]]}, r"vertices must be finite, but \[1\]"),
        ({"vertices": np.eye(3) * 1e300}, "must be finite"),
        ({"vertices": "cube"}, "must be numbers"),
        ({"normals": [[0, 0, 1]]}, r"normals must have shape \(3, 3\)"),
        ({"uv": np.full((3, 2), np.inf)}, "uv must be finite"),
        ({"colors": np.eye(3) * 2}, "between 0 and 1"),
        ({"materials": []}, "at least one Material"),
        ({"materials": ["red"]}, "at least one Material"),
        ({"face_materials": [1]}, "out of range for 1 materials"),
        ({"face_materials": [0, 0]}, "face_materials must have shape"),
    ],
)
def test_bad_meshes_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        Mesh(**TRIANGLE | change)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"color": (1, 0)}, "shape"),
        ({"color": (np.nan, 0, 0)}, "finite"),
        ({"texture": np.zeros((2, 2, 4), np.uint8)}, "shape"),
        ({"texture": np.zeros((2, 2, 3))}, "uint8"),
        ({"texture": np.zeros((1, 16385, 3), np.uint8)}, "16384"),
    ],
)
def test_bad_materials_are_refused(fields, message):
    with pytest.raises(InputError, match=message):
        Material(**fields)


def test_only_a_mesh_without_any_colour_is_grey():
    def albedo(**given):
        mesh = Mesh(**TRIANGLE, **given)
        return (mesh.colors[0] * mesh.materials[0].color).tolist()

    assert albedo() == [0.5, 0.5, 0.5]
    assert albedo(colors=np.eye(3)) == albedo(colors=255 * np.eye(3, dtype=np.uint8)) == [1, 0, 0]
    assert albedo(materials=[Material((0, 1, 0))]) == [0, 1, 0]


def test_the_digest_follows_the_texture():
    digests = [
        Mesh(**TRIANGLE, materials=[Material(texture=np.full(shape, value, np.uint8))]).digest
        for shape, value in [((1, 2, 3), 0), ((1, 2, 3), 0), ((1, 2, 3), 1), ((2, 1, 3), 0)]
    ]
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3


@pytest.mark.parametrize("share", [0, 0.3, 0.7, 1])
@pytest.mark.parametrize("normals", [None, 1, -1])
def test_reversed_faces_are_turned_outwards(share, normals):
    ball = trimesh.creation.icosphere(2)
    corners = np.array(ball.triangles)  # Unwelded, as in an STL file.
    flip = np.random.default_rng(0).random(len(corners)) < share
    corners[flip] = corners[flip, ::-1]
    vertices = corners.reshape(-1, 3)
    given = None if normals is None else vertices * np.where(flip, normals, 1).repeat(3)[:, None]
    mesh = Mesh(vertices + 50, np.arange(len(vertices)).reshape(-1, 3), given)
    np.testing.assert_allclose(face_normals(mesh), ball.face_normals, atol=1e-3)
    np.testing.assert_allclose(mesh.normals, mesh.vertices - 50, atol=0.03)


def test_pieces_that_share_an_edge_are_turned_separately():
    box = trimesh.creation.box()
    mesh = Mesh(np.vstack([box.vertices, box.vertices + (1, 1, 0)]), np.vstack([box.faces, box.faces[:, ::-1] + 8]))
    np.testing.assert_allclose(face_normals(mesh), np.tile(box.face_normals, (2, 1)), atol=1e-6)


def test_a_cube_shades_flat():
    box = trimesh.creation.box()
    mesh = Mesh(box.vertices, box.faces, colors=box.vertices + 0.5)
    np.testing.assert_allclose(mesh.normals[mesh.faces], box.face_normals[:, None].repeat(3, axis=1), atol=1e-6)
    np.testing.assert_array_equal(mesh.colors, mesh.vertices + 0.5)


def band(twist):
    angle = np.linspace(0, 2 * np.pi, 24, endpoint=False)[:, None]
    radius, y = 1 + [-0.2, 0.2] * np.sin(twist * angle / 2), [-0.2, 0.2] * np.cos(twist * angle / 2)
    vertices = np.stack([radius * np.cos(angle), y, radius * np.sin(angle)], axis=-1).reshape(-1, 3)
    rungs = [(2 * i, 2 * i + 1) for i in range(24)] + [(1, 0) if twist else (0, 1)]
    pairs = zip(rungs, rungs[1:], strict=False)
    return vertices, [face for (a, b), (c, d) in pairs for face in ([a, b, c], [b, d, c])]


SHEETS = {
    "triangle": tuple(TRIANGLE.values()),
    "mixed square": ([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], [[0, 1, 2], [0, 3, 2]]),
    "open box": (trimesh.creation.box().vertices, trimesh.creation.box().faces[2:]),
    "tube": band(0),
    "moebius strip": band(1),
}


@pytest.mark.parametrize("name", SHEETS)
def test_sheets_get_a_back_once(name):
    vertices, faces = SHEETS[name]
    materials = np.arange(len(faces)) % 2
    mesh = Mesh(vertices, faces, materials=[Material(), Material()], face_materials=materials)
    front, back = np.split(mesh.vertices[mesh.faces], 2)
    np.testing.assert_array_equal(front, back[:, ::-1])
    np.testing.assert_array_equal(mesh.face_materials, np.tile(materials, 2))
    assert np.einsum("fki,fi->fk", mesh.normals[mesh.faces], face_normals(mesh)).min() > 0.9
    np.testing.assert_array_equal(Mesh(mesh.vertices, mesh.faces, mesh.normals).faces, mesh.faces)


@pytest.mark.filterwarnings("error")
def test_any_tangle_comes_out_valid():
    rng = np.random.default_rng(1)
    for _ in range(100):
        count = rng.integers(1, 9)
        mesh = Mesh(rng.integers(0, 3, (count, 3)), rng.integers(0, count, (rng.integers(1, 12), 3)))
        np.testing.assert_allclose(np.linalg.norm(mesh.normals, axis=1), 1, atol=1e-6)
