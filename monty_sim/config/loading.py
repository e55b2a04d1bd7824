"""From a preset, a YAML file or a dict, and overrides, to a checked `Config`."""

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import BaseModel, ValidationError

from monty_sim.config import variants
from monty_sim.config.classes import anchored, find_class, is_users
from monty_sim.config.presets import DEFAULT, PRESETS
from monty_sim.config.schema import CONFIG_VERSION, Config
from monty_sim.config.sections import LimitSettings, Pluggable
from monty_sim.config.values import GivenModel, problem_in
from monty_sim.errors import InputError, unknown
from monty_sim.functions.marks import ROLES, plain_function
from monty_sim.functions.saving import SAVED_PATH, function_path
from monty_sim.functions.snapshot import snapshot

Source = str | os.PathLike | Mapping[str, Any] | Config
MAX_FILE_BYTES = 2**20
MAX_VALUES = 200_000  # YAML aliases can unfold a small file without bound.
_RESOLVED = {"version", "variant", "agent", "policy", "sensing", "learner", "learning", "fixes", "limits", "collection"}
_PATHS = ("folders[]", "model", "pretraining.settings.model", "frames.folder")
_DECIMAL = re.compile(r"[+-]?(0|[1-9]\d*)")
_defaults = functools.cache(Config)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> dict:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"the key {repeated[0]!r} appears twice")
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 010 as eight. Left as text, it is ten where a number is expected and 010 where a name is.
_Loader.add_constructor(
    "tag:yaml.org,2002:int", lambda _, node: int(node.value) if _DECIMAL.fullmatch(node.value) else node.value
)


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """Return what the YAML text holds. An error names its `origin`."""
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"cannot read {origin}: {' '.join(str(error).split())}") from None


def split_assignment(text: str) -> tuple[str, str]:
    """Return the two sides of `key=value`."""
    key, equals, value = text.partition("=")
    if not (equals and key.strip() and value.strip()):
        raise InputError(f"expected key=value, not {text!r}")
    return key.strip(), value


def parse_overrides(assignments: list[str]) -> dict[str, Any]:
    """Settings from the command line's `key=value`, each value read as YAML."""
    return {key: parse_yaml(value, f"{key}={value}") for key, value in map(split_assignment, assignments)}


def _plain(value: Any, budget: list[int]) -> Any:
    """Lists, dicts and scalars from whatever holds them: arrays, paths, OmegaConf containers."""
    budget[0] -= 1
    if budget[0] < 0:
        raise InputError(f"settings may hold at most {MAX_VALUES:,} values")
    memories = value if isinstance(value, list | tuple) else [value]
    if memories and all(isinstance(each, Mapping) and hasattr(each, "targets") for each in memories):
        return value if isinstance(value, GivenModel) else GivenModel(memories)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item, budget) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_plain(item, budget) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@functools.cache
def _sections(model: type[BaseModel]) -> dict[str, type[BaseModel] | None]:
    """Each key of the model, with its class if it is a section."""
    kinds = {key: field.annotation for key, field in model.model_fields.items()}
    return {key: kind if isinstance(kind, type(BaseModel)) else None for key, kind in kinds.items()}


def _with_entry_changes(settings: dict[str, Any], key: str, changes: Mapping[str, Any]) -> list[Any]:
    """The modules or the agents, with keys such as `1.patch.zoom` set. The list grows to hold what a key names."""
    entries = [flatten(each or {}, depth=1) for each in (settings[key] if isinstance(settings[key], list) else [])]
    agents = [each if isinstance(each, dict) else {} for each in settings["agents"] or [{}]]
    patches = sum(len(each.get("patch_offsets") or settings["agent"]["patch_offsets"]) for each in agents)
    for dotted, value in changes.items():
        index, _, rest = dotted.partition(".")
        if not (index.isdecimal() and int(index) < 64 and (rest or isinstance(value, Mapping))):
            raise InputError(f"unknown key '{key}.{dotted}'; the keys of one look like {key}.0.patch.zoom")
        count = max(int(index) + 1, len(entries) or patches * (key == "modules"))
        entries += [{} for _ in range(count - len(entries))]
        entries[int(index)] |= flatten({rest: value} if rest else value, depth=0 if "." in rest else 1)
    return entries


def _merge(into: dict[str, Any], changes: Mapping[str, Any], model: type[BaseModel], prefix: str = "") -> list[str]:
    """Lay `changes`, whose keys may be dotted, over a complete dump of `model`. Return the keys that were set."""
    keys, sections = [], _sections(model)
    for dotted, value in changes.items():
        key, _, rest = dotted.partition(".")
        if key not in sections:
            known = [prefix + name for name in sections] + list(flat_settings(_defaults()))
            raise unknown("key", prefix + dotted, dict.fromkeys(known))
        if model is Config and key in ("modules", "agents") and (rest or isinstance(value, Mapping)):
            into[key] = _with_entry_changes(into, key, {rest: value} if rest else value)
            keys.append(key)
            continue
        section, value = sections[key], {rest: value} if rest else value
        if section and issubclass(section, Pluggable) and isinstance(value, str | type):
            value = {"name": value}
        if section and isinstance(value, Mapping) and isinstance(into[key], dict):
            keys += _merge(into[key], value, section, f"{prefix}{key}.")
            continue
        if rest and not isinstance(into[key], dict):
            raise InputError(f"unknown key {prefix + dotted!r}; {prefix + key} has no keys below it")
        into[key] = into[key] | value if rest else value
        keys.append(prefix + key)
    return keys


