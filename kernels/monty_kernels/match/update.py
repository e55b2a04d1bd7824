"""A module's update: delete the hypotheses that stopped gaining, move and score the rest, and add new ones."""

import math
from typing import NamedTuple

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, Record, aligned_empty, bundling, inlined, inner
from monty_kernels.jit.simd import LANES, load
from monty_kernels.match import hypotheses, state
from monty_kernels.match.features import NodeScores, make_node_scores, score_features, set_curvatures_apart, take_terms
from monty_kernels.match.hypotheses import BORN, EVIDENCE, FIRST_EVIDENCE, HISTORY, WINDOW, row, set_row, table_of
from monty_kernels.match.pairs import WORST, Bend, Probe, Single
from monty_kernels.match.sampling import UNDEFINED_VARIANTS, sample
from monty_kernels.match.scoring import Scratch, make_scratch, move, score
from monty_kernels.match.shortlist import list_objects, weigh_objects
from monty_kernels.match.state import Learners, LearningModule, channel_of, is_among, nearest_rotation
from monty_kernels.maths.geometry import Vec, add, mat, put, put_mat, sub, vec
from monty_kernels.maths.selection import first_greatest, within
from monty_kernels.sense.features import CURVATURES

NO_CURVATURE = 10.0  # What Monty takes for a channel that has none. It sets how much height counts in a distance.
ROUNDING = 5e-7  # Of a squared sine in float32. Edges and messages repeat their directions exactly, so it would add up.
CLEAR_SPREAD = 0.1  # While the graphs' best evidences deviate no more than this, all are possible.


class Update(NamedTuple):
    """One module's update, as its parts are given it."""

    lm: LearningModule
    learners: Learners
    percepts: Array  # Of every channel.
    own: int  # The module's index.
    share: float  # Of new hypotheses for each node.
    has_shortlist: bool
    scores: NodeScores
    scratch: Scratch
    gains: Array  # What the percept adds to each hypothesis that the present object held before this update.
    more: Array  # Room for one further channel's gains.


@inner
def _single(v: Vec) -> Single:
    return np.float32(v[0]), np.float32(v[1]), np.float32(v[2])


@inner
def _bend(percept: Record, table: Record, k: int) -> Bend:
    """A log curvature is that of 1 + its magnitude, with its sign."""
    sensed = percept.features[k]
    pull = math.copysign(1 - math.exp(-abs(sensed)), sensed)
    return Bend(np.float32(sensed), np.float32(pull), np.float32(-1 / table.tolerance[k]), np.float32(table.weight[k]))


@inner
def probe_of(anchor: Vec, percept: Record, table: Record, rules: Record, cutoff: float) -> Probe:
    curvature = max(abs(percept.features[CURVATURES]), abs(percept.features[CURVATURES + 1]))
    normal, direction, _ = mat(percept.pose_vectors)
    return Probe(
        _single(sub(vec(percept.location), anchor)),
        _single(normal),
        _single(direction),
        percept.pose_fully_defined,
        np.float32(rules.max_match_distance),
        np.float32(1 / ((curvature if table.has_curvature else NO_CURVATURE) + 0.5)),
        (np.float32(table.pose_weights[0]), np.float32(table.pose_weights[1])),
        np.float32(0 if table.has_curvature else ROUNDING),
        np.float32(cutoff),
        rules.neighbors,
        rules.score,
        rules.scale_count > 0,
        (_bend(percept, table, CURVATURES), _bend(percept, table, CURVATURES + 1)),
        (np.float32(rules.size_priors[0]), np.float32(rules.size_priors[1])),
    )


@inner
def _cutoff(evidence: Array, module: Record, rules: Record) -> float:
    """The evidence below which one graph's hypotheses go unscored."""
    if rules.cutoff_kind == state.SCORE_ALL:
        return -np.inf
    if rules.cutoff_kind == state.ABOVE_NUMBER:
        return rules.cutoff
    if rules.cutoff_kind == state.ABOVE_SHARE:
        return module.mlh_evidence * (1 - rules.cutoff)
    low, high, total = np.inf, -np.inf, 0.0
    for value in evidence:
        low, high, total = min(low, value), max(high, value), total + value
    if rules.cutoff_kind == state.ABOVE_MEAN:
        return total / len(evidence)
    for _ in range(48):  # Bisect for the median.
        middle, above = (low + high) / 2, 0
        for value in evidence:
            above += value >= middle
        low, high = (middle, high) if 2 * above >= len(evidence) else (low, middle)
    return low


