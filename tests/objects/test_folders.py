import json
import pickle
import shutil
import sys

import numpy as np
import pytest
import trimesh
from PIL import Image

from monty_sim.errors import InputError
from monty_sim.objects import BUILT_IN, ObjectLibrary, files
from monty_sim.objects.download import default_folders
from monty_sim.objects.symmetry import symmetries

CORNERS = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\n"
FACES = [(1, 3, 2), (1, 2, 4), (1, 4, 3), (2, 3, 4)]
PIXELS = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)


def faces(offset=0, suffix=""):
    return "".join("f " + " ".join(f"{index + offset}{suffix}" for index in face) + "\n" for face in FACES)


TETRAHEDRON = CORNERS + faces()
TEXTURED = "mtllib a.mtl\nusemtl skin\nvt 0.25 0.75\n" + CORNERS + faces(suffix="/1")
deletes_mapped_files = pytest.mark.skipif(sys.platform == "win32", reason="Windows locks the textures that are mapped")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MONTY_SIM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "objects"


@pytest.fixture
def write(folder):
    def write(obj, files=(), name="thing"):
        for file, content in {"textured.obj": obj, **dict(files)}.items():
            path = folder / name / file
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, np.ndarray):
                Image.fromarray(content).save(path)
            elif content is not None:
                path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return ObjectLibrary(folder)[name]

    return write


def albedos(mesh):
    return np.array([material.color for material in mesh.materials])[mesh.face_materials]


def test_metadata_moves_vertices_and_normals(write):
    obj = "v 2 2 3\nv 1 3 3\nv 1 2 4\nvn 1 1 1\nf 1//1 2//1 3//1\n"
    metadata = {"refpos": [1, 2, 3], "refquat": [0.5**0.5, 0, 0, 0.5**0.5], "scale": [2, 3, 4]}
    mesh = write(obj, {"metadata.json": metadata}).mesh
    np.testing.assert_allclose(mesh.vertices[:3], [[0, -3, 0], [2, 0, 0], [0, 0, 4]], atol=1e-6)
    np.testing.assert_allclose(mesh.normals[0], np.array([6, -4, 3]) / 61**0.5, atol=1e-6)


@pytest.mark.parametrize("scale", [3, [3, 3, 3]])
def test_a_placement_multiplies_the_metadata_scale(write, scale):
    thing = write(TETRAHEDRON, {"metadata.json": {"scale": scale}})
    for factor in (2, 1):
        mesh, rest = thing.at_scale((factor,) * 3)
        assert (mesh.bounds[1] * rest).tolist() == [3 * factor] * 3


def test_a_mirrored_object_faces_outwards(write):
    mesh = write(TETRAHEDRON, {"metadata.json": {"scale": [-1, 1, 1]}}).mesh
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).volume == pytest.approx(1 / 6)


def test_blocks_materials_and_negative_indices(write):
    mtl = {"a.mtl": "newmtl Material #1\nKd 1 0 0\nnewmtl Material #2\nKd 0 0 1\n", "metadata.json": {"scale": 1}}
    far = "v 5 0 0\nv 6 0 0\nv 5 1 0\nv 5 0 1\n"
    template = "mtllib a.mtl\no a\n{}usemtl Material #1\n{}o b\n{}usemtl Material #2\n{}"
    absolute = write(template.format(CORNERS, faces(), far, faces(4)), mtl).mesh
    relative = write(template.format(CORNERS, faces(-5), far, faces(-5)), mtl).mesh
    assert relative.digest == absolute.digest
    assert albedos(absolute).tolist() == [[1, 0, 0]] * 4 + [[0, 0, 1]] * 4
    assert (absolute.vertices[absolute.faces][..., 0].min(axis=1) >= 5).tolist() == [False] * 4 + [True] * 4


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TETRAHEDRON.replace("\n", "\r\n"),
        TETRAHEDRON.replace(" ", " \t").replace("\n", "  # note\n  ").strip(),
        TETRAHEDRON.replace("f 2 3", "g side\nl 1 2\nf 2 \\\n3"),
        TETRAHEDRON.replace("v 1 0 0", "v 1e0 +0 .0 1"),
        CORNERS + faces(suffix="//"),
        "vn 0 0 0\nvn nan nan nan\n" + CORNERS + faces(suffix="//2"),
    ],
)
def test_spellings_of_one_mesh(write, text):
    assert write(text).mesh.digest == write(TETRAHEDRON).mesh.digest


