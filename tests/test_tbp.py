"""`monty_sim.tbp.Simulator`: with stand-ins for Monty's types, and under Monty itself where MONTY_PYTHON is set."""

import csv
import importlib.util
import os
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import monty_sim as ms
from monty_sim.errors import InputError
from monty_sim.memory.monty_import import read_monty_model
from monty_sim.memory.store import save_model
from tests.commands import ROOT, environment

AGENT = "agent_id_0"
IDENTITY = (1.0, 0.0, 0.0, 0.0)
STAND_INS = {
    "quaternion": {"quaternion": lambda *parts: parts},
    "tbp.monty.frameworks.environments.environment": {"ObjectInfo": SimpleNamespace},
    "tbp.monty.frameworks.models.abstract_monty_classes": {"AgentObservations": dict, "Observations": dict},
    "tbp.monty.frameworks.models.motor_system_state": {
        "AgentState": SimpleNamespace,
        "ProprioceptiveState": dict,
        "SensorState": SimpleNamespace,
    },
}


class NoopAgent:
    pass


class DistantAgent:
    def actuate_move_forward(self, action):
        raise AssertionError("Monty's own agents are never run")


def load_adapter():
    """A private copy of monty_sim.tbp, so that no other test meets the stand-ins."""
    spec = importlib.util.find_spec("monty_sim.tbp")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def simulator(monkeypatch):
    for name, members in STAND_INS.items():
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(**members))
    return load_adapter().Simulator


def sensor(height=9, width=9, zoom=1.0, position=(0, 0, 0), semantic=True):
    resolution = SimpleNamespace(height=height, width=width)
    return SimpleNamespace(resolution=resolution, zoom=zoom, position=position, rotation=IDENTITY, semantic=semantic)


def agent(kind=DistantAgent, agent_id=AGENT, position=(0, 0, 0.3), **sensors):
    return partial(kind, agent_id=agent_id, sensor_configs=sensors or {"patch": sensor()}, position=position)


def action(name, agent_id=AGENT, **arguments):
    """As Monty's actions are: the name on the class, and the arguments on the instance."""
    return type("Action", (SimpleNamespace,), {"name": name})(agent_id=agent_id, **arguments)


def centre(observations, channel="depth", agent_id=AGENT):
    return observations[agent_id]["patch"][channel][4, 4]


def test_importing_without_monty_says_what_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "quaternion", None)
    with pytest.raises(ModuleNotFoundError, match=r"needs Monty .* 'quaternion' is not installed"):
        load_adapter()


def test_sensors_follow_their_configs(simulator):
    world = simulator([agent(patch=sensor(zoom=10), view_finder=sensor(6, 8, semantic=False))])
    world.add_object("cubeSolid", semantic_id=7)
    patch, view_finder = world.observations[AGENT].values()
    np.testing.assert_allclose(patch["depth"], 0.2, atol=1e-6)
    assert (patch["semantic"] == 7).all()
    assert {name: (image.shape, image.dtype) for name, image in view_finder.items()} == {
        "depth": ((6, 8), np.float32),
        "rgba": ((6, 8, 4), np.uint8),
    }
    assert view_finder["depth"][0, 0] == 0


def test_steps_agree_with_our_environment(simulator):
    actions = [
        ms.MoveForward(0.1),
        ms.LookUp(20, 8),
        ms.OrientHorizontal(5, 0.01, 0.02),
        ms.MoveTangentially(0.01, (0, -1, 0)),
        ms.SetSensorRotation((1, 0.02, 0.03, 0)),
        ms.SetAgentPose((0.01, 0, 0.15), (1, 0, 0.05, 0)),
    ]
    placed = {"position": (0.01, 0, 0), "rotation": (0.8, 0.6, 0, 0), "scale": (1, 1.5, 1)}
    world = simulator([agent(patch=sensor(24, 32, 2.0, (0, 0.01, 0.03)))])
    world.add_object("mug", **placed)
    ours = ms.Environment(
        ["patch"],
        ms.Scene([ms.Placement(world.library["mug"], **placed)]),
        views={"patch": ms.Camera((24, 32), 2.0)},
        sensors={"patch": ms.Pose((0, 0.01, 0.03))},
        agent=ms.Pose((0, 0, 0.3)),
    )
    for each in actions:
        arguments = each.to_dict()
        seen, state = world.step([action(arguments.pop("action"), **arguments)])
        expected_seen, expected_state, ours = ours.step([each])
        assert seen[AGENT]["patch"]["semantic"].any()
        for channel, image in seen[AGENT]["patch"].items():
            np.testing.assert_array_equal(image, expected_seen[AGENT]["patch"][channel])
        got, expected = state[AGENT], expected_state[AGENT]
        for a, b in (got, expected), (got.sensors["patch"], expected.sensors["patch"]):
            np.testing.assert_allclose([*a.position, *a.rotation], [*b.position, *b.rotation], atol=1e-12)


