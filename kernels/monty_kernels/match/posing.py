"""Posing one graph in the kept views. Many poses are screened, some are fitted roughly, and a few with care."""

import math
from typing import NamedTuple

import numpy as np

from monty_kernels.jit.compile import Array, Record, allocating, bundling, inner
from monty_kernels.match.candidates import (
    CANDIDATE,
    best_of,
    cheapest,
    fresh,
    of_origin,
    pose_of,
    set_candidate,
    take,
    turned,
)
from monty_kernels.match.fitting import Fit, fit_round, make_room
from monty_kernels.match.hypotheses import Pose, scale_in
from monty_kernels.match.screening import screen
from monty_kernels.match.state import RECENT, Learners, nearest_rotation
from monty_kernels.match.surfaces import sample_of, skin_of
from monty_kernels.match.views import HEIGHT_SPREAD, KEPT, MOST_NODES, POINTS, KeptViews, Misfit, misfit
from monty_kernels.maths.geometry import Vec, times, vec
from monty_kernels.sense.features import HSV, weighs_chroma

ROUNDS, TURN_SPREAD = 6, 0.2  # The second is in radians a round.
ABSENT, CHROMA, BRIGHTNESS, HEIGHT = 2.0, 1.0, 0.5, 0.7  # Weights, where unexplained surface has 1.
STANDING = 0.1  # What a pose's standing takes off its cost.
BY_SIZE = 0.2  # For each unit of a scale's logarithm, so that of two objects of one shape the nearer in size wins.
DOUBTFUL = 0.05  # If more of the best hypothesis is absent, fresh poses are tried.
MOST_ABSENT = 0.15  # A pose is passed over if more of it is absent, as when the object has moved.


class FitEffort(NamedTuple):
    fitted: int  # Points in each round.
    early_reach: float  # In the first half of the rounds, in matching distances.
    points: int  # These three are then compared.
    nodes: int
    views: int


UNFITTED = FitEffort(fitted=0, early_reach=0.0, points=2, nodes=96, views=2)
ROUGH = FitEffort(fitted=16, early_reach=2.0, points=32, nodes=256, views=KEPT)
FINE = FitEffort(fitted=POINTS // 3, early_reach=1.0, points=POINTS, nodes=MOST_NODES, views=KEPT)


class Breadth(NamedTuple):
    """How many poses of one graph are tried."""

    first: int  # These three are fitted roughly: of those that it is given,
    fresh: int
    turned: int
    ball_turns: int  # Among which the last are chosen, if it is a ball.
    finalists: int


class PoseSearch(NamedTuple):
    """What posing one module's graphs takes."""

    kept: KeptViews
    anchor: Vec
    normal: Vec  # Of the last percept.
    rules: Array  # The module's comes first.
    reach: float
    weights: Misfit
    room: tuple[Array, Array]  # For fitting.


@bundling
def start_search(learners: Learners, own: int, kept: KeptViews) -> PoseSearch:
    module, rules, table = learners.modules[own], learners.rules[own:], learners.features[own]
    weights = Misfit(ABSENT, 1.0, CHROMA * weighs_chroma(table), BRIGHTNESS * (table.weight[HSV + 2] > 0), HEIGHT)
    normal = vec(module.recent[module.updates % RECENT, 3:])
    return PoseSearch(kept, vec(module.anchor), normal, rules, rules[0].max_match_distance, weights, make_room())


@inner
def _fitted(search: PoseSearch, skin: Record, pose: Pose, effort: FitEffort) -> Pose:
    """Iterated closest points, with the next few points in each round."""
    for done in range(ROUNDS):
        limit = search.reach * (effort.early_reach if done < ROUNDS // 2 else 1)
        fit = Fit(limit, 0.0, HEIGHT_SPREAD * limit, TURN_SPREAD, search.reach, False, np.inf, np.inf, 1.0, False)
        first = done % max(len(search.kept.points) // effort.fitted, 1) * effort.fitted
        points = search.kept.points[first : first + effort.fitted]
        pose = fit_round(skin, points, search.anchor, pose, fit, search.room, search.rules[0])
    return pose


@inner
def _weigh(search: PoseSearch, skin: Record, candidate: Record, effort: FitEffort) -> None:
    views, pixels, points = search.kept
    fewer = KeptViews(views[: effort.views], pixels, points[: effort.points])
    found = misfit(fewer, skin, effort.nodes, of_origin(candidate, search.anchor), search.reach, candidate.size)
    candidate.cost = BY_SIZE * abs(math.log(candidate.size)) - STANDING * candidate.standing
    for k in range(len(found)):
        candidate.misfit[k] = found[k]
        candidate.cost += search.weights[k] * found[k]


@inner
def fit_best(search: PoseSearch, skin: Record, candidates: Array, effort: FitEffort, first: int, out: Array) -> None:
    """Fill `out` with distinct ones, fitted and weighed: the `first`, unless that is -1, and then the cheapest."""
    for k in range(len(out)):
        i, out[k].cost = first if k == 0 and first >= 0 else cheapest(candidates), np.inf
        if i >= 0:
            candidates[i].cost = np.inf
            take(candidates, candidates[i], search.reach)
            place, rotation = pose_of(candidates[i])
            pose = _fitted(search, skin, (place, times(nearest_rotation(rotation), 1 / candidates[i].size)), effort)
            set_candidate(out[k], pose, scale_in(pose[1], search.rules[0].scale_count > 0), candidates[i].standing)
            _weigh(search, skin, out[k], effort)


@allocating
def finalists(search: PoseSearch, graph: Record, rough: Array, breadth: Breadth, first: int) -> Array:
    """A few poses, fitted with care; `first` is as for `fit_best`. `rough` holds the first ones, and room for more."""
    skin, held, found = skin_of(graph), breadth.first, np.empty(breadth.finalists, CANDIDATE)
    if breadth.fresh and rough[best_of(rough[:held])].misfit[0] > DOUBTFUL:
        candidates = fresh(sample_of(skin), search.normal, rough[0].size)
        screen(search.kept, skin, search.anchor, search.reach, candidates)
        fit_best(search, skin, candidates, ROUGH, -1, rough[held : held + breadth.fresh])
        held += breadth.fresh
    best = rough[best_of(rough[:held])]
    candidates = turned(graph, best, breadth.ball_turns)
    for i in range(len(candidates)):
        _weigh(search, skin, candidates[i], UNFITTED)
    take(candidates, best, search.reach)
    fit_best(search, skin, candidates, ROUGH, -1, rough[held : held + breadth.turned])
    fit_best(search, skin, rough[: held + breadth.turned], FINE, first, found)
    return found
