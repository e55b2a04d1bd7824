"""Every few steps: pose each object that is still in question in the views, until one has led for long enough.

The objects are narrowed down as their poses are screened and fitted. The winner's *lead* is how much less it costs than
the next, or than an object that is not in memory would. Its leads add up while it goes on winning.
"""

import math

import numpy as np

from monty_kernels.jit.compile import Array, Record, allocating, inner
from monty_kernels.match.candidates import (
    CANDIDATE,
    LEADERS_STANDING,
    best_of,
    frame_about,
    fresh,
    from_hypotheses,
    keep_cheapest,
    lengthwise,
    of_origin,
    set_candidate,
)
from monty_kernels.match.checking import can_check, promote, rank_of
from monty_kernels.match.hypotheses import scale_in
from monty_kernels.match.posing import (
    MOST_ABSENT,
    ROUGH,
    STANDING,
    Breadth,
    PoseSearch,
    finalists,
    fit_best,
    start_search,
)
from monty_kernels.match.screening import screen
from monty_kernels.match.shortlist import list_objects
from monty_kernels.match.state import NO_MATCH, UNDECIDED, Learners
from monty_kernels.match.surfaces import sample_of, skin_of
from monty_kernels.match.views import KEPT, KeptViews, drop_stale, prepare_views
from monty_kernels.maths.geometry import add, apply, dot, mat, norm, put, put_mat, scale, sub, unit, vec

OBJECTS, PROMISING = 20, 4  # Those with the most evidence are checked, and a few with the most promise.
MOST_HYPOTHESES, SCREENED = 128, 64  # Of each object: those that are screened, and the poses that are kept of them all.
FAVOURITE = Breadth(first=8, fresh=16, turned=4, ball_turns=200, finalists=2)
RIVAL = Breadth(first=4, fresh=0, turned=2, ball_turns=200, finalists=1)
BEHIND_SCREENED, BEHIND_FITTED = 0.25, 0.2  # An object whose cost is farther behind the least is out of this check.
MOST_UNEXPLAINED = 0.4
UNKNOWN_COST = 1.15  # Most true poses cost less, and most poses of other objects more.
LEAST_LEAD = 0.03  # So that a close winner, or one whose colours have changed, is accepted in the end.
REJECTED = 5.0  # What being out costs an object's prior, so that bursts move on to others.
SWING, GOLDEN_ANGLE = 1.4, 2.4  # Radians: from the first view to a vantage, and round it from one to the next.


@inner
def _defends(module: Record, index: int) -> bool:
    """Whether this object won the last check."""
    return module.view_lead > 0 and index == module.view_graph


@allocating
def _contenders(module: Record, beliefs: Array, graphs: Array) -> Array:
    list_objects(beliefs, PROMISING)
    chosen, count = np.empty(len(beliefs), np.int64), 0
    for index in range(len(beliefs)):
        belief = beliefs[index]
        is_wanted = (belief.is_listed and graphs[index].node_count and not belief.forgotten) or _defends(module, index)
        if is_wanted or (belief.count and rank_of(beliefs, index) < OBJECTS):
            chosen[count], count = index, count + 1
    return chosen[:count]


@allocating
def _propose(search: PoseSearch, module: Record, belief: Record, graph: Record, index: int, out: Array) -> None:
    """Fill `out` with screened poses of an object. The first is its last winner, or else its strongest hypothesis."""
    skin, turn = skin_of(graph), mat(module.view_pose[1:])
    if belief.count:
        own = from_hypotheses(belief, max(module.mlh_evidence, 1.0), MOST_HYPOTHESES)
    else:
        own = fresh(sample_of(skin), search.normal, 1.0)
    laid, first = lengthwise(graph, search.kept.points, search.anchor, own[0].size), int(_defends(module, index))
    candidates = np.empty(first + len(own) + len(laid), CANDIDATE)
    for k in range(len(own) + len(laid)):
        candidates[first + k] = own[k] if k < len(own) else laid[k - len(own)]
    if first:
        place = add(vec(module.view_pose[0]), apply(turn, search.anchor))
        set_candidate(candidates[0], (place, turn), scale_in(turn, belief.is_scaled), 1.0)
    candidates[0].standing = LEADERS_STANDING if index == module.mlh_graph else candidates[0].standing
    screen(search.kept, skin, search.anchor, search.reach, candidates)
    keep_cheapest(candidates, out)


@inner
def _least(candidates: Array) -> float:
    return candidates[best_of(candidates)].cost if len(candidates) else np.inf


