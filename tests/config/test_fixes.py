"""Each key under `fixes`, off and on, against a closed form or a plain twin."""

import json

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import Delaunay, KDTree
from scipy.spatial.transform import Rotation

import monty_sim as ms
from tests.experiments.test_hierarchy import gains
from tests.kernels.test_two_d import sensed
from tests.learner.test_scales import blob
from tests.learner.test_top_down import fed, hierarchy
from tests.worlds import LIBRARY

pytestmark = pytest.mark.slow

off_and_on = pytest.mark.parametrize("fixed", [False, True])
FACING_Z = [[0, 0, 1], [1, 0, 0], [0, 1, 0]]  # The normal and the two principal directions.
RED, BLUE = ((0.02, 1, 1), (0, 0)), ((0.6, 0.5, 0.5), (3, 3))  # Colour and curvatures, with nothing in common.


def test_every_fix_has_a_test():
    assert not [key for key in ms.load_config().model_dump()["fixes"] if f"test_{key}" not in globals()]


def spot(look=RED, location=(0, 0, 0), vectors=FACING_Z, defined=False):
    """The fields of a node or a percept."""
    return location, vectors, defined, *look


def graph(*spots):
    return ms.Graph(*map(np.array, zip(*spots, strict=True)))


# The learner alone.


@off_and_on
def test_vote_rotation(fixed):
    """Each of two modules is sure of its node, so a vote that arrives there doubles its evidence of 1."""
    nodes = [spot(RED, defined=True), spot(BLUE, (0.05, 0.02, 0), defined=True)]

    def evidence(degrees):
        turn = Rotation.from_euler("y", degrees, degrees=True)
        group = ms.LearnerGroup([{"a": graph(*nodes)}] * 2, burst_sampling=False, fixes={"vote_rotation": fixed})
        group.step([ms.Percept(turn.apply(place), turn.apply(vectors), *rest) for place, vectors, *rest in nodes])
        return [module.evidence["a"] for module in group.modules]

    assert evidence(180) == pytest.approx([2, 2])  # A half turn is its own inverse.
    assert evidence(60) == pytest.approx([2, 2] if fixed else [1, 1])


@off_and_on
def test_faded_slopes(fixed):
    """Bounded evidence levels off however well the percepts fit, and Monty then deletes the hypothesis."""
    settings = {"past_weight": 0.9, "present_weight": 0.1, "sampling_multiplier": 2, "burst_trigger_slope": -9}
    learner = ms.EvidenceLearner({"a": graph(spot(defined=True))}, **settings, fixes={"faded_slopes": fixed})
    for _ in range(20):
        learner.step(ms.Percept(*spot(defined=True)))
    assert learner.evidence["a"] == (pytest.approx(2 - 0.9**19, abs=1e-4) if fixed else -np.inf)


@off_and_on
def test_weights(fixed):
    group = ms.LearnerGroup([{"a": graph(spot())}] * 2, burst_sampling=False, fixes={"weights": fixed})
    group.step([ms.Percept(*spot(((0.07, 0.96, 0.92), (0.1, 0.3)))), None])
    expected = np.average([0.5, 0.8, 0.6, 0.9, 0.7], weights=[2, 0.5, 0.5, 1, 1] if fixed else None)
    assert group.modules[0].evidence["a"] == pytest.approx(expected, abs=1e-5)


@off_and_on
def test_symmetry_reset(fixed):
    """Steps 2 to 4 each give evidence of symmetry, step 5 is ambiguous, and the count goes on at step 7."""
    memory = {"red": graph(spot(RED)), "blue": graph(spot(BLUE))}
    settings = {"burst_sampling": False, "min_steps": 0, "object_evidence_threshold": 0, "x_percent_threshold": 25}
    learner, possible, states = ms.EvidenceLearner(memory, **settings, fixes={"symmetry_reset": fixed}), [], []
    for look in [RED] * 3 + [BLUE] * 2 + [RED] * 6:
        learner.step(ms.Percept(*spot(look)))
        possible.append(len(learner.possible_matches))
        states.append(learner.state)
    assert possible == [1] * 4 + [2] + [1] * 6
    assert states.index("match") + 1 == (6 + 5 if fixed else 6 + 2)


