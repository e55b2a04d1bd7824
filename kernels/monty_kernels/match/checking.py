"""When an episode ends: fit poses of the leading object to the kept views, and let the one that agrees best lead.

Patches only ever find surface, so a small object passes for part of a large one, and a box for itself upside down.
A view also shows where there is none.
"""

import numpy as np

from monty_kernels.jit.compile import Array, Record, allocating, inner
from monty_kernels.match.candidates import CANDIDATE, LEADERS_STANDING, from_hypotheses, pose_of
from monty_kernels.match.hypotheses import TEST, set_new, set_scaled_pose, table_of
from monty_kernels.match.posing import MOST_ABSENT, ROUGH, Breadth, finalists, fit_best, start_search
from monty_kernels.match.screening import screen
from monty_kernels.match.state import MATCH, NO_MATCH, Learners
from monty_kernels.match.surfaces import skin_of
from monty_kernels.match.update import find_best, rank_objects
from monty_kernels.match.verdict import detect
from monty_kernels.match.views import KeptViews

OBJECTS, LEAST_SHARE = 8, 0.4  # The most that are checked, and the share of the leader's evidence that they need.
MOST_HYPOTHESES = 4096  # Of each.
LEADER = Breadth(first=16, fresh=16, turned=8, ball_turns=800, finalists=5)
RIVAL = Breadth(first=8, fresh=0, turned=4, ball_turns=800, finalists=2)
MOST_UNEXPLAINED = 0.2  # Of what is in view. A rival that leaves more may only be the leader's neighbour in the scene.


@inner
def rank_of(beliefs: Array, own: int) -> int:
    """How many objects have more evidence."""
    ahead = 0
    for index in range(len(beliefs)):
        ahead += (beliefs[index].evidence, -index) > (beliefs[own].evidence, -own)
    return ahead


@inner
def can_check(learners: Learners, own: int) -> bool:
    """A 2D module's graphs are not shapes in space."""
    return learners.rules[own].check_views and learners.features[own].has_curvature


@allocating
def promote(learners: Learners, own: int, graph: int, winner: Record) -> None:
    """The graph's best hypothesis starts anew with the winner's pose, and just more evidence than any other."""
    module, beliefs, graphs = learners.modules[own], learners.beliefs[own], learners.graphs[own]
    belief = beliefs[graph]
    i, belief.count = belief.best if belief.count else 0, max(belief.count, 1)
    set_scaled_pose(belief, i, pose_of(winner))
    evidence = np.nextafter(np.float32(max(module.mlh_evidence, 0.0)), np.float32(np.inf))
    set_new(table_of(belief), i, evidence, module.updates)
    module.is_symmetric &= graph == module.mlh_graph
    if module.is_symmetric:
        table_of(belief)[TEST, i] = module.tests
    for k in range(len(winner.misfit)):
        module.misfit[k] = winner.misfit[k]
    find_best(belief)
    rank_objects(module, beliefs, graphs, learners.rules[own])
    if module.state == MATCH:
        detect(module, beliefs, graphs)


@allocating
def check(learners: Learners, own: int, kept: KeptViews) -> bool:
    """Return whether some pose of module `own` agreed with the views, and is now its most likely."""
    module, beliefs, rules = learners.modules[own], learners.beliefs[own], learners.rules[own]
    if module.state == NO_MATCH or not (len(kept.points) and module.possible_count and module.mlh_evidence > 0):
        return False
    search, winner, won = start_search(learners, own, kept), np.empty(1, CANDIDATE), -1
    rough = np.empty(LEADER.first + LEADER.fresh + LEADER.turned, CANDIDATE)
    renames = rules.rename_by_views and not rules.check_every  # Otherwise the last check has just done so.
    for index in range(len(beliefs)):
        belief, graph, leads = beliefs[index], learners.graphs[own, index], index == module.mlh_graph
        is_rival = renames and belief.evidence >= LEAST_SHARE * module.mlh_evidence
        if not (belief.count and (leads or (is_rival and rank_of(beliefs, index) < OBJECTS))):
            continue
        breadth, candidates = LEADER if leads else RIVAL, from_hypotheses(belief, module.mlh_evidence, MOST_HYPOTHESES)
        candidates[0].standing = LEADERS_STANDING if leads else candidates[0].standing
        screen(kept, skin_of(graph), search.anchor, search.reach, candidates)
        fit_best(search, skin_of(graph), candidates, ROUGH, 0, rough[: breadth.first])
        for found in finalists(search, graph, rough, breadth, 0):
            is_cheapest = found.cost < (winner[0].cost if won >= 0 else np.inf)
            if is_cheapest and found.misfit[0] < MOST_ABSENT and (leads or found.misfit[1] < MOST_UNEXPLAINED):
                winner[0], won = found, index
    module.agrees_with_views = won >= 0
    if won >= 0:
        promote(learners, own, won, winner[0])
    return won >= 0
