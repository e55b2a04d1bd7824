"""Fed the percepts that Monty's learning modules saw, ours hold the same beliefs and goals. See benchmarks/monty."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_kernels.maths import random

# A score holds sqrt(1 - cosine**2). Where two directions coincide, float32's rounding of the cosine shows as up to
# sqrt(4 * 2**-24) = 5e-4 in it. Over a whole episode, an object's best evidence differs by 0.0009 at worst.
TOLERANCE = 0.002

SETTINGS = {
    "clean": {"neighbors": 5, "goals": True, "goal_distance": 0.025},
    "noisy": {"neighbors": 10, "goals": True},
    "undecided": {"neighbors": 10, "goals": True, "x_percent_threshold": 90},
    "no_bursts": {
        "neighbors": 5,
        "burst_sampling": False,
        "x_percent_threshold": 50,
        "object_evidence_threshold": 100,
        "required_symmetry_evidence": 20,
    },
    "voting": {"neighbors": 10, "weights": [1] * 5, "match_count": 3, "goals": True},
}


def fields(rows):
    return rows[..., :3], rows[..., 3:12], rows[..., 12], rows[..., 13:16], rows[..., 16:]


def percept(row):
    if np.isnan(row[0]):
        return None
    return ms.Percept(row[:3]) if np.isnan(row[3]) else ms.Percept(*fields(row))


def step_for_goals(group, percepts, coins):
    """Step with coins that fall as Monty's did, and answer each module's goal. Only this reaches into internals."""
    heads, modules = (coins[~np.isnan(coins)] <= 0.5).tolist(), group._lms.modules[0]
    for seed in itertools.count():
        group._streams[:], trial = seed, np.full_like(group._streams, seed)
        with np.errstate(over="ignore"):
            if [random.uniform.py_func(trial, random.GOALS) <= 0.5 for _ in heads] == heads:
                break
    modules["has_goal"] = False
    group.step(percepts)
    goals = np.column_stack([modules[f"goal_{name}"] for name in ("location", "direction", "confidence")])
    return np.where(modules["has_goal"][:, None], goals, np.nan)


def replay(name):
    """A recording, and our evidence, possible matches, states and goals in its shapes."""
    recording = dict(np.load(Path(__file__).parents[1] / "data" / f"beliefs_{name}.npz"))
    names, sizes = recording["objects"].tolist(), recording["sizes"]
    nodes = iter(np.split(recording["nodes"], np.cumsum(sizes)[:-1]))
    memories = [{each: ms.Graph(*fields(next(nodes))) for each in names} for _ in sizes]
    group, steps, last = ms.LearnerGroup(memories, variant="monty", **SETTINGS[name]), [], None
    for episode, rows, coins in zip(recording["episode"], recording["percepts"], recording["coins"], strict=True):
        if episode != last:
            group.reset()
        goals = step_for_goals(group, [percept(row) for row in rows], coins)
        evidence = [list(module.evidence.values()) for module in group.modules]
        possible = [[each in module.possible_matches for each in names] for module in group.modules]
        steps.append((evidence, possible, [module.state or "" for module in group.modules], goals))
        last = episode
    return recording, *map(np.array, zip(*steps, strict=True))


@pytest.mark.parametrize("name", SETTINGS)
def test_same_beliefs_at_every_step(name):
    recording, evidence, possible, states, _ = replay(name)
    np.testing.assert_allclose(evidence, recording["evidence"], atol=TOLERANCE, rtol=0)
    np.testing.assert_array_equal(possible, recording["possible"])
    np.testing.assert_array_equal(states, recording["state"])
    assert (states == "match").any()


def pose_for(goals):
    """Where the most confident goal puts the agent, and its axes: facing the goal's way, upright and with no roll."""
    goal = goals[np.nanargmax(goals[:, 6])]
    back = -goal[3:6] / np.linalg.norm(goal[3:6])
    right = np.cross([0, 1, 0], back) / np.hypot(back[0], back[2])
    return np.array([goal[:3], right, np.cross(back, right), back])


def axes(position, quaternion):
    return np.vstack([position, Rotation.from_quat(quaternion, scalar_first=True).as_matrix().T])


@pytest.mark.parametrize("name", ["clean", "noisy", "undecided", "voting"])
def test_same_goals_and_jumps(name):
    """Rounding, or NumPy's order of equal values, picks Monty's node where two of its hypotheses are one pose or have
    equal evidence. Of such a goal, only the step and the confidence can be compared.
    """
    recording, *_, goals = replay(name)
    expected, poses, is_tied = recording["goals"], recording["poses"], (recording["leads"] < 1e-6).any(axis=2)
    np.testing.assert_allclose(goals[..., 6], expected[..., 6], atol=1e-5, rtol=0)  # And NaN where there is none.
    np.testing.assert_allclose(goals[~is_tied], expected[~is_tied], atol=1e-5, rtol=0)

    may_undo = np.roll(np.isfinite(poses[:, 0]), 1)
    jumps = np.flatnonzero(np.isfinite(expected[..., 0]).any(axis=1) & ~is_tied.any(axis=1) & ~may_undo)
    assert len(jumps) >= 3
    for step in jumps:
        np.testing.assert_allclose(pose_for(goals[step]), axes(poses[step, :3], poses[step, 3:]), atol=1e-4)


class Watching(ms.MontyObjectRecognitionExperiment):
    """Notes each step's goals, the agent's and the first patch's poses, and whether a jump to here has missed."""

    def pre_episode(self, episode):
        episode.data["steps"] = []

    def post_step(self, step):
        goals, patch = step.goals, step.sensor_poses(step.sensor_ids[0])
        for i, episode in enumerate(step.episodes):
            rows = np.column_stack([goals[i][f"goal_{name}"] for name in ("location", "direction", "confidence")])
            poses = np.array([axes(step.positions[i], step.rotations[i]), axes(patch[0][i], patch[1][i])])
            missed = not step.percepts["on_object"][i, 0]
            if self.config.agent.kind == "surface":
                missed = not 0 < step.render("view_finder", "depth")["depth"][i, 32, 32] < 1
            episode.data["steps"].append((rows[goals[i]["has_goal"]], poses, missed, step.actions[i]))

    def post_episode(self, episode):
        episode.row["steps"] = episode.data["steps"]


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["dist", "surf", "5lms_dist"])
def test_an_agent_jumps_to_the_best_goal_and_back_if_it_misses(agent):
    settings = {"objects": ["mug", "spoon"], "pretraining.objects": ["mug", "banana"], "epochs": 2}
    settings |= {"pretraining.settings": {"epochs": 2, "learning.distance": 0.01}, "limits.max_total_steps": 200}
    settings |= {"learner.min_steps": 200, "learner.object_evidence_threshold": 1000}
    outcomes = []
    for row in Watching(f"randrot_noise_10distinctobj_{agent}_agent", **settings).run().rows:
        way_back = None  # The poses before the last step, if that was a jump.
        for (goals, poses, missed, actions), (_, after, *_) in itertools.pairwise(row["steps"]):
            outcomes += [missed] * (way_back is not None)
            if way_back is not None and missed:
                np.testing.assert_allclose(after, way_back, atol=1e-9)
                way_back = None
            elif len(goals):
                np.testing.assert_allclose(after, [pose_for(goals)] * 2, atol=1e-4)
                way_back = poses
            else:
                assert not any(isinstance(action, ms.SetAgentPose) for action in actions)
                way_back = None
    assert set(outcomes) == {False, True}
