"""Which settings cannot change a run, and why. Giving one brings a warning.

Here is what follows from the kind of experiment. What follows from other settings is declared in sections.py.
It is no error, because stored configs hold every key, and one sweep may span several kinds of experiment.
"""

import warnings
from collections.abc import Iterator

from monty_sim.config.agents import AGENT_SECTIONS
from monty_sim.config.classes import is_users
from monty_sim.config.loading import flat_settings, load_config
from monty_sim.config.modules import MODULE_SECTIONS, Module, ModuleSettings
from monty_sim.config.schema import Config
from monty_sim.config.sections import FixSettings, LearnerSettings
from monty_sim.config.traits import Trait, declared_idle, keys_with

Rule = tuple[bool, str, str]  # If this holds, then these keys and sections have no effect, for this reason.

MATCHING_FIXES = " ".join(f"fixes.{key}" for key in keys_with(Trait.OF_MATCHING, FixSettings))
_ATTENTION = "policy.attention policy.attention_gap policy.attend"
VIEWS = "learner.check_views learner.rename_by_views learner.check_every learner.settling_lead"
_TUNING = " ".join(f"learner.{key}" for key in LearnerSettings.model_fields if key not in ("name", "args"))


def _by_kind(config: Config, kind: str) -> Iterator[Rule]:
    matches, collects = kind in ("recognition", "generalization", "swapping", "survey"), kind == "data_collection"
    grows = matches and config.mode == "train"
    pretrains = matches and not grows and not config.model
    staged, nothing = kind == "pretraining" and config.learns_parents, f"a {kind} experiment recognises nothing"
    yield not (matches or staged), f"learner {MATCHING_FIXES} limits.max_matching_steps", nothing
    yield not matches, "fixes.majority_label fixes.equal_rotation_error plot", nothing
    yield kind != "pretraining", "supervised earlier_stage", "only a pretraining has labels"
    yield bool(config.model), "earlier_stage", "the run starts from the model that is given"
    yield not matches, f"scored fixes.redundant_messages {_ATTENTION}", nothing
    yield not (staged or pretrains), "fixes.frozen_messages", "it concerns learning a parent"
    to_the_end = "learner.match_count learner.deciders limits.max_exploratory_steps"
    yield staged and config.keeps_children_matching, to_the_end, "with fixes.frozen_messages, modules match to the end"
    has_inputs = any(each.inputs for each in config.modules or ())
    yield not has_inputs, "fixes.stale_messages fixes.missing_channel fixes.frozen_messages", "no module has inputs"
    yield kind == "pretraining", "resize learner.scales", "objects are learned at their own size; see `scale`"
    yield kind != "survey", "survey", "only a survey experiment lays out such scenes"
    unscored = "fixes.majority_label fixes.equal_rotation_error fixes.uniform_rotations"
    yield (
        kind == "survey",
        f"rotations agent.position limits.max_positioning_steps {unscored}",
        "a survey has no target",
    )
    yield not collects, "collection", "only a data_collection experiment saves what it senses"
    yield collects, "model learning fixes.first_rotation", "a data_collection experiment has no model"
    yield collects, "limits.max_exploratory_steps", "collection.steps sets the length of a collected episode"
    yield not pretrains, "pretraining", "only an evaluation that is given no model pretrains one"
    yield pretrains, "learning limits.max_exploratory_steps", "an evaluation learns nothing; see pretraining.settings"
    yield matches and not grows, "learning limits.max_exploratory_steps", "an evaluation learns nothing"
    yield grows, "learning.grid", "without labels there is always a grid"
    has_grid, thinning = grows or config.learning.grid, "distance normal_degrees hue log_curvature"
    grid = "learning.voxel_size learning.voxels learning.max_nodes fixes.grid_blend"
    yield not has_grid and not (pretrains and config.has_2d_module), grid, "learning.grid is off"
    yield has_grid, " ".join(f"learning.{key}" for key in thinning.split()), "a grid is not thinned"
    yield matches and not pretrains, "fixes.first_rotation", "it concerns learning with labels"
    learning = load_config(config.pretraining.preset, **config.pretraining.settings) if pretrains else config
    is_upright = learning.rotations != "random" and not any(learning.rotations[0]) and not learning.model
    yield is_upright, "fixes.first_rotation", "objects are first learned unrotated"
    touches = "surface" in (config.agent.kind, learning.agent.kind)
    yield not touches, "fixes.placeholder_normal", "it concerns the surface agent"
    approaches = any(
        each.agent.kind == "distant" and each.positioning is None and not each.frames.are_stored
        for each in (config, learning)
    )
    yield not approaches, "fixes.whole_view", "it concerns the distant agent's usual positioning"
    yield kind == "generalization", "learner.refine_pose fixes.equal_rotation_error", "no pose can be right"
    yield grows, VIEWS, "a graph that is still growing cannot explain a view"
    yield grows or kind == "swapping" or (matches and config.plot), "batch_size", "this run takes one episode at a time"
    yield grows or kind in ("swapping", "pretraining"), "device", "only evaluating in batches and collecting use a GPU"
    steps, limit = config.collection.steps or 0, config.limits.max_total_steps
    yield collects and steps > config.collected_steps, "collection.steps", f"episodes end at {config.collected_steps}"
    yield collects and limit > config.collected_steps, "limits.max_total_steps", "collection.steps ends episodes first"


