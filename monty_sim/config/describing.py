"""What a config does, read from its settings: in one line, and key by key."""

import json

from monty_sim.config.classes import class_path
from monty_sim.config.effects import idle_keys
from monty_sim.config.loading import dump_settings, flat_settings, flatten, load_config
from monty_sim.config.presets import DISTINCT, NUMENTA_LAB, SIMILAR
from monty_sim.config.schema import Config

_VERBS = {"data_collection": "Collect observations of", "pretraining": "Learn"}
_SETS = {"distinct ": DISTINCT, "similar ": SIMILAR, "lab ": NUMENTA_LAB}
_SENSES = {"distant": "sight", "surface": "touch"}


def _objects(config: Config) -> str:
    if config.frames.are_stored:
        return f"the objects in the {config.frames.folder or config.frames.condition} images"
    if not config.objects:
        return "the built-in objects, or yours,"
    kind = next((word for word, names in _SETS.items() if names == config.objects), "")
    return f"{len(config.objects)} {kind}objects"


def describe(config: Config) -> str:
    """Return one line that says what the config runs, and what sets it apart from similar ones."""
    verb = _VERBS.get(class_path(config.experiment), "Learn" if config.mode == "train" else "Recognise")
    evaluates, modules = verb == "Recognise", len(config.patch_ids)
    learning = load_config(config.pretraining.preset, **config.pretraining.settings) if evaluates else config
    pretrains = evaluates and not config.model
    shown, learned = (() if run.rotations == "random" else run.rotations[: run.epochs] for run in (config, learning))
    are_learned = pretrains and bool(shown) and set(shown) <= set(learned)
    rotations = f"{len(shown) or 'random'}{' learned' * are_learned} rotation{'s' * (len(shown) != 1)}"
    has_more = not set(config.pretraining.objects or ()) <= set(config.objects or ())
    has_noise = any(value for key, value in config.sensing if key.endswith("_noise"))
    surveys, is_on_table = config.experiment == "survey", config.survey.layout == "table"
    traits = {
        f"a survey of {config.survey.count} {'on a table' if is_on_table else 'apart'}": surveys,
        f"{' and '.join(dict.fromkeys(class_path(each.policy.name) for each in config.each_agent))} policy": True,
        rotations: not (config.frames.are_stored or surveys),
        "no labels": verb == "Learn" and config.experiment != "pretraining",
        "swapped with no reset": config.experiment == "swapping",
        f"{modules} modules": modules > 1,
        "a hierarchy": any(each.inputs for each in config.each_module),
        f"only module {', '.join(map(str, config.supervised or ()))} learns": config.supervised,
        "noise" + " in depth too" * bool(config.sensing.depth_noise): has_noise,
        "transformed percepts": config.sensing.transforms,
        "changed textures": config.textures,
        "no goals": evaluates and not config.learner.goals,
        f"among {len(config.pretraining.objects or ())} known": pretrains and has_more,
        f"learned by {_SENSES[learning.agent.kind]}": pretrains and learning.agent.kind != config.agent.kind,
        f"learned at {learning.epochs} rotation(s)": pretrains and "epochs" in config.pretraining.settings,
    }
    listed = ", ".join(trait for trait, holds in traits.items() if holds)
    senses = " and ".join(_SENSES[each.settings.kind] for each in config.each_agent)
    return f"{verb} {_objects(config)} by {senses}: {listed}"


def effective_settings(config: Config) -> list[str]:
    """Return a line of YAML for each setting that has an effect on the run."""
    idle, values = idle_keys(config, class_path(config.experiment)), dump_settings(config)
    values |= flatten(values, depth=1) | flatten(values, depth=2)
    keys = [key for key in flat_settings(config) if key in values and key not in idle]
    return [f"{key}: {json.dumps(values[key], ensure_ascii=False)}" for key in keys]
