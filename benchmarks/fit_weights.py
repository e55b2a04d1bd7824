"""Fits the weights of recognition's evidence to rendered table tops, and writes monty_sim/frames/weights.csv.

`python benchmarks/fit_weights.py` recognises with the weights that there are, labels every candidate that it meets by
the truth, and fits each stage to those. The weights decide which candidates are met, so it makes several passes and
keeps them all. No real frame takes part.
"""

from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np
from scipy import ndimage, optimize, special
from scipy.spatial import KDTree
from workloads import SHARED

import monty_sim as ms
from monty_sim.cli.candidates import learn
from monty_sim.frames import evidence, search
from monty_sim.frames.cloud import Cells
from monty_sim.frames.loose_masks import loosened
from monty_sim.frames.matching import Matcher
from monty_sim.frames.shapes import Shapes

PASSES = range(100), range(100, 400)  # Of seeds.
SHOWN, LEFT_OUT = 8, 2  # Scans on a table, and the fewest of them that are not in memory.
UNKNOWN = 9, 2, 3  # Made-up objects, by turns.
AMONG = 21, 8, 21, 2, 40  # Objects in memory, by turns.
OTHER_KINDS = (1, 2, 1, 2, 3, 3, 4, 5)  # Each frame is recognised as the first of the KINDS, and as one of these.
RIGHT, WRONG = {"proposed": 0.13, "refined": 0.06, "final": 0.03}, 0.15  # Of ADD-S beyond the camera's error, in radii.
CAMERAS_ERROR = 0.003
MOST_WRONG = 60  # Of the wrong candidates in one call.
CORNERS = 0.1, 0.5, 0.9  # Quantiles.
PENALTY = 1.5  # On the square of a slope, in standard deviations of its measure.
GAINS = """mask_without_depth chroma_without_depth chroma_shared chroma_correlation brightness_correlation
detail_correlation relief_correlation size segments outline_farther"""
FREE = "bias masked outline_unread outline_nearer outline_crease outline_step"  # Any other measure can only harm.
# A handle is a twentieth of a mug, and few of the poses that are ranked here differ by one. So that it decides when
# they do, the slope of what is unexplained is at least so steep.
BY_A_HANDLE = -12
UNUSED = (), ("chroma", "tint"), ("chroma", "tint", "exposure", "brightness", "detail")  # In colour, grey and shape.


@cache
def scans():
    """Those of 7 cm or more. Of the cups and toys that come in sets of near twins, only a few."""
    library = ms.ObjectLibrary(SHARED / "ycb")
    names = [
        n for n in library.folder_names if n[1] != "_" or n[0] == "a" or n in ("f_cups", "j_cups", "b_toy_airplane")
    ]
    things = {name: library[name] for name in names if name != "windex_bottle"}
    return {name: thing for name, thing in things.items() if np.linalg.norm(np.ptp(thing.mesh.bounds, axis=0)) > 0.07}


@cache
def graphs(has_skin):
    return (
        dict(learn(scans())) if has_skin else {name: replace(graph, skin=None) for name, graph in graphs(True).items()}
    )


@cache
def _is_printed(name):
    return graphs(True)[name].skin.rgb.std(axis=0).mean() > 30


def camouflaged(frame, truth, names):
    """All that is not in memory takes the colour of something that is. Colours are seldom as telling as random ones."""
    plain = [name for name in names if not _is_printed(name)] or names
    shading = (frame.rgb + 20.0) / (ndimage.uniform_filter(frame.rgb, (200, 200, 1)) + 20.0)
    painted = (graphs(True)[plain[-1]].skin.rgb.mean(axis=0) * shading**0.3).clip(0, 255).astype(np.uint8)
    is_known = np.any([true.mask & (true.object in names) for true in truth], axis=0)
    return ms.Frame(frame.depth, np.where(is_known[..., None], frame.rgb, painted), frame.intrinsics)


