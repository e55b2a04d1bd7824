"""One matching step: move the hypotheses, delete those that stopped gaining, score the rest, add new ones."""

import math

import numpy as np

from monty_kernels.compile import Array, Record, allocating, inlined, inner
from monty_kernels.geometry import Vec, add, mat, put, put_mat, sub, vec
from monty_kernels.match import state
from monty_kernels.match.sampling import UNDEFINED_VARIANTS, sample
from monty_kernels.match.scoring import Nodes, Probe, Single, increment, open_graph, score_features
from monty_kernels.match.state import WINDOW, hypotheses_of, nearest_rotation
from monty_kernels.simd import LANES

GRACE = 5  # Records that a hypothesis gathers before it can be deleted.
CLEAR_SPREAD = 0.1  # While the graphs' best evidences deviate no more than this, all are possible.

Motion = tuple[Single, Single, Single]  # In the world: the displacement, the sensed normal and direction.


@inner
def _single(v: Vec) -> Single:
    return np.float32(v[0]), np.float32(v[1]), np.float32(v[2])


@inlined
def _turned(r: Array, v: Single) -> Single:
    return (
        r[0, 0] * v[0] + r[0, 1] * v[1] + r[0, 2] * v[2],
        r[1, 0] * v[0] + r[1, 1] * v[1] + r[1, 2] * v[2],
        r[2, 0] * v[0] + r[2, 1] * v[1] + r[2, 2] * v[2],
    )


@inner
def _cutoff(run: Array, module: Record, rules: Record) -> float:
    """The evidence below which one graph's hypotheses go unscored."""
    if rules.cutoff_kind == state.ABOVE_NUMBER:
        return rules.cutoff
    if rules.cutoff_kind == state.ABOVE_SHARE:
        return module.mlh_evidence * (1 - rules.cutoff)
    low, high, total = np.inf, -np.inf, 0.0
    for i in range(len(run)):
        low, high, total = min(low, run[i].evidence), max(high, run[i].evidence), total + run[i].evidence
    if rules.cutoff_kind == state.ABOVE_MEAN:
        return total / len(run)
    for _ in range(48):  # Bisect for the median.
        middle, above = (low + high) / 2, 0
        for i in range(len(run)):
            above += run[i].evidence >= middle
        low, high = (middle, high) if 2 * above >= len(run) else (low, middle)
    return low


@inner
def _score_run(run: Array, nodes: Nodes, sensed: tuple[Probe, Motion], held: Array, gains: Array) -> None:
    """Move hypotheses of one graph, and note what each gains."""
    probe, (displacement, normal, direction) = sensed
    for i in range(len(run)):
        location, rotation = run[i].location, run[i].rotation
        x, y, z = _turned(rotation, displacement)
        place = location[0] + x, location[1] + y, location[2] + z
        location[0], location[1], location[2] = place
        gains[i] = increment(nodes, probe, (place, _turned(rotation, normal), _turned(rotation, direction)), held)


@inner
def _level_unscored(run: Array, cutoff: float, gains: Array) -> None:
    """Give hypotheses below the cutoff the least gain of the others, if that is positive."""
    least = np.inf
    for i in range(len(run)):
        if run[i].evidence >= cutoff:
            least = min(least, gains[i])
    for i in range(len(run)):
        if run[i].evidence < cutoff:
            gains[i] = max(least, 0.0) if least < np.inf else 0.0


@inner
def _credit_run(run: Array, first: int, gains: Array, module: Record, belief: Record, rules: Record) -> None:
    """Add the gains, record the evidences, and mark the hypotheses whose slope has fallen too low."""
    now, best_slope, lowest = module.updates, np.float32(module.best_slope), np.float32(module.lowest_evidence)
    doomed_below = np.float32(rules.deletion_trigger_slope if rules.burst_sampling else -np.inf)
    for i in range(len(run)):
        hypothesis = run[i]
        evidence = hypothesis.evidence = hypothesis.evidence + gains[i]
        steps = min(now - hypothesis.born, WINDOW - 1)
        slope = (evidence - hypothesis.history[np.uint64(now - steps) % np.uint64(WINDOW)]) / np.float32(steps)
        hypothesis.history[now % WINDOW] = evidence
        hypothesis.born = -1 if (steps + 1 >= GRACE) & (slope < doomed_below) else hypothesis.born
        best_slope, lowest = max(best_slope, slope), min(lowest, evidence)
        if evidence > belief.evidence:
            belief.evidence, belief.best = evidence, first + i
    module.best_slope, module.lowest_evidence = best_slope, lowest
    belief.count += len(run)


