"""Users' updates, verdicts, goals and policies, and the weights of past and present evidence."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_kernels.loop import parts, step
from monty_sim import Verdict
from monty_sim.config.loading import dump_config
from monty_sim.cuda.support import check_learners, unsupported
from monty_sim.world.actions import _BY_NAME
from tests.commands import monty_sim

SMALL = {"objects": ["mug", "dice", "spoon"], "epochs": 2}
FIVE = {"agent.patch_offsets": [[0, 0, 0], [0.01, 0, 0], [0, 0.01, 0], [-0.01, 0, 0], [0, -0.01, 0]]}
SURFACE = {"config": "randrot_noise_10distinctobj_surf_agent", "library": ms.ObjectLibrary()}


def rows_of(config="recognise", **settings):
    return ms.run(config, **SMALL | settings).rows


def column(rows, name):
    return [row[name] for row in rows]


@pytest.fixture(scope="module")
def usual():
    return rows_of()


@pytest.fixture(scope="module")
def memory():
    experiment = ms.MontySupervisedObjectPretrainingExperiment(objects=["mug", "dice"], epochs=3)
    experiment.run()
    return experiment.memories[0]


@pytest.fixture(scope="module")
def percepts():
    scene = ms.Scene([ms.Placement(ms.ObjectLibrary()["mug"], position=(0, 0, -0.1))])
    world, found = ms.Environment(["patch"], scene, views={"patch": ms.Camera(zoom=10)}), []
    for index in range(14):
        observations, state, world = world.step([ms.TurnLeft(2) if index < 5 else ms.LookUp(1.5)])
        found.append(ms.Percept.from_observation(observations, state, "patch"))
    return found


def hypotheses_after(memory, percepts, **settings):
    learner = ms.EvidenceLearner(memory, **settings)
    for percept in percepts:
        learner.step(percept)
    return learner.hypotheses["mug"]


@ms.update
def same_space(space):
    for i in range(len(space.evidence)):
        space.evidence[i] += 0 * space.gain[i]
        space.location[i, 0] = space.location[i, 0]
        space.keep[i] = space.age[i] >= 0 and space.rotation[i, 0, 0] < 2
    if space.random() > 1:
        space.add(space.location[0], space.rotation[0], 0)


@ms.verdict
def same_verdict(module):
    return module.default if module.random() < 1 else Verdict.NO_MATCH


@ms.goal
def same_goal(goal):
    goal.valid = goal.valid and goal.module.random() < 1


@ms.policy
def same_policy(agent):
    if agent.random() < 1:
        agent.default()


@ms.update
def forget(space):
    for i in range(len(space.evidence)):
        space.evidence[i] -= 0.1 * (space.evidence[i] - space.gain[i])


@ms.verdict
def patient(module):
    return module.default if module.steps >= 40 else ms.Verdict.UNDECIDED


@ms.goal
def never(goal):
    goal.valid = False


@ms.policy
def restless(agent):
    if agent.steps % 5 == 4 and agent.percept.on_object:
        agent.turn_left(60 * agent.random() - 30)
    else:
        agent.default()


SAME = {"learner.update": same_space, "learner.verdict": same_verdict, "learner.goal": same_goal}
SAME |= {"policy.act": same_policy}
IDEAS = {"learner.update": forget, "learner.verdict": patient, "learner.goal": never, "policy.act": restless}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"variant": "monty"},
        {"variant": "fast", "learner.shortlist": 2},
        {"variant": "monty", "learner.burst_sampling": False},
        pytest.param(FIVE | {"variant": "improved", "epochs": 1}, marks=pytest.mark.slow),
        pytest.param({"policy.name": "salience"}, marks=pytest.mark.slow),
        pytest.param(SURFACE, marks=pytest.mark.slow),
        pytest.param({"experiment": "swapping"}, marks=pytest.mark.slow),
    ],
)
def test_parts_that_change_nothing_give_the_built_in_rows(settings):
    assert rows_of(**settings, **SAME) == rows_of(**settings)


@pytest.mark.slow
def test_a_new_part_leaves_the_loop_as_it_was_compiled(usual):
    callees = [callee for role in (*parts.LEARNER_ROLES, parts.POLICY) for callee in role._callees]
    rows_of(**SAME)
    before = list(step.advance.overloads.values()), [callee.address[0] for callee in callees]
    assert column(rows_of(**IDEAS), "primary_performance") == ["correct"] * 6
    assert before == (list(step.advance.overloads.values()), [callee.address[0] for callee in callees])


@pytest.mark.parametrize("burst_sampling", [False, True])
def test_weights_follow_montys_formula(memory, percepts, burst_sampling):
    settings = {"burst_sampling": burst_sampling, "variant": "monty"}
    first, plain = (hypotheses_after(memory, percepts[:count], **settings).evidence for count in (1, 2))
    weighed = hypotheses_after(memory, percepts[:2], past_weight=0.9, present_weight=0.25, **settings).evidence
    held = len(first)
    np.testing.assert_allclose(weighed[:held], 0.9 * first + 0.25 * (plain[:held] - first), atol=1e-6)
    assert weighed[held:].tolist() == plain[held:].tolist()


@pytest.mark.parametrize("variant", ["monty", "corrected"])
def test_fading_by_an_update_equals_fading_by_weight(memory, percepts, variant):
    by_update = hypotheses_after(memory, percepts, update=forget, variant=variant)
    by_weight = hypotheses_after(memory, percepts, past_weight=0.9, variant=variant)
    np.testing.assert_allclose(by_update.evidence, by_weight.evidence, atol=1e-4)


def test_bounded_evidence_keeps_the_same_hypotheses(memory, percepts):
    bounded, plain = {"past_weight": 0.9, "present_weight": 0.1}, hypotheses_after(memory, percepts)
    assert hypotheses_after(memory, percepts, **bounded).location.tolist() == plain.location.tolist()
    montys = hypotheses_after(memory, percepts, **bounded, fixes={"faded_slopes": False})
    assert montys.location.tolist() != plain.location.tolist()


@pytest.mark.parametrize(("past", "present"), [(0.7, 0.3), (0.7, 0.4)])
def test_votes_are_averaged_where_evidence_is_bounded(memory, percepts, past, present):
    def evidence(**settings):
        group = ms.LearnerGroup([memory] * 2, **settings)
        group.step([percepts[0]] * 2)
        return group.modules[0].hypotheses["mug"].evidence

    alone, summed = evidence(modules=[{"voters": []}] * 2), evidence()
    expected = np.where(summed > alone, summed / 2, alone) if present == 0.3 else summed
    assert (summed > alone).any()
    np.testing.assert_allclose(evidence(past_weight=past, present_weight=present), expected, atol=1e-6)


TURN = Rotation.from_euler("xyz", [10, 20, 30], degrees=True).as_matrix()


@ms.update
def rearrange(space):
    space.evidence *= np.float32(2)
    for i in range(len(space.evidence)):
        space.keep[i] = i % 3 != 0
    space.location = space.location + np.array([0, 0.25, 0])
    space.add((0, 1.5, 0.01), TURN, 7)
    space.add(space.location[0], space.rotation[0], space.object)


def test_an_update_edits_drops_and_adds(memory, percepts):
    plain, edited = hypotheses_after(memory, percepts[:1]), hypotheses_after(memory, percepts[:1], update=rearrange)
    kept, raised = np.arange(len(plain.evidence)) % 3 != 0, plain.location + [0, 0.25, 0]
    assert edited.evidence.tolist() == [*2 * plain.evidence[kept], 7, list(memory).index("mug")]
    np.testing.assert_allclose(edited.location, [*raised[kept], (0, 1.5, 0.01), raised[0]], atol=1e-6)
    np.testing.assert_allclose(edited.rotation, [*plain.rotation[kept], TURN, plain.rotation[0]], atol=1e-6)


@ms.update
def show_ages(space):
    for i in range(len(space.evidence)):
        space.evidence[i] = space.age[i]


def test_ages_count_from_zero(memory, percepts):
    ages = hypotheses_after(memory, percepts[:3], update=show_ages).evidence
    assert set(ages) == {0, 1, 2} and (np.diff(ages) <= 0).all()


@ms.update
def drop_all(space):
    for i in range(len(space.keep)):
        space.keep[i] = False


@ms.verdict
def hasty(module):
    module.notes[0] += 1
    if module.notes[0] != module.steps or module.evidence[module.leader] != module.evidence.max():
        raise ValueError
    return Verdict.MATCH if module.steps == 8 else Verdict.UNDECIDED


@ms.verdict
def doubtful(module):
    return Verdict.NO_MATCH if module.steps == 3 else module.default


def test_a_verdict_may_come_sooner_or_later(usual):
    early, late = rows_of(**{"learner.verdict": hasty}), rows_of(**{"learner.verdict": patient})
    assert column(early, "monty_matching_step") == [8] * 6
    assert set(column(early, "primary_performance")) <= {"correct", "confused"}
    assert min(column(late, "monty_matching_step")) == 40 > min(column(usual, "monty_matching_step"))
    refused = rows_of(**{"learner.verdict": doubtful})
    assert {(row["monty_matching_step"], row["primary_performance"]) for row in refused} == {(3, "no_match")}


def test_a_module_without_hypotheses_cannot_match():
    rows = rows_of(learner={"verdict": ms.verdict(lambda module: Verdict.MATCH), "update": drop_all})
    assert {(row["status"], row["primary_performance"]) for row in rows} == {("ok", "no_match")}


def test_dropping_every_goal_is_turning_goals_off(usual):
    assert rows_of(**{"learner.goal": never}) == rows_of(**{"learner.goals": False}) != usual


@ms.goal
def from_above(goal):
    goal.valid, goal.confidence = goal.module.steps == 2, 1
    goal.location, goal.direction = (goal.module.percept.location[0], 1.7, 0), np.array([0, -3, 0])


def steps_of(preset="recognise", **settings):
    """One episode's actions, step by step."""
    taken = []

    class Watched(ms.MontyObjectRecognitionExperiment):
        def post_step(self, step):
            taken.append(list(step.actions[0]))

    Watched(preset, objects=["mug"], epochs=1, **settings).run()
    return taken


