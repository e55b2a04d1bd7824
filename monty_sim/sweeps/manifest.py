"""sweep.json: what a sweep's folder was started with, so that it can be resumed, checked and replayed."""

import hashlib
import json
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

from monty_sim.config.loading import dump_settings, flatten, functions_in, load_config
from monty_sim.config.schema import Config
from monty_sim.errors import InputError
from monty_sim.functions.saving import SAVED, save_functions, with_saved_in
from monty_sim.results.written import MANIFEST
from monty_sim.storage import write_text
from monty_sim.sweeps.grid import Grid, Setting, plain

SWEEP_VERSION = 2
OF_PRETRAINING, OF_A_CLASS = "the pretraining's", "the class"
# What the last three name is compared by content.
_MAY_DIFFER = ("batch_size", "device", "folders", "frames.folder", "model")
_STORED = ("later", "sizes", "models", "contents", "baseline", "stand_ins", "compare")  # The fields kept as they are.


def _migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """From version 1, whose configs have version 1 too. The earliest lack some keys, and never check views."""
    has_views = "check_views" in next(iter(stored["presets"].values()))["learner"]
    later = {"version": 1} | ({} if has_views else {"learner.check_views": False})
    return {"given": {}, "replaced": {}, "later": later, "stand_ins": []} | stored


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_text(encoding="utf-8").encode()).hexdigest()


@dataclass(frozen=True)
class Manifest:
    grid: Grid
    sizes: list[int]  # For each setting: the episodes of one run,
    models: list[str | None]  # and the folder in models/ of what was pretrained for it.
    contents: dict[str, str]  # Digests of objects, given models and users' files, by what to call them.
    baseline: dict[str, Any] | None
    stand_ins: list[str]
    compare: list[str] = field(default_factory=list)  # Columns of episodes.csv, beside the usual figures.
    later: dict[str, Any] = field(default_factory=dict)  # Overrides that keep its settings as its release meant them.
    edited: list[str] = field(default_factory=list)  # The saved functions whose files are not as they were written.

    @cached_property
    def starts(self) -> list[int]:
        """The number of each setting's first episode, and then the total."""
        episodes = (size * len(each.seeds) for size, each in zip(self.sizes, self.grid.settings, strict=True))
        return list(accumulate(episodes, initial=0))

    def locate(self, number: int) -> tuple[Setting, int, int]:
        """An episode's setting, its seed, and its number within that run."""
        if not 0 <= number < self.starts[-1]:
            raise InputError(f"there is no episode {number}; this sweep has 0 to {self.starts[-1] - 1}")
        setting = self.grid.settings[bisect_right(self.starts, number) - 1]
        run, own_number = divmod(number - self.starts[setting.index], self.sizes[setting.index])
        return setting, setting.seeds[run], own_number

    def run_of(self, number: int) -> tuple[int, int]:
        """The indices of an episode's setting and of its seed."""
        index = self.locate(number)[0].index
        return index, (number - self.starts[index]) // self.sizes[index]

    def source_of(self, number: int, folder: Path) -> tuple[Config, int]:
        """A config that gives this episode of the sweep in `folder`, and the episode's number under it."""
        setting, seed, own_number = self.locate(number)
        model = self.models[setting.index]
        stored = {"model": folder / "models" / model} if model and (folder / "models" / model).is_dir() else {}
        return load_config(setting.config, seed=seed, **stored), own_number

    def write(self, folder: Path) -> None:
        presets = {name: dump_settings(config) for name, config in self.grid.presets.items()}
        axes = {key: list(map(plain, values)) for key, values in self.grid.axes.items() if key == "model"}
        stored = {"version": SWEEP_VERSION, "presets": presets, "grid": self.grid.axes | axes}
        stored["given"] = {name: sorted(config.given) for name, config in self.grid.presets.items()}
        stored["replaced"] = {name: config.replaced for name, config in self.grid.presets.items()}
        stored |= {key: getattr(self, key) for key in _STORED}
        saved = save_functions(functions_in([*self.grid.presets.values(), self.grid.axes]), folder)
        stored["saved"] = {path.name: _digest(path) for path in saved}
        write_text(folder / MANIFEST, json.dumps(plain(stored)) + "\n")

    @staticmethod
    def read(folder: Path) -> "Manifest":
        path = folder / MANIFEST
        try:
            stored = {"compare": []} | with_saved_in(folder, json.loads(path.read_bytes()))
            if stored["version"] not in range(1, SWEEP_VERSION + 1):
                raise InputError(f"it has version {stored['version']}, and this monty-sim reads up to {SWEEP_VERSION}")
            stored = _migrated(stored) if stored["version"] == 1 else stored
            given, replaced, later = (stored[key] for key in ("given", "replaced", "later"))
            presets = {
                name: load_config(settings).with_given([*given.get(name, ()), *later], replaced.get(name))
                for name, settings in stored["presets"].items()
            }
            saved = {folder / SAVED / name: digest for name, digest in stored.get("saved", {}).items()}
            edited = [str(path) for path, digest in saved.items() if path.exists() and _digest(path) != digest]
            return Manifest(Grid(presets, stored["grid"]), edited=edited, **{key: stored[key] for key in _STORED})
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"cannot read {path}: {error}") from None

    def _facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"the presets": list(self.grid.presets), "the grid's keys": list(self.grid.axes)}
        facts |= {
            f"the values of {key}": plain(values) for key, values in self.grid.axes.items() if key not in _MAY_DIFFER
        }
        for name, config in self.grid.presets.items():
            facts |= {
                f"{key} of {name}": v for key, v in flatten(dump_settings(config)).items() if key not in _MAY_DIFFER
            }
        return facts | {"the episodes of each setting": self.starts}

    def check_resumes(self, earlier: "Manifest", folder: Path) -> None:
        """Refuse to go on with the `earlier` sweep in `folder`, if its episodes would now be others."""
        now, then = self._facts(), earlier._facts()
        found = [
            f"{key}: {then[key]!r:.60} then, {now[key]!r:.60} now" for key in now if then.get(key, now[key]) != now[key]
        ]
        found += [f"{path} has changed" for path in earlier.edited]
        for name in sorted(self.contents.keys() | earlier.contents.keys()):
            if name.startswith((OF_PRETRAINING, OF_A_CLASS)) and name not in earlier.contents:
                continue  # Not every sweep.json has these digests.
            if name not in earlier.contents:
                found.append(f"{name} is new")
            elif self.contents.get(name) != earlier.contents[name]:
                found.append(f"{name} {'has changed' if name in self.contents else 'is gone'}")
        if found := found or ["the pretraining has changed"] * (self.models != earlier.models):
            raise InputError(f"cannot resume {folder}: {'; '.join(found[:5])}{'; and more' * (len(found) > 5)}")
