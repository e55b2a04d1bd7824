"""Record what Monty's learning modules are fed, and their beliefs and goals. `run_monty.py --record` uses this.

A recording is an .npz file without pickles. Its graphs lie end to end, by module and then by object:

    objects     (objects,) names
    sizes       (modules, objects) the nodes in each graph
    nodes       (all nodes, 18) location, pose vectors, pose_fully_defined, hsv, log curvatures
    inputs      (nodes, 17) of children's channels: module, child, object, location, pose vectors, defined, object id
    episode     (steps,) the episode of each matching step
    percepts    (steps, modules, 18) as nodes; NaN after the location if it only moved the hypotheses, all NaN for none
    evidence    (steps, modules, objects) the best evidence after the step's votes; -inf with no hypotheses
    possible    (steps, modules, objects) the possible matches
    state       (steps, modules) "", "match" or "no_match"
    goals       (steps, modules, 7) the location, direction and confidence of the step's goal; NaN for none
    coins       (steps, modules) the uniform draw that chose between a pose goal and the other rules; NaN for none
    leads       (steps, modules, 2) for a goal: the metres by which its node was the farthest from the rival, and the
                evidence by which the most likely hypothesis led the next of its object; NaN for none
    poses       (steps, 7) the position and quaternion that the agent was then set to, by a jump or an undo; or NaN
"""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np
import quaternion
from export_model import FEATURES
from tbp.monty.frameworks.actions.actions import SetAgentPose
from tbp.monty.frameworks.models import goal_generation
from tbp.monty.frameworks.models.evidence_matching import burst_sampling

CURVATURES = "principal_curvatures_log"  # A 2D module has none, and gets zeros.


def stable_argsort():
    """A context in which burst sampling takes the highest indices among nodes that tie, but for rounding, in score."""
    numpy = SimpleNamespace(**vars(np) | {"argsort": lambda scores: np.argsort(scores.round(9), kind="stable")})
    return mock.patch.object(burst_sampling, "np", numpy)


def _percept(messages):
    row = np.full(18, np.nan)
    for message in (each for each in messages if each.is_from_sm()):  # One, or none.
        row[:3] = message.location
        if message.process_features_in_lm:
            features = {CURVATURES: [0, 0]} | message.morphological_features | message.non_morphological_features
            row[3:] = np.hstack([np.ravel(getattr(features[name], "value", features[name])) for name in FEATURES])
    return row


def _nodes(module, name):
    if name not in module.get_all_known_object_ids():
        return np.empty((0, 18))
    graph = module.get_graph(name, next(key for key in module.get_input_channels_in_graph(name) if "patch" in key))
    nodes = np.hstack(
        [graph.pos, *(graph.get_values_for_feature(key) for key in FEATURES if key in graph.feature_mapping)]
    )
    return np.pad(nodes, ((0, 0), (0, 18 - nodes.shape[1])))


def _inputs(modules, names):
    for parent, module in enumerate(modules):
        for child, sender in enumerate(modules):
            for index, name in enumerate(names):
                is_known = name in module.get_all_known_object_ids()
                if is_known and sender.learning_module_id in module.get_input_channels_in_graph(name):
                    graph = module.get_graph(name, sender.learning_module_id)
                    values = map(graph.get_values_for_feature, ("pose_vectors", "pose_fully_defined", "object_id"))
                    yield np.hstack([np.tile([parent, child, index], (len(graph.pos), 1)), graph.pos, *values])


def _best_evidence(module, name):
    evidence = module._hypotheses[name].evidence if name in module._hypotheses else []
    return np.ma.filled(evidence, -np.inf).max(initial=-np.inf)  # Votes turn it into a masked array.


def _goal(goals, module):
    for goal in goals:
        if goal.sender_id == module.learning_module_id:
            return [*goal.location, *goal.morphological_features["pose_vectors"].direction, goal.confidence]
    return [np.nan] * 7


def _pose(actions):
    for action in actions:
        if isinstance(action, SetAgentPose):
            rotation = action.rotation_quat
            is_array = not isinstance(rotation, quaternion.quaternion)
            return [*action.location, *(rotation if is_array else quaternion.as_float_array(rotation))]
    return [np.nan] * 7


def _noting_coin(generator, coins, index):
    """A context in which a goal generator's draw is also written to `coins[index]`."""
    check = generator._check_conditions_for_hypothesis_test

    def checking(context):
        def uniform():
            coins[index] = context.rng.uniform()
            return coins[index]

        return check(SimpleNamespace(rng=SimpleNamespace(uniform=uniform)))

    return mock.patch.object(generator, "_check_conditions_for_hypothesis_test", checking)


def _noting_leads(generator, leads, index):
    """A context in which a goal generator writes to `leads[index]` how clear its choices were."""
    choose, module = generator._compute_graph_mismatch, generator.parent_lm

    def argmax(distances):
        evidence = np.ma.filled(module._hypotheses[module.current_mlh["graph_id"]].evidence, -np.inf)
        leads[index] = [np.ptp(np.sort(np.ravel(values))[-2:]) for values in (distances, evidence)]
        return np.argmax(distances)

    def choosing():
        with mock.patch.object(goal_generation, "np", SimpleNamespace(**vars(np) | {"argmax": argmax})):
            return choose()

    return mock.patch.object(generator, "_compute_graph_mismatch", choosing)


@contextmanager
def record_beliefs(monty, path):
    """Record the evaluation that runs inside this context."""
    modules, steps, episodes = monty.learning_modules, [], []
    names = list(dict.fromkeys(name for module in modules for name in module.get_all_known_object_ids()))
    reset, matching_step = monty.reset, monty._matching_step

    def counting_reset():
        episodes.append(len(episodes))
        reset()

    def recording_step(*args):
        coins, leads = np.full(len(modules), np.nan), np.full((len(modules), 2), np.nan)
        with ExitStack() as stack:
            for index, module in enumerate(modules):
                if module.gsg is not None:
                    stack.enter_context(_noting_coin(module.gsg, coins, index))
                    stack.enter_context(_noting_leads(module.gsg, leads, index))
            matching_step(*args)
        states = [module.terminal_state for module in modules]
        steps.append(
            {
                "episode": episodes[-1],
                "percepts": [_percept(monty._collect_inputs_to_lm(index)) for index in range(len(modules))],
                "evidence": [[_best_evidence(module, name) for name in names] for module in modules],
                "possible": [[name in module.get_possible_matches() for name in names] for module in modules],
                "state": [state if state in ("match", "no_match") else "" for state in states],  # Not time-outs.
                "goals": [_goal(monty._goals, module) for module in modules],
                "coins": coins,
                "leads": leads,
                "poses": _pose(monty._actions),
            }
        )

    with mock.patch.multiple(monty, reset=counting_reset, _matching_step=recording_step):
        yield
    graphs = [[_nodes(module, name) for name in names] for module in modules]
    np.savez_compressed(
        path,
        objects=names,
        sizes=[list(map(len, row)) for row in graphs],
        nodes=np.vstack([nodes for row in graphs for nodes in row]),
        inputs=np.vstack([np.empty((0, 17)), *_inputs(modules, names)]),
        **{key: [step[key] for step in steps] for key in steps[0]},
    )
