"""Whether a module has settled on one object and one pose."""

import math

from monty_kernels.jit.compile import Array, Record, allocating, inner
from monty_kernels.match.hypotheses import EVIDENCE, TEST, current_place, rotation_of, scale_of, table_of
from monty_kernels.match.refining import refine
from monty_kernels.match.state import MATCH, NO_MATCH, UNDECIDED, LearningModule, cosine_between
from monty_kernels.maths.geometry import ZERO, add, mat, norm, put, put_mat, scale, sub, vec

STABLE_SHARE = 0.9  # Of the possible hypotheses that must have been so before, for evidence of symmetry.
SAME_SIZE = 0.3  # The most by which the logarithms of possible scales may differ in a unique pose.


@inner
def _is_unique(module: Record, belief: Record, centre: tuple[float, float, float], rules: Record) -> bool:
    table, leading = table_of(belief), mat(module.mlh_rotation)
    least_cosine = math.cos(min(rules.pose_similarity_threshold, math.pi))
    for i in range(belief.count):
        if table[TEST, i] == module.tests:
            if norm(sub(current_place(module, belief, i), centre)) >= rules.path_similarity_threshold:
                return False
            if max(cosine_between(leading, rotation_of(table, i)), -1.0) < least_cosine:
                return False
            if belief.is_scaled and abs(math.log(scale_of(belief, i)) - module.mlh_log_scale) > SAME_SIZE:
                return False
    return True


@inner
def _pose_is_settled(module: Record, belief: Record, processed: bool, rules: Record) -> bool:
    """Whether the possible poses of the one possible match agree, or have stopped changing."""
    table, threshold = table_of(belief), belief.evidence * (1 - rules.margin)
    module.tests += 1
    before, now, both, total = 0, 0, 0, ZERO
    for i in range(belief.count):
        was_possible = belief.test > 0 and table[TEST, i] == belief.test
        before += was_possible
        if table[EVIDENCE, i] > threshold:
            table[TEST, i] = module.tests
            now, both, total = now + 1, both + was_possible, add(total, current_place(module, belief, i))
    belief.test = module.tests
    if before and processed:
        module.symmetry_evidence = module.symmetry_evidence + 1 if both > STABLE_SHARE * now else 0
    module.is_symmetric = before > 0 and module.symmetry_evidence >= rules.required_symmetry_evidence
    return now > 0 and (module.is_symmetric or _is_unique(module, belief, scale(total, 1 / now), rules))


@inner
def detect(module: Record, beliefs: Array, graphs: Array) -> None:
    """Make the most likely hypothesis the match."""
    belief = beliefs[module.mlh_graph]
    on_model = current_place(module, belief, belief.best)
    module.state, module.has_detected, module.detected_graph = MATCH, True, module.mlh_graph
    put(module.detected_location, add(on_model, vec(graphs[module.mlh_graph].origin)))
    module.detected_log_scale = module.mlh_log_scale
    put(module.detected_at, vec(module.last_location))
    put_mat(module.detected_rotation, mat(module.mlh_rotation))


@inner
def is_settled(module: Record, rules: Record) -> bool:
    """By the checks against the views."""
    return module.view_lead >= rules.settling_lead and module.view_graph == module.mlh_graph


@inner
def judge(lm: LearningModule, is_due: bool) -> None:
    """Monty's verdict, unless the views have settled it. Its pose tests run only once one `is_due`."""
    module, beliefs, _, rules, percept, _ = lm
    if is_settled(module, rules):
        module.verdict = MATCH
        return
    module.verdict = NO_MATCH if module.state == NO_MATCH or (is_due and not module.possible_count) else UNDECIDED
    if not is_due:
        return
    belief, module.is_symmetric = beliefs[module.mlh_graph], False
    if module.possible_count == 1 and belief.evidence > rules.object_evidence_threshold:
        if _pose_is_settled(module, belief, percept.processed, rules):
            module.verdict = MATCH
    else:
        module.symmetry_evidence *= not rules.symmetry_reset
        for index in range(len(beliefs)):
            if module.possible_count != 1 or index == module.mlh_graph:
                beliefs[index].test = 0


@allocating
def adopt(lm: LearningModule) -> None:
    """Make the verdict the module's state."""
    module, beliefs, graphs, rules, _, _ = lm
    if module.verdict == MATCH:
        if rules.refine_pose and module.state != MATCH:
            refine(module, beliefs, graphs, rules)
        detect(module, beliefs, graphs)
    module.state = module.verdict