@pytest.mark.parametrize("start", range(8))
def test_a_concave_polygon_keeps_its_outline(write, start):
    outline = np.roll([(0, 0), (3, 0), (3, 2), (2, 2), (2, 1), (1, 1), (1, 2), (0, 2)], start, axis=0)
    mesh = write("".join(f"v {x} 0 {z}\n" for x, z in outline) + "f 1 2 3 4 5 6 7 8").mesh
    assert trimesh.triangles.area(mesh.vertices[mesh.faces]).sum() == pytest.approx(2 * 5)  # Front and back.


@pytest.mark.parametrize("full", [1, 255])
def test_vertex_colours(write, full):
    mesh = write(CORNERS.replace("\n", f" {full} 0 {full / 2}\n") + faces()).mesh
    assert (mesh.colors * albedos(mesh)[0] == (1, 0, 0.5)).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "files",
    [
        {"texture_map.png": PIXELS},
        {"texture_map.png": PIXELS, "a.mtl": "newmtl skin\nKd 0.4 0.4 0.4"},
        {"my skin.png": PIXELS, "a.mtl": "\ufeffnewmtl skin \r\nKd 0 0 0\r\nmap_Kd my skin.png  \r\n"},
        {"maps/b.png": PIXELS, "a.mtl": "newmtl skin\n\tmap_Kd -s 1 1 1 -clamp off maps\\b.png"},
        {"b.png": np.dstack([PIXELS, PIXELS[..., 0]]), "a.mtl": "newmtl skin\nmap_Kd C:\\art\\b.png"},
    ],
)
def test_textures_are_found_and_shown_alone(write, files):
    mesh = write(TEXTURED, files).mesh
    (material,) = mesh.materials
    np.testing.assert_array_equal(material.texture, PIXELS)
    assert material.color == (1, 1, 1)
    assert (mesh.uv == (0.25, 0.75)).all()


def test_painted_vertices_serve_for_a_missing_texture_with_a_warning_until_it_is_there(write):
    painted = TEXTURED.replace(CORNERS, CORNERS.replace("\n", " 0 1 0\n"))
    for _ in range(2):
        with pytest.warns(UserWarning, match="b.png, which is missing"):
            mesh = write(painted, {"a.mtl": "newmtl skin\nKd 1 0 0\nmap_Kd b.png"}).mesh
        assert (mesh.colors * albedos(mesh)[0] == (0, 1, 0)).all()
    np.testing.assert_array_equal(write(TEXTURED, {"b.png": PIXELS}).mesh.materials[0].texture, PIXELS)


def test_another_tools_metadata_key_warns(write):
    with pytest.warns(UserWarning, match="'license'"):
        assert write(TETRAHEDRON, {"metadata.json": {"license": 2}}).mesh.bounds.max() == 1


