"""Recording how a module senses, and refusing a model that a run's percepts cannot match."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from monty_kernels.kinematics.body import SENSOR
from monty_kernels.sense.custom import customise_one
from monty_kernels.sense.percept import PERCEPT
from monty_kernels.sense.surface import BACKGROUND
from monty_sim.errors import InputError
from monty_sim.features import CHILD_LOCATION, OBJECT_ID, Feature
from monty_sim.functions.compiling import take_fault
from monty_sim.learner.network import LoadedModule, Network
from monty_sim.learner.rules import pixel_tables, sensing_rules
from monty_sim.memory.graph import Graph, Sensing
from monty_sim.world.environment import body_array, sensor_row
from monty_sim.world.transforms import padded_depth
from monty_sim.world.values import Camera, Pose

TEST_PATCHES = 6
SAME = 0.01  # Two versions of a feature agree within this share of its tolerance.


@functools.lru_cache(maxsize=4)
def _test_patches(resolution: tuple[int, int]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Flat depth and RGBA images of curved, patterned surfaces. Stored models depend on these, so they never change."""
    rng, patches = np.random.RandomState(0), []  # NumPy has frozen this generator's stream.
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in resolution), indexing="ij")
    terms = np.stack([x, y, x * x, y * y, x * y], axis=-1)
    for index in range(TEST_PATCHES):
        depth = (0.02 + 0.02 * index) * (1 + terms @ rng.uniform(-0.03, 0.03, 5))
        waves = np.sin(terms[..., :2] @ rng.uniform(-12, 12, (2, 3)))
        rgb = rng.uniform(60, 195, 3) + waves * rng.uniform(0, 60, 3)
        is_hit = x + y < (1 if index % 2 else 3)  # Every other patch lies on an outline.
        rgba = np.dstack([rgb * is_hit[..., None], np.full(resolution, 255)]).round().astype(np.uint8)
        patches.append((padded_depth(depth * is_hit), rgba.ravel()))
    return patches


def _fingerprint(network: Network, module: LoadedModule, index: int, resolution: tuple[int, int]) -> np.ndarray:
    """What the module's feature returns on the test patches, (patches, width); NaN where it fails or is random.

    Unlike a digest of its code, this survives a tidying and a new Python.
    """
    row, camera = module.table[index], Camera(resolution, 10)
    rules = sensing_rules(network, module._replace(table=(row,), features=[module.features[index]], transforms=[]))
    rules["reach"], rules["is_surface"] = BACKGROUND, False
    eye = body_array(Pose()), np.array([sensor_row(Pose(), camera)], SENSOR)
    values, faults = np.full((2, TEST_PATCHES, row.width), np.nan), np.zeros((1, 3), np.int64)
    for repeat in values:
        for found, (depth, rgba) in zip(repeat, _test_patches(resolution), strict=True):
            percept = np.zeros(1, PERCEPT)
            customise_one((depth, *eye), rgba, pixel_tables(camera, True), rules, percept, faults[0])
            if not take_fault(faults):
                found[:] = percept.view(network.overlay)[row.name][0]
    return np.where(values[0] == values[1], values[0], np.nan)


def sensing_of(network: Network, module: LoadedModule) -> Sensing:
    resolution = module.settings.patch.resolution
    prints = {row.name: _fingerprint(network, module, index, resolution) for index, row in enumerate(module.table)}
    stored = {name: [None if np.isnan(each) else each for each in a.ravel().tolist()] for name, a in prints.items()}
    return Sensing(module.settings.sensing.kind, resolution, stored)


def _differ(row: Feature, stored: Sequence[float | None], found: np.ndarray) -> bool:
    gaps = np.abs(np.array(stored, float).reshape(found.shape) - found)
    gaps = np.where(np.equal(row.kind, "circular"), np.minimum(gaps, 1 - gaps), gaps)
    return bool((gaps > SAME * np.array(row.tolerance) + 1e-6 * np.abs(found)).any())


def _check_features(module: LoadedModule, graph: Graph, whose: str) -> None:
    wanted, held = ({row.name: row.width for row in each.table} for each in (module, graph))
    for feature in sorted(wanted.keys() - held.keys()):
        raise InputError(f"{whose} lacks the run's feature {feature}; learn it again with that feature")
    for feature in sorted(held.keys() - wanted.keys()):
        raise InputError(f"{whose} has the feature {feature}, which the run lacks; add it to sensing.features")
    for feature in (feature for feature in held if held[feature] != wanted[feature]):
        raise InputError(f"{whose} has {feature} of width {held[feature]}, and the run {wanted[feature]}")


def _check_inputs(module: LoadedModule, graph: Graph, memories: Sequence[Mapping[str, Graph]], whose: str) -> None:
    for sender in sorted(graph.inputs.keys() - set(module.settings.inputs)):
        raise InputError(f"{whose} was learned with input from module {sender}, which this run's lacks")
    for sender in (key for key, each in graph.inputs.items() if OBJECT_ID.name not in each.features):
        raise InputError(f"{whose} has no {OBJECT_ID.name} in its input from module {sender}")
    for sender in (sender for sender in graph.inputs if not memories[sender]):
        raise InputError(f"{whose} was learned with input from module {sender}, which has no model here")


def _check_top_down(network: Network, graph: Graph, whose: str) -> None:
    for sender, heard in graph.inputs.items():
        if network.modules[sender].settings.learner.top_down and CHILD_LOCATION.name not in heard.features:
            raise InputError(
                f"{whose} does not hold where module {sender} was, which learner.top_down needs; learn it again"
            )


def _check_sensing(network: Network, module: LoadedModule, learned: Sensing, whose: str) -> None:
    if learned.kind != (kind := module.settings.sensing.kind):
        raise InputError(
            f"{whose} was learned with sensing.kind={learned.kind}, which percepts of sensing.kind={kind} cannot "
            f"match; set sensing.kind={learned.kind}, or learn it again"
        )
    for index, row in enumerate(module.table[: len(module.features)]):
        stored = learned.features.get(row.name)
        if stored and _differ(row, stored, _fingerprint(network, module, index, learned.resolution)):
            raise InputError(
                f"{whose} was learned with another version of the feature {row.name}, which returned other values "
                "for the same patches; use that version, or learn it again"
            )


def check_model(network: Network, memories: Sequence[Mapping[str, Graph]]) -> None:
    for index, (module, memory) in enumerate(zip(network.modules, memories, strict=True)):
        checked: list[Sensing] = []
        for name, graph in memory.items():
            whose = f"the model's {name!r}" + f" in module {index}" * (len(memories) > 1)
            _check_features(module, graph, whose)
            _check_inputs(module, graph, memories, whose)
            _check_top_down(network, graph, whose)
            if graph.sensing and graph.sensing not in checked:
                _check_sensing(network, module, graph.sensing, whose)
                checked.append(graph.sensing)
