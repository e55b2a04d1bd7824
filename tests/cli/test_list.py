import pytest
import yaml
from typer.testing import CliRunner

import monty_sim as ms
from monty_sim.cli import app
from monty_sim.config.describing import describe
from monty_sim.config.presets import GROUPS, PRESETS
from tests.commands import python


def listed(*arguments):
    return CliRunner().invoke(app, ["list", *arguments], catch_exceptions=False).stdout


def test_each_preset_is_listed_once_with_a_line_of_its_own_in_its_group():
    blocks = [block.splitlines() for block in listed().split("\n\n")[: len(GROUPS)]]
    assert [heading for heading, *_ in blocks] == list(GROUPS)
    assert [line.split()[0] for _, *lines in blocks for line in lines] == list(PRESETS)
    for _, *lines in blocks:
        assert len({line.split(maxsplit=1)[1] for line in lines}) == len(lines)


@pytest.mark.parametrize(
    ("preset", "line"),
    [
        ("base_77obj_surf_agent", "Recognise 77 objects by touch: curvature policy, 3 learned rotations"),
        ("supervised_pre_training_5lms", "Learn 10 distinct objects by sight: spiral policy, 14 rotations, 5 modules"),
        (
            "surf_agent_unsupervised_10simobj",
            "Learn 10 similar objects by touch: surface policy, random rotations, no labels",
        ),
        (
            "surf_agent_1lm_randrot_noise_10simobj",
            "Recognise 10 similar objects by touch: curvature policy, 5 rotations, noise, among 77 known",
        ),
    ],
)
def test_a_line_says_what_the_settings_do(preset, line):
    assert describe(ms.load_config(preset)) == line


def test_only_settings_with_an_effect_are_shown():
    sight, learning = (yaml.safe_load(listed(name)) for name in ("recognise", "only_surf_agent_training_10obj"))
    assert (sight["learner.neighbors"], learning["policy.slide"]) == (5, 0.004)
    assert not {"policy.slide", "learning.distance", "collection.steps"} & sight.keys()
    assert "learner.neighbors" not in learning and "learning.distance" in learning


@pytest.mark.parametrize("preset", ["recognise", "data_collection", "base_infer_cows_large_monolithic_random_locs"])
def test_the_values_shown_are_the_presets(preset):
    assert ms.load_config(preset, **yaml.safe_load(listed(preset))) == ms.load_config(preset)


def test_an_unknown_preset_gets_its_near_match():
    with pytest.raises(ms.InputError, match="unknown preset 'recognize'; did you mean 'recognise'"):
        listed("recognize")


@pytest.mark.slow
def test_listing_loads_no_compiler():
    code = "import sys; from monty_sim.cli.listing import list_presets as show; show(); show('learn')"
    assert python("-c", f"{code}; print({{'numba', 'scipy'}} & set(sys.modules))").stdout.endswith("set()\n")