@inner
def _level_unscored(belief: Record, cutoff: float, gains: Array) -> None:
    """Give hypotheses below the cutoff the least gain of the others, if that is positive."""
    table, least, bound = table_of(belief), simd.floats(np.inf), np.float32(cutoff)
    bound = bound if bound >= cutoff else np.nextafter(bound, np.float32(np.inf))
    for i in range(0, belief.count, LANES):
        is_scored = (row(table, EVIDENCE, i) >= bound) & within(i, belief.count)
        least = simd.minimum(simd.where(is_scored, load(gains, i), np.inf), least)
    level = max(simd.least(least), np.float32(0)) if simd.least(least) < np.inf else np.float32(0)
    for i in range(0, belief.count, LANES):
        simd.store(gains, i, simd.where(row(table, EVIDENCE, i) >= bound, load(gains, i), level))


@inlined
def shift_history(table: Array, first: int, change: simd.Vector) -> None:
    """Leave this change in 16 hypotheses' evidence out of their slopes, by making it in their earlier records too."""
    set_row(table, FIRST_EVIDENCE, first, row(table, FIRST_EVIDENCE, first) + change)
    for field in range(HISTORY, hypotheses.SCALE):
        set_row(table, field, first, row(table, field, first) + change)


@inner
def _discount(belief: Record, gains: Array, channels: int, now: int) -> None:
    """In a slope, a step's rise counts once for all its channels."""
    table = table_of(belief)
    for i in range(0, belief.count, LANES):
        is_new = row(table, BORN, i) == now - 1
        last = simd.where(is_new, row(table, FIRST_EVIDENCE, i), row(table, HISTORY, i))
        shift_history(table, i, (row(table, EVIDENCE, i) + load(gains, i) - last) * (1 - 1 / channels))


@inner
def _add_gains(belief: Record, gains: Array, rules: Record) -> None:
    """Weigh the past and the present. Afterwards, `gains` are as they were added."""
    table, past, present = table_of(belief), np.float32(rules.past_weight), np.float32(rules.present_weight)
    spares_slopes = rules.faded_slopes and rules.burst_sampling and (past != 1 or present != 1)
    for i in range(0, belief.count, LANES):
        before, gain = row(table, EVIDENCE, i), load(gains, i)
        evidence = before * past + gain * present
        set_row(table, EVIDENCE, i, evidence)
        simd.store(gains, i, gain * present)
        if spares_slopes:
            shift_history(table, i, evidence - (before + gain))


@inner
def record_slopes(update: Update, index: int) -> None:
    """Record the evidences, and mark for deletion the hypotheses whose slope has fallen too low."""
    module, rules, belief = update.lm.state, update.lm.rules, update.lm.beliefs[index]
    table, now, best_slope = table_of(belief), module.updates, simd.floats(module.best_slope)
    least_slope, grace = np.float32(rules.deletion_trigger_slope), np.float32(rules.grace_steps - 1)
    spared_from = np.float32(module.mlh_evidence * rules.spared_share if rules.spared_share else np.inf)
    for i in range(0, belief.count, LANES):
        evidence, born = row(table, EVIDENCE, i), row(table, BORN, i)
        age = simd.floats(now) - born
        is_held = (age > 0) & within(i, belief.count)
        if not simd.bits(is_held):  # The rest are new too.
            break
        before = hypotheses.push_history(table, i, evidence, simd.where(is_held, age, 0.0))
        slope = (evidence - before) / simd.minimum(age, WINDOW - 1)
        is_marked = (age >= grace) & (slope < least_slope) & (evidence < spared_from)
        set_row(table, BORN, i, simd.where(is_marked, -1.0, born))
        best_slope = simd.maximum(simd.where(is_held, slope, -np.inf), best_slope)
    module.best_slope = simd.greatest(best_slope)


