"""Attention keeps the agent, and the evidence, to the object on which an episode starts."""

from dataclasses import replace

import numba
import numpy as np
import pytest
from scipy.spatial import KDTree

import monty_sim as ms
from monty_kernels.loop import joints
from monty_kernels.match.views import FOREIGN
from monty_kernels.policy import attention
from monty_kernels.policy.attention import ATTENDED, NONE, REMEMBERED, SEGMENTED_VIEW

FIVE = {"agent.patch_offsets": [[0, 0, 0], [0.01, 0, 0], [0, 0.01, 0], [-0.01, 0, 0], [0, -0.01, 0]]}
AMONG = {"objects": ["mug", "dice", "banana", "strawberry"], "epochs": 3, "distractors": 3}
SURFACE = {"config": "randrot_noise_10distinctobj_surf_agent", "variant": "corrected", "library": ms.ObjectLibrary()}


@numba.njit
def label_and_keep(views, index):
    attention.label(views[REMEMBERED], views, attention.Joining(0.01, 0.0))
    views[index] = views[REMEMBERED]
    views[index].step = index + 1


def labels_of(*images, views=None):
    """Each is a camera's position on the z axis, from which it faces the origin, and balls as (centre, radius)."""
    views, found = np.zeros(REMEMBERED + 1, SEGMENTED_VIEW) if views is None else views, []
    for index, (z, balls) in enumerate(images):
        view, turn = views[REMEMBERED:], np.diag([np.sign(z), 1, np.sign(z)])
        view[["height", "width", "focal", "centre_row", "centre_column"]] = 64, 64, 32, 31.5, 31.5
        view["position"], view["rotation"] = (0, 0, z), turn
        rows, columns = (np.indices((64, 64)) - 31.5) / 32
        rays, depths = np.dstack([columns, -rows, -np.ones_like(rows)]) @ turn.T, []
        for centre, radius in balls:
            way, square = np.subtract(centre, (0, 0, z)), np.square(rays).sum(axis=2)
            inside = (rays @ way) ** 2 - square * (way @ way - radius**2)
            depths.append(np.where(inside > 0, (rays @ way - np.sqrt(np.abs(inside))) / square, 1))
        view["depth"], view["labels"] = np.min(depths, axis=0), NONE
        label_and_keep(views, index)
        shown = np.where(view["depth"][0] < 1, np.argmin(depths, axis=0), -1)
        assert (view["labels"][0][shown < 0] == NONE).all()
        found.append([np.median(view["labels"][0][shown == ball]) for ball in range(len(balls))])
    return found


@pytest.mark.parametrize("seed", range(8))
def test_the_central_ball_is_attended_from_nearer_too_and_another_never(seed):
    rng = np.random.default_rng(seed)
    own, other, angle = *rng.uniform(0.02, 0.04, 2), rng.uniform(0, 2 * np.pi)
    way = np.array([np.cos(angle), np.sin(angle), 0])
    balls, views = [((0, 0, 0), own), ((own + other + 0.02) * way, other)], np.zeros(REMEMBERED + 1, SEGMENTED_VIEW)
    assert labels_of((0.15, balls), (0.12, balls), views=views) == [[ATTENDED, FOREIGN]] * 2
    assert views["is_in_doubt"][:2].all()

    (centre, radius), (middle, width) = numba.njit(lambda v: (joints.bounding_ball(v), joints.narrowest_gap(v)))(views)
    rows, columns = (np.indices((64, 64)) - 31.5) / 32
    points = views["depth"][:2, ..., None] * np.dstack([columns, -rows, -np.ones_like(rows)])
    points += views["position"][:2, None, None]
    attended, foreign = (points[views["labels"][:2] == each] for each in (ATTENDED, FOREIGN))
    np.testing.assert_allclose(centre, (attended.min(axis=0) + attended.max(axis=0)) / 2, atol=1e-9)
    assert radius == pytest.approx(np.linalg.norm(np.ptp(attended, axis=0)) / 2)
    assert width == pytest.approx(KDTree(foreign).query(attended)[0].min(), rel=0.1)
    assert KDTree(attended).query(middle)[0] == pytest.approx(width / 2, rel=0.1)


