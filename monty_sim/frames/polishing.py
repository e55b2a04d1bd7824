"""Improving the poses of a few finalists, by comparing turned and shaken variants of each with more and more care."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from monty_kernels.frames import judging
from monty_sim.frames.candidates import distinct, first_of_each, joined, moved
from monty_sim.frames.matching import Matcher

TURNED, SHAKEN = 8, 12  # Variants of each finalist that are fitted.
AROUND = 256  # Points near a finalist.


class SearchEffort(NamedTuple):
    """With which variants of a pose are compared."""

    explained: int  # Of the points around them.
    compared: int  # Of their skin's points.
    shifts: tuple[float, ...]  # These two are as `weigh` and `trace` take them.
    traced: int
    kept: int


ROUGH, CLOSE = SearchEffort(128, 384, (), 0, 10 * TURNED), SearchEffort(AROUND, 1024, (), 0, 3 * TURNED)
STUDY, SCRUTINY = SearchEffort(AROUND, 1536, (0.7,), 1, 2), SearchEffort(AROUND, 4096, (0.7, 0.5, 0.3), 2, 1)


def _best(
    matcher: Matcher, variants: np.ndarray, around: np.ndarray, effort: SearchEffort, of_each: str = "finalist"
) -> np.ndarray:
    """The best few variants of each finalist. `around` has a patch of all that lies near each, such as a handle."""
    variants["patch"] = variants["finalist"]
    judging.explain(variants, matcher.skins, around, effort.explained)
    judging.weigh(variants, matcher.skins, matcher.cloud, effort.compared, np.array(effort.shifts, float))
    if effort.traced:
        judging.trace(variants, matcher.skins, matcher.cloud, matcher.region, effort.traced)
    return first_of_each(matcher.scored(variants, "pose" if effort.traced else "turned"), of_each, effort.kept)


def _turned(matcher: Matcher, candidates: np.ndarray) -> np.ndarray:
    symmetries = [matcher.shapes.each[skin].symmetries for skin in candidates["skin"]]
    turns = joined(*symmetries)
    return moved(candidates.repeat(list(map(len, symmetries))), turns["rotation"], turns["eye"])


def _shaken(matcher: Matcher, candidates: np.ndarray, size: float) -> np.ndarray:
    """Depth leaves a pose free to slide or spin where the surface is flat or round. Outline and print do not."""
    patches, variants = matcher.gathered(candidates, 64, 0.05), candidates.repeat(SHAKEN)
    variants["parent"] = variants["patch"]
    centres, radii = (matcher.skins[field][variants["skin"]] for field in ("centre", "radius"))
    steps = matcher.random.normal(0, size, (2, len(variants), 3)) * (np.arange(len(variants)) % SHAKEN > 0)[:, None]
    turns = Rotation.from_rotvec(steps[0]).as_matrix()
    shifts = centres - np.einsum("nij,nj->ni", turns, centres) + 0.5 * steps[1] * radii[:, None]
    variants = moved(variants, turns, shifts)
    judging.fit(variants, matcher.skins, patches, 64, np.array([size, 0.02]))
    return variants


def _best_sized(matcher: Matcher, candidates: np.ndarray, rungs: tuple[int, ...]) -> np.ndarray:
    """Each at the best of these rungs from its own. It grows or shrinks about the middle of what shows of it."""
    shapes, variants = matcher.shapes, candidates.repeat(len(rungs))
    variants["parent"] = np.arange(len(variants)) // len(rungs)
    skins = variants["skin"] + len(shapes.memory) * np.resize(rungs, len(variants))
    variants, skins = (each.compress((skins >= 0) & (skins < len(shapes.skins))) for each in (variants, skins))
    shapes.prepare(skins)
    middles = variants["eye"] + np.einsum("nij,nj->ni", variants["rotation"], variants["middle"])
    variants["eye"] += middles * (shapes.scales[skins] / shapes.scales[variants["skin"]] - 1)[:, None]
    variants["skin"] = skins
    matcher.fit(variants, 64, [0.1, 0.05, 0.02])
    judging.weigh(variants, matcher.skins, matcher.cloud, STUDY.compared, np.array(STUDY.shifts))
    judging.trace(variants, matcher.skins, matcher.cloud, matcher.region, 2)
    return first_of_each(matcher.scored(variants, "final"), "parent")


def polished(matcher: Matcher, finalists: np.ndarray) -> np.ndarray:
    """The best pose that is like each finalist's or like it turned round, with the log odds that it is right."""
    if not len(finalists):
        return finalists
    finalists["finalist"], around = np.arange(len(finalists)), matcher.gathered(finalists, AROUND, 0.5)
    has_scales = len(matcher.skins) > len(matcher.shapes.memory)
    if has_scales:
        finalists = _best_sized(matcher, finalists, (-4, -3, -2, -1, 0, 1, 2, 3, 4))
    turned = _best(matcher, _best(matcher, _turned(matcher, finalists), around, ROUGH), around, CLOSE)
    variants = joined(finalists, first_of_each(distinct(turned, matcher.skins, 0.4), "finalist", TURNED))
    matcher.fit(variants, 64, [0.1, 0.05, 0.02])
    variants = _best(matcher, variants, around, STUDY)
    if has_scales:
        variants = _best_sized(matcher, variants, (-3, -2, -1, 0, 1, 2, 3))
    for size in (0.12, 0.05):
        variants = _best(matcher, _shaken(matcher, variants, size), around, CLOSE._replace(kept=1), "parent")
    matcher.fit(variants, 256, [0.02])
    return matcher.verified(_best(matcher, variants, around, SCRUTINY))
