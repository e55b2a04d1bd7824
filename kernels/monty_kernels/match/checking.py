"""When an episode ends: fit poses of the leading object to the kept views, and let the one that agrees best lead.

Patches only ever find surface, so a small object passes for part of a large one, and a box for itself upside down.
A view also shows where there is none. Many poses are screened, some are fitted roughly, and a few with care.
"""

import math
from typing import NamedTuple

import numpy as np

from monty_kernels.jit.compile import Array, Record, allocating, inner
from monty_kernels.match.candidates import (
    CANDIDATE,
    LEADERS_STANDING,
    cheapest,
    fresh,
    from_hypotheses,
    pose_of,
    rough_misfit,
    set_candidate,
    take,
    turned,
)
from monty_kernels.match.fitting import Fit, fit_round, make_room
from monty_kernels.match.hypotheses import EVIDENCE, TEST, Pose, scale_in, scale_of, set_scaled_pose, table_of
from monty_kernels.match.state import MATCH, RECENT, Learners, nearest_rotation
from monty_kernels.match.update import find_best, rank_objects
from monty_kernels.match.verdict import detect
from monty_kernels.match.views import HEIGHT_SPREAD, KEPT, MOST_NODES, POINTS, KeptViews, Misfit, misfit, sample_nodes
from monty_kernels.maths.geometry import Vec, apply, mat, sub, times, vec
from monty_kernels.sense.features import HSV

OBJECTS, LEAST_SHARE = 8, 0.4  # The most that are checked, and the share of the leader's evidence that they need.
HYPOTHESES, FRESH, TURNED, FINALISTS = 16, 16, 8, 5  # Poses of the leading object that are fitted; half for a rival.
ROUNDS, TURN_SPREAD = 6, 0.2  # The second is in radians a round.
ABSENT, CHROMA, BRIGHTNESS, HEIGHT = 2.0, 1.0, 0.5, 0.7  # Weights, where unexplained surface has 1.
STANDING, SCREENED_STANDING = 0.1, 0.3  # What a pose's standing takes off its cost, and off its rough misfit.
BY_SIZE = (
    0.2  # The cost of each unit of a scale's logarithm, so that of two objects of one shape the nearer in size wins.
)
DOUBTFUL = 0.05  # If more of the best hypothesis is absent, fresh poses are tried.
# The best pose is passed over if more of it is absent, as when the object has moved. Another object must also explain
# nearly all that is in view, or it may only be the leader's neighbour in the scene.
MOST_ABSENT, MOST_UNEXPLAINED = 0.15, 0.2


class FitEffort(NamedTuple):
    fitted: int  # Points in each round.
    early_reach: float  # In the first half of the rounds, in matching distances.
    points: int  # These three are then compared.
    nodes: int
    views: int