def _by_parts(config: Config) -> Iterator[Rule]:
    is_own = is_users(config.learner.name)
    yield is_own, f"{_TUNING} {MATCHING_FIXES}", "your learner takes only learner.args"
    yield is_own or len(config.patch_ids) == 1, "scored", "there is only one result to score"
    is_positioned = config.agent.kind == "distant" if config.positioning is None else bool(config.positioning)
    yield not is_positioned, "limits.max_positioning_steps", "nothing positions the agent"
    for key, reason in declared_idle(config, config).items():
        yield True, key, reason


def _by_source(config: Config, kind: str, has_given_frames: bool) -> Iterator[Rule]:
    frames = config.frames
    if not (has_given_frames or frames.are_stored):
        yield True, "frames", "this run looks at no frames; see frames.folder"
        return
    scene = "rotations positions light agent.position agent.patch.zoom agent.view_finder.zoom"
    scene += " agent.view_finder.position limits.max_positioning_steps"
    yield True, f"{scene} fixes.uniform_rotations fixes.background_noise", "a frame's scene and camera are as they were"
    yield True, _ATTENTION, "a patch of a frame is already cut down to one surface"
    yield True, "fixes.equal_rotation_error", "a frame has no true rotation"
    yield True, VIEWS, "it needs a view finder that moves; `recognise` checks poses against a frame"
    pretrains = kind != "data_collection" and config.mode == "eval" and not config.model
    yield not pretrains, "folders scale", "a run on frames needs meshes only to pretrain"
    files = "frames.folder frames.condition frames.hfov frames.intrinsics"
    yield has_given_frames, files, "the library's frames are used, and have their own camera matrices"
    yield frames.intrinsics is not None, "frames.hfov", "frames.intrinsics are given"
    has_matrix = has_given_frames or frames.intrinsics is not None
    yield has_matrix and not pretrains, "fixes.unprojection", "the frames have a camera matrix"
    yield bool(frames.folder), "frames.condition", "frames.folder is given"


def _as_if_all(config: Config, module: Module) -> Config:
    """The run with this module's settings as its own."""
    config = config.as_of(config.each_agent[module.agent])
    agent = config.agent.model_copy(update={"patch": module.patch})
    return config.model_copy(update={"agent": agent, **{key: getattr(module, key) for key in MODULE_SECTIONS[1:]}})


def _own_keys(own: ModuleSettings) -> dict[str, str]:
    """The run's keys that a module replaces, each with its name within the module."""
    names = [f"{section}.{key}" for section in MODULE_SECTIONS for key in getattr(own, section)]
    return {"agent." * name.startswith("patch.") + name: name for name in names}


def idle_keys(config: Config, kind: str, has_given_frames: bool = False) -> dict[str, str]:
    """The keys that cannot change this kind of experiment, each with the reason."""
    if not (config.modules or config.agents):
        return _idle_in(config, kind, has_given_frames)
    by_module, of_modules, modules = [], dict[str, str](), config.each_module
    for index, (own, module) in enumerate(
        zip(config.modules or [ModuleSettings()] * len(modules), modules, strict=True)
    ):
        idle, replaced = _idle_in(_as_if_all(config, module), kind, has_given_frames), _own_keys(own)
        of_modules |= {f"modules.{index}.{name}": idle[key] for key, name in replaced.items() if key in idle}
        if own.voters and kind in ("pretraining", "data_collection") and not config.learns_parents:
            of_modules[f"modules.{index}.voters"] = f"a {kind} experiment recognises nothing"
        by_module.append(dict.fromkeys(replaced, "every module that could read it sets its own") | idle)
    for entry, agent in zip(config.agents or (), config.each_agent, strict=False):
        for key in (f"{section}.{name}" for section in AGENT_SECTIONS for name in getattr(entry, section)):
            if all(key in by_module[index] for index in agent.modules):
                of_modules[f"agents.{agent.number}.{key}"] = by_module[agent.modules.start][key]
    return {key: why for key, why in by_module[0].items() if all(key in idle for idle in by_module)} | of_modules


def _idle_in(config: Config, kind: str, has_given_frames: bool) -> dict[str, str]:
    flat, idle = flat_settings(config), dict[str, str]()
    rules = *_by_kind(config, kind), *_by_parts(config), *_by_source(config, kind, has_given_frames)
    for holds, names, reason in rules:
        for name in names.split() if holds else ():
            idle = {key: reason for key in flat if f"{key}.".startswith(f"{name}.")} | idle
    return idle


def warn_of_idle(config: Config, idle: dict[str, str], prefix: str = "") -> None:
    """Warn of each idle key that the user gave, unless it only says that something is off."""
    flat, usual = flat_settings(config), flat_settings(Config())
    for key in sorted(config.given & idle.keys()):
        if (flat[key] and flat[key] != "cpu") or (flat[key] != usual[key] and usual[key] is not None):
            warnings.warn(f"{prefix}{key} has no effect: {idle[key]}", stacklevel=3)
    for key in sorted(key for key in idle if key.partition(".")[0] in {"modules", "agents"} & config.given):
        warnings.warn(f"{prefix}{key} has no effect: {idle[key]}", stacklevel=3)