@off_and_on
def test_no_match_recovery(fixed):
    learner, states = (
        ms.EvidenceLearner({"a": graph(spot())}, burst_sampling=False, fixes={"no_match_recovery": fixed}),
        [],
    )
    for x in (0, 9, 9, 0):  # The evidence goes 1, 0, -1, 0.5.
        learner.step(ms.Percept(*spot(location=(x, 0, 0))))
        states.append(learner.state)
    assert states[2:] == ["no_match", None if fixed else "no_match"]


@off_and_on
def test_unique_radius(fixed):
    settings = {"burst_sampling": False, "min_steps": 0, "object_evidence_threshold": 0, "pose_similarity_threshold": 4}
    for share, state in ((0.99, "match"), (1.01, None)):
        reach = share * (0.02 if fixed else 0.1)
        twins = graph(spot(location=(-reach, 0, 0)), spot(location=(reach, 0, 0)))
        learner = ms.EvidenceLearner({"a": twins}, **settings, fixes={"unique_radius": fixed})
        learner.step(ms.Percept(*spot()))
        assert learner.state == state


# Sensing and moving.


def collect(folder, name, steps, preset="data_collection", channels=(), **settings):
    """The arrays of one episode. Percepts lose the axis over patches, and `actions` is each step's first."""
    saving = {"steps": steps, "channels": list(channels), "torch": False}
    ms.run(preset, out=folder, overwrite=True, objects=[name], collection=saving, **settings)
    with np.load(folder / "episodes/000000.npz") as file:
        saved = {key: array[:, 0] if key.startswith("percept.") else array for key, array in file.items()}
    return saved | {"actions": [json.loads(step)[0] for step in saved["actions"][:-1]]}


def fitted(depth, normal_fit=False, curvature_fit=False, unprojection=False):
    """The location, normal and curvatures, in the sensor's frame, of a patch that the object fills."""
    across = np.arange(-63, 64, 2) / (64 if unprojection else 63) / 10
    points = np.stack([across * depth, -across[:, None] * depth, -depth], axis=2).astype(float)
    q, distance = (points - points[32, 32]).reshape(-1, 3), np.hypot(*(np.indices((64, 64)) - 32)).ravel()
    disc = q[distance <= 20]
    mean = disc.mean(axis=0) / (1 if normal_fit else len(disc))
    normal = np.linalg.eigh(disc.T @ disc / len(disc) - np.outer(mean, mean))[1][:, 0]
    normal *= np.sign(normal[2])
    (u, v), root = np.linalg.svd(normal[None])[2][1:] @ q.T, np.exp(-0.25 * (distance * 2.13 / 64) ** 2)
    terms = np.stack([u * u, v * v, u * v, u, v, u**0], axis=1)
    a, b, c, d, e, _ = np.linalg.lstsq(terms * root[:, None], q @ normal * root)[0]
    second_form = np.array([[2 * a, c], [c, 2 * b]]) / (np.sqrt(1 + d * d + e * e) if curvature_fit else 1)
    values = np.linalg.eigvals(np.linalg.solve([[1 + d * d, d * e], [d * e, 1 + e * e]], second_form))
    return points[32, 32], normal, np.sort(values)[::-1]


def check_fit(folder, fix, fixed):
    """Percepts equal the twin's with the fix as it is set, and not with it set the other way. Answer their frames."""
    x, y = np.mgrid[-0.1:0.1:100j, -0.1:0.1:100j].reshape(2, -1)
    hills = ms.Mesh(np.column_stack([x, y, 0.006 * np.sin(200 * x) * np.cos(130 * y)]), Delaunay(np.c_[x, y]).simplices)
    settings = {"library": {"hills": ms.WorldObject("hills", hills)}, "rotations": [[0, 0, 20]], "positioning": []}
    settings["variant"] = "monty"  # So that the other fixes are off.
    saved = collect(folder, "hills", 12, channels=["depth"], policy="spiral", fixes={fix: fixed}, **settings)
    full = np.flatnonzero((saved["percept.object_coverage"] == 1) & saved["percept.valid"])
    to_sensor = Rotation.from_quat(saved["patch.rotation"][full], scalar_first=True).inv()
    locations = to_sensor.apply(saved["percept.location"][full] - saved["patch.position"][full])
    frames, curvatures = saved["percept.pose_vectors"][full], saved["percept.principal_curvatures"][full]

    def agrees(is_on):
        twin = zip(*(fitted(depth, **{fix: is_on}) for depth in saved["patch.depth"][full]), strict=True)
        return (
            np.allclose(locations, next(twin), atol=1e-7, rtol=0)
            and np.allclose(to_sensor.apply(frames[:, 0]), next(twin), atol=1e-4, rtol=0)
            and np.allclose(curvatures, next(twin), atol=0.05, rtol=1e-4)
        )

    assert len(full) >= 5 and agrees(fixed) and not agrees(not fixed)
    return frames