@pytest.mark.slow
def test_the_agent_jumps_to_a_users_goal():
    _, jump, *_ = steps_of(learner={"goal": from_above, "goals": False})
    assert jump[0].location[1:] == (1.7, 0)
    looking = Rotation.from_quat(jump[0].rotation_quat, scalar_first=True).apply([0, 0, -1])
    np.testing.assert_allclose(looking, [0, -1, 0], atol=1e-9)


@ms.policy
def every_action(agent):
    agent.move_forward(0.001)
    agent.move_tangentially(0.002, (1, 0, 0.0))
    agent.turn_left(1)
    agent.turn_right(rotation_degrees=2)
    agent.look_up(3)
    agent.look_down(4, constraint_degrees=45)
    agent.orient_horizontal(5, 0.001, 0.002)
    agent.orient_vertical(6, 0.003, 0.004)
    agent.set_agent_pose((0, 1.5, 0.2), np.array([1.0, 0, 0, 0]))
    agent.set_sensor_rotation((1, 0, 0, 0))
    agent.set_sensor_pose((0, 0, 0.01), (1, 0, 0, 0))
    agent.set_yaw(7)
    agent.set_agent_pitch(8)
    agent.set_sensor_pitch(9)


@pytest.mark.slow
def test_the_agent_has_a_method_for_each_action():
    level = (1, 0, 0, 0)
    expected = [ms.MoveForward(0.001), ms.MoveTangentially(0.002, (1, 0, 0)), ms.TurnLeft(1), ms.TurnRight(2)]
    expected += [ms.LookUp(3), ms.LookDown(4, 45), ms.OrientHorizontal(5, 0.001, 0.002)]
    expected += [ms.OrientVertical(6, 0.003, 0.004), ms.SetAgentPose((0, 1.5, 0.2), level), ms.SetSensorRotation(level)]
    expected += [ms.SetSensorPose((0, 0, 0.01), level), ms.SetYaw(7), ms.SetAgentPitch(8), ms.SetSensorPitch(9)]
    assert {each.name for each in expected} == _BY_NAME.keys()
    assert steps_of(policy={"act": every_action}, limits={"max_total_steps": 2})[0] == expected


