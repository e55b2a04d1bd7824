"""Files as Blender, MeshLab and other tools write them. Most hold a 10 cm square that faces the camera."""

import base64
import io
import json
import struct
import warnings
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import monty_sim as ms
from tests.worlds import look

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

R, G, B, Y = [255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 0]
ORANGE, LINEAR_ORANGE = [200, 100, 32], [0.57758, 0.12744, 0.01444]
SQUARE = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * 0.05
UV = np.array([[0, 1], [1, 1], [1, 0], [0, 0]], float)  # As glTF counts, with v down.
NOISE = np.random.default_rng(0).integers(256, size=(3, 5, 3), dtype=np.uint8)
SIDE = 16


def picture(folder, name="tile", side=SIDE):
    placed = [ms.Placement(ms.ObjectLibrary(folder)[name], (0, 0, -0.05))]
    return look(placed, ms.Camera((side, side)), light=ms.Light(1, 0))["rgba"][..., :3].astype(int)


def assert_shows(folder, expected, name="tile"):
    assert np.abs(picture(folder, name) - expected).max() <= 1


SAMPLES = {  # The colours at the top left, top right, bottom left and bottom right.
    "gltf-sampler-clamp": [G, G, Y, Y],
    "gltf-second-uv-set": [R, G, B, Y],
    "gltf-spec-gloss": [R, G, B, Y],
    "gltf-texture-transform": [R, G, B, Y],
    "habitat-default-up": [R, G, B, Y],
    "obj-dangling-normals": [R] * 4,
    "obj-gso-layout": [R, G, B, Y],
    "obj-map-scale-offset": [G] * 4,
    "obj-meshlab-grey-tint": [R, G, B, Y],
    "obj-no-usemtl": [R, G, B, Y],
    "ply-colours-and-uv": [R] * 4,
    "ply-mixed-polygons-binary": [R] * 4,
    "ply-two-textures": [R, B, R, B],
}


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_show_their_colours(name):
    with pytest.warns(UserWarning, match="normals") if "dangling" in name else nullcontext():
        assert picture(Path(__file__).parents[1] / "scans" / name, side=2).reshape(4, 3).tolist() == SAMPLES[name]


def data_uri(content):
    return "data:application/octet-stream;base64," + base64.b64encode(content).decode()


class Gltf:
    """A square with a material, to be edited and then written."""

    def __init__(self, textured=True):
        Image.fromarray(NOISE).save(png := io.BytesIO(), "png")
        self.tree = {"asset": {"version": "2.0"}, "accessors": [], "bufferViews": [], "buffers": []}
        self.attributes = {"POSITION": self.add(SQUARE), "TEXCOORD_0": self.add(UV)}
        self.primitive = {"attributes": self.attributes, "material": 0, "mode": 6}
        self.info, self.sampler, self.node = {"index": 0}, {}, {"mesh": 0}
        self.pbr = {"baseColorTexture": self.info} if textured else {}
        self.material = {"pbrMetallicRoughness": self.pbr}
        self.tree |= {"scenes": [{"nodes": [0]}], "nodes": [self.node], "meshes": [{"primitives": [self.primitive]}]}
        self.tree |= {"materials": [self.material], "textures": [{"source": 0, "sampler": 0}]}
        self.tree |= {"samplers": [self.sampler], "images": [{"uri": data_uri(png.getvalue())}]}

    def add(self, values, dtype="f4", **fields):
        values, index = np.asarray(values, dtype).reshape(len(values), -1), len(self.tree["accessors"])
        self.tree["buffers"].append({"uri": data_uri(values.tobytes()), "byteLength": values.nbytes})
        self.tree["bufferViews"].append({"buffer": index, "byteLength": values.nbytes})
        kind = {"componentType": {"u1": 5121, "i2": 5122, "u2": 5123, "f4": 5126}[dtype]}
        kind["type"] = f"VEC{values.shape[1]}".replace("VEC1", "SCALAR")
        self.tree["accessors"].append({"bufferView": index, "count": len(values), **kind, **fields})
        return index

    def write(self, folder):
        (folder / "tile.gltf").write_text(json.dumps(self.tree))
        return folder