@pytest.mark.parametrize(
    ("obj", "files", "message"),
    [
        (None, {"metadata.json": {}}, "the file is missing"),
        ("", {}, "empty"),
        (CORNERS, {}, "empty"),
        (CORNERS + "f 1 2 5", {}, "vertex index 5, which is out of range"),
        (CORNERS + "f 0 1 2", {}, "vertex index 0"),
        (CORNERS + "f -5 1 2", {}, "vertex index -5"),
        (CORNERS + "f 1 2 " + "9" * 30, {}, "out of range"),
        (CORNERS + "f 1/1 2/1 3/1", {}, "texture coordinate index 1"),
        (CORNERS + "f 1 2", {}, "fewer than three corners"),
        (CORNERS + "f 1 2 3.5", {}, "not a number"),
        (CORNERS + "f / / /", {}, "not a number"),
        ("v 1 2\n" + TETRAHEDRON, {}, "too few numbers"),
        ("v 1,5 2 é\n" + TETRAHEDRON, {}, "not a number"),
        (TETRAHEDRON.replace("v 1", "v nan"), {}, "vertex 2 holds NaN"),
        (TETRAHEDRON, {"metadata.json": "{"}, "not valid JSON"),
        (TETRAHEDRON, {"metadata.json": [1]}, "JSON object"),
        (TETRAHEDRON, {"metadata.json": {"refpos": [1, 2]}}, "refpos"),
        (TETRAHEDRON, {"metadata.json": {"refquat": [0, 0, 0, 0]}}, "zero quaternion"),
        (TETRAHEDRON, {"metadata.json": {"scale": 0}}, "must not be zero"),
        (TETRAHEDRON, {"metadata.json": {"scael": 2}}, "'scael'; did you mean 'scale'"),
        (TETRAHEDRON, {"metadata.json": {"RefPos": [0, 0, 1]}}, "did you mean 'refpos'"),
        (TEXTURED, {}, "material file a.mtl, which is missing"),
        (TEXTURED, {"a.mtl": "newmtl skin\nKd 0 1 0\nmap_Kd b.png"}, "texture b.png, which is missing"),
        (TEXTURED, {"a.mtl": "newmtl skin\nKd red"}, "not a colour"),
        (TEXTURED, {"texture_map.png": "text"}, "texture_map.png is damaged"),
        (TEXTURED, {"texture_map.png": np.zeros((1, 16385), np.uint8)}, "16384"),
    ],
)
def test_a_broken_object_says_why_and_spoils_no_other(write, folder, obj, files, message):
    write(obj, files)
    write(TETRAHEDRON, name="sound")
    library = ObjectLibrary(folder)
    for thing in (library["thing"], pickle.loads(pickle.dumps(library["thing"]))):
        with pytest.raises(InputError, match=message) as error:
            thing.at_scale((1, 1, 1))
        assert "thing" in str(error.value) and "\n" not in str(error.value)
    assert len(library["sound"].mesh.faces) == 4


def test_names(write, folder, monkeypatch):
    write(TETRAHEDRON, name="mug")
    write(TETRAHEDRON, name="anvil")
    (folder / "notes").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder.parent))
    library = ObjectLibrary("~/objects")
    assert library.folder_names == ["anvil", "mug"]
    assert set(library) >= {"anvil", "sphere", *BUILT_IN}
    assert len(library["mug"].mesh.faces) == 4
    assert library.get("anvi") is None
    with pytest.raises(InputError, match="unknown object 'anvi'; did you mean 'anvil'"):
        library["anvi"]
    with pytest.raises(InputError, match="holds no objects"):
        ObjectLibrary(folder / "notes")
    with pytest.raises(InputError, match="no object folder"):
        ObjectLibrary(folder / "absent")


@deletes_mapped_files
def test_a_pickled_object_needs_no_files(write, tmp_path):
    thing = write(TEXTURED, {"texture_map.png": PIXELS})
    data = pickle.dumps(thing)
    shutil.rmtree(tmp_path)
    copy = pickle.loads(data)
    assert (copy.name, copy.mesh.digest) == ("thing", thing.mesh.digest)
    np.testing.assert_array_equal(copy.mesh.materials[0].texture, PIXELS)


def test_a_warm_load_parses_nothing_and_maps_the_texture(write, monkeypatch):
    cold = write(TEXTURED, {"texture_map.png": PIXELS}).mesh
    monkeypatch.delattr(files, "parse_obj")
    warm = write(TEXTURED).mesh
    assert warm.digest == cold.digest == type(warm).digest.func(warm)
    assert all(isinstance(mesh.materials[0].texture, np.memmap) for mesh in (cold, warm))