@off_and_on
def test_normal_fit(tmp_path, fixed):
    check_fit(tmp_path, "normal_fit", fixed)


@off_and_on
def test_unprojection(tmp_path, fixed):
    check_fit(tmp_path, "unprojection", fixed)


@off_and_on
def test_curvature_fit(tmp_path, fixed):
    frames = check_fit(tmp_path, "curvature_fit", fixed)
    assert np.allclose(frames @ frames.mT, np.eye(3), atol=1e-6) == fixed


def test_hue_wrap(tmp_path):
    clean, clipped, wrapped = (
        collect(tmp_path, "strawberry", 400, sensing={"hsv_noise": noise}, fixes={"hue_wrap": fixed})
        for noise, fixed in ((0, False), (0.1, False), (0.1, True))
    )
    clean, clipped, wrapped = (each["percept.hsv"][each["percept.valid"], 0] for each in (clean, clipped, wrapped))
    noise = (wrapped - clean + 0.5) % 1 - 0.5
    assert noise.std() == pytest.approx(0.1, rel=0.15) and np.mean(clipped != wrapped) > 0.2
    np.testing.assert_allclose(wrapped, (clean + noise) % 1, atol=1e-9)
    np.testing.assert_allclose(clipped, np.clip(clean + noise, 0, 1), atol=1e-9)


@off_and_on
def test_background_noise(tmp_path, fixed):
    """With nothing in sight, the surface agent lunges whenever the view finder's centre seems to be a surface."""
    settings = {"positions": [[0, 1000, 0]], "sensing": {"depth_noise": 0.001}, "fixes": {"background_noise": fixed}}
    actions = collect(tmp_path, "dice", 400, "data_collection_surf_agent", **settings)["actions"]
    lunges = np.mean([action["action"] == "move_forward" for action in actions])
    assert lunges == (0 if fixed else pytest.approx(0.5, abs=0.08))


@off_and_on
def test_placeholder_normal(tmp_path, fixed):
    saved = collect(tmp_path, "spoon", 1000, "data_collection_surf_agent", fixes={"placeholder_normal": fixed})
    on, turns, expected = saved["percept.on_object"], [], []
    for step in 1 + np.flatnonzero(on[:-2] & ~on[1:-1] & (saved["percept.object_coverage"][1:-1] >= 0.1)):
        action, agent = saved["actions"][step], Rotation.from_quat(saved["agent.rotation"][step], scalar_first=True)
        if action["action"].startswith("orient"):
            x, y, z = (0, 0, 1) if fixed else agent.inv().apply([0, 0, 1])
            turns.append(action["rotation_degrees"])
            expected.append(-np.degrees(np.arctan((x if action["action"] == "orient_horizontal" else y) / z)))
    assert len(turns) >= 3
    np.testing.assert_allclose(turns, expected, atol=1e-4)


def test_heading_drift(tmp_path):
    def headings(fixed):
        settings = {"scale": 0.05, "policy": "surface", "fixes": {"heading_drift": fixed}}
        saved, found = collect(tmp_path, "sphere", 400, "data_collection_surf_agent", **settings), [0]
        for action, rotation in zip(saved["actions"], saved["agent.rotation"], strict=False):
            if action["action"] == "move_tangentially":
                x, y, _ = Rotation.from_quat(rotation, scalar_first=True).inv().apply(action["direction"])
                found.append(np.arctan2(x, y))
        return np.unwrap(found)

    falling, free = headings(False), headings(True)
    draws = np.diff(free)
    assert len(draws) > 90 and stats.kstest(draws, stats.uniform(-0.1 * np.pi, 0.2 * np.pi).cdf).pvalue > 0.01
    np.testing.assert_allclose(falling[1:], 0.9 * falling[:-1] + draws, atol=1e-6)


# Learning and scoring.