def flatten(settings: Mapping[str, Any], prefix: str = "", depth: int = -1) -> dict[str, Any]:
    """Nested settings under dotted keys; to any depth, unless one is given."""
    flat = {}
    for key, value in settings.items():
        is_section = isinstance(value, Mapping) and value and depth
        flat.update(flatten(value, f"{prefix}{key}.", depth - 1) if is_section else {prefix + key: value})
    return flat


def _anchored(value: Any, folder: Path, key: str = "") -> Any:
    """The value of this dotted key with its paths made absolute, so that the resolved config runs from anywhere."""
    if key.endswith("args"):
        return value
    if key == "folders" and isinstance(value, str):
        value = [value]
    if isinstance(value, dict):
        return {name: _anchored(item, folder, f"{key}.{name}" if key else name) for name, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, folder, f"{key}[]") for item in value]
    if not isinstance(value, str):
        return value
    return str((folder / Path(value).expanduser()).resolve()) if key in _PATHS else anchored(value, folder)


def normalised(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Return the settings as plain data, with relative paths taken from `folder`."""
    try:
        return _anchored(_plain(settings, [MAX_VALUES]), folder)
    except RecursionError:
        raise InputError("the settings contain themselves") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over 1 MB, which is too large for a config")
        settings = parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold `key: value` lines")
    return {"name": path.stem} | normalised(settings, path.parent)


def _layers(source: Any, version: Any) -> tuple[list[Mapping[str, Any]], dict[str, Any]]:
    """The layers of the source's preset, and the settings that it lays over them. `version` replaces its own."""
    if isinstance(source, Mapping):
        settings = normalised(source, Path.cwd())
    elif os.fspath(source).removesuffix("_mujoco") not in PRESETS and (
        Path(source).suffix.lower() in (".yaml", ".yml", ".json") or os.path.isfile(source)
    ):
        settings = _read(Path(source).expanduser())
    else:
        settings = {"preset": os.fspath(source)}
    if settings.get("version", CONFIG_VERSION) not in range(1, CONFIG_VERSION + 1):
        raise InputError(f"the config has version {settings['version']}; this monty-sim reads up to {CONFIG_VERSION}")
    if (name := str(settings.pop("preset", DEFAULT)).removesuffix("_mujoco")) not in PRESETS:
        raise unknown("preset", name, PRESETS)
    return [*PRESETS[name].layers_in(version or settings.get("version")), {"name": name}], settings


def _as_given(value: Any) -> Any:
    """A dump that keeps users' classes as classes."""
    if isinstance(value, BaseModel):
        value = vars(value)
    if isinstance(value, dict):
        return {key: _as_given(item) for key, item in value.items()}
    return [_as_given(item) for item in value] if isinstance(value, list) else value


def flat_settings(config: BaseModel, prefix: str = "") -> dict[str, Any]:
    """Each setting under its dotted key."""
    flat = {}
    for key, section in _sections(type(config)).items():
        value = getattr(config, key)
        flat.update(flat_settings(value, f"{prefix}{key}.") if section else {prefix + key: value})
    return flat


def keys_of(settings: Mapping[str, Any]) -> list[str]:
    """The dotted keys that these settings set."""
    return _merge(_merged([]), settings, Config)


def _merged(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Every setting, nested and not yet checked: the defaults with these layers over them."""
    settings = _as_given(_defaults())
    for layer in layers:
        _merge(settings, layer, Config)
    return settings


def _checked(settings: dict[str, Any]) -> Config:
    try:
        return Config(**settings)
    except ValidationError as error:
        raise InputError(problem_in(error)) from None


@functools.cache
def _usual_values() -> dict[str, dict[str, Any]]:
    """The flat settings of each preset, before its variant is applied."""
    return {name: flat_settings(_checked(_merged(each.layers_in(CONFIG_VERSION)))) for name, each in PRESETS.items()}


def _room_to_collect(flat: dict[str, Any]) -> dict[str, int]:
    """The change that lets a collection take all of its `collection.steps`."""
    steps, limit = flat["collection.steps"] or 0, flat["limits.max_total_steps"]
    collects = flat["experiment"] == "data_collection" or is_users(flat["experiment"])
    may_rise = flat["version"] > 1 or limit == LimitSettings().max_total_steps
    return {"limits.max_total_steps": steps} if collects and may_rise and steps > limit else {}


def _unresolved(config: Config, given: Iterable[str] | None) -> tuple[dict[str, Any], set[str]]:
    """A resolved config as it was before its variant was applied, and the keys that were given.

    A stored config does not say which those were. They are taken to be those with a value that no preset has.
    """
    flat = flat_settings(config)
    keys = set(given or ()) | set(variants.changes(flat, config.variant, ()))
    before = config.replaced if given is not None else _usual_values().get(config.name, {})
    undone = variants.undone(flat, config.variant, before.get("learner.match_count"))
    flat |= {key: old for key, old in undone.items() if key not in keys}
    if given is None:
        usual = _usual_values().values()
        keys |= {key for key, value in flat.items() if all(value != each[key] for each in usual)} - {"version"}
    if config.version > 1 and _room_to_collect(flat):  # The limit was not raised, so it was given.
        keys.add("limits.max_total_steps")
    return flat, keys


def load_config(source: Source = DEFAULT, /, **overrides: Any) -> Config:
    """Resolve a preset's name, a YAML file, a dict or a Config. Overrides may be nested or have dotted keys.

    The variant comes last, and changes only keys that were not given, so it does not matter in which layer it stands.
    """
    layers, own = ([], {}) if isinstance(source, Config) else _layers(source, overrides.get("version"))
    if isinstance(source, Config):
        own, given = _unresolved(source, source.given)
    elif own.keys() >= _RESOLVED:
        own, given = _unresolved(_checked(_merged([*layers, own])), None)
    else:
        given = set(keys_of(own))
    if "version" not in given and overrides.get("variant", own.get("variant")) != own.get("variant"):
        own["version"] = CONFIG_VERSION  # A variant that is newly asked for is today's.
    settings = _merged([*layers, _as_given(own)])
    given.update(_merge(settings, normalised(overrides, Path.cwd()), Config))
    flat = flat_settings(config := _checked(settings))
    changes = variants.changes(flat, config.variant, given) | _room_to_collect(flat)
    if changes := {key: new for key, new in changes.items() if key not in given}:
        _merge(settings, changes, Config)
        config = _checked(settings)
    if len(config.agents or ()) == 1:  # That is a run like any other.
        config = config.as_of(config.each_agent[0]).model_copy(update={"agents": None})
    return config.with_given(given, {key: flat[key] for key in changes})


def with_code(config: Config) -> Config:
    """The same, with users' classes and functions in place of their names."""

    def loaded(part: Any, key: str = "name") -> Any:
        name = getattr(part, key)
        return part.model_copy(update={key: find_class(name)}) if is_users(name) else part

    def frozen(value: Any) -> Any:
        return snapshot(plain_function(function := find_class(value)) or function, is_exact=False)

    def functions(section: Any) -> dict[str, Any]:
        found = {key: value for key, value in dict(section).items() if key in ROLES}
        return {
            key: list(map(frozen, value)) if isinstance(value, list) else value and frozen(value)
            for key, value in found.items()
        }

    def with_functions(section: Any) -> Any:
        changes = functions(section)
        return section | changes if isinstance(section, dict) else section.model_copy(update=changes)

    parts = {"policy": with_functions(loaded(config.policy)), "learner": with_functions(loaded(config.learner))}
    parts |= {"sensing": with_functions(config.sensing), "survey": loaded(config.survey)}
    parts["positioning"] = config.positioning and [loaded(each) for each in config.positioning]
    for key, sections in {"modules": ("sensing", "learner"), "agents": ("sensing", "learner", "policy")}.items():
        parts[key] = getattr(config, key) and [
            each.model_copy(update={name: with_functions(getattr(each, name)) for name in sections})
            for each in getattr(config, key)
        ]
    return loaded(config, "experiment").model_copy(update=parts)


def functions_in(settings: Any) -> list[Any]:
    """The functions, and paths of saved ones, anywhere in a config or in plain settings, but for classes' arguments."""
    if isinstance(settings, BaseModel | Mapping):
        return functions_in([value for key, value in dict(settings).items() if not key.endswith(("args", "model"))])
    if isinstance(settings, list):
        return [found for each in settings for found in functions_in(each)]
    is_saved = isinstance(settings, str) and SAVED_PATH.fullmatch(settings)
    return [settings] if is_saved else list(filter(None, [plain_function(settings)]))


def dump_config(config: Config) -> str:
    """Return the config as the text of a config.yaml."""
    return yaml.safe_dump(dump_settings(config), sort_keys=False, default_flow_style=None, allow_unicode=True)


def dump_settings(config: Config) -> dict[str, Any]:
    """The config as plain data. An argument of a user's class that YAML cannot hold becomes its repr."""

    def stored(value: Any) -> str:
        function = plain_function(value)
        return function_path(function) if function and function in functions_in(config) else repr(value)

    return config.model_dump(mode="json", fallback=stored)
