"""What a sweep consists of. Settings come in order, then seeds, then a run's episodes, and so each has a number."""

import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from monty_sim.config.classes import class_path
from monty_sim.config.loading import load_config, normalised, parse_yaml, split_assignment
from monty_sim.config.schema import Config
from monty_sim.config.values import GivenModel
from monty_sim.errors import InputError
from monty_sim.functions.marks import plain_function
from monty_sim.functions.saving import SAVED, function_path
from monty_sim.memory.store import model_digest

MAX_SETTINGS = 10_000
MAX_SEEDS = 1_000_000


def parse_axis(assignment: str) -> tuple[str, Sequence[Any]]:
    """`key=a,b,c` as YAML values. `0..9` and `range(0,10)` both stand for ten whole numbers."""
    key, text = split_assignment(assignment)
    if key == "seed" and re.search(r"\d[-:]\d", text):
        raise InputError(f"write a range of seeds as 0..9, which includes both ends, not as {text}")
    text = re.sub(r"range\((\d+), *(\d+)\)", lambda found: f"{found[1]}..{int(found[2]) - 1}", text)
    values: list[Any] = []
    for value in parse_yaml(f"[{text}]", assignment):
        ends = re.fullmatch(r"(-?\d+)\.\.(-?\d+)", value) if isinstance(value, str) else None
        if ends and not 0 <= int(ends[2]) - int(ends[1]) < MAX_SEEDS:
            raise InputError(f"{key}={value}: a range must rise, and hold at most {MAX_SEEDS:,} values")
        values += range(int(ends[1]), int(ends[2]) + 1) if ends else [value]
    return key, values


def plain(value: Any) -> Any:
    """As JSON holds it."""
    if isinstance(value, GivenModel):
        return f"model-{model_digest(value)[:8]}"
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, type):
        return class_path(value)
    value = function_path(plain_function(value) or value)
    return value if value is None or isinstance(value, str | int | float) else repr(value)


def cell(value: Any) -> Any:
    """As a table shows it. A saved function is its name and the start of its digest."""
    shown = json.dumps(plain(value), ensure_ascii=False) if isinstance(value, list | dict) else plain(value)
    return re.sub(rf"{SAVED}/(\w+-[0-9a-f]{{10}})\.py:\w+", r"\1", shown) if isinstance(shown, str) else shown


@dataclass(frozen=True, eq=False)
class Setting:
    """One point of the grid, seeds aside."""

    index: int
    preset: str
    values: dict[str, Any]  # For each key of the grid.
    base: Config  # The preset's.
    seeds: Sequence[int]

    @cached_property
    def config(self) -> Config:
        """Resolving one takes milliseconds, so it waits until it is needed."""
        return load_config(self.base, **self.values)

    @property
    def variant(self) -> str:
        return self.values.get("variant", self.base.variant)

    @property
    def columns(self) -> dict[str, Any]:
        return {"preset": self.preset} | {key: cell(value) for key, value in self.values.items()}


def _axis(key: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, list | tuple | range) or hasattr(given, "__array__") else [given]
    if not 0 < len(values) <= (MAX_SEEDS if key == "seed" else MAX_SETTINGS):
        raise InputError(f"{key} has {len(values):,} values; a key takes 1 to {MAX_SETTINGS:,}, and seed {MAX_SEEDS:,}")
    if key == "seed":
        values = [v if type(v) is int and 0 <= v < 2**63 else load_config(seed=v).seed for v in values]
    else:
        values = [normalised({key: value}, Path.cwd())[key] for value in values]
    if len({str(cell(value)) for value in values}) < len(values):
        raise InputError(f"{key} has the same value twice")
    return values


class Grid:
    """`presets` by name, times every combination of the `axes`. A `Preparation` checks the settings."""

    def __init__(self, presets: Mapping[str, Config], axes: Mapping[str, Any]) -> None:
        self.presets, self.axes = dict(presets), {key: _axis(key, values) for key, values in axes.items()}
        keys = [key for key in self.axes if key != "seed"]
        if (count := len(presets) * math.prod(len(self.axes[key]) for key in keys)) > MAX_SETTINGS:
            raise InputError(f"the grid has {count:,} settings; the limit is {MAX_SETTINGS:,}")
        self.settings: list[Setting] = []
        for name, *chosen in itertools.product(presets, *(self.axes[key] for key in keys)):
            values, seeds = dict(zip(keys, chosen, strict=True)), self.axes.get("seed", [presets[name].seed])
            self.settings.append(Setting(len(self.settings), name, values, presets[name], seeds))

    @property
    def variants(self) -> str:
        """Those of the settings, with commas between them."""
        return ", ".join(dict.fromkeys(setting.variant for setting in self.settings))

    @property
    def labels(self) -> list[str]:
        """Each setting by what sets it apart."""
        columns = [setting.columns | {"variant": setting.variant} for setting in self.settings]
        keys = [key for key in columns[0] if len({str(each[key]) for each in columns}) > 1] or ["preset"]
        return [" ".join(each[key] if key == "preset" else f"{key}={each[key]}" for key in keys) for each in columns]

    def baselines(self, given: Mapping[str, Any] | None) -> list[int]:
        """For each setting, the one that it is compared with: itself, with the keys `given` set to those values.

        By default that is every key at its first value, or else the first preset.
        """
        choices = {key: [cell(value) for value in values] for key, values in self.axes.items() if key != "seed"}
        swept = {key: values[0] for key, values in choices.items() if len(values) > 1}
        choices["preset"] = list(self.presets)
        wanted = {key: cell(value) for key, value in normalised(given or {}, Path.cwd()).items()}
        for key, value in wanted.items():
            if value not in choices.get(key, ()):
                raise InputError(f"the baseline {key}={value} is not in the grid")
        wanted = wanted or swept or {"preset": choices["preset"][0]}
        indices = {tuple(setting.columns.values()): setting.index for setting in self.settings}
        return [indices[tuple((setting.columns | wanted).values())] for setting in self.settings]