@pytest.mark.parametrize(("name", "aside"), [("orient_horizontal", "left"), ("orient_vertical", "down")])
def test_an_orbit_may_take_huge_steps_that_cancel(simulator, name, aside):
    """Monty's surface policy asks for these where it sees a face edge on."""
    angle, depth = np.radians(90 - 1e-6), 0.3
    distances = {f"{aside}_distance": depth * np.tan(angle), "forward_distance": depth / np.cos(angle) - depth}
    world = simulator([agent()])
    world.add_object("cubeSolid")
    seen, _ = world.step([action(name, rotation_degrees=np.degrees(angle), **distances)])
    assert centre(seen) == pytest.approx(0.2, abs=1e-6)
    for stray in (0.0, float("nan")):
        with pytest.raises(InputError, match=f"position after {name} must be finite"):
            world.step([action(name, rotation_degrees=90, **distances | {"forward_distance": stray})])


def test_reset_returns_the_agent_and_keeps_the_objects(simulator):
    with simulator([agent()]) as world:
        world.add_object("cubeSolid")
        start = world.states
        for _ in range(2):
            _, moved = world.step([action("move_forward", distance=0.05), action("look_up", rotation_degrees=5)])
            seen, state = world.reset()
            assert state == start != moved
            assert centre(seen) == pytest.approx(0.2)


def test_objects_are_numbered_and_removed(simulator):
    world = simulator([agent()])
    added = [world.add_object("cubeSolid", (0, 0, z), semantic_id=given) for z, given in ((-1, None), (0, 5))]
    assert [(info.object_id, info.semantic_id) for info in added] == [(0, 1), (1, 5)]
    assert centre(world.observations, "semantic") == 5
    world.remove_all_objects()
    assert centre(world.observations) == 0
    assert world.add_object("dice").object_id == 0


def test_images_are_not_reused(simulator):
    world = simulator([agent()])
    world.add_object("cubeSolid")
    kept, _ = world.step([])
    world.step([action("move_forward", distance=0.05)])[0][AGENT]["patch"]["depth"][:] = 1
    assert (centre(kept), centre(world.observations)) == pytest.approx((0.2, 0.15))


def test_agents_move_separately(simulator):
    world = simulator([agent(), agent(agent_id="other")])
    world.add_object("cubeSolid")
    seen, _ = world.step([action("move_forward", "other", distance=0.05)])
    assert (centre(seen), centre(seen, agent_id="other")) == pytest.approx((0.2, 0.15))


def test_an_agent_that_cannot_move(simulator):
    forward = [action("move_forward", distance=0.05)]
    with pytest.raises(InputError, match="cannot move"):
        simulator([agent(NoopAgent)]).step(forward)
    _, state = simulator([agent(NoopAgent)], raise_actuate_missing=False).step(forward)
    assert state[AGENT].position == (0, 0, 0.3)


def test_objects_come_from_the_data_path(simulator, tmp_path):
    (tmp_path / "mug").mkdir()
    (tmp_path / "mug" / "textured.obj").write_text("v -1 -1 -0.2\nv 1 -1 -0.2\nv 0 1 -0.2\nf 1 2 3\n")
    world = simulator([agent()], tmp_path)
    world.add_object("mug")
    assert centre(world.observations) == pytest.approx(0.5)


def test_a_missing_data_path_gives_the_built_in_objects_and_a_warning(simulator, tmp_path, caplog):
    world = simulator([agent()], tmp_path / "ycb")
    world.add_object("mug")
    assert centre(world.observations) > 0
    assert f"no object folder at {tmp_path / 'ycb'}" in caplog.text