UNFITTED = FitEffort(fitted=0, early_reach=0.0, points=2, nodes=96, views=2)
ROUGH = FitEffort(fitted=16, early_reach=2.0, points=32, nodes=256, views=KEPT)
FINE = FitEffort(fitted=POINTS // 3, early_reach=1.0, points=POINTS, nodes=MOST_NODES, views=KEPT)


class PoseSearch(NamedTuple):
    """One graph, to be posed in the views."""

    kept: KeptViews
    sample: Array  # Its `sample_nodes`.
    anchor: Vec
    rules: Array  # The module's comes first.
    reach: float
    weights: Misfit
    room: tuple[Array, Array]  # For fitting.
    is_scaled: bool


@inner
def _fitted(search: PoseSearch, graph: Record, rules: Record, pose: Pose, effort: FitEffort) -> Pose:
    """Iterated closest points, with the next few points in each round."""
    points = search.kept.points
    for done in range(ROUNDS):
        limit = search.reach * (effort.early_reach if done < ROUNDS // 2 else 1)
        fit = Fit(limit, 0.0, HEIGHT_SPREAD * limit, TURN_SPREAD, search.reach, False, np.inf, np.inf, 1.0, False)
        first = done % max(len(points) // effort.fitted, 1) * effort.fitted
        pose = fit_round(graph, points[first : first + effort.fitted], search.anchor, pose, fit, search.room, rules)
    return pose


@inner
def _of_origin(search: PoseSearch, candidate: Record) -> Pose:
    place, rotation = pose_of(candidate)
    return sub(place, apply(rotation, search.anchor)), rotation


@inner
def _weigh(search: PoseSearch, graph: Record, candidate: Record, effort: FitEffort) -> None:
    views, pixels, points = search.kept
    fewer = KeptViews(views[: effort.views], pixels, points[: effort.points])
    size = scale_in(mat(candidate.rotation), search.is_scaled)
    found = misfit(fewer, graph, search.sample, effort.nodes, _of_origin(search, candidate), search.reach, size)
    candidate.cost = BY_SIZE * abs(math.log(size)) - STANDING * candidate.standing
    for k in range(len(found)):
        candidate.misfit[k] = found[k]
        candidate.cost += search.weights[k] * found[k]


@inner
def _screen(search: PoseSearch, graph: Record, candidates: Array) -> None:
    for i in range(len(candidates)):
        pose = _of_origin(search, candidates[i])
        rough = rough_misfit(search.kept, graph, search.sample, pose, search.reach, scale_in(pose[1], search.is_scaled))
        candidates[i].cost = rough - SCREENED_STANDING * candidates[i].standing


@inner
def _fit_best(search: PoseSearch, graph: Record, candidates: Array, effort: FitEffort, first: int, out: Array) -> None:
    """Fill `out` with distinct ones, fitted and weighed: the `first`, unless that is -1, and then the cheapest."""
    for k in range(len(out)):
        i, out[k].cost = first if k == 0 and first >= 0 else cheapest(candidates), np.inf
        if i >= 0:
            candidates[i].cost = np.inf
            take(candidates, pose_of(candidates[i]), search.reach, search.is_scaled)
            place, rotation = pose_of(candidates[i])
            rotation = times(nearest_rotation(rotation), 1 / scale_in(rotation, search.is_scaled))
            pose = _fitted(search, graph, search.rules[0], (place, rotation), effort)
            set_candidate(out[k], pose, candidates[i].standing, 0)
            _weigh(search, graph, out[k], effort)


@allocating
def _finalists(search: PoseSearch, graph: Record, belief: Record, module: Record, leads: bool) -> Array:
    """A few poses, fitted with care. The first comes from the strongest hypothesis."""
    share, candidates = 1 if leads else 2, from_hypotheses(belief, module.mlh_evidence)
    own, more = HYPOTHESES // share, TURNED // share
    rough, finalists = np.empty(own + more + FRESH, CANDIDATE), np.empty(FINALISTS // share, CANDIDATE)
    candidates[0].standing = LEADERS_STANDING if leads else candidates[0].standing
    _screen(search, graph, candidates)
    _fit_best(search, graph, candidates, ROUGH, 0, rough[:own])
    if leads and rough[max(cheapest(rough[:own]), 0)].misfit[0] > DOUBTFUL:
        candidates = fresh(
            search.sample, vec(module.recent[module.updates % RECENT, 3:]), scale_of(belief, belief.best)
        )
        _screen(search, graph, candidates)
        _fit_best(search, graph, candidates, ROUGH, -1, rough[own : own + FRESH])
        own += FRESH
    best = pose_of(rough[max(cheapest(rough[:own]), 0)])
    candidates = turned(graph, best)
    for i in range(len(candidates)):
        _weigh(search, graph, candidates[i], UNFITTED)
    take(candidates, best, search.reach, search.is_scaled)
    _fit_best(search, graph, candidates, ROUGH, -1, rough[own : own + more])
    _fit_best(search, graph, rough[: own + more], FINE, 0, finalists)
    return finalists


@inner
def _rank(beliefs: Array, own: int) -> int:
    ahead = 0
    for index in range(len(beliefs)):
        ahead += (beliefs[index].evidence, -index) > (beliefs[own].evidence, -own)
    return ahead


@inner
def _promote(module: Record, beliefs: Array, graphs: Array, rules: Record, winner: tuple) -> None:
    """`winner` is (graph, pose). That graph's best hypothesis takes the pose, and just more evidence than any other."""
    graph, pose = winner
    table, i = table_of(beliefs[graph]), beliefs[graph].best
    set_scaled_pose(beliefs[graph], i, pose)
    table[EVIDENCE, i] = np.nextafter(np.float32(module.mlh_evidence), np.float32(np.inf))
    module.is_symmetric &= graph == module.mlh_graph
    if module.is_symmetric:
        table[TEST, i] = module.tests
    find_best(beliefs[graph])
    rank_objects(module, beliefs, graphs, rules)
    if module.state == MATCH:
        detect(module, beliefs, graphs)


@allocating
def check(learners: Learners, own: int, kept: KeptViews) -> bool:
    """Return whether some pose of module `own` agreed with the views, and is now its most likely."""
    module, beliefs, features = learners.modules[own], learners.beliefs[own], learners.features[own]
    graphs, rules = learners.graphs[own], learners.rules[own]
    is_flat = not features.has_curvature  # A 2D module's graphs are not shapes in space.
    if is_flat or not (len(kept.points) and module.possible_count and module.mlh_evidence > 0):
        return False
    by_chroma = CHROMA * (features.weight[HSV] + features.weight[HSV + 1] > 0)  # As the learner may ignore colour.
    weights = Misfit(ABSENT, 1.0, by_chroma, BRIGHTNESS * (features.weight[HSV + 2] > 0), HEIGHT)
    anchor, room = vec(module.anchor), make_room()
    least, winner = np.inf, (-1, (anchor, (anchor, anchor, anchor)))
    for index in range(len(beliefs)):
        belief, graph, leads = beliefs[index], graphs[index], index == module.mlh_graph
        is_rival = belief.evidence >= LEAST_SHARE * module.mlh_evidence and _rank(beliefs, index) < OBJECTS
        if not (belief.count and (leads or (rules.rename_by_views and is_rival))):
            continue
        given = anchor, learners.rules[own:], rules.max_match_distance, weights, room, belief.is_scaled
        search = PoseSearch(kept, sample_nodes(graph), *given)
        for found in _finalists(search, graph, belief, module, leads):
            absent, unexplained, _ = vec(found.misfit)
            if found.cost < least and absent < MOST_ABSENT and (leads or unexplained < MOST_UNEXPLAINED):
                least, winner = found.cost, (index, pose_of(found))
                for k in range(len(found.misfit)):
                    module.misfit[k] = found.misfit[k]
    module.agrees_with_views = least < np.inf
    if module.agrees_with_views:
        _promote(module, beliefs, graphs, rules, winner)
    return module.agrees_with_views
