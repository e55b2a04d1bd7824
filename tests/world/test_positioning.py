from dataclasses import dataclass, replace

import numpy as np
import pytest
import trimesh
from scipy.ndimage import gaussian_filter

import monty_sim as ms
from tests import naive
from tests.worlds import LIBRARY, PROCEDURES, VIEWS, facing, random_worlds

AGENT = "agent_id_0"


@dataclass(frozen=True)
class CountUp(ms.Procedure):
    """Works in a world that is one number."""

    goal: int = 0

    def start(self, target_id):
        return replace(self, goal=target_id)

    def step(self, observations, state):
        there = observations == self.goal
        return ms.Decision([] if there else [1], success=there, terminated=there), self


def count(world, actions):
    return world + sum(actions), None, world + sum(actions)


def test_a_users_procedure_in_a_users_world():
    watched = []
    result = ms.prepare([CountUp()], 3, 0, count, watch=lambda procedure, decision, world: watched.append(world))
    assert result == (3, ms.Outcome(4, True, ("CountUp",)), None) and watched == [0, 1, 2, 3]
    stuck = ms.prepare([CountUp()], -1, 0, count, max_steps=7)
    assert (stuck.outcome.steps, stuck.outcome.success) == (7, False) and "max_steps" in stuck.error


def test_no_procedures_never_look():
    world = object()
    assert ms.prepare([], 1, world, None) == (world, ms.Outcome(0, False, ()), None)


@pytest.mark.parametrize("world", random_worlds(10, seed=1))
def test_aiming_matches_scipys_blur(world):
    seen, state, _ = world.step()
    depth = seen[AGENT]["view_finder"]["depth"]
    mask = naive.on_surface(depth)
    decision, _ = ms.GetGoodView("view_finder", allow_translation=False).start(1).step(seen, state)
    assert decision.success == mask[32, 32]
    if not decision.success:
        row, column = np.unravel_index(np.argmax(gaussian_filter(mask * 1.0, 4, mode="constant") * mask), mask.shape)
        x, y = column / 31.5 - 1, 1 - row / 31.5
        expected = -np.degrees([np.arctan2(y, np.hypot(x, 1)), np.arctan2(x, 1)])
        assert [action.rotation_degrees for action in decision.actions] == pytest.approx(expected)


def test_a_batch_positions_as_its_worlds_do_alone():
    worlds = [*random_worlds(10), facing(), facing(ms.Placement(LIBRARY["box"], (0, 0, -0.75), scale=0.02))]
    batch = ms.Batch(worlds)
    together = ms.prepare_batch(PROCEDURES, 1, batch, max_steps=40)
    for world, result, position in zip(worlds, together, batch.positions, strict=True):
        alone = ms.prepare(PROCEDURES, 1, world, max_steps=40)
        assert (alone.outcome, alone.error) == (result.outcome, result.error)
        np.testing.assert_allclose(alone.world.state[AGENT].position, position, atol=1e-12)
        assert world.state[AGENT].position[2] == 0.2
    assert all(result.outcome.success for result in together[:10])
    assert "not visible" in together[10].error and "max_steps" in together[11].error


@pytest.mark.parametrize("thickness", [0.0005, 0.002, 0.005])
def test_a_thin_ring_ends_on_the_ring_or_in_a_failure(thickness):
    ring = trimesh.creation.torus(0.04, thickness)
    result = ms.prepare(PROCEDURES, 1, facing(ms.Placement(ms.Mesh(ring.vertices, ring.faces))))
    on_ring = result.world.observation[AGENT]["patch"]["depth"][32, 32] > 0
    assert result.outcome.steps < 100 and on_ring == (result.error is None) == result.outcome.success


def test_among_distractors_ids_decide_and_giving_up_is_no_error():
    procedures = [replace(procedure, multiple_objects_present=True) for procedure in PROCEDURES]
    world = facing(ms.Placement(LIBRARY["dice"], (0.06, 0, 0)), ms.Placement(LIBRARY["golf_ball"]))
    found = ms.prepare(procedures, 1, world, distractors=1)
    assert found.world.observation[AGENT]["patch"]["semantic"][32, 32] == 1
    absent = ms.prepare(procedures, 7, world, distractors=2)
    assert (absent.outcome.success, absent.error) == (False, None)


def test_bad_sensors_and_missing_scenes():
    with pytest.raises(ms.InputError, match="did you mean 'view_finder'"):
        ms.prepare([ms.GetGoodView("viewfinder")], 1, facing())
    assert "no scene" in ms.prepare(PROCEDURES, 1, ms.Environment(VIEWS)).error


def test_an_approach_that_leads_through_a_ring_steps_back():
    ring = trimesh.creation.torus(0.06, 0.003)
    thing = ms.WorldObject("ring", ms.Mesh(ring.vertices, ring.faces))
    prepared = ms.prepare(PROCEDURES, 1, facing(ms.Placement(thing, semantic_id=1)))
    assert prepared.error is None
    assert prepared.world.step()[0]["agent_id_0"]["patch"]["depth"][32, 32] > 0