def test_bad_input_is_named_and_leaves_the_world_as_it_was(simulator, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "textured.obj").write_text("v 0 0 0\nf 1 2 3\n")
    world = simulator([agent()], tmp_path)
    world.add_object("cubeSolid")
    forward = action("move_forward", distance=0.05)
    for cause, call in {
        "did you mean 'mug'": lambda: world.add_object("mugg"),
        "broken": lambda: world.add_object("broken"),
        "data_path lacks mug": lambda: world.add_object("mug"),
        "zero quaternion": lambda: world.add_object("cubeSolid", rotation=(0, 0, 0, 0)),
        "unknown agent": lambda: world.step([forward, action("move_forward", "nobody", distance=0.05)]),
        "unknown action": lambda: world.step([forward, action("fly")]),
        "must be finite": lambda: world.step([forward, action("move_forward", distance=float("nan"))]),
    }.items():
        with pytest.raises(InputError, match=cause):
            call()
        assert len(world.scene.placements) == 1
        assert centre(world.observations) == pytest.approx(0.2)


def test_agents_configured_for_habitat_are_refused(simulator):
    with pytest.raises(InputError, match="_mujoco"):
        simulator([partial(DistantAgent, agent_id=AGENT, sensor_ids=["patch"])])


def monty_python(folder, *arguments):
    variables = {name: str(folder) for name in ("MONTY_LOGS", "MONTY_MODELS", "MONTY_DATA")}
    variables |= {"WANDB_MODE": "disabled", "MUJOCO_GL": "disable", "OMP_NUM_THREADS": "1"}
    command = [os.path.abspath(os.environ["MONTY_PYTHON"]), *map(str, arguments)]
    done = subprocess.run(
        command, cwd=folder, env=environment(**variables), capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr


def run_monty(folder, experiment, *settings):
    """Monty's own entry point, with the one override and whatever shortens the run."""
    main = "from tbp.monty.frameworks.run import main; main()"
    settings = ("environment.env_init_func=${monty.class:monty_sim.tbp.Simulator}", *settings)
    monty_python(folder, "-c", main, f"experiment={experiment}_mujoco", *(f"experiment.config.{s}" for s in settings))


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("MONTY_PYTHON"), reason="set MONTY_PYTHON to a Python that has tbp-monty")
@pytest.mark.parametrize(
    ("pretraining", "evaluation", "reimported"),
    [
        ("supervised_pre_training_base", "base_config_10distinctobj_dist_agent", False),
        ("only_surf_agent_training_10obj", "base_config_10distinctobj_surf_agent", True),
    ],
    ids=["distant", "surface"],
)
def test_monty_learns_and_recognises_objects(tmp_path, pretraining, evaluation, reimported):
    names = ["mug", "strawberry"]
    objects = f"env_interface_args.object_names=[{','.join(names)}]"
    short = "n_train_epochs=1", "monty_config.monty_args.num_exploratory_steps=60"
    run_monty(tmp_path, pretraining, f"train_{objects}", *short)
    (model,) = tmp_path.rglob("model.pt")
    (memory,) = read_monty_model(model)
    assert list(memory) == names
    for name, graph in memory.items():
        low, high = ms.ObjectLibrary()[name].mesh.bounds
        located = graph.location - (0, 1.5, 0)  # Where Monty's experiments place an object.
        assert len(graph) > 10
        assert ((low - 0.002 < located) & (located < high + 0.002)).all()

    if reimported:  # Monty evaluates the graphs after they have been through our format.
        save_model(tmp_path / "ours", [memory])
        model = tmp_path / "exported" / "model.pt"
        monty_python(tmp_path, ROOT / "benchmarks" / "monty" / "export_model.py", tmp_path / "ours", model)

    short = "n_eval_epochs=1", "recognition_policy.max_eval_steps=25"
    run_monty(tmp_path, evaluation, f"eval_{objects}", f"model_name_or_path='{model.parent}'", *short)
    (stats,) = tmp_path.rglob("eval_stats.csv")
    rows = list(csv.DictReader(stats.read_text().splitlines()))
    assert [row["primary_target_object"] for row in rows] == names
    assert {row["primary_performance"] for row in rows} <= {"correct", "correct_mlh"}
