"""Names for pretrained graphs, which change whenever the graphs may."""

import hashlib
import json
from typing import Any

from monty_sim.config.classes import find_class
from monty_sim.config.loading import dump_settings
from monty_sim.config.released import RELEASED
from monty_sim.config.schema import Config
from monty_sim.errors import InputError
from monty_sim.functions.contents import digest
from monty_sim.functions.marks import plain_function
from monty_sim.functions.saving import SAVED_PATH
from monty_sim.objects import WorldObject

# Settings that cannot change an object's graph, given its mesh.
_INDIFFERENT = "name objects folders resize frames batch_size device learner pretraining collection plot profile"
# Stored sweeps name their models by `graph_key`. These settings, and any that are not among the `RELEASED`, count only
# where they are not at their defaults. So a new setting leaves the stored names valid.
_OPTIONAL = """modules supervised scored earlier_stage grid features feature_noise transforms sensing.kind blur
    filter_steps filter_changes stale_messages missing_channel frozen_messages flat_poses flat_goals flat_drift"""
# Variants set these in a pretraining too, where they do nothing.
_OF_EVALUATIONS = ("policy", "attention"), ("fixes", "redundant_messages")


def _drop_optional_defaults(settings: dict[str, Any], usual: dict[str, Any], section: str = "") -> None:
    for key in list(settings):
        is_optional = key not in RELEASED[section] or {key, f"{section}.{key}"}.intersection(_OPTIONAL.split())
        if not section and key in RELEASED:
            _drop_optional_defaults(settings[key], usual[key], key)
        elif is_optional and settings[key] == usual[key]:
            del settings[key]


def function_digests(config: Config) -> dict[str, str]:
    """Of the functions that the config names by their paths. The others have theirs in their names."""
    paths = [each for each in config.users_functions if isinstance(each, str) and not SAVED_PATH.fullmatch(each)]
    return {path: digest(function) for path in paths if (function := plain_function(find_class(path)))}


def settings_key(config: Config) -> dict[str, Any]:
    """What a graph depends on, apart from its object and this package's code."""
    settings = {key: value for key, value in dump_settings(config).items() if key not in _INDIFFERENT.split()}
    settings |= {"learner": dump_settings(config)["learner"]} if config.learns_parents else {}
    _drop_optional_defaults(settings, dump_settings(Config()))
    for section, key in _OF_EVALUATIONS:
        settings.get(section, {}).pop(key, None)
    return settings | function_digests(config)


def graph_key(settings: dict[str, Any], thing: WorldObject) -> str:
    try:
        mesh, scale = thing.at_scale((settings["scale"],) * 3)
        shape = [mesh.digest, scale]
    except InputError:  # Its episodes say why.
        shape = None
    return hashlib.sha256(json.dumps([settings, thing.name, shape]).encode()).hexdigest()[:24]