@ms.policy
def strays(agent):
    if agent.steps == 1:
        agent.turn_left(80)
    else:
        agent.look_up(0.5)
        agent.default()
        agent.look_down(0.25)


@pytest.mark.slow
def test_the_built_in_policy_takes_back_a_move_that_left_the_object():
    away, back, *_ = steps_of(policy={"act": strays})
    assert away == [ms.TurnLeft(80)]
    assert [each.name for each in back] == ["look_up", "set_agent_pose", "set_sensor_rotation", "look_down"]


@pytest.mark.parametrize("settings", [{}, pytest.param(SURFACE, marks=pytest.mark.slow)])
def test_draws_are_keyed_on_the_episode(settings):
    rows = rows_of(**settings, **IDEAS)
    assert rows == rows_of(**settings, **IDEAS, batch_size=1) != rows_of(**settings, **IDEAS | {"policy.act": None})
    assert rows[4:5] == rows_of(**settings, **IDEAS, episodes=[4])
    assert set(column(rows, "primary_performance")) == {"correct"}


@ms.policy
def checks_curvature(agent):
    if agent.percept.on_object and agent.percept.principal_curvatures[1] == 0:
        raise ValueError
    agent.default()


@pytest.mark.slow
def test_a_policy_sees_features_at_each_of_the_surface_agents_moves():
    (row,) = rows_of(**SURFACE, objects=["golf_ball"], epochs=1, **{"policy.act": checks_curvature})
    assert row["error"] is None and row["monty_step"] > 2 * row["monty_matching_step"]


def unlucky_update(space):
    if space.object == 0 and space.best == 0 and space.random() < 0.5:
        space.evidence[len(space.evidence)] = 0


