import codecs
import io
import json
import struct

import numpy as np
import pytest
import trimesh
from PIL import Image

import monty_sim as ms
from tests.commands import monty_sim
from tests.worlds import LIBRARY, look

RED, BLUE = (200, 30, 30), (30, 30, 200)


def seen(thing):
    return look([ms.Placement(thing, (0, 0, -0.15), (0.9, 0.3, 0.2, 0.1))], ms.Camera(zoom=2))


def assert_same(a, b, colours=True):
    a, b = seen(a), seen(b)
    assert (a["depth"] > 0).sum() > 200
    np.testing.assert_allclose(a["depth"], b["depth"], atol=1e-6)
    assert not colours or np.abs(a["rgba"].astype(int) - b["rgba"]).max() <= 1


def ball(textured=False):
    mesh = trimesh.creation.icosphere(2, 0.04)
    mesh = trimesh.Trimesh(mesh.vertices * [1, 0.7, 1.2], mesh.faces, process=False)
    if textured:
        pixels = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
        mesh.visual = trimesh.visual.TextureVisuals(mesh.vertices[:, :2] * 10 + 0.5, image=Image.fromarray(pixels))
    else:
        mesh.visual.vertex_colors = (128 + 2500 * mesh.vertices).astype(np.uint8)
    return mesh


def glb(tree, binary):
    text = json.dumps(tree).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(binary), b"BIN\0") + binary
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def edited_glb(mesh, edit):
    content = mesh.export(file_type="glb")
    end = 20 + struct.unpack("<I", content[12:16])[0]
    edit(tree := json.loads(content[20:end]))
    return glb(tree, content[end + 8 :])


@pytest.mark.parametrize("suffix", ["obj", "glb", "gltf", "ply", "stl"])
def test_each_format_gives_the_same_image(tmp_path, suffix):
    mesh = ball()
    mesh.export(tmp_path / f"a.{suffix}")
    (tmp_path / f"a.{suffix}").rename(tmp_path / f"Café ball.{suffix.upper()}")
    colors = mesh.visual.vertex_colors[:, :3] / 255
    if suffix.startswith("gl"):  # trimesh writes them unchanged, and glTF's are linear.
        colors = 1.055 * colors ** (1 / 2.4) - 0.055
    expected = ms.Mesh(mesh.vertices, mesh.faces, colors=colors)
    assert_same(ms.ObjectLibrary(tmp_path)["Café ball"], expected, colours=suffix != "stl")


@pytest.mark.parametrize("suffix", ["obj", "glb", "gltf", "ply"])
def test_each_format_gives_the_same_texture(tmp_path, suffix):
    mesh = ball(textured=True)
    mesh.export(tmp_path / f"a.{suffix}")
    if suffix == "ply":
        mesh.visual.material.image.save(tmp_path / "skin.png")
        content = (tmp_path / "a.ply").read_bytes()
        (tmp_path / "a.ply").write_bytes(
            content.replace(b"element vertex", b"comment TextureFile Skin.PNG\nelement vertex")
        )
    material = ms.Material(texture=np.asarray(mesh.visual.material.image))
    assert_same(
        ms.ObjectLibrary(tmp_path)["a"], ms.Mesh(mesh.vertices, mesh.faces, uv=mesh.visual.uv, materials=[material])
    )


@pytest.mark.parametrize(("suffix", "options"), [("ply", {"encoding": "ascii"}), ("stl_ascii", {}), ("gltf", {})])
def test_text_formats_may_have_a_mark_and_windows_line_ends(tmp_path, suffix, options):
    path = tmp_path / f"a.{suffix[:4].strip('_')}"
    ball().export(path, file_type=suffix, **options)
    path.with_stem("b").write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    library = ms.ObjectLibrary(tmp_path)
    assert library["a"].mesh.digest == library["b"].mesh.digest