def scene(seed):
    """Printed objects are few among the scans, and easily taken for each other, so every second table has more."""
    turns = np.random.default_rng(seed).exponential(size=len(scans())) / [
        1 + 5 * (seed % 2) * _is_printed(name) for name in scans()
    ]
    order = [list(scans())[index] for index in turns.argsort()]
    frame, truth = ms.tabletop(
        [scans()[name] for name in order[:SHOWN]], SHOWN, seed, unknown=UNKNOWN[seed % len(UNKNOWN)]
    )
    names = order[LEFT_OUT:][: AMONG[seed % len(AMONG)]]
    return camouflaged(frame, truth, names) if seed % 4 == 0 else frame, truth, names


@cache
def _points(name):
    location = graphs(True)[name].skin.location
    return (
        np.random.default_rng(0).permutation(location)[:24],
        KDTree(location),
        np.linalg.norm(np.ptp(location, axis=0)) / 2,
    )


def errors(candidates, names, truth):
    """ADD and ADD-S in radii, or infinity for an object that is not among the truth."""
    found = np.full((2, len(candidates)), np.inf)
    for true in (each for each in truth if each.object in names):
        (points, tree, radius), own = _points(true.object), candidates["skin"] == names.index(true.object)
        placed = (points @ true.rotation.T + true.position) @ candidates["rotation"][own].mT + candidates["eye"][
            own, None
        ]
        found[0, own] = np.linalg.norm(placed - points, axis=2).mean(axis=1) / radius
        found[1, own] = (
            tree.query(placed, distance_upper_bound=radius / 2)[0].clip(0, radius).mean(axis=1) / radius
            - CAMERAS_ERROR / radius
        )
    return found


def examples(seed):
    """By stage and kind, a list of (measures, labels, weights). In a ranking, labels are chances that sum to 1."""
    (frame, truth, names), random, found = scene(seed), np.random.default_rng(seed), defaultdict(list)

    class Labelling(Matcher):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)
            self.kinds = np.full(len(names), kind)
            self.has_chroma = self.kinds % 3 == 0

        def scored(self, candidates, stage):
            measures, (add, add_s) = self.measures(candidates, stage), errors(candidates, names, meant)
            if stage in evidence.RANKING:
                for group in (candidates["finalist"] == each for each in np.unique(candidates["finalist"][add < 0.25])):
                    rows = np.flatnonzero(group)[np.argsort(add[group])]
                    rows = np.append(rows[:12], random.permutation(rows[12:])[:12])
                    found[stage, kind].append(
                        (
                            {k: v[rows] for k, v in measures.items()},
                            special.softmax(-add[rows] / 0.05),
                            np.ones(len(rows)),
                        )
                    )
            else:
                is_right, is_wrong = add_s < RIGHT[stage], add_s > WRONG
                share = min(MOST_WRONG / max(is_wrong.sum(), 1), 1)
                rows = is_right | is_wrong & (random.random(len(add)) < share)
                weights = np.where(is_right, 1, 1 / share)[rows]
                found[stage, kind].append(({k: v[rows] for k, v in measures.items()}, is_right[rows], weights))
            return super().scored(candidates, stage)

    for kind in (0, OTHER_KINDS[seed % len(OTHER_KINDS)]):
        shapes = Shapes(ms.Memory({name: graphs(kind < 3)[name] for name in names}))
        cells, square = Cells(frame, shapes.sizes), np.zeros(frame.depth.shape, bool)
        square[random.integers(400) :, random.integers(560) :][:70, :70] = True
        masks = [
            (loosened(true.mask, random.choice(["true", "loose", "box"]), random), [true])
            for true in truth
            if true.visible > 0.15
        ]
        masks += [(square, [])] * (not any((square & true.mask).any() for true in truth))
        with (
            mock.patch.object(search, "Matcher", Labelling),
            mock.patch.multiple(search, SEARCH_ROUNDS=2, MASK_ROUNDS=1),
        ):
            meant = truth
            search.everywhere(shapes, cells, 1.0)
            for mask, meant in masks:  # noqa: B007 - `Labelling` reads it
                search.in_mask(shapes, cells, mask)
    return dict(found)


