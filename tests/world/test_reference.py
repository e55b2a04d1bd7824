"""Agreement with answers recorded from Monty's MuJoCo simulator, at the tolerances given with them."""

import json

import numpy as np
import pytest

import monty_sim as ms
from monty_sim.learner.percept import extract_record, lone_module
from tests.naive import angle_between

pytestmark = pytest.mark.slow


def cases(shared, name):
    return [json.loads(line) for line in (shared / "reference" / name).read_text().splitlines()]


def world_of(case, library):
    placements = [
        ms.Placement(library[at["name"]], at["position"], at["rotation"], at["scale"], at["semantic_id"])
        for at in case["objects"]
    ]
    cameras = case["cameras"]
    return ms.Environment(
        cameras,
        ms.Scene(placements),
        views={name: ms.Camera(camera["resolution"], camera["zoom"]) for name, camera in cameras.items()},
        agent=ms.Pose(**case["agent"]),
        sensors={name: ms.Pose(camera["position"]) for name, camera in cameras.items()},
    )


def test_frames(shared, ycb):
    recorded = np.load(shared / "reference" / "frames.npz")
    mesh_pixels, primitive_pixels, colour_errors = [], [], []
    for line, case in enumerate(cases(shared, "frames.jsonl")):
        is_mesh = case["objects"][0]["name"] in ycb.folder_names
        for name, seen in world_of(case, ycb).step()[0]["agent_id_0"].items():
            depth, rgba, semantic = (recorded[f"{line}.{name}.{key}"] for key in ("depth", "rgba", "semantic"))
            error = np.abs(seen["depth"] - depth)
            if not is_mesh:
                primitive_pixels.append(error.ravel() <= 2e-3)
                continue
            mesh_pixels.append(((error <= 1e-4) & (seen["semantic"] == semantic)).ravel())
            if name == "patch" and depth.any():
                colour_errors.append(np.median(np.abs(seen["rgba"].astype(int) - rgba)[depth > 0, :3]))
    shares = [np.concatenate(pixels).mean() for pixels in (mesh_pixels, primitive_pixels)]
    shares.append(np.mean(np.array(colour_errors) <= 4))
    print("mesh pixels, primitive pixels, patch colours:", shares)
    assert np.all(np.array(shares) >= [0.999, 0.98, 0.9])


def same_percept(ours, theirs):
    cosine = min(ours["pose_vectors"][0] @ theirs["pose_vectors"][0], 1)
    return (
        np.linalg.norm(ours["location"] - theirs["location"]) <= 1e-5
        and np.degrees(np.arccos(cosine)) <= 0.1
        and np.abs(ours["principal_curvatures"] - theirs["principal_curvatures"]).max() <= 0.5
    )


def test_percepts(shared, ycb):
    """From every recorded patch, and from our own image of every mesh. MuJoCo's primitives are coarser than ours."""
    recorded, from_recorded, from_rendered = np.load(shared / "reference" / "frames.npz"), [], []
    montys = lone_module(False, (), "monty")
    for line, case in enumerate(cases(shared, "frames.jsonl")):
        if case.get("percept"):
            seen, state, _ = world_of(case, ycb).step()
            patch, agent = seen["agent_id_0"]["patch"], state["agent_id_0"]
            theirs = patch | {"depth": recorded[f"{line}.patch.depth"]}
            from_recorded.append(same_percept(extract_record(montys, theirs, agent, "patch"), case["percept"]))
            if case["objects"][0]["name"] in ycb.folder_names:
                from_rendered.append(same_percept(extract_record(montys, patch, agent, "patch"), case["percept"]))
    print("percepts:", [f"{sum(each)} of {len(each)}" for each in (from_recorded, from_rendered)])
    assert min(np.mean(from_recorded), np.mean(from_rendered)) >= 0.95


def same_pose(ours, theirs, metres, degrees):
    near = np.abs(ours.position - theirs["position"]).max() <= metres
    return near and angle_between(ours.rotation, theirs["rotation"]) <= degrees


def same_poses(state, theirs, metres, degrees):
    agent = state["agent_id_0"]
    pairs = [(agent, theirs["agent"])] + [(agent.sensors[n], pose) for n, pose in theirs["sensors"].items()]
    return all(same_pose(ours, pose, metres, degrees) for ours, pose in pairs)


def test_kinematics(shared):
    for case in cases(shared, "kinematics.jsonl"):
        mounts = {"patch": ms.Pose(), "view_finder": ms.Pose((0.01, 0, 0.03))}
        world = ms.Environment(mounts, agent=ms.Pose(**case["agent"]), sensors=mounts)
        for step in case["steps"]:
            _, state, world = world.step([ms.Action.from_dict(action) for action in step["actions"]])
            assert same_poses(state, step, 1e-9, np.degrees(1e-9))


def test_positioning(shared, ycb):
    agreed = []
    for case in cases(shared, "positioning.jsonl"):
        procedures = [ms.GetGoodView(**arguments) for arguments in case["procedures"]]
        world, distractors, expected = world_of(case, ycb), len(case["objects"]) - 1, case["result"]
        result = ms.prepare(procedures, 1, world, ms.Environment.step, distractors)
        (batched,) = ms.prepare_batch(procedures, 1, ms.Batch([world]), distractors)
        assert (batched.outcome, batched.error) == (result.outcome, result.error)
        same = result.outcome.steps == expected["steps"]
        if "error" in expected:
            agreed.append(same and result.error is not None)
        else:
            same &= result.outcome.success == expected["success"]
            agreed.append(same and all(same_poses(r.world.state, expected, 1e-6, 0.01) for r in (result, batched)))
    print("positionings:", sum(agreed), "of", len(agreed), np.flatnonzero(~np.array(agreed)))
    assert np.mean(agreed) >= 0.98