def sampled(move=lambda u, v: (u, v), wraps=(10497, 10497), nearest=False):
    """NOISE over the square, as OpenGL samples it."""

    def wrapped(index, size, wrap):
        mirrored = np.minimum(index % (2 * size), (-1 - index) % (2 * size))
        return {10497: index % size, 33071: index.clip(0, size - 1), 33648: mirrored}[wrap].astype(int)

    def texel(x, y):
        return NOISE[wrapped(np.floor(y), 3, wraps[1]), wrapped(np.floor(x), 5, wraps[0])]

    u, v = move(*np.meshgrid(*[(np.arange(SIDE) + 0.5) / SIDE] * 2))
    if nearest:
        return texel(u * 5, v * 3)
    x, y = u * 5 - 0.5, v * 3 - 0.5
    across, down = x[..., None] % 1, y[..., None] % 1
    upper, lower = (texel(x, row) * (1 - across) + texel(x + 1, row) * across for row in (y, y + 1))
    return upper * (1 - down) + lower * down


@pytest.mark.parametrize("wraps", [(10497, 33071), (33071, 33648), (33648, 10497)])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1.2, -0.3), (4.5, -1.7)])
def test_wrap_modes(tmp_path, wraps, scale, offset):
    gltf = Gltf()
    gltf.sampler.update(wrapS=wraps[0], wrapT=wraps[1])
    gltf.attributes["TEXCOORD_0"] = gltf.add(UV * scale + offset)
    assert_shows(gltf.write(tmp_path), sampled(lambda u, v: (u * scale + offset, v * scale + offset), wraps))


def test_nearest_magnification(tmp_path):
    gltf = Gltf()
    gltf.sampler["magFilter"] = 9728
    assert_shows(gltf.write(tmp_path), sampled(nearest=True))


def test_a_transform_with_its_own_coordinates(tmp_path):
    gltf = Gltf()
    gltf.attributes |= {"TEXCOORD_0": gltf.add(0 * UV), "TEXCOORD_1": gltf.add(UV * 65535, "u2", normalized=True)}
    transform = {"offset": [0, 1], "rotation": np.pi / 2, "scale": [0.5, 0.25], "texCoord": 1}
    gltf.info["extensions"] = {"KHR_texture_transform": transform}
    gltf.tree["extensionsRequired"] = ["KHR_texture_transform"]
    assert_shows(gltf.write(tmp_path), sampled(lambda u, v: (v / 4, 1 - u / 2)))


@pytest.mark.parametrize("way", ["factor", "floats", "shorts", "both", "emitted"])
def test_linear_colours_show_in_srgb(tmp_path, way):
    gltf, color = Gltf(textured=False), np.power(LINEAR_ORANGE, 0.5 if way == "both" else 1).tolist()
    if way in ("factor", "both"):
        gltf.pbr["baseColorFactor"] = [*color, 1]
    if way in ("floats", "both"):
        gltf.attributes["COLOR_0"] = gltf.add([color] * 4)
    if way == "shorts":
        gltf.attributes["COLOR_0"] = gltf.add(np.array([[*color, 1]] * 4) * 65535, "u2", normalized=True)
    if way == "emitted":
        gltf.pbr["baseColorFactor"], gltf.material["emissiveFactor"] = [0, 0, 0, 1], color
    assert (picture(gltf.write(tmp_path)) == ORANGE).all()


def test_a_factor_tints_a_texture_in_linear_light(tmp_path):
    gltf = Gltf()
    Image.new("RGB", (2, 2), (255, 188, 188)).save(tmp_path / "skin.png")  # 188 is half as bright as 255.
    gltf.tree["images"] = [{"uri": "skin.png"}]
    gltf.pbr["baseColorFactor"] = [*np.multiply(LINEAR_ORANGE, (1, 2, 2)), 1]
    assert_shows(gltf.write(tmp_path), ORANGE)