def terms_of(parts, is_bent):
    """Weights with no slopes yet. A bent line has its corners where some of the right candidates lie.

    It bends only downwards, so that no measure can make up for another that is far worse than any seen here.
    """
    terms, is_right = [], np.concatenate([part[1] for part in parts]) > 0
    for name in parts[0][0]:
        values = np.concatenate([part[0][name] for part in parts])
        corners = np.unique(np.quantile(values[is_right], CORNERS).round(2)) if is_bent else np.zeros(0)
        corners = corners[(corners > values.min() + 0.005) & (corners < values.max() - 0.005)]
        terms += [(name, -np.inf, np.inf)]
        if name not in FREE.split():
            terms += [
                (name, -np.inf, corner) if name in GAINS.split() else (name, corner, np.inf) for corner in corners
            ]
    return evidence.Weights([term[0] for term in terms], np.array([term[1:] for term in terms]).T, None)


def fitted(weights, parts, is_ranking, kind, prior):
    """Slopes with the signs that make sense, by logistic regression or a softmax within each part."""
    x, unused = np.vstack([weights.terms(part[0]) for part in parts]), UNUSED[kind % 3]
    y, weight = (np.concatenate([part[k] for part in parts]).astype(float) for k in (1, 2))
    groups = np.repeat(np.arange(len(parts)), [len(part[1]) for part in parts])
    means = x.mean(axis=0) * np.not_equal(weights.measures, "bias")
    if is_ranking:
        x = x - np.column_stack([np.bincount(groups, column) / np.bincount(groups) for column in x.T])[groups]
    else:
        x = x - means
    spreads = np.hypot(x.std(axis=0), 0.005)[[weights.measures.index(name) for name in weights.measures]]
    spreads[weights.measures.index("bias")] = 1
    x, prior, penalty = x / spreads, prior * spreads, PENALTY * np.not_equal(weights.measures, "bias")

    def loss(w):
        odds = x @ w
        if is_ranking:
            odds = odds - np.log(np.bincount(groups, np.exp(odds)))[groups]
            cost, chances = -y @ odds, np.exp(odds)
        else:
            cost, chances = weight @ (np.logaddexp(0, odds) - y * odds), special.expit(odds)
        pull = penalty * (w - prior)
        return cost + pull @ (w - prior), (weight * (chances - y)) @ x + 2 * pull

    def bounds(name):
        if name.startswith(unused):
            return 0, 0
        if is_ranking and name == "unexplained":
            return None, BY_A_HANDLE * spreads[weights.measures.index(name)]
        return (None, None) if name in FREE.split() else (0, None) if name in GAINS.split() else (None, 0)

    limits = list(map(bounds, weights.measures))
    slopes = optimize.minimize(loss, np.zeros(len(means)), jac=True, bounds=limits, method="L-BFGS-B").x
    slopes = (slopes / spreads).round(2)
    slopes[weights.measures.index("bias")] -= means @ slopes * (not is_ranking)
    return slopes


def write(collected):
    rows = [("stage", "measure", "from", "to", *evidence.KINDS)]
    for stage in evidence.STAGES:
        parts = [
            [part for found in collected for part in found.get((stage, kind), ())]
            for kind in range(len(evidence.KINDS))
        ]
        weights, columns = terms_of(parts[0], stage == "final"), []
        for kind, own in enumerate(parts):  # Few frames are recognised by nodes, so those lean on the skin's slopes.
            columns.append(fitted(weights, own, stage in evidence.RANKING, kind, columns[kind - 3] if kind >= 3 else 0))
        for name, *numbers in zip(weights.measures, *weights.ranges, *columns, strict=True):
            rows += [(stage, name, *(f"{round(each, 2) + 0.0:g}" for each in numbers))] * any(numbers[2:])
    evidence.WEIGHTS_FILE.write_text("".join(",".join(row) + "\n" for row in rows))


if __name__ == "__main__":
    collected = []
    for seeds in PASSES:
        graphs(True)
        with ProcessPoolExecutor() as pool:
            collected += pool.map(examples, seeds)
        write(collected)