@inner
def note_prediction(module: Record, gain: float, channels: int) -> None:
    """Log how far the leading hypothesis, with this gain, fell short of its prediction."""
    module.prediction_errors += (2 - gain / channels) / 3
    module.predictions += 1


@inner
def find_best(belief: Record) -> None:
    belief.evidence = -np.inf
    if belief.count:
        evidence = table_of(belief)[EVIDENCE]
        belief.best = first_greatest(evidence, 0, belief.count)
        belief.evidence = evidence[belief.best]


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
def rank_objects(module: Record, beliefs: Array, graphs: Array, rules: Record) -> None:
    """Find the possible matches and the most likely hypothesis."""
    threshold, top = match_threshold(beliefs, rules.margin), -1
    module.possible_count = 0
    for index in range(len(beliefs)):
        beliefs[index].possible = beliefs[index].evidence > threshold
        module.possible_count += beliefs[index].possible
        if beliefs[index].count and (top < 0 or beliefs[index].evidence > beliefs[top].evidence):
            top = index
    if top >= 0:
        table, best = table_of(beliefs[top]), beliefs[top].best
        module.mlh_graph, module.mlh_evidence = top, beliefs[top].evidence
        put(module.mlh_location, add(hypotheses.place_of(table, best), vec(graphs[top].origin)))
        put_mat(module.mlh_rotation, nearest_rotation(hypotheses.rotation_of(table, best)))
        module.mlh_log_scale = math.log(hypotheses.scale_of(beliefs[top], best))


@inner
def _share_to_sample(module: Record, rules: Record) -> float:
    """How many hypotheses this update adds for each node. A burst starts when none is gaining."""
    if not rules.burst_sampling:
        return UNDEFINED_VARIANTS
    if module.burst_left == 0 and (module.updates == 0 or module.best_slope <= rules.burst_trigger_slope):
        module.burst_left = rules.burst_steps
    share, module.burst_left = rules.sampling_multiplier * (module.burst_left > 0), max(module.burst_left - 1, 0)
    return share


@inner
def begin(module: Record, beliefs: Array, graphs: Array, rules: Record, terms: Array) -> tuple[float, bool]:
    """Count an update. Return its share of new hypotheses, and whether only the objects listed here get any."""
    share, has_shortlist = _share_to_sample(module, rules), rules.burst_sampling and 0 < rules.shortlist < len(beliefs)
    module.updates, module.best_slope = module.updates + 1, -np.inf
    if has_shortlist:
        weigh_objects(beliefs, graphs, terms)
        list_objects(beliefs, rules.shortlist if share else 0)
    return share, has_shortlist


@inner
def _is_usable(learners: Learners, percepts: Array, channel: int, index: int) -> bool:
    return percepts[channel].processed and learners.graphs[channel, index].node_count > 0


@inner
def _is_sampled(update: Update, k: int, index: int) -> bool:
    """Whether the module's k-th channel, if it is usable, adds hypotheses about this object."""
    belief = update.lm.beliefs[index]
    is_passed_over = belief.forgotten or (update.has_shortlist and not belief.is_listed)
    return update.share > 0 and not (is_passed_over or is_among(k, belief.started))


@inner
def _score_nodes(update: Update, channel: int, index: int) -> None:
    learners, percepts, scores, is_scaled = update.learners, update.percepts, update.scores, update.lm.rules.scale_count
    take_terms(percepts[channel], learners.features[channel], scores.terms)
    score_features(learners.graphs[channel, index], percepts[channel].pose_fully_defined, scores)
    if is_scaled:
        set_curvatures_apart(learners.graphs[channel, index], scores)


