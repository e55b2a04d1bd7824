"""Each setting's figures with 95% intervals across seeds, and its paired differences from its baseline."""

import itertools
import math
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import stdtrit

from monty_sim.results.summary import RunTally
from monty_sim.results.tables import Row
from monty_sim.sweeps.manifest import Manifest

FIGURES = {
    "correct_percent": "Correct %",
    "mean_true_rotation_error_degrees": "Rotation error °",
    "over_45_degrees_percent": "Over 45° %",
    "mean_matching_steps": "Matching steps",
    "mean_rotation_error_degrees": "Monty's rotation error °",
}
Z = 1.959964


def interval(values: np.ndarray) -> tuple[float | None, float | None, float | None]:
    """The mean of the values that are not NaN, and Student's interval for it, which takes two or more."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return values.item() if len(values) else None, None, None
    mean, half = float(values.mean()), float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / len(values) ** 0.5)
    return mean, mean - half, mean + half


def wilson(percent: float, count: int) -> tuple[float, float]:
    share, spread = percent / 100, Z * Z / count
    half = math.sqrt(spread * (share * (1 - share) + spread / 4))
    return 100 * (share + spread / 2 - half) / (1 + spread), 100 * (share + spread / 2 + half) / (1 + spread)


def _by_seed(manifest: Manifest, rows: Iterable[Row]) -> tuple[list[dict[str, np.ndarray]], Counter[tuple[int, str]]]:
    """For each setting and figure: a value for each seed, and the number of episodes behind those values.

    The value is NaN for a run that is unfinished or has none.
    """
    counts = Counter[tuple[int, str]]()
    found = [{key: array("d", [math.nan]) * len(each.seeds) for key in FIGURES} for each in manifest.grid.settings]

    def run_of(row: Row) -> tuple[int, int]:
        index = manifest.locate(row["episode"])[0].index
        return index, (row["episode"] - manifest.starts[index]) // manifest.sizes[index]

    for (index, run), group in itertools.groupby(rows, run_of):
        tally = RunTally()
        for row in group:
            tally.add(row)
        for key, value in tally.summary().items():
            if key in FIGURES and value is not None and tally.episodes == manifest.sizes[index]:
                found[index][key][run] = value
                counts[index, key] += tally.count(key)
    return [{key: np.array(values) for key, values in figures.items()} for figures in found], counts


def compare(manifest: Manifest, rows: Iterable[Row]) -> Iterator[Row]:
    """The rows of comparison.csv, from those of episodes.csv in order."""
    (figures, counts), settings = _by_seed(manifest, rows), manifest.grid.settings
    for setting, baseline in zip(settings, manifest.grid.baselines(manifest.baseline), strict=True):
        own, row = figures[setting.index], {"setting": setting.index, **setting.columns}
        row |= {"variant": setting.variant, "seeds": len(setting.seeds), "baseline": baseline}
        for key in FIGURES:
            mean, low, high = interval(own[key])
            if key.endswith("_percent") and mean is not None and low is not None and high is not None:
                pooled = wilson(mean, counts[setting.index, key])  # Seeds that all agree prove less.
                low, high = max(min(low, pooled[0]), 0.0), min(max(high, pooled[1]), 100.0)
            row |= {key: mean, f"{key}_low": low and max(low, 0.0), f"{key}_high": high}
            is_paired = baseline != setting.index and settings[baseline].seeds == setting.seeds
            paired = interval(own[key] - figures[baseline][key]) if is_paired else (None,) * 3
            row |= dict(zip((f"{key}_difference{end}" for end in ("", "_low", "_high")), paired, strict=True))
        yield row


def labels(manifest: Manifest) -> list[str]:
    """Each setting by what sets it apart."""
    columns = [setting.columns | {"variant": setting.variant} for setting in manifest.grid.settings]
    keys = [key for key in columns[0] if len({str(each[key]) for each in columns}) > 1] or ["preset"]
    return [" ".join(each[key] if key == "preset" else f"{key}={each[key]}" for key in keys) for each in columns]


def worded(row: Row, key: str) -> str:
    """A figure, or with `_difference` a difference, and its interval."""
    mean, low, high = row[key], row[f"{key}_low"], row[f"{key}_high"]
    form = "+.1f" if key.endswith("_difference") else ".1f"
    return "" if mean is None else f"{mean:{form}}" + ("" if low is None else f" [{low:{form}}, {high:{form}}]")
