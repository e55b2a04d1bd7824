"""Finding the object that a mask points to, or all the objects in a frame."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from monty_kernels.frames.judging import CANDIDATE
from monty_sim.frames.candidates import first_of_each, joined, ranked
from monty_sim.frames.cloud import Cells
from monty_sim.frames.matching import Matcher
from monty_sim.frames.polishing import polished
from monty_sim.frames.shapes import Shapes

FEWEST_CELLS = 12
MASK_ROUNDS, MASK_PATCHES = 3, 10
SEARCH_ROUNDS, SEARCH_PATCHES = 10, 80
AREA_OF_A_PATCH = 0.0001  # Square metres. A search ends when it has had a patch for so much of what is left.
DOUBTFUL, CONVINCING = 0.25, 0.95  # Evidence.
MOST_SHARED = 0.3


class Find(NamedTuple):
    candidate: np.ndarray  # One CANDIDATE.
    region: np.ndarray


def _second_look(matcher: Matcher, candidates: np.ndarray) -> np.ndarray:
    """Polishing is partly chance, so those that are in doubt get it again."""
    evidence = expit(candidates["score"])
    doubtful = candidates.compress((evidence > DOUBTFUL) & (evidence < CONVINCING))
    return ranked(joined(candidates, polished(matcher, doubtful)))


def in_mask(shapes: Shapes, cells: Cells, mask: np.ndarray) -> np.ndarray:
    """Candidates for the object that the mask is meant for, the best first."""
    region = cells.point_to(mask)
    standing = region & cells.foreground
    standing = standing if standing.sum() > 0.1 * region.sum() else region
    matcher, best = Matcher(shapes, cells, standing, is_mask=True), np.zeros(0, CANDIDATE)
    for _ in range(MASK_ROUNDS if standing.sum() >= FEWEST_CELLS else 0):
        proposed = first_of_each(matcher.propose(MASK_PATCHES), "skin", 6)[:40]
        finalists = matcher.finalists(matcher.refined(proposed), matcher.rivals)
        best = ranked(joined(best, polished(matcher, finalists)))
        if expit(best["score"][0]) > CONVINCING:
            break
    return _second_look(matcher, best[:1])


def _apart(matcher: Matcher, candidates: np.ndarray, least: float) -> list[Find]:
    """Those with the evidence that explain what no better one does."""
    candidates = candidates.compress(expit(candidates["score"]) >= least)
    finds, taken = [], np.zeros_like(matcher.cells.foreground)
    for index in range(len(candidates)):
        (region,) = matcher.claimed(candidates[index : index + 1])
        if (region & taken).sum() < MOST_SHARED * region.sum():
            finds.append(Find(candidates[index : index + 1], region & ~taken))
            taken |= region
    return finds


def everywhere(shapes: Shapes, cells: Cells, least: float) -> list[Find]:
    """The surest first. Each round looks only at what no convincing find explains."""
    matcher, best = Matcher(shapes, cells, cells.foreground, is_mask=False), np.zeros(0, CANDIDATE)
    areas = (cells.depth / cells.cloud.camera.fx) ** 2 / np.maximum(cells.depth, 1) ** 4  # What is far counts for less.
    for done in range(SEARCH_ROUNDS):
        left = areas[matcher.region]
        if len(left) < FEWEST_CELLS or left.sum() < (done - 1) * SEARCH_PATCHES * AREA_OF_A_PATCH:
            break
        proposed = first_of_each(matcher.propose(SEARCH_PATCHES), "patch", 4)[:160]
        finalists = matcher.finalists(matcher.refined(proposed), 20)
        best = ranked(joined(best, polished(matcher, finalists)))
        if finds := _apart(matcher, best, CONVINCING):
            is_sure = expit(best["score"]) >= CONVINCING
            known = np.any([find.region for find in finds], axis=0)
            best = ranked(joined(best.compress(is_sure), matcher.beside(known, best.compress(~is_sure))))
    apart = joined(*(find.candidate for find in _apart(matcher, best, DOUBTFUL)))
    return _apart(matcher, ranked(joined(best, _second_look(matcher, apart))), least)
