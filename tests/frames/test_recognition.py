"""`ms.recognise`, and the skins that it reads."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_sim.frames.own_features import OwnFeatures
from monty_sim.memory.photographing import photographed
from monty_sim.memory.store import model_digest
from tests.kernels.test_frames import K, ball, ball_graph, with_skin

NAMES = ["mug", "bowl", "potted_meat_can", "mustard_bottle", "banana"]
SEEDS = range(1000, 1004)  # The weights were fitted to lower ones, and to other objects.


@pytest.fixture(scope="module")
def memory(tmp_path_factory):
    ms.run("learn", objects=NAMES, out=(out := tmp_path_factory.mktemp("model")))
    return ms.Memory.load(out)


@pytest.fixture(scope="module")
def tables():
    """Frames with walls and unknown objects, and the instances that show well."""
    rendered = [ms.tabletop(NAMES, 4, seed, unknown=2) for seed in SEEDS]
    return [(frame, [each for each in truth if each.visible > 0.6], truth) for frame, truth in rendered]


def is_right(found, true):
    """By ADD-S, since a bowl, or a mug with its handle hidden, may be turned any way."""
    if found.object != true.object:
        return False
    vertices = ms.ObjectLibrary()[true.object].mesh.vertices
    placed = (vertices[::10] @ true.rotation.T + true.position - found.position) @ found.rotation
    return KDTree(vertices).query(placed)[0].mean() < 0.01


def shares(memory, tables, masked=lambda true: true.mask, seen=lambda frame: frame):
    """Of the instances: those named and placed rightly, and those named wrongly."""
    pairs = [
        pair
        for frame, shown, _ in tables
        for pair in zip(ms.recognise(seen(frame), memory, list(map(masked, shown))), shown, strict=True)
    ]
    assert len(pairs) >= 10
    return np.mean([is_right(*pair) for pair in pairs]), np.mean([a.object not in (None, b.object) for a, b in pairs])


def box_of(true):
    ((rows, columns),) = ndimage.find_objects(true.mask.view(np.uint8))
    return columns.start, rows.start, columns.stop, rows.stop


@pytest.mark.parametrize(
    "masked",
    [
        lambda true: true.mask,
        box_of,
        lambda true: ndimage.maximum_filter(true.mask, 17),
        lambda true: true.mask & (np.indices(true.mask.shape).sum(axis=0) % 30 > 9),
    ],
    ids=["true", "box", "wide", "holed"],
)
def test_a_mask_is_where_to_look(memory, tables, masked):
    right, wrong = shares(memory, tables, masked)
    assert right >= 0.9 and not wrong


@pytest.mark.slow
def test_grey_images_meshes_without_colour_and_models_without_skins_serve(memory, tables):
    def grey(frame):
        return ms.Frame(
            frame.depth, (frame.rgb @ [[0.299], [0.587], [0.114]]).repeat(3, 2).astype(np.uint8), frame.intrinsics
        )

    meshes = {name: ms.ObjectLibrary()[name].mesh for name in NAMES}
    bare = {name: with_skin(ms.WorldObject(name, ms.Mesh(mesh.vertices, mesh.faces))) for name, mesh in meshes.items()}
    earlier = {name: replace(graph, skin=None) for name, graph in memory.items()}
    for right, wrong in (shares(memory, tables, seen=grey), shares(bare, tables), shares(earlier, tables)):
        assert right >= 0.75 and not wrong


@pytest.mark.slow
def test_a_search_finds_what_is_known_and_nothing_else(memory, tables):
    found = missed = 0
    for frame, shown, truth in tables:
        answers = ms.recognise(frame, memory)
        assert all(any(is_right(each, true) for true in truth) for each in answers)
        assert [each.evidence for each in answers] == sorted((each.evidence for each in answers), reverse=True)
        for true in shown:
            masks = [each.mask for each in answers if is_right(each, true)]
            assert all((mask & true.mask).sum() > 0.5 * (mask | true.mask).sum() for mask in masks)
            found, missed = found + len(masks), missed + (not masks)
    assert found and found >= 9 * missed


@pytest.mark.slow
def test_what_is_not_in_memory_and_the_background_have_no_name(memory, tables):
    for frame, shown, truth in tables:
        for true in shown:
            others = {name: graph for name, graph in memory.items() if name != true.object}
            assert ms.recognise(frame, others, [true.mask])[0].object is None
        squares = [(x, y, x + 70, y + 70) for x in (10, 200, 380, 560) for y in (10, 400)]
        free = [box for box in squares if not any(t.mask[box[1] : box[3], box[0] : box[2]].any() for t in truth)]
        assert {each.object for each in ms.recognise(frame, memory, free)} == {None}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_mug_whose_handle_shows_is_the_right_way_round_with_no_table_and_a_far_wall(memory, seed):
    turn, thing = Rotation.from_euler("yxz", [180 * seed + 15, 25, 100 * seed], degrees=True), ms.ObjectLibrary()["mug"]
    scene = ms.Scene([ms.Placement(thing, (0.05, 0, -0.6), turn.as_quat(scalar_first=True))])
    world = ms.Environment(["eye"], scene, views={"eye": ms.Camera((240, 320), zoom=2.5)})
    seen = world.step()[0][world.agent_id]["eye"]
    mask, camera = seen["depth"] > 0, [[400, 0, 159.5], [0, 400, 119.5], [0, 0, 1]]
    frame = ms.Frame(np.where(mask, seen["depth"], 3.0), seen["rgba"], camera)
    for (found,) in (ms.recognise(frame, memory), ms.recognise(frame, memory, [mask])):
        error = Rotation.from_matrix(found.rotation).inv() * Rotation.from_euler("x", 180, degrees=True) * turn
        assert found.object == "mug" and np.degrees(error.magnitude()) < 10


def test_size_tells_balls_apart_and_what_fits_nothing_has_no_name(memory):
    centre = np.array([0.02, 0, 0.5])
    frame, mask = ball(centre, 0.05)
    (found,) = ms.recognise(frame, {f"{size}": ball_graph(size / 1000) for size in (40, 50, 60)}, [mask])
    assert found.object == "50" and np.abs(found.position - centre).max() < 0.002
    (found,) = ms.recognise(frame, {"banana": memory["banana"]}, [mask])
    assert (found.object, found.rotation, found.position) == (None, None, None)
    assert ms.recognise(ms.Frame(frame.depth * ~mask, frame.rgb, K), memory, [mask])[0].object is None


@pytest.mark.slow
@pytest.mark.parametrize(("radius", "distance"), [(0.02, 0.25), (0.3, 2.5)])
def test_small_and_large_objects_are_found(radius, distance):
    centre = np.array([0.02, 0, distance])
    (found,) = ms.recognise(ball(centre, radius)[0], {f"{k}": ball_graph(k * radius) for k in (0.7, 1, 1.4)})
    assert found.object == "1" and np.linalg.norm(found.position - centre) < 0.05 * radius


def test_an_answer_does_not_depend_on_the_other_masks_or_on_earlier_frames(memory, tables):
    frame, shown, _ = tables[0]
    together = ms.recognise(frame, memory, [true.mask for true in shown])
    (alone,) = ms.recognise(frame, memory, [shown[-1].mask])
    assert alone.evidence == together[-1].evidence and (alone.rotation == together[-1].rotation).all()


def test_a_skin_covers_its_mesh_in_the_meshs_own_frame():
    mesh = ms.ObjectLibrary()["mustard_bottle"].mesh
    moved = ms.WorldObject("moved", ms.Mesh(mesh.vertices + np.float32([1, 0, 2]), mesh.faces))
    skin, vertices = photographed(moved, (2.0, 2.0, 2.0)), 2 * moved.mesh.vertices
    assert np.quantile(KDTree(skin.location).query(vertices)[0], 0.95) < 0.006
    np.testing.assert_allclose(np.ptp(skin.location, axis=0), np.ptp(vertices, axis=0), atol=0.004)
    assert (np.vecdot(skin.normal, skin.location - vertices.mean(axis=0)) > 0).mean() > 0.97 and not np.ptp(skin.rgb)


def test_a_skin_is_stored_with_its_graph_and_is_no_part_of_matching(memory, tmp_path):
    mixed = ms.Memory({"bowl": replace(memory["bowl"], skin=None), "mug": memory["mug"], "banana": memory["banana"]})
    mixed.save(tmp_path)
    loaded = ms.Memory.load(tmp_path)
    assert loaded["bowl"].skin is None
    for name in ("mug", "banana"):
        assert all((vars(loaded[name].skin)[key] == array).all() for key, array in vars(memory[name].skin).items())
    assert model_digest([ms.Memory({name: replace(g, skin=None) for name, g in mixed.items()})]) == model_digest(
        [mixed]
    )


@pytest.mark.slow
@pytest.mark.parametrize("distance", [0.3, 1.2])
def test_percepts_of_a_ball_are_its_own_at_any_range(distance):
    centre = np.array([0.1, -0.05, 1]) * distance
    percepts = OwnFeatures(ms.Memory({"ball": ball_graph(0.05)}), ()).sense(*ball(centre, 0.05))
    whole = percepts[percepts["object_coverage"] == 1]
    np.testing.assert_allclose(np.linalg.norm(whole["location"] - centre, axis=1), 0.05, atol=2e-4)
    assert len(whole) > 30 and np.vecdot(whole["pose_vectors"][:, 0], whole["location"] - centre).min() > 0.0495
    np.testing.assert_allclose(whole["principal_curvatures"], -20, rtol=0.1)


@ms.feature(tolerance=0.3)
def redness(patch):
    return patch.rgba[:, :, 0].mean() / 255


@pytest.mark.slow
def test_a_feature_decides_between_objects_that_are_otherwise_alike():
    (frame, mask), graph = ball(np.array([0, 0, 0.5]), 0.05), ball_graph(0.05)
    for order in (1, -1):
        memory = {
            f"{level}": replace(graph, features={"redness": [level] * len(graph)}) for level in (0.6, 0.78)[::order]
        }
        assert ms.recognise(frame, memory, [mask], features=[redness])[0].object == "0.78"


@pytest.mark.slow
def test_a_memory_with_features_needs_their_functions():
    memory = ms.MontyObjectRecognitionExperiment(objects=NAMES[:2], sensing={"features": [redness]}).memories[0]
    frame, (truth,) = ms.tabletop(["mug"], 1, 1000)
    assert ms.recognise(frame, memory, [truth.mask], features=[redness])[0].object == "mug"
    with pytest.raises(ms.InputError, match="has the feature redness"):
        ms.recognise(frame, memory, [truth.mask])


def test_bad_masks_are_named_and_odd_frames_find_nothing(memory):
    frame, mask = ball(np.array([0, 0, 0.5]), 0.05)
    labels = mask + 2 * np.eye(240, 320, dtype=int)
    for masks, said in (
        ([mask, mask & False], "mask 1 is empty"),
        ([mask.T], "size"),
        (mask, "list"),
        ([labels], "several"),
    ):
        with pytest.raises(ms.InputError, match=said):
            ms.recognise(frame, memory, masks)
    for depth in (np.ones((240, 320)), np.ones((1, 1)), np.eye(9, 7), np.random.default_rng(0).uniform(1, 9, (60, 80))):
        assert ms.recognise(ms.Frame(depth, np.zeros((*depth.shape, 3), np.uint8), K), memory) == []


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2, 20])
def test_graphs_of_a_few_nodes_and_masks_of_a_few_pixels_name_nothing(count):
    (frame, mask), speck = ball(np.array([0, 0, 0.5]), 0.05), np.zeros((240, 320), bool)
    speck[110 : 110 + count, 150 : 150 + count] = True
    answers = ms.recognise(frame, {"few": ball_graph(0.02, count), "large": ball_graph(0.2)}, [mask, speck])
    assert [each.object for each in answers] == [None, None]