@pytest.mark.parametrize("way", ["triangles", "strip", "sparse", "quantised", "morphed", "matrix"])
def test_spellings_of_one_gltf(tmp_path, way):
    gltf = Gltf()
    if way == "triangles":
        gltf.primitive.update(mode=4, indices=gltf.add([0, 1, 2, 0, 2, 3], "u1"))
    if way == "strip":
        gltf.primitive.update(mode=5, indices=gltf.add([0, 1, 3, 2], "u2"))
    if way == "sparse":
        indices = {"bufferView": gltf.add([1, 3], "u1"), "componentType": 5121}
        sparse = {"count": 2, "indices": indices, "values": {"bufferView": gltf.add(SQUARE[1::2])}}
        gltf.attributes["POSITION"] = gltf.add(SQUARE * [[1], [0], [1], [0]], sparse=sparse)
    if way == "quantised":
        gltf.attributes["POSITION"] = gltf.add(np.sign(SQUARE) * 32767, "i2", normalized=True)
        gltf.node["scale"], gltf.tree["extensionsRequired"] = [0.05] * 3, ["KHR_mesh_quantization"]
    if way == "morphed":
        gltf.attributes["POSITION"] = gltf.add(SQUARE / 2)
        gltf.primitive["targets"], gltf.node["weights"] = [{"POSITION": 0}], [0.5]
    if way == "matrix":
        gltf.attributes["POSITION"] = gltf.add(SQUARE[:, [1, 0, 2]] * [1, -1, 1] + [0, 0, 1])
        gltf.node["matrix"] = [0, 1, 0, 0, -1, 0, 0, 0, 0, 0, 1, 0, 0, 0, -1, 1]
    assert_shows(gltf.write(tmp_path), sampled())


LEFT_OUT = {
    "alphaMode MASK": lambda g: g.material.update(alphaMode="MASK"),
    "normalTexture": lambda g: g.material.update(normalTexture={"index": 0}),
    "emissiveFactor": lambda g: g.material.update(emissiveFactor=[1, 0, 0]),
    "KHR_materials_transmission": lambda g: g.tree.update(extensionsUsed=["KHR_materials_transmission"]),
    "points and lines": lambda g: g.tree["meshes"][0]["primitives"].append(g.primitive | {"mode": 1}),
    "without TEXCOORD_3": lambda g: g.info.update(texCoord=3),
}
REFUSED = {
    "beyond its edge": lambda g: (g.sampler.update(wrapS=33071), g.attributes.update(TEXCOORD_0=g.add(UV * 1e6))),
    "own ancestor": lambda g: g.node.update(children=[0]),
    r"materials\[-1\]": lambda g: g.primitive.update(material=-1),
    "lacks 5 values": lambda g: g.tree["accessors"][0].update(count=5),
    "out of range": lambda g: g.primitive.update(indices=g.add([0, 1, 4], "u1")),
    "TEXCOORD_0 must have shape": lambda g: g.attributes.update(TEXCOORD_0=g.add(UV[:3])),
    "must be finite": lambda g: g.attributes.update(TEXCOORD_0=g.add(UV * np.nan)),
    "only glTF 2": lambda g: g.tree["asset"].update(version="1.0"),
}


@pytest.mark.parametrize("message", LEFT_OUT | REFUSED)
def test_what_a_gltf_cannot_show_is_named(tmp_path, message):
    (LEFT_OUT | REFUSED)[message](gltf := Gltf())
    expect, kind = (pytest.warns, UserWarning) if message in LEFT_OUT else (pytest.raises, ms.InputError)
    with expect(kind, match=message):
        _ = ms.ObjectLibrary(gltf.write(tmp_path))["tile"].mesh


def write_ply(path, form, comments, **elements):
    """Each element is {property: values}, where a property is written as in the header."""
    codes, order = {"float": "f", "uchar": "B", "int": "i", "ushort": "H"}, ">" if "big" in form else "<"
    header, body = ["ply", f"format {form} 1.0", *(f"comment {comment}" for comment in comments)], b""
    for name, columns in elements.items():
        rows = list(zip(*columns.values(), strict=True))
        header += [f"element {name} {len(rows)}", *(f"property {column}" for column in columns)]
        for row in rows:
            for words, value in zip(map(str.split, columns), row, strict=True):
                numbers, layout = [value], codes[words[-2]]
                if words[0] == "list":
                    numbers, layout = [len(value), *value], codes[words[1]] + layout * len(value)
                text = "".join(f"{number} " for number in numbers).encode()
                body += text if form == "ascii" else struct.pack(order + layout, *numbers)
            body += b"\n" * (form == "ascii")
    path.write_bytes("\n".join([*header, "end_header\n"]).encode() + body)


