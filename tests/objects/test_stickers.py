import numpy as np
import pytest
import trimesh
from PIL import Image

import monty_sim as ms
from monty_sim import sticker_sets
from monty_sim.objects.shapes.compositional import SLOTS, stickers_of

LIBRARY = ms.ObjectLibrary()
RED, BLUE = (255, 0, 0, 255), (0, 0, 255, 255)
QUARTERS = np.array([[RED, BLUE], [(0, 0, 0, 0), (0, 255, 0, 128)]], np.uint8).repeat(64, 0).repeat(64, 1)
SIX = sticker_sets.SIX_STICKERS[0]


def seen(thing, rotation=(1, 0, 0, 0)):
    """Unlit colours and depths from far away, at a millimetre a pixel."""
    scene = ms.Scene([ms.Placement(thing, (0, 0, -2), rotation)], ms.Light(ambient=1, diffuse=0))
    world = ms.Environment(["eye"], scene, views={"eye": ms.Camera((128, 128), 2 / 0.064)})
    images = ms.Batch([world]).render("eye")
    return images["rgba"][0, ..., :3].astype(int), images["depth"][0]


@pytest.mark.parametrize("name", ["001_cube", "016_sphere", "mug", "potted_meat_can"])
def test_a_sticker_is_blended_over_the_colours_and_keeps_the_shape(name):
    (before, depth), (after, new_depth) = seen(LIBRARY[name]), seen(LIBRARY[name].with_sticker(QUARTERS, 0.03))
    np.testing.assert_allclose(new_depth, depth, atol=1e-4)
    assert after[57, 57].tolist() == [255, 0, 0]
    assert after[57, 71].tolist() == [0, 0, 255]
    np.testing.assert_allclose(after[66:76, 52:62], before[66:76, 52:62], atol=8)
    np.testing.assert_allclose(after[71, 71], (before[71, 71] + (0, 255, 0)) / 2, atol=5)
    after[47:81, 47:81] = before[47:81, 47:81]
    assert np.abs(after - before).max() <= 2


def test_side_offset_and_turn(tmp_path):
    Image.fromarray(QUARTERS).save(tmp_path / "label.png")
    cube = LIBRARY["001_cube"].with_sticker(tmp_path / "label.png", 0.02, offset=(0.02, 0.03), side=(0, 0, -2), turn=90)
    back = seen(cube, (0, 0, 1, 0))[0]
    assert [back[38, 79].tolist(), back[28, 79].tolist()] == [[255, 0, 0], [0, 0, 255]]
    assert np.abs(seen(cube)[0] - seen(LIBRARY["001_cube"])[0]).max() <= 2


def test_a_sticker_stays_off_the_faces_behind():
    mesh = LIBRARY["024_mug_tbp_horz"].mesh
    assert mesh.vertices[mesh.faces[mesh.face_materials == 1], 2].min() > 0.025


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"image": "absent.png"}, "cannot read"),
        ({"image": __file__}, "not an image"),
        ({"image": np.zeros((4, 4, 4))}, "uint8"),
        ({"width": 0}, "positive width"),
        ({"width": "wide"}, "width"),
        ({"turn": float("nan")}, "turn"),
        ({"side": (0, 0, 0)}, "side"),
        ({"offset": (1, 2, 3)}, "offset"),
        ({"offset": (1, 0)}, "misses"),
    ],
)
def test_bad_stickers(changes, cause):
    with pytest.raises(ms.InputError, match=cause):
        LIBRARY["001_cube"].with_sticker(**{"image": QUARTERS, "width": 0.02} | changes)


@pytest.mark.slow
def test_the_sets_are_found_by_name_but_not_listed():
    assert [len(each) for each in (sticker_sets.SMALL, sticker_sets.LARGE_TESTED)] == [19, 119]
    assert all(name in LIBRARY for name in sticker_sets.WITH_STICKERS)
    assert not sticker_sets.WITH_STICKERS & set(LIBRARY)
    for typed, hint in (("002_cube_tpb", "002_cube_tbp"), ("cube", "cubeSolid")):
        with pytest.raises(ms.InputError, match=hint):
            LIBRARY[typed]
    assert len({LIBRARY[name].mesh.digest for name in sticker_sets.SMALL + sticker_sets.LONE_STICKERS}) == 26


def test_twins_have_the_same_stickers_a_little_apart():
    for name, twin in sticker_sets.RANDOM_LOCS.items():
        own, moved = stickers_of(name), stickers_of(twin)
        assert [(id(each.image), each.turn) for each in own] == [(id(each.image), each.turn) for each in moved]
        moves = np.linalg.norm([each.offset for each in moved] - np.tile(SLOTS, (2, 1)), axis=1)
        assert 0.002 <= moves.min() <= moves.max() <= 0.006
    experiment = ms.MontyObjectRecognitionExperiment(objects=[SIX], textures={SIX: f"{SIX}_random_locs"})
    assert experiment.objects[SIX].mesh is LIBRARY[f"{SIX}_random_locs"].mesh


def test_montys_own_meshes_win_and_the_rest_are_named(tmp_path, monkeypatch):
    (folder := tmp_path / "mujoco" / "objects" / "compositional_objects").mkdir(parents=True)
    trimesh.creation.box([0.05] * 3).export(folder / "001_cube.stl")
    monkeypatch.setenv("MONTY_DATA", str(tmp_path))
    results = ms.run("data_collection", objects=["001_cube", SIX], collection={"steps": 1})
    assert (results.summary["stand_ins"], results.summary["failed_episodes"]) == ([SIX], 0)