def test_a_surface_that_touches_nothing_attended_is_foreign_until_it_does():
    own, behind, between = ((0, 0, 0), 0.03), ((0, 0, -0.09), 0.03), ((0.02, 0, -0.03), 0.05)
    assert labels_of((0.15, [own]), (-0.25, [behind])) == [[ATTENDED], [FOREIGN]]
    assert labels_of((0.15, [own]), (0.15, [own, between])) == [[ATTENDED], [ATTENDED, ATTENDED]]


def test_balls_within_the_gap_are_one_object():
    assert labels_of((0.1, [((0, 0, 0), 0.02), ((0.045, 0, 0), 0.02)])) == [[ATTENDED, ATTENDED]]


class Counting(ms.MontyObjectRecognitionExperiment):
    """Counts the first patch's processed percepts by what they truly show, and keeps every action."""

    def __init__(self, config="recognise", **settings):
        super().__init__(config, **settings)

    def post_step(self, step):
        shown = step.render(step.sensor_ids[0], ["semantic"])["semantic"][:, 32, 32]
        taken = zip(step.episodes, step.percepts["processed"][:, 0], shown, step.actions, strict=True)
        for episode, is_processed, semantic_id, actions in taken:
            key = "own" if semantic_id == episode.target.semantic_id else "other"
            episode.row[key] = episode.row.get(key, 0) + is_processed
            episode.row["actions"] = episode.row.get("actions", "") + repr(actions)


def share_of_others(rows):
    own, other = (sum(row.get(key, 0) for row in rows) for key in ("own", "other"))
    return other / (own + other)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        pytest.param({"policy.name": "random_walk"}, marks=pytest.mark.slow),
        pytest.param(FIVE | {"epochs": 2}, marks=pytest.mark.slow),
        pytest.param(SURFACE, marks=pytest.mark.slow),
    ],
    ids=["salience", "walk", "five", "surface"],
)
def test_evidence_comes_from_the_target(settings):
    attending, wandering = (Counting(**AMONG | settings, **{"policy.attention": on}).run() for on in (True, False))
    assert share_of_others(attending.rows) < 0.03 < share_of_others(wandering.rows)
    assert attending.summary["correct_percent"] > 90


@pytest.mark.parametrize("settings", [{}, pytest.param(SURFACE, marks=pytest.mark.slow)], ids=["distant", "surface"])
def test_scrambled_semantic_ids_change_no_action_and_no_answer(settings):
    class Scrambled(Counting):
        def pre_step(self, step):
            ids = step._workspace.batch._arrays.scenes["semantic_id"]
            ids[:] = np.random.default_rng(len(step)).integers(1, 5, ids.shape)

    keys = "actions", "most_likely_object", "highest_evidence", "true_rotation_error"
    plain, scrambled = (kind(**AMONG | settings).run().rows for kind in (Counting, Scrambled))
    assert [[row[key] for key in keys] for row in plain] == [[row[key] for key in keys] for row in scrambled]
    assert share_of_others(scrambled) > 0.3


def test_rows_depend_neither_on_the_batch_nor_on_the_threads(monkeypatch):
    rows = ms.run(**AMONG).rows
    monkeypatch.setattr("monty_sim.threads.thread_count", lambda: 1)
    assert rows == ms.run(**AMONG, batch_size=1).rows and rows[7:8] == ms.run(**AMONG, episodes=[7]).rows


def test_a_convex_object_alone_is_explored_as_without_attention():
    alone = {"objects": ["dice", "strawberry"], "epochs": 4}
    assert ms.run(**alone).rows == ms.run(**alone, **{"policy.attention": False}).rows