def test_a_translated_node_with_interleaved_buffers_equals_the_baked_mesh(tmp_path):
    mesh, shift = ball(), [0.01, -0.02, 0.03]
    rows = np.hstack([mesh.vertices, mesh.vertex_normals]).astype("<f4").tobytes()
    faces, vector = mesh.faces.astype("<u2").tobytes(), {"componentType": 5126, "type": "VEC3", "bufferView": 0}
    vector["count"] = len(mesh.vertices)
    tree = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"translation": shift, "children": [1]}, {"mesh": 0, "scale": [-1, 1, 1]}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0, "NORMAL": 1}, "indices": 2}]}],
        "accessors": [vector, vector | {"byteOffset": 12}],
        "bufferViews": [{"buffer": 0, "byteLength": len(rows), "byteStride": 24}],
        "buffers": [{"byteLength": len(rows + faces)}],
    }
    tree["accessors"].append({"componentType": 5123, "type": "SCALAR", "bufferView": 1, "count": mesh.faces.size})
    tree["bufferViews"].append({"buffer": 0, "byteOffset": len(rows), "byteLength": len(faces)})
    (tmp_path / "a.glb").write_bytes(glb(tree, rows + faces))
    baked = ms.Mesh(mesh.vertices * [-1, 1, 1] + shift, mesh.faces[:, ::-1], mesh.vertex_normals * [-1, 1, 1])
    assert_same(ms.ObjectLibrary(tmp_path)["a"], baked)


def test_several_materials_and_face_colours(tmp_path):
    left, right = (trimesh.creation.box([0.04] * 3).apply_translation([x, 0, 0]) for x in (-0.03, 0.03))
    left.visual = trimesh.visual.TextureVisuals(material=trimesh.visual.material.PBRMaterial(baseColorFactor=RED))
    right.visual.face_colors = BLUE
    trimesh.Scene([left, right]).export(tmp_path / "a.glb")
    for thing, expected in (
        (ms.Mesh.from_trimesh(trimesh.Scene([left, right])), [list(RED), list(BLUE)]),
        (ms.ObjectLibrary(tmp_path)["a"], [[229, 96, 96], [96, 96, 229]]),  # The same numbers, read as linear.
    ):
        pixels = look([ms.Placement(thing, (0, 0, -0.1))], light=ms.Light(1, 0))["rgba"][32, [20, 44], :3]
        assert pixels.tolist() == expected


def test_names_that_would_clash_keep_their_suffixes(tmp_path):
    (tmp_path / "scan").mkdir()
    for name in ("a.stl", "a.ply", "b.glb", "._b.glb", "scan/model.gltf"):
        ball().export(tmp_path / name)
    assert ms.ObjectLibrary(tmp_path).folder_names == ["a.ply", "a.stl", "b", "scan"]


def test_habitats_layout(tmp_path):
    asset = tmp_path / "meshes/025_mug/google_16k/textured.glb"
    asset.parent.mkdir(parents=True)
    (tmp_path / "configs").mkdir()
    config = {"render_asset": "../meshes/025_mug/google_16k/textured.glb", "up": [0, 0, 1], "front": [0, 1, 0]}
    (tmp_path / "configs/025_mug.object_config.json").write_text(json.dumps(config))
    asset.write_bytes(edited_glb(ball(), lambda tree: tree.update(extensionsRequired=["GOOGLE_texture_basis"])))
    with pytest.raises(ms.InputError, match="GOOGLE_texture_basis"):
        _ = ms.ObjectLibrary(tmp_path)["mug"].mesh
    asset.with_suffix(".glb.orig").write_bytes(ball(True).apply_translation([0.1, 0.2, 0.3]).export(file_type="glb"))
    turned = ball(True).apply_transform(trimesh.transformations.rotation_matrix(-np.pi / 2, [1, 0, 0]))
    assert_same(ms.ObjectLibrary(tmp_path)["mug"], ms.Mesh.from_trimesh(turned))


def oversized_texture():
    Image.new("1", (20000, 2)).save(image := io.BytesIO(), "png")
    mesh = ball(True)
    mesh.visual.material.image = Image.open(image)
    return mesh.export(file_type="glb")


