"""Fed the percepts that Monty's learning modules saw, ours hold the same beliefs. See benchmarks/monty."""

from pathlib import Path

import numpy as np
import pytest

import monty_sim as ms

# A score holds sqrt(1 - cosine**2). Where two directions coincide, float32's rounding of the cosine shows as
# sqrt(4 * 2**-24) in it. So this is how far an object's best evidence may differ, for each percept matched.
TOLERANCE = 5e-4

SETTINGS = {
    "clean": {"neighbors": 5},
    "noisy": {"neighbors": 10},
    "no_bursts": {
        "neighbors": 5,
        "burst_sampling": False,
        "x_percent_threshold": 50,
        "object_evidence_threshold": 100,
        "required_symmetry_evidence": 20,
    },
    "voting": {"neighbors": 10, "weights": [1] * 5, "match_count": 3},
}


def fields(rows):
    return rows[..., :3], rows[..., 3:12], rows[..., 12], rows[..., 13:16], rows[..., 16:]


def percept(row):
    if np.isnan(row[0]):
        return None
    return ms.Percept(row[:3]) if np.isnan(row[3]) else ms.Percept(*fields(row))


def replay(recording, **settings):
    """Our evidence, possible matches and states, shaped as the recording's."""
    names, sizes = recording["objects"].tolist(), recording["sizes"]
    nodes = iter(np.split(recording["nodes"], np.cumsum(sizes)[:-1]))
    group = ms.LearnerGroup([{name: ms.Graph(*fields(next(nodes))) for name in names} for _ in sizes], **settings)
    steps, last = [], None
    for episode, rows in zip(recording["episode"], recording["percepts"], strict=True):
        if episode != last:
            group.reset()
        group.step([percept(row) for row in rows])
        evidence = [list(module.evidence.values()) for module in group.modules]
        possible = [[name in module.possible_matches for name in names] for module in group.modules]
        steps.append((evidence, possible, [module.state or "" for module in group.modules]))
        last = episode
    return map(np.array, zip(*steps, strict=True))


@pytest.mark.parametrize("name", SETTINGS)
def test_same_beliefs_at_every_step(name):
    recording = dict(np.load(Path(__file__).parent / "data" / f"beliefs_{name}.npz"))
    evidence, possible, states = replay(recording, **SETTINGS[name])
    is_matched, episode = ~np.isnan(recording["percepts"][..., 3]), recording["episode"]
    matched = np.vstack([is_matched[episode == each].cumsum(axis=0) for each in np.unique(episode)])
    assert np.isclose(evidence, recording["evidence"], atol=TOLERANCE * matched[..., None], rtol=0).all()
    np.testing.assert_array_equal(possible, recording["possible"])
    np.testing.assert_array_equal(states, recording["state"])
    assert (states == "match").any()