@allocating
def _best_poses(search: PoseSearch, module: Record, beliefs: Array, graphs: Array, chosen: Array) -> Array:
    """One for each chosen object, fitted with care. That of an object which is out has an infinite cost."""
    screened, best = np.empty((len(chosen), SCREENED), CANDIDATE), np.empty(len(chosen), CANDIDATE)
    rough = np.empty((len(chosen), FAVOURITE.first + FAVOURITE.fresh + FAVOURITE.turned), CANDIDATE)
    held = np.empty(len(chosen), np.int64)
    for k, index in enumerate(chosen):
        _propose(search, module, beliefs[index], graphs[index], index, screened[k])
        best[k].cost = _least(screened[k])
    least = _least(best)
    for k, index in enumerate(chosen):
        is_favourite = best[k].cost == least or index == module.mlh_graph or _defends(module, index)
        held[k] = FAVOURITE.first if is_favourite else RIVAL.first * (best[k].cost <= least + BEHIND_SCREENED)
        fit_best(search, skin_of(graphs[index]), screened[k], ROUGH, 0, rough[k, : held[k]])
        best[k].cost = _least(rough[k, : held[k]])
    least = _least(best)
    for k, index in enumerate(chosen):
        cost, best[k].cost = best[k].cost, np.inf
        if cost < least + BEHIND_FITTED:
            breadth = FAVOURITE if cost == least else RIVAL
            found = finalists(search, graphs[index], rough[k], Breadth(held[k], *breadth[1:]), -1)
            best[k] = found[best_of(found)]
    return best


@inner
def _bare_cost(candidate: Record) -> float:
    """Without its standing, which a winner would otherwise be given again at each check."""
    return candidate.cost + STANDING * candidate.standing if candidate.cost < np.inf else np.inf


@inner
def _ask_for_vantage(module: Record, kept: KeptViews, checks: int) -> None:
    """If the agent has found no new view since the last check, have it look at a point from aside."""
    module.has_vantage = len(kept.views) <= min(max(module.views_checked, 1), KEPT - 1)
    module.views_checked, point = len(kept.views), kept.points[checks % len(kept.points)]
    way = sub(vec(kept.views[0].position), vec(point))
    toward, aside, _ = frame_about(unit(way), GOLDEN_ANGLE * checks)
    toward, aside = scale(toward, math.cos(SWING)), scale(aside, math.sin(SWING))
    back = add(toward, aside) if dot(add(toward, aside), vec(point[3:])) >= 0 else sub(toward, aside)
    put(module.vantage[0], add(vec(point), scale(back, norm(way))))
    put(module.vantage[1], scale(back, -1.0))


@allocating
def _settle(learners: Learners, own: int, kept: KeptViews) -> None:
    module, beliefs, rules = learners.modules[own], learners.beliefs[own], learners.rules[own]
    search, chosen = start_search(learners, own, kept), _contenders(module, beliefs, learners.graphs[own])
    best, won = _best_poses(search, module, beliefs, learners.graphs[own], chosen), -1
    for k in range(len(best)):
        agrees = best[k].misfit[0] < MOST_ABSENT and best[k].misfit[1] < MOST_UNEXPLAINED
        won = k if agrees and best[k].cost < (best[won].cost if won >= 0 else np.inf) else won
    cost, rival = _bare_cost(best[won]) if won >= 0 else -np.inf, UNKNOWN_COST
    for k in range(len(best)):
        other = _bare_cost(best[k])
        rival = rival if k == won else min(rival, other if other < np.inf else cost + BEHIND_FITTED)
        beliefs[chosen[k]].prior -= REJECTED * (other > cost + BEHIND_FITTED)
    if not -np.inf < cost < UNKNOWN_COST:
        module.burst_left = rules.burst_steps
    module.agrees_with_views = won >= 0 and (rules.rename_by_views or chosen[won] == module.mlh_graph)
    if not module.agrees_with_views:
        module.view_lead = 0
        return
    module.view_lead = module.view_lead * _defends(module, chosen[won]) + max(rival - cost, LEAST_LEAD)
    module.view_graph, (place, rotation) = chosen[won], of_origin(best[won], search.anchor)
    put(module.view_pose[0], place)
    put_mat(module.view_pose[1:], rotation)
    promote(learners, own, chosen[won], best[won])
    module.state = UNDECIDED if module.state == NO_MATCH else module.state


@allocating
def settle(learners: Learners, views: Array, checks: int) -> None:
    """Make the episode's next check, which is to be followed by the verdicts."""
    drop_stale(views, learners.rules[0].max_match_distance)
    kept = prepare_views(views)
    for own in range(len(learners.modules) if len(kept.points) else 0):
        if can_check(learners, own) and learners.modules[own].updates:
            _settle(learners, own, kept)
            _ask_for_vantage(learners.modules[own], kept, checks)
