"""Each setting's figures with 95% intervals across seeds, and its paired differences from its baseline."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import stdtrit

from monty_sim.errors import InputError, unknown
from monty_sim.results.summary import Mean, scores
from monty_sim.results.tables import Row
from monty_sim.sweeps.manifest import Manifest

FIGURES = {
    "correct_percent": "Correct %",
    "mean_true_rotation_error_degrees": "Rotation error °",
    "over_45_degrees_percent": "Over 45° %",
    "mean_matching_steps": "Matching steps",
    "mean_rotation_error_degrees": "Monty's rotation error °",
}
SURVEY_FIGURES = {
    "found_percent": "Found %",
    "right_answers_percent": "Right answers %",
    "unknown_named_percent": "Unknown named %",
}
_BUILT_IN = FIGURES | SURVEY_FIGURES
ENDINGS = ("", "_low", "_high", "_difference", "_difference_low", "_difference_high")  # Of a figure's columns.
Z = 1.959964


def interval(values: np.ndarray) -> tuple[float | None, float | None, float | None]:
    """The mean of the values that are not NaN, and Student's interval for it, which takes two or more."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return values.item() if len(values) else None, None, None
    mean, half = float(values.mean()), float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / len(values) ** 0.5)
    return mean, mean - half, mean + half


def wilson(percent: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval for a percentage of `count` trials."""
    share, spread = percent / 100, Z * Z / count
    half = math.sqrt(spread * (share * (1 - share) + spread / 4))
    return 100 * (share + spread / 2 - half) / (1 + spread), 100 * (share + spread / 2 + half) / (1 + spread)


def column_names(given: str | Iterable[str]) -> list[str]:
    """The columns that `compare=` names, each once."""
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) and name for name in names):
        raise InputError(f"compare takes the names of columns of episodes.csv, not {given!r}")
    names = list(dict.fromkeys(names))
    written = Counter(key + end for key in [*_BUILT_IN, *(f"mean_{name}" for name in names)] for end in ENDINGS)
    for column in (column for column, count in written.items() if count > 1):
        raise InputError(f"comparison.csv would have two columns named {column}; rename the column that you compare")
    return names


class Comparison:
    """The settings of a sweep side by side, from the rows of its episodes.csv in order.

    `rows` are those of comparison.csv, and `titles` names the figures that some setting has.
    `errors` says, by column, why one of the manifest's could not be compared.
    """

    def __init__(self, manifest: Manifest, episodes: Iterable[Row]) -> None:
        self._manifest, self.errors = manifest, dict[str, str]()
        self._means = dict[tuple[int, str], np.ndarray]()  # By setting and figure: one for each seed, or NaN.
        self._counts = Counter[tuple[int, str]]()  # The episodes behind those means.
        self._columns, self._signed, self._not_boolean = set[str](), set[str](), set[str]()
        for (index, run), rows in itertools.groupby(episodes, lambda row: manifest.run_of(row["episode"])):
            self._add_run(index, run, rows)
        for name in manifest.compare:
            if self._columns and name not in self._columns:
                self.errors[name] = str(unknown("column", name, sorted(self._columns)))
        titles = (SURVEY_FIGURES if "names_given" in self._columns else {}) | FIGURES
        titles |= {f"mean_{name}": name for name in manifest.compare if name not in self.errors}
        self.rows = list(self._rows(titles))
        self.titles = {key: title for key, title in titles.items() if any(row[key] is not None for row in self.rows)}
        if "correct_percent" in self.titles:  # An error that no episode has keeps its empty column.
            self.titles = titles

    def _add_run(self, index: int, run: int, rows: Iterable[Row]) -> None:
        """An unfinished run adds nothing."""
        means, size = defaultdict[str, Mean](Mean), 0
        for row in rows:
            size += 1
            self._columns.update(row)
            chosen = {f"mean_{name}": self._number(row, name) for name in self._manifest.compare}
            for key, value in {**scores(row), **chosen}.items():
                if key in _BUILT_IN or key in chosen:
                    means[key].add(value)
        for key, mean in means.items() if size == self._manifest.sizes[index] else ():
            self._by_seed(index, key)[run] = mean.value if mean.count else math.nan
            self._counts[index, key] += mean.count

    def _number(self, row: Row, name: str) -> float | None:
        """None for a cell that is empty or NaN."""
        value = row.get(name)
        if value in (None, "") or value != value:
            return None
        if not isinstance(value, int | float) or math.isinf(value):
            self.errors.setdefault(name, f"{name} is {value!r:.40} in episode {row['episode']}, not a finite number")
            return None
        if value < 0:
            self._signed.add(f"mean_{name}")
        if not isinstance(value, bool):
            self._not_boolean.add(f"mean_{name}")
        return value

    def _by_seed(self, index: int, key: str) -> np.ndarray:
        if (index, key) not in self._means:
            self._means[index, key] = np.full(len(self._manifest.grid.settings[index].seeds), math.nan)
        return self._means[index, key]

    def _interval(self, index: int, key: str) -> tuple[float | None, float | None, float | None]:
        mean, low, high = interval(self._by_seed(index, key))
        if mean is None or low is None or high is None:
            return mean, None, None
        is_share = key.endswith("_percent") if key in _BUILT_IN else key not in self._not_boolean
        if is_share:  # Seeds that all agree prove less.
            to_percent = 1 if key in _BUILT_IN else 100
            least, most = wilson(mean * to_percent, self._counts[index, key])
            low, high = min(low, least / to_percent), min(max(high, most / to_percent), 100 / to_percent)
        return mean, low if key in self._signed else max(low, 0.0), high

    def _rows(self, keys: Iterable[str]) -> Iterator[Row]:
        grid = self._manifest.grid
        for setting, baseline in zip(grid.settings, grid.baselines(self._manifest.baseline), strict=True):
            row = {"setting": setting.index, **setting.columns}
            row |= {"variant": setting.variant, "seeds": len(setting.seeds), "baseline": baseline}
            is_paired = baseline != setting.index and grid.settings[baseline].seeds == setting.seeds
            for key in keys:
                own, other = self._by_seed(setting.index, key), self._by_seed(baseline, key)
                values = *self._interval(setting.index, key), *(interval(own - other) if is_paired else [None] * 3)
                row |= {key + end: value for end, value in zip(ENDINGS, values, strict=True)}
            yield row

    def having(self, ending: str = "") -> list[Row]:
        """The rows that have some figure or, with "_difference", some difference."""
        return [row for row in self.rows if any(row[key + ending] is not None for key in self.titles)]

    def table(self) -> list[list[str]]:
        """For people: a header, and each setting's figures above its differences. Empty if there are no figures."""
        names, lines = self._manifest.grid.labels, [["Setting", *self.titles.values()]]
        for row in self.having():
            lines.append([names[row["setting"]], *(_formatted(row, key) for key in self.titles)])
            if any(differences := [_formatted(row, key, "_difference") for key in self.titles]):
                lines.append([f"  less {names[row['baseline']]}", *differences])
        return lines if self.titles else []


def _formatted(row: Row, key: str, ending: str = "") -> str:
    mean, low, high = (row[key + ending + end] for end in ("", "_low", "_high"))
    form = ("+" if ending else "") + (".1f" if key in _BUILT_IN else ".4g")  # A column's scale is unknown.
    return "" if mean is None else f"{mean:{form}}" + ("" if low is None else f" [{low:{form}}, {high:{form}}]")