@inner
def _sum_gains(update: Update, index: int) -> int:
    """Move one object's hypotheses, and add up what each channel gives them. Return how many channels counted."""
    lm, learners, percepts, own, _, _, _, scratch, gains, more = update
    rules, belief = lm.rules, lm.beliefs[index]
    channels, cutoff = 0, _cutoff(table_of(belief)[EVIDENCE, : belief.count], lm.state, rules)
    for k in range(1 + rules.input_count):
        channel = channel_of(rules, own, k)
        anchor = vec(percepts[own].location) if k else vec(lm.state.anchor)  # They move only once.
        if _is_usable(learners, percepts, channel, index):
            probe = probe_of(anchor, percepts[channel], learners.features[channel], rules, cutoff)
            graph = learners.graphs[channel, index]
            owners = move(belief, graph, probe, scratch)
            if owners or _is_sampled(update, k, index):
                _score_nodes(update, channel, index)
            score(belief.count, graph, probe, owners, scratch, more if k else gains)
        elif rules.missing_channel and percepts[channel].processed:
            for i in range(0, belief.count, LANES):
                simd.store(more, i, simd.floats(WORST))
        else:
            continue
        channels += 1
        if cutoff > -np.inf:
            _level_unscored(belief, cutoff, more if k else gains)
        for i in range(0, belief.count if k else 0, LANES):
            simd.store(gains, i, load(gains, i) + load(more, i))
    return channels


@inner
def _start_channel(belief: Record, k: int, held: int, first: int) -> None:
    """Without bursts, a channel adds hypotheses once. Those from `first` on gain the mean evidence of the `held`."""
    evidence, total = table_of(belief)[EVIDENCE], 0.0
    for i in range(held):
        total += evidence[i]
    for i in range(first, belief.count if held else 0):
        evidence[i] += total / held
    belief.started |= np.uint64(1) << np.uint64(k)


@bundling
def start_update(learners: Learners, own: int, percepts: Array, lm: LearningModule) -> Update:
    module, beliefs, _, rules, percept, _ = lm
    lanes, longest_list, most_held = LANES, 0, 0
    for index in range(len(beliefs)):
        most_held = max(most_held, beliefs[index].count)
        for k in range(1 + rules.input_count):
            graph = learners.graphs[channel_of(rules, own, k), index]
            lanes, longest_list = max(lanes, graph.block_count * LANES), max(longest_list, graph.longest_list)
    scores, gains = make_node_scores(lanes, rules.scale_count > 0), aligned_empty(most_held + LANES, np.float32)
    more = aligned_empty(most_held + LANES, np.float32) if rules.input_count else gains
    scratch = make_scratch(scores.spots, most_held, longest_list, rules.score != 0, module.fault)
    take_terms(percept, learners.features[own], scores.terms)
    share, has_shortlist = begin(module, beliefs, lm.graphs, rules, scores.terms)
    return Update(lm, learners, percepts, own, share, has_shortlist, scores, scratch, gains, more)


@inner
def _score(update: Update, index: int) -> int:
    """Return how many channels counted."""
    module, rules, belief, gains = update.lm.state, update.lm.rules, update.lm.beliefs[index], update.gains
    channels = _sum_gains(update, index)
    if index == module.mlh_graph:
        note_prediction(module, gains[first_greatest(table_of(belief)[EVIDENCE], 0, belief.count)], channels)
    if rules.burst_sampling and channels > 1:
        _discount(belief, gains, channels, module.updates)
    _add_gains(belief, gains, rules)
    return channels


@inner
def score_and_sample(update: Update, index: int) -> None:
    lm, learners, percepts, own, share, _, scores, _, _, _ = update
    rules, belief, now = lm.rules, lm.beliefs[index], lm.state.updates
    if rules.burst_sampling:
        hypotheses.delete_marked(belief, now - 1)
    held = belief.count
    channels = _score(update, index) if held else 0
    for k in range(1 + rules.input_count):
        channel = channel_of(rules, own, k)
        if _is_usable(learners, percepts, channel, index) and _is_sampled(update, k, index):
            if k or channels != 1:  # Otherwise they are still there.
                _score_nodes(update, channel, index)
            first = belief.count
            sample(belief, learners.graphs[channel, index], percepts[channel], share, now, scores)
            if not rules.burst_sampling:
                _start_channel(belief, k, held, first)
