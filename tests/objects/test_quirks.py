"""Files that other tools load, though their exporters left NaN, odd line ends or repeats in them; and skins."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import monty_sim as ms
from tests.objects.test_scans import FORMS, SQUARE, UV, Gltf, columns, write_ply

pytestmark = pytest.mark.filterwarnings("error")

CORNERS = [f"v {x} {y} {z}" for x, y, z in SQUARE]
TILE = "\n".join([*CORNERS, "f 1 2 3 4\n"])
PAINT = np.array([[0.3, 0, 1], [0.6, 0, 1], [0.9, 0, 1], [0.6, 0, 1]])  # The last is the mean of the others.
FACE = {"list uchar int vertex_indices": [[0, 1, 2, 3]]}


def loaded(folder, **files):
    for suffix, text in files.items():
        (folder / f"tile.{suffix}").write_bytes(text.encode())
    return ms.ObjectLibrary(folder)["tile"].mesh


def with_last(colour):
    return np.vstack([PAINT[:3], colour])


@pytest.mark.parametrize("odd", ["nan", "-nan(ind)", "inf", "-inf", "1.#QNAN0", "-1.#IND00", "1e999"])
@pytest.mark.parametrize("full", [1, 255])
def test_an_obj_vertex_with_no_finite_colour_takes_the_mean(tmp_path, odd, full):
    colours = ["{} {} {}".format(*row * full) for row in PAINT[:3]] + [f"0 {odd} 0"]
    text = "".join(f"{corner} {colour}\n" for corner, colour in zip(CORNERS, colours, strict=True))
    np.testing.assert_allclose(loaded(tmp_path, obj=text + "f 1 2 3 4").colors[:4], PAINT, atol=1e-6)


@pytest.mark.parametrize("odd", [np.nan, np.inf])
@pytest.mark.parametrize("form", FORMS[:2])
def test_a_ply_vertex_with_no_finite_colour_takes_the_mean(tmp_path, odd, form):
    vertex = columns("float", "x y z", SQUARE) | columns("float", "red green blue", with_last([0, odd, 0]))
    write_ply(tmp_path / "tile.ply", form, [], vertex=vertex, face=FACE)
    np.testing.assert_allclose(loaded(tmp_path).colors[:4], PAINT, atol=1e-6)


def test_a_gltf_vertex_with_no_finite_colour_takes_the_mean(tmp_path):
    colours = []
    for paint in (PAINT, with_last([np.nan, 0, 0])):
        gltf = Gltf(textured=False)
        gltf.attributes["COLOR_0"] = gltf.add(paint)
        colours.append(loaded(gltf.write(tmp_path)).colors)
    np.testing.assert_allclose(*colours, atol=1e-6)


def test_nan_where_there_is_no_colour_or_texture_leaves_a_grey_mesh(tmp_path):
    plain = loaded(tmp_path, obj=TILE).digest
    assert loaded(tmp_path, obj=TILE.replace(" 0.0\n", " 0.0 nan nan nan\n")).digest == plain
    assert loaded(tmp_path, obj="mtllib tile.mtl\nusemtl a\n" + TILE, mtl="newmtl a\nKd nan 0 0").digest == plain
    with_uv = "mtllib tile.mtl\nusemtl a\nvt nan nan\n" + TILE.replace("1 2 3 4", "1/1 2/1 3/1 4/1")
    assert loaded(tmp_path, obj=with_uv).digest == plain


def test_a_position_that_windows_wrote_as_nan_is_refused(tmp_path):
    with pytest.raises(ms.InputError, match="vertex 1 holds NaN"):
        loaded(tmp_path, obj="v 0 0 1.#QNAN\n" + TILE)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "text",
    [
        "# From C:\\scans\\\n" + TILE,
        TILE.replace("\n", " # C:\\scans\\ \n"),
        "o C:\\scans\\\n" + TILE,
        "# C:\\scans\\\n" + TILE.replace("f 1 2 ", "f 1\\\n2 \\\t\n"),
    ],
)
def test_a_backslash_continues_only_a_statement(tmp_path, text, end):
    assert loaded(tmp_path, obj=text.replace("\n", end)).digest == loaded(tmp_path, obj=TILE).digest


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("text", ["# C:\\art\\\nnewmtl a\n# D:\\\nKd 1 0 0", "newmtl \\\na\nKd 1 \\\n 0 0"])
def test_a_material_file_is_continued_alike(tmp_path, text, end):
    mesh = loaded(tmp_path, obj="mtllib tile.mtl\nusemtl a\n" + TILE, mtl=text.replace("\n", end))
    assert mesh.materials[0].color == (1, 0, 0)


@pytest.mark.parametrize("libraries", ["red.mtl blue.mtl", "red.mtl\nmtllib blue.mtl", "both.mtl"])
def test_the_first_definition_of_a_material_wins(tmp_path, libraries):
    red, blue = "newmtl a\nKd 1 0 0\n", "newmtl a\nKd 0 0 1\nd 0.5\n"
    for name, text in {"red": red, "blue": blue, "both": red + blue}.items():
        (tmp_path / f"{name}.mtl").write_text(text)
    assert loaded(tmp_path, obj=f"mtllib {libraries}\nusemtl a\n{TILE}").materials[0].color == (1, 0, 0)


@pytest.mark.parametrize("end", [b"\r", b"\r\n"])
@pytest.mark.parametrize("form", FORMS)
def test_a_ply_may_have_any_line_ends(tmp_path, form, end):
    vertex = columns("uchar", "red green blue", [[10, 13, 10]] * 4) | columns("float", "x y z", SQUARE)  # 10 is LF.
    write_ply(path := tmp_path / "tile.ply", form, [], vertex=vertex, face=FACE)
    expected, (header, mark, body) = loaded(tmp_path).digest, path.read_bytes().partition(b"end_header\n")
    path.write_bytes((header + mark).replace(b"\n", end) + (body.replace(b"\n", end) if form == "ascii" else body))
    assert loaded(tmp_path).digest == expected


def test_a_text_stl_may_have_carriage_returns_alone(tmp_path):
    text = trimesh.creation.box([0.1, 0.2, 0.3]).export(file_type="stl_ascii").replace("solid \n", "solid a box\n", 1)
    assert loaded(tmp_path, stl=text.replace("\n", "\r")).digest == loaded(tmp_path, stl=text).digest


def skinned_square(weights, joints=((0, 1, 0, 0),) * 4):
    """Its own node and that node's parent are both moved. Its two joints lie under a third node."""
    gltf = Gltf(textured=False)
    gltf.node.update(skin=0, translation=[1, 0, 0], scale=[3, 3, 3])
    gltf.tree["nodes"] += [{"children": [0], "translation": [0, 1, 0]}, {"children": [3]}, {"children": [4]}, {}]
    gltf.tree |= {"scenes": [{"nodes": [1, 2]}], "skins": [{"joints": [3, 4]}]}
    gltf.attributes |= {"JOINTS_0": gltf.add(joints, "u1"), "WEIGHTS_0": gltf.add(weights)}
    gltf.attributes["NORMAL"] = gltf.add([[0, 0, 1]] * len(UV))
    return gltf


