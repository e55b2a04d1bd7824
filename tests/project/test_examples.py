import importlib.util
import re

import pytest

from monty_sim.results.tables import read_table
from tests.commands import ROOT, monty_sim, python

pytestmark = pytest.mark.slow

IDEAS = ["fading_evidence", "particle_filter", "stopping_rule"]
WITH_OWN_TESTS = [*IDEAS, "texture_feature", "torch_dataset", "learned_policy"]  # That of the last is in tests/gym.


@pytest.mark.parametrize(
    "name", sorted(path.stem for path in ROOT.glob("examples/*.py") if path.stem not in WITH_OWN_TESTS)
)
def test_an_example_recognises_its_objects(name):
    assert int(re.match(r"(\d+)% correct", python(ROOT / "examples" / f"{name}.py").stdout)[1]) >= 80


def test_a_texture_feature_tells_apart_what_the_default_features_confuse():
    usual, textured = map(int, re.findall(r"(\d+)% correct", python(ROOT / "examples/texture_feature.py").stdout))
    assert usual <= 75 and textured >= 95


@pytest.mark.parametrize("name", IDEAS)
def test_an_idea_is_compared_with_the_default(name, tmp_path):
    printed = python(example := ROOT / "examples" / f"{name}.py", tmp_path).stdout
    default, idea = read_table(tmp_path / "comparison.csv")
    assert min(default["correct_percent"], idea["correct_percent"]) >= 85 and idea["mean_matching_steps_difference"]
    assert f"{idea['correct_percent']:.1f}" in printed and len(example.read_text().splitlines()) < 40


def test_a_config_names_a_users_class(tmp_path):
    done = monty_sim("run", ROOT / "examples/custom_policy.yaml", cwd=tmp_path)
    assert "10 episodes, 0 failed" in done.stdout and "goals" not in done.stderr
    assert sum(row["goal_state_achieved"] for row in read_table(next(tmp_path.glob("runs/*/eval_stats.csv")))) >= 10


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs the torch extra")
def test_the_torch_data_set():
    assert python(ROOT / "examples/torch_dataset.py").stdout == "256 images of shape (4, 64, 64), 256 not empty\n"