def test_a_fault_fails_its_own_episode(usual):
    rows = rows_of(**{"learner.update": unlucky_update})
    failed = [row for row in rows if row["status"] == "failed"]
    assert 0 < len(failed) < len(rows) and all(row in usual for row in rows if row not in failed)
    assert "the update unlucky_update (" in failed[0]["error"] and "raised IndexError" in failed[0]["error"]


def not_a_number(space):
    space.evidence[0] = math.nan


def mirror(space):
    for axis in range(3):
        space.rotation[0, axis, 0] *= -1


def far_away(space):
    space.add((math.inf, 0, 0), TURN, 0)


def flood(space):
    for _ in range(100_000):
        space.add((0, 1.5, 0), TURN, 0)


def short(space):
    space.add(np.zeros(2), TURN, 0)


def misfit(space):
    space.evidence = np.zeros(2)


def nowhere(goal):
    goal.valid = True


def endless(agent):
    agent.turn_left(math.nan)


def twice(agent):
    agent.default()
    agent.default()


def busy(agent):
    for _ in range(17):
        agent.turn_left(1)


def unturned(agent):
    agent.set_sensor_rotation((0, 0, 0, 0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "function", "cause"),
    [
        ("learner.update", not_a_number, "gave NaN"),
        ("learner.update", mirror, "no rotation"),
        ("learner.update", far_away, "location that is not finite"),
        ("learner.update", flood, "added more hypotheses than it dropped"),
        ("learner.update", misfit, "raised ValueError"),
        ("learner.update", short, "raised ValueError"),
        ("learner.verdict", lambda module: Verdict.MATCH if module.evidence[9] else Verdict.NO_MATCH, "IndexError"),
        ("learner.goal", nowhere, "direction of zero"),
        ("policy.act", endless, "must be finite"),
        ("policy.act", twice, "once a step"),
        ("policy.act", busy, "at most 16 actions"),
        ("policy.act", unturned, "quaternion must not be zero"),
    ],
)
def test_a_fault_names_its_cause(key, function, cause):
    for row in rows_of(**{key: function}):
        assert row["status"] == "failed" and function.__name__ in row["error"] and cause in row["error"]


def misspelt(goal):
    goal.vaild = False


def overwriting(agent):
    agent.steps = 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"learner.verdict": lambda module: True}, "must return an ms.Verdict on every path"),
        ({"learner.update": lambda space: space.evidence}, "must return nothing"),
        ({"learner.update": lambda space: space.score}, "no 'score', but has evidence, gain, age, .* add, random\n"),
        ({"learner.goal": lambda goal: goal.module.best}, "no 'best', but has evidence, possible"),
        ({"learner.goal": misspelt}, "no 'vaild', but has location, direction, module, valid"),
        ({"policy.act": overwriting}, "steps is read-only"),
        ({"learner.goal": patient}, "marked @ms.verdict"),
        ({"policy": {"act": restless, "name": ms.Policy}}, "give one of them"),
    ],
)
def test_a_part_that_cannot_work_is_refused_before_the_run(settings, cause):
    with pytest.raises(ms.InputError, match=cause):
        ms.MontyObjectRecognitionExperiment(**settings)


@pytest.mark.slow
def test_parts_are_saved_with_the_run_and_swept(tmp_path):
    ideas = IDEAS | {"learner.verdict": hasty}
    rows = rows_of(**ideas, out=tmp_path / "run")
    saved = "".join(path.read_text() for path in (tmp_path / "run/saved-functions").iterdir())
    assert all(f"def {each.__name__}(" in saved for each in ideas.values()) and "monty_kernels" not in saved
    monty_sim("run", tmp_path / "run/config.yaml", "--out", tmp_path / "again")
    assert (tmp_path / "again/episodes.csv").read_text() == (tmp_path / "run/episodes.csv").read_text()
    swept = ms.sweep(
        "recognise", {"policy.act": [None, ideas.pop("policy.act")]}, out=tmp_path / "grid", **SMALL | ideas
    )
    assert column(swept.rows[6:], "highest_evidence") == column(rows, "highest_evidence")
    assert column(swept.rows[:6], "highest_evidence") != column(rows, "highest_evidence")


def test_modules_may_have_parts_of_their_own():
    config = ms.load_config(modules=[{"learner": {"verdict": patient}}, {"learner": {"goal": never}}])
    assert config.users_functions == [patient, never] and dump_config(config).count("saved-functions/") == 2
    rows = rows_of(config, **{"learner.match_count": 2})
    assert min(column(rows, "monty_matching_step")) >= 40


def test_a_gpu_is_refused_what_only_the_cpus_parts_read():
    assert unsupported() == {"score", "update", "scales", "top_down"}
    check_learners(ms.load_config(learner={"verdict": patient, "goal": never, "past_weight": 0.9}))
    with pytest.raises(ms.InputError, match="cannot run your own update function"):
        check_learners(ms.load_config(learner={"update": forget}))