def end_on(rod):
    """A small cube before a large one, both on the line of sight, with a rod of this width between them."""
    cube, parts = ms.ObjectLibrary()["box"].mesh, [((0.02,) * 3, 0.03), ((0.07, 0.07, 0.03), -0.05)]
    parts += [((rod, rod, 0.06), -0.005)] * (rod > 0)
    unit = (cube.vertices - cube.vertices.mean(axis=0)) / np.ptp(cube.vertices, axis=0)
    vertices = np.vstack([unit * size + (0, 0, z) for size, z in parts])
    return ms.Mesh(vertices, np.vstack([cube.faces + k * len(unit) for k in range(len(parts))]))


@pytest.mark.parametrize(("rod", "is_one"), [(0.01, True), (0.002, True), (0.0, False)])
def test_a_hidden_joint_is_found_and_the_agent_comes_back(rod, is_one):
    class EndOn(ms.MontyObjectRecognitionExperiment):
        def pre_episode(self, episode):
            thing = ms.WorldObject("dice", lambda: end_on(rod))
            episode.world = episode.world.with_scene(ms.Scene([ms.Placement(thing, episode.target.position)]))

        def post_step(self, step):
            seen.append((step.percepts["location"][0, 0].tolist(), bool(step.percepts["on_object"][0, 0])))

    found = []
    for attends in (True, False):
        seen, limits = [], {"max_total_steps": 15}
        EndOn(objects=["dice"], epochs=1, positioning=[], policy={"attention": attends}, limits=limits).run()
        found.append(seen)
    depths = [[place[2] for place, is_on in each if is_on] for each in found]
    assert min(depths[1]) < -0.03 and (found[0] == found[1] if is_one else min(depths[0]) > 0)


def test_only_monty_goes_without():
    variants = "monty", "corrected", "improved", "fast"
    assert [ms.load_config(variant=each).policy.attention for each in variants] == [False, True, True, True]


def test_attention_follows_a_target_that_is_moved_at_once():
    class Moved(ms.MontyObjectRecognitionExperiment):
        def post_step(self, step):
            if step.counters["monty_step"][0] == 3:
                target = step.episodes[0].target
                step.set_scene(0, ms.Scene([replace(target, position=np.add(target.position, (0, 0, -0.2)))]))

    (row,) = Moved(objects=["dice"], epochs=1, limits={"max_total_steps": 30}).run().rows
    assert row["monty_matching_step"] > 10


def test_an_agent_that_cannot_return_to_its_object_attends_to_the_next():
    @ms.policy
    def turns_for_good(agent):
        agent.turn_left(90 if agent.steps == 2 else 0.5 - agent.steps % 2)

    class Beside(ms.MontyObjectRecognitionExperiment):
        def pre_episode(self, episode):
            other = ms.Placement(ms.ObjectLibrary()["box"], (-0.15, 1.5, 0.1), scale=(0.02, 0.2, 0.2), semantic_id=9)
            episode.world = episode.world.with_scene(ms.Scene([episode.target, other]))

        def post_step(self, step):
            accepted.append(step.percepts["on_object"][0, 0])

    accepted = []
    Beside(objects=["dice"], epochs=1, policy={"act": turns_for_good}, limits={"max_total_steps": 40}).run()
    assert accepted == [True] * 2 + [False] * 30 + [True] * 8


@ms.attention
def as_built_in(focus):
    return focus.default


@ms.attention
def near_the_start(focus):
    if focus.notes[3] == 0:
        focus.notes[0], focus.notes[1], focus.notes[2] = focus.percept.location
        focus.notes[3] = 1
    square = 0.0
    for axis in range(3):
        square += (focus.percept.location[axis] - focus.notes[axis]) ** 2
    return square < 0.015**2


def test_a_users_function_may_replace_it():
    assert ms.run(**AMONG, policy={"attend": as_built_in}).rows == ms.run(**AMONG).rows
    own = Counting(**AMONG, policy={"attention": False, "attend": near_the_start}, limits={"max_total_steps": 100})
    assert share_of_others(own.run().rows) < 0.03
    with pytest.raises(ms.InputError, match="must return True or False on every path"):
        ms.MontyObjectRecognitionExperiment(policy={"attend": lambda focus: 0.5})