@off_and_on
def test_first_rotation(tmp_path, fixed):
    turn = [20, 90, 0]
    ms.run("learn", objects=["mug"], rotations=[turn], epochs=1, out=tmp_path, fixes={"first_rotation": fixed})
    nodes, vertices = ms.Memory.load(tmp_path)["mug"].location - [0, 1.5, 0], LIBRARY["mug"].mesh.vertices
    shapes = vertices, Rotation.from_euler("xyz", turn, degrees=True).apply(vertices.copy())
    assert [KDTree(shape).query(nodes)[0].max() < 0.004 for shape in shapes] == [fixed, not fixed]


class Staring(ms.MontyObjectRecognitionExperiment):
    """One episode that hardly moves its gaze on a red wall, with a module for each memory. It ends in a match."""

    def __init__(self, memories, **settings):
        box = LIBRARY["box"].mesh
        wall = ms.Mesh(box.vertices * 0.1, box.faces, colors=np.tile([0.8, 0.096, 0], (len(box.vertices), 1)))
        settings |= {"rotations": [[0, 0, 0]], "epochs": 1, "positioning": [], "sensing.filter": "none"}
        settings |= {"policy": {"name": "spiral", "turn_degrees": 0.1}, "light": {"ambient": 1, "diffuse": 0}}
        settings["agent.patch_offsets"] = [[0, 0, 0]] * len(memories)
        settings["learner"] = {"burst_sampling": False, "goals": False, "min_steps": 0, "match_count": len(memories)}
        memories = [ms.Memory(memory) for memory in memories]
        super().__init__(library={"wall": ms.WorldObject("wall", wall)}, memories=memories, **settings)

    def post_step(self, step):
        self.hsv, self.guess = step.percepts["hsv"][0, 0], step.beliefs[0][0].most_likely


@off_and_on
def test_grid_blend(fixed):
    """All of the episode falls into the voxel of a node that has had one visit, and whose hue lies across the wrap."""
    old = np.array([0.97, 0.9, 0.7])
    settings = {"mode": "train", "learning.voxel_size": 10, "limits.max_exploratory_steps": 3}
    experiment = Staring([{"wall": graph(spot((old, (0, 0))))}], **settings, fixes={"grid_blend": fixed})
    [row] = experiment.run().rows
    new, visits = experiment.hsv, row["num_steps"]
    assert row["primary_performance"] == "correct" and visits > 5 and new[0] < 0.05
    expected = (old + visits * (new + [1, 0, 0])) / (1 + visits) - [1, 0, 0] if fixed else (old + new) / 2
    np.testing.assert_allclose(experiment.memories[0]["wall"].hsv, [expected], atol=1e-6)


@off_and_on
@pytest.mark.parametrize(("right", "wrong"), [(1, 2), (1, 1), (2, 1)])
def test_majority_label(right, wrong, fixed):
    memories = [{name: graph(spot())} for name in ["door"] * wrong + ["wall"] * right]
    [row] = Staring(memories, fixes={"majority_label": fixed}).run().rows
    assert row["primary_performance"] == ("confused" if fixed and right <= wrong else "correct")


@off_and_on
def test_equal_rotation_error(fixed):
    """A flat wall leaves eight poses possible, 45 degrees apart about its normal."""
    likeliest, errors = [], []
    for degrees in (10, 100):
        vectors = Rotation.from_euler("z", degrees, degrees=True).apply(FACING_Z)
        experiment = Staring([{"wall": graph(spot(vectors=vectors))}], fixes={"equal_rotation_error": fixed})
        errors.append(experiment.run().rows[0]["rotation_error"])
        likeliest.append(np.degrees(Rotation.from_matrix(experiment.guess.rotation).magnitude()))
    assert max(likeliest) > 23
    np.testing.assert_allclose(errors, likeliest if fixed else abs((np.array(likeliest) + 22.5) % 45 - 22.5), atol=0.01)


@off_and_on
def test_uniform_rotations(fixed):
    """Over uniform rotations each entry of the matrix is uniform. With uniform Euler angles, one is a sine."""
    experiment = ms.DataCollectionExperiment(objects=["dice"], epochs=600, fixes={"uniform_rotations": fixed})
    matrices = np.array([experiment.episode(number).orientation for number in range(600)])
    entries, law = (matrices.reshape(-1, 9).T, stats.uniform) if fixed else ([matrices[:, 2, 0]], stats.arcsine)
    assert min(stats.kstest(entry, law(-1, 2).cdf).pvalue for entry in entries) > 0.001