def test_a_skinned_mesh_ignores_the_transform_of_its_node(tmp_path):
    mesh = loaded(skinned_square([[1, 0, 0, 0]] * 4).write(tmp_path))
    np.testing.assert_allclose(mesh.vertices[:4], SQUARE, atol=1e-7)


def test_a_skinned_mesh_follows_its_joints(tmp_path):
    gltf = skinned_square([[1, 0, 0, 0], [0, 1, 0, 0], [0.5, 0.5, 0, 0], [0.5, 0, 0, 0]])
    gltf.attributes |= {"JOINTS_1": gltf.add([[1, 0, 0, 0]] * 4, "u1")}
    gltf.attributes |= {"WEIGHTS_1": gltf.add([[0] * 4] * 3 + [[0.5, 0, 0, 0]])}
    turn = Rotation.from_euler("x", 90, degrees=True)
    gltf.tree["nodes"][2].update(rotation=turn.as_quat().tolist(), scale=[2, 2, 2])
    gltf.tree["nodes"][4]["translation"] = [0.03, 0, 0]  # It was bound at 0.01.
    bound = np.eye(4)
    bound[0, 3] = -0.01
    gltf.tree["skins"][0]["inverseBindMatrices"] = gltf.add([np.eye(4), bound.T], type="MAT4")
    mesh = loaded(gltf.write(tmp_path))
    expected = turn.apply(2 * (SQUARE + np.outer([0, 1, 0.5, 0.5], [0.02, 0, 0])))
    np.testing.assert_allclose(mesh.vertices[:4], expected, atol=1e-7)
    np.testing.assert_allclose(mesh.normals[mesh.faces[0]], [[0, -1, 0]] * 3, atol=1e-6)


def test_a_joint_that_the_skin_lacks_is_refused(tmp_path):
    with pytest.raises(ms.InputError, match="index 7, which is out of range for 2 joints"):
        loaded(skinned_square([[1, 0, 0, 0]] * 4, [[7, 0, 0, 0]] * 4).write(tmp_path))