def test_the_cache_notices_every_file(write):
    changes = [
        {"texture_map.png": PIXELS},
        {"texture_map.png": PIXELS + 1},
        {"metadata.json": {"scale": 2}},
        {"a.mtl": "newmtl skin\nmap_Kd b.png", "b.png": PIXELS + 2},
        {"textured.obj": TEXTURED.replace("v 1", "v 2")},
    ]
    assert len({write(TEXTURED, files).mesh.digest for files in changes}) == len(changes)


DAMAGE = {
    "emptied": lambda whole: b"",
    "cut": lambda whole: whole[:-5],
    "half zeroed": lambda whole: whole[: len(whole) // 2].ljust(len(whole), b"\0"),
    "altered": lambda whole: whole.replace(b"\1\2\3", b"\3\2\1").replace(np.float32(0.75).tobytes(), bytes(4)),
}


@pytest.mark.parametrize("pattern", ["*.npz", "*.npy"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_mended(write, cache, pattern, damage):
    texture = np.tile(PIXELS + 1, (8, 8, 1))
    digest = write(TEXTURED, {"texture_map.png": texture}).mesh.digest
    (path,) = cache.rglob(pattern)
    path.write_bytes(damaged := DAMAGE[damage](path.read_bytes()))
    mesh = write(TEXTURED).mesh
    assert type(mesh).digest.func(mesh) == digest
    assert path.read_bytes() != damaged


def test_damaged_symmetries_are_found_again(write, cache):
    expected = symmetries(write(TETRAHEDRON).mesh)
    assert len(expected) == 3
    (path,) = (cache / "symmetries").iterdir()
    whole = path.read_bytes()
    for damaged in (DAMAGE["half zeroed"](whole), whole.replace(expected[2].tobytes(), bytes(72))):
        assert damaged != whole
        path.write_bytes(damaged)
        np.testing.assert_array_equal(symmetries(write(TETRAHEDRON).mesh), expected)


def test_montys_data_folder_is_found_for_either_simulator(tmp_path, monkeypatch):
    monkeypatch.setenv("MONTY_DATA", str(tmp_path))
    habitat, mujoco = (tmp_path / name / "objects/ycb" for name in ("habitat", "mujoco"))
    (habitat / "configs").mkdir(parents=True)
    (mujoco / "mug").mkdir(parents=True)
    assert default_folders() == []
    (habitat / "configs/025_mug.object_config.json").write_text('{"render_asset": "../mug.obj"}')
    (habitat / "mug.obj").write_text(TETRAHEDRON)
    assert len(ObjectLibrary(*default_folders())["mug"].mesh.faces) == 4
    (mujoco / "mug/textured.obj").write_text(TETRAHEDRON)
    assert default_folders() == [mujoco]


def test_an_unwritable_cache_is_done_without(write, cache):
    cache.write_text("a file where the folder should be")
    mesh = write(TEXTURED, {"texture_map.png": PIXELS}).mesh
    np.testing.assert_array_equal(mesh.materials[0].texture, PIXELS)


@pytest.mark.slow
@deletes_mapped_files
def test_scans_keep_the_faces_of_their_files(shared, cache):
    library = ObjectLibrary(shared / "ycb")
    assert len(library.folder_names) == 78
    for name in library.folder_names:
        lines = (shared / "ycb" / name / "textured.obj").read_text().replace("/", " ").splitlines()
        points = np.loadtxt([line for line in lines if line.startswith("v ")], usecols=(1, 2, 3))
        corners = np.loadtxt([line for line in lines if line.startswith("f ")], int, usecols=(1, 4, 7)) - 1
        x, y, z = (points - json.loads((shared / "ycb" / name / "metadata.json").read_text())["refpos"]).T
        mesh = library[name].mesh
        expected = np.stack([x, z, -y], axis=1)[corners]
        np.testing.assert_allclose(mesh.vertices[mesh.faces], expected, atol=2e-8, rtol=0, err_msg=name)
        assert mesh.materials[0].texture.shape == (1024, 1024, 3)
    shutil.rmtree(cache)