def test_stale_messages():
    assert gains(is_on_object=False) == [4, 2] and gains(is_on_object=False, stale_messages=True) == [2, 2]


def test_missing_channel():
    assert gains(missing_channel=True) == [4, 1]


def test_frozen_messages():
    """In Monty the child's first match ends the matching, and that message stands for the rest of the episode."""
    settings = {"objects": ["mug"], "epochs": 2, "modules": [{}, {"inputs": [0]}]}
    child = ms.MontySupervisedObjectPretrainingExperiment(**settings, supervised=[0])
    child.run()
    for is_fixed in (False, True):
        parent = ms.MontySupervisedObjectPretrainingExperiment(
            **settings, supervised=[1], model=child.memories, fixes={"frozen_messages": is_fixed}
        )
        rows, heard = parent.run().rows, parent.memories[1]["mug"].inputs[0]
        assert len(heard) > 20 and all((row["monty_matching_step"] > 100) == is_fixed for row in rows)


@pytest.mark.parametrize("fixed", [False, True])
def test_flat_poses(fixed):
    percepts = sensed(["017_sphere_tbp"], fixes={"flat_poses": fixed})
    plain = percepts[percepts["valid"] & ~percepts["pose_fully_defined"]]
    assert len(plain) and (plain["pose_vectors"] == np.eye(3)[[2, 0, 1]]).all() == fixed


@pytest.mark.parametrize("fixed", [False, True])
def test_flat_goals(fixed):
    places = []  # The walk only turns the agent, so it takes a goal to move it.

    class Watching(ms.MontyObjectRecognitionExperiment):
        def post_step(self, step):
            places.append(step.positions[0].copy())

    settings = {"sensing.kind": "2d", "pretraining.settings": {"epochs": 1}, "policy": "random_walk"}
    Watching(objects=["002_cube_tbp"], rotations=[[0, 0, 0]], epochs=1, **settings, fixes={"flat_goals": fixed}).run()
    assert np.ptp(places, axis=0).any() != fixed


@pytest.mark.parametrize("fixed", [False, True])
def test_flat_drift(fixed):
    """On a sphere's chart, a place lies as far from the first as the arc between them is long."""
    shown = {"rotations": [[0, 0, 0]], "policy.turn_degrees": 6, "fixes.unprojection": True}
    flat = sensed(["016_sphere"], **shown, fixes={"flat_drift": fixed})[0, :80]
    solid = sensed(["016_sphere"], **shown, **{"modules.1.sensing.kind": "3d"})[0, :80]
    radii = solid["location"] - [0, 1.5, 0]
    arcs = 0.05 * np.arctan2(np.linalg.norm(np.cross(radii, radii[0]), axis=1), radii @ radii[0])
    error = np.abs(np.linalg.norm(flat["location"] - flat["location"][0], axis=1) - arcs)[1:].max()
    assert solid["valid"].all() and (error < 0.0002) == fixed, error


@off_and_on
def test_whole_view(tmp_path, fixed):
    """A plank 0.2 long nears the edge of a 90° view at 0.1 / (61 / 64). Monty goes on to 0.03."""
    plank = LIBRARY["box"].mesh
    plank = ms.Mesh(plank.vertices / np.ptp(plank.vertices, axis=0) * [0.2, 0.02, 0.004], plank.faces)
    settings = {"library": {"plank": ms.WorldObject("plank", plank)}, "rotations": [[0, 0, 0]]}
    saved = collect(tmp_path, "plank", 1, fixes={"whole_view": fixed}, **settings)
    assert saved["agent.position"][0, 2] - 0.002 == pytest.approx(0.098 if fixed else 0.028)


@pytest.mark.parametrize(("is_whole", "is_fixed"), [(True, True), (True, False), (False, True)])
def test_redundant_messages(is_whole, is_fixed):
    """Only a child that names the whole again goes unheard."""
    memories = hierarchy(slice(None) if is_whole else blob().location[:, 2] > 0.02)
    memories[0].pop("twin")
    parent = fed(memories, 30, min_steps=3, fixes={"redundant_messages": is_fixed})[1]
    alone = fed([memories[0], {"whole": blob()}], 30, [{"voters": []}] * 2, min_steps=3)[1]
    assert (parent.evidence == alone.evidence) == (is_whole and is_fixed)