BAD = {
    "draco.glb": (
        lambda: edited_glb(ball(), lambda t: t.update(extensionsRequired=["KHR_draco_mesh_compression"])),
        "draco",
    ),
    "ktx.glb": (lambda: edited_glb(ball(True), lambda t: t["images"][0].update(mimeType="image/ktx2")), "KTX2"),
    "bare.glb": (
        lambda: edited_glb(ball(True), lambda t: t.update(images=[{"uri": "my%20skin.png"}])),
        "my skin.png, which is missing",
    ),
    "huge.glb": (
        lambda: edited_glb(ball(), lambda t: t["accessors"][0].update(count=10**9)),
        "the limit is 20,000,000",
    ),
    "huge.ply": (lambda: b"ply\nformat ascii 1.0\nelement face 900000000\nend_header\n", "the limit is 20,000,000"),
    "wide.glb": (oversized_texture, "16384"),
    "cut.glb": (lambda: ball().export(file_type="glb")[:-99], "truncated"),
    "cut.stl": (lambda: ball().export(file_type="stl")[:-99], "truncated"),
    "cut.ply": (lambda: ball().export(file_type="ply")[:-99], "truncated"),
    "cut text.ply": (lambda: ball().export(file_type="ply", encoding="ascii")[:-99], "truncated"),
    "empty.gltf": (lambda: b"", "empty"),
    "alone.gltf": (lambda: ball().export(file_type="gltf")["model.gltf"], r"\.bin that it names is missing"),
    "points.ply": (lambda: trimesh.PointCloud(ball().vertices).export(file_type="ply"), "no triangles"),
}


@pytest.mark.parametrize("name", BAD)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, name):
    (tmp_path / name).write_bytes(BAD[name][0]())
    with pytest.raises(ms.InputError, match=f"{name}: .*{BAD[name][1]}"):
        _ = ms.ObjectLibrary(tmp_path)[name.partition(".")[0]].mesh


@pytest.mark.slow
def test_a_million_triangles_load_and_render(tmp_path):
    trimesh.creation.icosphere(8, 0.05).export(tmp_path / "scan.ply")
    scan = ms.ObjectLibrary(tmp_path)["scan"]
    assert len(scan.mesh.faces) > 10**6
    assert look([ms.Placement(scan, (0, 0, -0.1))], ms.Camera((65, 65)))["depth"][32, 32] == pytest.approx(
        0.05, abs=1e-6
    )


def test_one_shape_with_anothers_texture():
    striped, plain = (ms.WorldObject("a", ms.Mesh.from_trimesh(ball(True))) for _ in range(2))
    blue = ms.Mesh(plain.mesh.vertices, plain.mesh.faces, materials=[ms.Material(texture=np.array([[BLUE]], np.uint8))])
    for shape in (striped, LIBRARY["mug"]):
        swapped = shape.with_texture_of(ms.WorldObject("b", blue))
        assert_same(swapped, shape, colours=False)
        assert look([ms.Placement(swapped, (0, 0, -0.2))], light=ms.Light(1, 0))["rgba"][32, 32, :3].tolist() == list(
            BLUE
        )


@pytest.mark.slow
def test_three_glb_files_are_learned_and_recognised_in_two_commands(tmp_path):
    (tmp_path / "scans").mkdir()
    shapes = {
        "ball": ball(True),
        "box": trimesh.creation.box((0.1, 0.05, 0.03)),
        "ring": trimesh.creation.torus(0.04, 0.01),
    }
    for name, mesh in shapes.items():
        mesh.apply_translation([0.3, 0.1, -0.2]).export(tmp_path / f"scans/{name}.glb")  # Scans are seldom centred.
    monty_sim("run", "learn", "--objects", "scans", "--out", "model", cwd=tmp_path)
    assert "Accuracy: 100.0%" in monty_sim("run", "--objects", "scans", "--model", "model", cwd=tmp_path).stdout
