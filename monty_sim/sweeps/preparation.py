"""Checking a whole grid before any episode runs, and getting each setting its objects and its model."""

import hashlib
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from monty_sim.config.classes import class_path, find_class
from monty_sim.config.schema import Config
from monty_sim.config.values import GivenModel
from monty_sim.engine.task import Task
from monty_sim.errors import InputError, unknown
from monty_sim.experiments.base import task_of
from monty_sim.experiments.graph_keys import function_digests
from monty_sim.experiments.jobs import Learned, PretrainingJob
from monty_sim.experiments.kinds import make_experiment
from monty_sim.experiments.pretrained import Pretraining
from monty_sim.experiments.tasks.recognise import Evaluate
from monty_sim.functions.contents import digest as function_digest
from monty_sim.functions.marks import plain_function
from monty_sim.functions.origins import is_own
from monty_sim.memory.archive import MODEL_FILE
from monty_sim.memory.memory import Memory
from monty_sim.memory.store import load_for_modules, load_model, model_digest, save_model
from monty_sim.objects import ObjectLibrary, WorldObject
from monty_sim.objects.folders.units import UnitError
from monty_sim.planning.episode import with_default_folders
from monty_sim.planning.frame_sets import LabelledFrame
from monty_sim.planning.inputs import code_files, stand_ins
from monty_sim.planning.setup import Progress
from monty_sim.sweeps.grid import Grid, Setting
from monty_sim.sweeps.journal import Journal
from monty_sim.sweeps.manifest import OF_A_CLASS, OF_PRETRAINING, Manifest
from monty_sim.sweeps.tasks import Job

QUIET_SETTINGS = 30  # A larger grid shows its progress while it is checked.
_COMMON_COLUMNS = "episode run_episode seed epoch rotation_x rotation_y rotation_z episode_seed"
_TEXT_COLUMNS = """preset object status error file frame missed
    primary_performance stepwise_performance stepwise_target_object most_likely_object"""
Pretrain = Callable[[Sequence[PretrainingJob], Path, Callable[[int, Learned], Any]], Any]  # As `Cluster.pretrain`.


def _digest(thing: WorldObject | LabelledFrame, scale: float) -> str:
    try:
        return thing.digest() if isinstance(thing, LabelledFrame) else thing.at_scale((scale,) * 3)[0].digest
    except UnitError:
        raise
    except InputError:  # Its episodes will say why.
        return "broken"


def _class_digest(kind: type) -> str:
    """Of the methods and constants that the user's own code gives it. A notebook's class has no file to compare."""
    parts = []
    for base in (base for base in kind.__mro__ if is_own(base.__module__)):
        for name, value in vars(base).items():
            if function := plain_function(getattr(value, "fget", None) or getattr(value, "__func__", value)):
                parts.append((name, function_digest(function)))
            elif isinstance(value, int | float | str) and not name.startswith("__"):
                parts.append((name, repr(value)))
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _model_of(config: Config) -> tuple[Any, int, int]:
    """The arguments of `load_for_modules`."""
    return config.model, len(config.patch_ids), config.model_copies


def _pretraining(task: Task) -> Pretraining | None:
    return task.pretraining if isinstance(task, Evaluate) else None