def columns(kind, names, values):
    return {f"{kind} {name}": column for name, column in zip(names.split(), np.transpose(values), strict=True)}


POINTS = np.vstack([SQUARE, [0, 0.01, 0], [0.01, -0.05, 0]])
POLYGONS = [[2, 4, 0, 3], [0, 5, 4], [5, 1, 2, 4]]  # The first is concave.
VERTEX, FACE = columns("float", "x y z", POINTS), {"list uchar int vertex_indices": POLYGONS}
MAPPED = VERTEX | columns("float", "s t", POINTS[:, :2])
FORMS = ["ascii", "binary_little_endian", "binary_big_endian"]


def write_obj(path, materials, colors=None):
    rows = POINTS if colors is None else np.hstack([POINTS, colors / 255])
    lines = ["mtllib a.mtl", *("v " + " ".join(map(str, row)) for row in rows)]
    lines += [f"vt {u} {v}" for u, v in POINTS[:, :2] * 10 + 0.5]
    for index, polygon in enumerate(POLYGONS):
        lines += [f"usemtl m{index}", "f " + " ".join(f"{corner + 1}/{corner + 1}" for corner in polygon)]
    path.write_text("\n".join(lines))
    path.with_name("a.mtl").write_text("".join(f"newmtl m{index}\n{each}\n" for index, each in enumerate(materials)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("paint", ["vertex colours", "face colours", "vertex uv", "corner uv"])
def test_a_scan_is_the_same_as_obj_and_as_ply(tmp_path, form, paint):
    Image.fromarray(NOISE).save(tmp_path / "a skin.png")
    Image.fromarray(255 - NOISE).save(tmp_path / "b.png")
    uv, colors = POINTS[:, :2] * 10 + 0.5, np.full((6, 3), 192)
    vertex, face, comments, materials = VERTEX, FACE, [], ["Kd 0.75 0.75 0.75"] * 3
    if paint == "vertex colours":
        colors = NOISE.reshape(-1, 3)[:6]
    if paint == "face colours":
        face = face | columns("uchar", "red green blue", NOISE[:, 0])
        materials = ["Kd {} {} {}".format(*color / 255) for color in NOISE[:, 0]]
    if paint == "vertex uv":
        vertex, comments = vertex | columns("float", "texture_u texture_v", uv), ["TextureFile a skin.png"]
        materials = ["Kd 0.75 0.75 0.75\nmap_Kd a skin.png"] * 3
    if paint == "corner uv":
        texcoord = [uv[POLYGONS[0]].ravel(), [], uv[POLYGONS[2]].ravel()]
        face = face | {"list ushort float texcoord": texcoord, "int texnumber": [1, -1, 0]}
        comments, materials = ["TextureFile a skin.png", "TextureFile b.png"], ["map_Kd b.png", "", "map_Kd a skin.png"]
    write_ply(tmp_path / "a.ply", form, comments, vertex=vertex | columns("uchar", "red green blue", colors), face=face)
    write_obj(tmp_path / "b.obj", materials, colors)
    expected = picture(tmp_path, "b")
    assert len(np.unique(expected.reshape(-1, 3), axis=0)) >= 3
    assert_shows(tmp_path, sampled() if paint == "vertex uv" else expected, "a")
    assert_shows(tmp_path, expected, "a")


@pytest.mark.parametrize(("kind", "full"), [("uchar", 255), ("ushort", 65535), ("float", 1), ("float", 255)])
def test_ply_strips_and_colour_types(tmp_path, kind, full):
    colors = (np.array([ORANGE] * 4) * full / 255).astype(float if kind == "float" else int)
    vertex = columns("float", "x y z", SQUARE) | columns(kind, "red green blue", colors)
    strips = {"list int int vertex_indices": [[0, 1, 2, -1, 2, 3, 0]]}
    write_ply(tmp_path / "tile.ply", FORMS[1], [], vertex=vertex, tristrips=strips)
    assert_shows(tmp_path, ORANGE)


@pytest.mark.parametrize(
    ("comments", "elements", "message"),
    [
        (["TextureFile a.png"], {}, "a.png on faces without texture coordinates"),
        (
            ["TextureFile a.png"],
            {"vertex": MAPPED | columns("uchar", "r g b", [ORANGE] * 6)},
            "a.png, which is missing",
        ),
        ([], {"vertex": VERTEX | {"uchar alpha": [9] * 6}}, "transparency"),
        ([], {"edge": {"int vertex1": [0], "int vertex2": [1]}}, "edge element"),
        ([], {"face": {"list uchar int vertex_index": [[0, 1], [0, 1, 2]]}}, "fewer than three corners"),
    ],
)
def test_what_a_ply_cannot_show_is_named(tmp_path, comments, elements, message):
    write_ply(tmp_path / "tile.ply", "ascii", comments, **{"vertex": VERTEX, "face": FACE} | elements)
    with pytest.warns(UserWarning, match=message):
        _ = ms.ObjectLibrary(tmp_path)["tile"].mesh


@pytest.mark.parametrize(("name", "message"), [("b.png", "b.png, which is missing"), ("a.png", "texture number 1")])
def test_a_ply_without_its_texture_is_refused(tmp_path, name, message):
    Image.fromarray(NOISE).save(tmp_path / "a.png")
    face = FACE | {"int texnumber": [0, 1, 0]}
    write_ply(tmp_path / "tile.ply", "ascii", [f"TextureFile {name}"], vertex=MAPPED, face=face)
    with pytest.raises(ms.InputError, match=message):
        _ = ms.ObjectLibrary(tmp_path)["tile"].mesh


@pytest.mark.parametrize(("corner", "message"), [(3.5, "3.5"), ("x", "not a number"), (-1, "index -1"), (6, "index 6")])
def test_a_wrong_ply_index_is_refused(tmp_path, corner, message):
    write_ply(tmp_path / "a.ply", "ascii", [], vertex=VERTEX, face={"list uchar int vertex_indices": [[0, 1, corner]]})
    with pytest.raises(ms.InputError, match=message):
        _ = ms.ObjectLibrary(tmp_path)["a"].mesh


def test_blenders_material_colours_are_linear(tmp_path):
    write_obj(tmp_path / "tile.obj", ["Kd {} {} {}\nKe 0.0 0.0 0.0\nd 1.000000".format(*LINEAR_ORANGE)] * 3)
    (tmp_path / "a.mtl").write_text("# Blender 4.2.0 MTL File: 'None'\n" + (tmp_path / "a.mtl").read_text())
    assert_shows(tmp_path, ORANGE)


def test_an_obj_texture_may_be_moved_and_clamped(tmp_path):
    Image.fromarray(NOISE).save(tmp_path / "skin.png")
    write_obj(tmp_path / "tile.obj", ["map_Kd -imfchan l -o -0.5 2.5e-1 -s 2 -clamp on skin.png"] * 3)
    assert_shows(tmp_path, sampled(lambda u, v: (2 * u - 0.5, v - 0.25), (33071, 33071)))


@pytest.mark.parametrize(("statement", "message"), [("d 0.5", "transparency"), ("map_Bump -bm 1 b.png", "map_bump")])
def test_what_an_obj_cannot_show_is_named(tmp_path, statement, message):
    write_obj(tmp_path / "tile.obj", [f"Kd 1 0 0\n{statement}"] * 3)
    with pytest.warns(UserWarning, match=message):
        assert_shows(tmp_path, R)


@pytest.mark.parametrize("name", ["ply-two-textures/tile.ply", "gltf-sampler-clamp/tile.gltf"])
def test_a_damaged_file_loads_or_is_refused_in_one_line(tmp_path, monkeypatch, name):
    monkeypatch.setenv("MONTY_SIM_CACHE", str(tmp_path / "cache"))
    whole, rng, refusals = (Path(__file__).parents[1] / "scans" / name).read_bytes(), np.random.default_rng(0), []
    for place in rng.integers(len(whole), size=60):
        (tmp_path / Path(name).name).write_bytes(whole[:place] + b"9" + whole[place + 1 :])
        try:
            with warnings.catch_warnings(action="ignore"):
                _ = ms.ObjectLibrary(tmp_path)["tile"].mesh
        except ms.InputError as error:
            refusals.append(str(error))
    assert refusals and not any("\n" in refusal for refusal in refusals)