@inner
def _gather_run(hypotheses: Array, count: int, source: int, target: int) -> tuple[int, int]:
    """Pack the survivors of the run of one graph's hypotheses at `source` from `target` on. Answer both ends."""
    graph = hypotheses[source].graph
    while source < count and hypotheses[source].graph == graph:
        survives = hypotheses[source].born >= 0
        if source != target:
            hypotheses[target] = hypotheses[source]
        source, target = source + 1, target + survives
    return source, target


@allocating
def _rescore(module: Record, beliefs: Array, graphs: Array, percept: Record, rules: Record, scores: Array) -> None:
    curvature = max(abs(percept.principal_curvatures_log[0]), abs(percept.principal_curvatures_log[1]))
    reach, flatness = np.float32(rules.max_match_distance), np.float32(1 / (curvature + 0.5))
    probe = Probe(reach, flatness, percept.pose_fully_defined, rules.neighbors)
    vectors = mat(percept.pose_vectors)
    motion = _single(sub(vec(percept.location), vec(module.anchor))), _single(vectors[0]), _single(vectors[1])
    longest = 0
    for index in range(len(graphs)):
        longest = max(longest, graphs[index].longest_list)
    hypotheses, held = hypotheses_of(module), np.empty(longest * 2 * LANES, np.float32)
    gains = np.empty(module.count, np.float32)

    source, kept, leader, leaders_gain = 0, 0, -np.inf, 0.0
    while source < module.count:
        index, first = hypotheses[source].graph, kept
        source, kept = _gather_run(hypotheses, module.count, source, first)
        run = hypotheses[first:kept]
        _score_run(run, open_graph(graphs[index], scores), (probe, motion), held, gains)
        if rules.cutoff_kind != state.SCORE_ALL:
            _level_unscored(run, _cutoff(run, module, rules), gains)
        for i in range(len(run) if index == module.mlh_graph else 0):
            if run[i].evidence > leader:
                leader, leaders_gain = run[i].evidence, gains[i]
        _credit_run(run, first, gains, module, beliefs[index], rules)
    module.count = kept
    if leader > -np.inf:
        module.prediction_errors, module.predictions = (
            module.prediction_errors + (2 - leaders_gain) / 3,
            module.predictions + 1,
        )


@inner
def match_threshold(beliefs: Array, margin: float) -> float:
    """Graphs whose best evidence exceeds this are possible matches."""
    best, total, squares, count = -np.inf, 0.0, 0.0, 0
    for index in range(len(beliefs)):
        if beliefs[index].count:
            evidence = beliefs[index].evidence
            best, total, squares, count = max(best, evidence), total + evidence, squares + evidence**2, count + 1
    if count and best >= 0 and math.sqrt(max(squares / count - (total / count) ** 2, 0.0)) <= CLEAR_SPREAD:
        return -np.inf
    return max(best * (1 - margin), 0.0)


@inner
def take_stock(module: Record, beliefs: Array, graphs: Array, rules: Record) -> None:
    """Find the possible matches and the most likely hypothesis."""
    threshold, top = match_threshold(beliefs, rules.margin), -1
    module.match_count = 0
    for index in range(len(beliefs)):
        beliefs[index].possible = beliefs[index].evidence > threshold
        module.match_count += beliefs[index].possible
        if beliefs[index].count and (top < 0 or beliefs[index].evidence > beliefs[top].evidence):
            top = index
    if top >= 0:
        best = hypotheses_of(module)[beliefs[top].best]
        module.mlh_graph, module.mlh_evidence = top, best.evidence
        put(module.mlh_location, add(vec(best.location), vec(graphs[top].origin)))
        put_mat(module.mlh_rotation, nearest_rotation(mat(best.rotation)))


@allocating
def update(module: Record, beliefs: Array, graphs: Array, percept: Record, rules: Record) -> None:
    """Match a processed percept. The module has room for `most_added` more hypotheses."""
    last = graphs[len(graphs) - 1]
    scores = np.empty(last.first_lane + last.block_count * LANES, np.float32)
    for index in range(len(graphs)):
        score_features(graphs[index], percept, rules, scores[graphs[index].first_lane :])
        beliefs[index].evidence, beliefs[index].count = -np.inf, 0

    is_stalling = module.updates == 0 or module.best_slope <= rules.burst_trigger_slope
    if rules.burst_sampling and module.burst_left == 0 and is_stalling:
        module.burst_left = rules.burst_steps
    module.updates, module.best_slope, module.lowest_evidence = module.updates + 1, -np.inf, np.inf
    _rescore(module, beliefs, graphs, percept, rules, scores)
    if module.burst_left or (not rules.burst_sampling and module.updates == 1):
        share = rules.sampling_multiplier if rules.burst_sampling else UNDEFINED_VARIANTS
        sample(module, beliefs, graphs, percept, share, scores)
        module.burst_left = max(module.burst_left - 1, 0)
    put(module.anchor, vec(percept.location))
    take_stock(module, beliefs, graphs, rules)