class Preparation:
    def __init__(self, grid: Grid, library: Mapping[str, WorldObject] | None, progress: Progress | None = None) -> None:
        self.grid, self._library, self._progress = grid, library, progress
        self._library_of = cache(ObjectLibrary)
        self._given_model = lru_cache(maxsize=2)(load_for_modules)
        self._stored_model = lru_cache(maxsize=2)(load_model)
        self._columns = set(_COMMON_COLUMNS.split())
        self.sizes, self.inputs, first = [0] * len(grid.settings), set[Path](), grid.settings[0].values
        # Every value is tried before the combinations are, so that a bad one is refused at once.
        by_changes = sorted(grid.settings, key=lambda each: sum(each.values[key] is not first[key] for key in first))
        for setting in self._counted("checking settings", by_changes):
            self.sizes[setting.index] = self._checked_size(setting)

    def _counted(self, what: str, settings: Sequence[Setting]) -> Iterator[Setting]:
        for done, setting in enumerate(settings, 1):
            yield setting
            if self._progress and len(settings) > QUIET_SETTINGS:
                self._progress(what, done, len(settings))

    def _task(self, setting: Setting) -> Task:
        config = setting.config if self._library is not None else with_default_folders(setting.config)
        library = self._library_of(*config.folders) if self._library is None else self._library
        return task_of(make_experiment(config, library))

    def _checked_size(self, setting: Setting) -> int:
        try:
            task = self._task(setting)
            if setting.config.plot:
                raise InputError("a sweep has no live plot")
            if setting.config.profile:
                warnings.warn("profile has no effect: a sweep times no stages; profile one run", stacklevel=1)
            if setting.config.model:
                task.setup.memories = self._given_model(*_model_of(setting.config))
            task.check()
            self.inputs.update(task.inputs())
            self._columns.update(task.columns, (key for key, v in setting.columns.items() if not isinstance(v, str)))
        except InputError as error:
            raise InputError(f"{error} (in {' '.join(f'{k}={v}' for k, v in setting.columns.items())})") from None
        return len(task.plan)

    def check_columns(self, names: Sequence[str]) -> None:
        """Refuse columns that cannot be compared. Which ones a class of the user's adds shows only as it runs."""
        text = set(_TEXT_COLUMNS.split())
        for name in names:
            if name in text:
                raise InputError(f"cannot compare {name}, which holds text")
            if name not in self._columns and not any(each.config.users_classes for each in self.grid.settings):
                raise unknown("numeric column", name, sorted(self._columns - text))

    def manifest(self) -> Manifest:
        """This loads every object."""
        contents: dict[str, dict[str, None]] = {}  # One name may stand for several things.
        models, digest_of_model = [], cache(lambda *key: model_digest(self._given_model(*key)))
        standing_in: dict[str, None] = {}
        for task in map(self._task, self._counted("reading inputs", self.grid.settings)):
            scale = task.config.scale
            found = {f"the object {name!r}": _digest(thing, scale) for name, thing in task.setup.objects.items()}
            pretraining = _pretraining(task)
            configs = {"the": task.config} | ({OF_PRETRAINING: pretraining.config} if pretraining else {})
            for whose, config in configs.items():
                if config.model:
                    found[f"{whose} model"] = digest_of_model(*_model_of(config))
                for path in code_files(config):
                    found[f"{whose} file {path.name}"] = hashlib.sha256(path.read_bytes()).hexdigest()
                for kind in config.users_classes:
                    if not class_path(kind).rpartition(":")[0].endswith(".py"):  # Such a file is compared whole.
                        found[f"{OF_A_CLASS} {class_path(kind)}"] = _class_digest(find_class(kind))
                for name, digest in function_digests(config).items():
                    found[f"{whose} function {name.rpartition(':')[2]}"] = digest
            for name, digest in found.items():
                contents.setdefault(name, {})[digest[:16]] = None
            is_given = isinstance(task.config.model, GivenModel)
            models.append(found["the model"][:16] if is_given else pretraining.key() if pretraining else None)
            standing_in |= dict.fromkeys(stand_ins(task.config, task.setup.objects, task.setup.library))
        digests = {name: " ".join(each) for name, each in contents.items()}
        return Manifest(self.grid, self.sizes, models, digests, None, list(standing_in))

    def pretrain_elsewhere(self, settings: Sequence[Setting], folder: Path, send: Pretrain, progress: Progress) -> None:
        """Put the models that these settings need into the folder, with the jobs of all going on side by side."""
        wanted: dict[Path, Pretraining] = {}
        tasks = map(self._task, self._counted("finding models", settings))
        for pretraining in filter(None, map(_pretraining, tasks)):
            if not ((place := folder / "models" / pretraining.key()) / MODEL_FILE).exists():
                wanted.setdefault(place, pretraining)

        def take(index: int, learned: Learned) -> None:
            jobs[index][1](learned)
            progress("pretraining", next(done), len(jobs))

        while jobs := [pair for pretraining in wanted.values() for pair in pretraining.jobs()]:
            done = itertools.count(1)
            progress("pretraining", 0, len(jobs))
            send([job for job, _ in jobs], folder, take)
        for place, pretraining in wanted.items():
            if any(memories := pretraining.learn()):
                save_model(place, memories)

    def job(self, setting: Setting, folder: Path, journal: Journal, progress: Progress) -> Job:
        """A model that has to be pretrained is kept in the folder, for all the settings that share it."""
        task, config = self._task(setting), setting.config
        memories: list[Memory] | None = None
        if config.model:
            memories = self._given_model(*_model_of(config))
            if isinstance(config.model, GivenModel):  # Replays need it.
                save_model(folder / "models" / model_digest(memories)[:16], memories)
        elif pretraining := _pretraining(task):
            place, task.setup.progress = folder / "models" / pretraining.key(), progress
            if not (place / MODEL_FILE).exists():
                memories = pretraining.learn()
                if any(memories):
                    save_model(place, memories)
            if (place / MODEL_FILE).exists():
                memories = self._stored_model(place)
                if journal.first_digest(place.name, digest := model_digest(memories)) != digest:
                    raise InputError(f"cannot resume: the model {place} has changed")
        return Job(task.config, task.setup.objects, memories)
