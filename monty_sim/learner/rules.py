"""The modules' settings as the records that sensing and matching read. Users' functions are compiled here."""

import functools
import math
from typing import Any

import numpy as np

from monty_kernels.jit.compile import aligned_zeros
from monty_kernels.jit.simd import LANES
from monty_kernels.loop.parts import LEARNER_ROLES, VOTE
from monty_kernels.match import messages, state
from monty_kernels.match.state import MATCHING_RULES
from monty_kernels.sense.blur import MOST_TAPS
from monty_kernels.sense.custom import RGBA
from monty_kernels.sense.features import COLUMNS, ENDLESS, FEATURES
from monty_kernels.sense.fits import Pixels
from monty_kernels.sense.percept import MOST_TRANSFORMS, SENSING_RULES
from monty_kernels.sense.surface import BACKGROUND
from monty_sim.config.sections import LearnerSettings
from monty_sim.features import BUILT_IN, CURVATURES, HSV, OBJECT_ID
from monty_sim.functions.compiling import compile_feature, compile_part, compile_score, compile_transform, images_read
from monty_sim.functions.marks import GOAL, SCORE, UPDATE, VERDICT
from monty_sim.learner.network import LoadedModule, Network, message_features
from monty_sim.records import one_record, rules_record
from monty_sim.world.values import Camera

SURFACE_REACH = 0.05  # Metres. The surface agent's patch feels nothing beyond.
SIZE_PRIORS = 0.05, 0.4  # Any small object fits a part of a large one, so a large scale costs more.
STRETCH = 0.5  # Of the logarithm of `learner.scales`: each so much has a copy of every new hypothesis.
FILTERS = ("none", "distance", "full")  # As the kernels number them.


@functools.lru_cache(maxsize=8)
def pixel_tables(camera: Camera, is_exact: bool = False) -> Pixels:
    """Monty takes the outer pixels' centres to lie on the frustum's edge."""
    height, width = camera.resolution
    rows, columns = np.indices(camera.resolution)
    distance = np.hypot(rows - height // 2, columns - width // 2)
    x = (2 * columns - (width - 1)) / max(width - (not is_exact), 1) * camera.half_width
    y = ((height - 1) - 2 * rows) / max(height - (not is_exact), 1) * camera.half_width * height / width
    weight = np.maximum(np.exp(-0.5 * (distance * 2.13 / width) ** 2), 1e-30)
    tables = aligned_zeros((4, -(-height * width // LANES) * LANES))
    tables[:, : height * width] = np.reshape([x, y, distance <= width / 3.2, weight], (4, -1))
    return Pixels(*tables)


def _padded(values: Any, length: int = COLUMNS) -> list[Any]:
    return [*values, *[0] * (length - len(values))]


def _bits(modules: Any) -> int:
    return sum(1 << index for index in set(modules))


def blur_taps(sigma: float) -> np.ndarray:
    """OpenCV's for bytes: whole 256ths, with each one's rounding error carried inwards."""
    radius = (round(6 * sigma + 1) | 1) // 2
    exact = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    side = np.diff(np.rint(np.cumsum(256 * exact[:radius] / exact.sum())), prepend=0)
    return np.concatenate([side, [256 - 2 * side.sum()], side[::-1]]) / 256


def sensing_rules(network: Network, module: LoadedModule, pixels: range = range(0)) -> np.ndarray:
    """`pixels` is where its tables lie in `Rules.pixels`."""
    settings, is_surface = module.settings.sensing, module.settings.is_touching
    features = [compile_feature(*pair) for pair in zip(module.features, module.table, strict=False)]
    transforms = [compile_transform(each, network.overlay, network.features) for each in module.transforms]
    is_flat, taps = settings.kind == "2d", blur_taps(settings.blur) if settings.blur else ()
    return rules_record(
        SENSING_RULES,
        settings,
        network.config.fixes,
        reach=SURFACE_REACH if is_surface else BACKGROUND,
        is_surface=is_surface,
        is_cut_out=False,
        is_flat=is_flat,
        tap_count=len(taps),
        taps=_padded(taps, MOST_TAPS),
        filter=FILTERS.index(settings.filter),
        pixel_start=pixels.start,
        pixel_count=len(pixels),
        feature_count=len(features),
        feature_functions=_padded(features),
        feature_columns=_padded([network.columns[row.name] for row in module.table]),
        images=functools.reduce(int.__or__, map(images_read, module.features), RGBA if is_flat or len(taps) else 0),
        transform_count=len(transforms),
        transforms=_padded(transforms, MOST_TRANSFORMS),
    )


def feature_table(network: Network, module: LoadedModule) -> np.ndarray:
    sensing, learner, fixes = module.settings.sensing, module.settings.learner, network.config.fixes
    rows, usual = (*BUILT_IN, *module.table), HSV.weight + CURVATURES.weight
    noises = {HSV.name: sensing.hsv_noise, CURVATURES.name: sensing.curvature_noise} | sensing.feature_noise
    # With several patches, Monty's weights are keyed to a name that none of them has.
    built_in = learner.weights or (usual if len(network.modules) == 1 or fixes.weights else (1.0,) * len(usual))
    if not (has_curvature := sensing.kind == "3d"):
        built_in, noises[CURVATURES.name] = (*built_in[: HSV.width], 0.0, 0.0), 0.0
    weights = [*built_in, *(weight for row in module.table for weight in row.weight)]
    further = [tolerance for row in module.table for tolerance in row.tolerance]
    columns = {
        "column": [network.columns[row.name] + k for row in rows for k in range(row.width)],
        "period": [1.0 if kind == "circular" else ENDLESS for row in rows for kind in row.kind],
        "noise": [noises.get(row.name, 0.0) for row in rows for _ in row.kind],
        "is_clipped": [not fixes.hue_wrap],
        "change": [*sensing.filter_changes, *further],
        "tolerance": [*learner.tolerances, *further],
        "weight": np.divide(weights, sum(weights) or 1),
    }
    whole = {"count": len(weights), "pose_weights": learner.pose_weights, "has_curvature": has_curvature}
    return one_record(FEATURES, **whole, **{name: _padded(values) for name, values in columns.items()})


def _cutoff(threshold: str | float) -> tuple[int, float]:
    if not isinstance(threshold, str):
        return state.ABOVE_NUMBER, threshold
    if threshold.endswith("%"):
        return state.ABOVE_SHARE, float(threshold[:-1]) / 100
    return {"all": state.SCORE_ALL, "mean": state.ABOVE_MEAN, "median": state.ABOVE_MEDIAN}[threshold], 0.0


def _message_table(parent: LoadedModule, child: LoadedModule) -> np.ndarray:
    """Of the features, only the object's id has weight."""
    table = np.zeros(1, FEATURES)
    table["pose_weights"] = parent.settings.learner.pose_weights
    table["count"] = sum(row.width for row in message_features(child.settings))
    table["column"], table["period"] = range(COLUMNS), ENDLESS
    table["tolerance"], table["weight"][0, messages.OBJECT_ID] = OBJECT_ID.tolerance, 1
    return table


def scale_count(settings: LearnerSettings) -> int:
    """At how many scales each new hypothesis is tried; 0 without `scales`."""
    return 1 + math.ceil(math.log(settings.scales[1] / settings.scales[0]) / STRETCH) if settings.scales else 0


def matching_rules(network: Network, index: int) -> np.ndarray:
    module = network.modules[index]
    settings, fixes = module.settings.learner, network.config.fixes
    cutoff_kind, cutoff = _cutoff(settings.evidence_threshold)
    if fixes.flat_goals and module.settings.sensing.kind == "2d":
        settings = settings.model_copy(update={"goals": False})
    everyones, reads = [each.settings for each in network.modules], module.update_reads
    addresses = {
        key: compile_score(function) if key == SCORE else compile_part(key, function, network.overlay)
        for key, function in module.parts.items()
    }
    return rules_record(
        MATCHING_RULES,
        settings,
        fixes,
        **{role.field: role.choose(everyones if role is VOTE else settings) for role in LEARNER_ROLES},
        **dict.fromkeys((SCORE, UPDATE, GOAL, VERDICT), 0) | addresses,
        update_reads_poses=bool(reads & {"location", "rotation", "scale"}),
        update_adds="add" in reads,
        averages_votes=math.isclose(settings.past_weight + settings.present_weight, 1),
        margin=settings.x_percent_threshold / 100,
        path_similarity_threshold=settings.path_similarity_threshold or (0.02 if fixes.unique_radius else 0.1),
        scales=settings.scales or (1.0, 1.0),
        scale_count=scale_count(settings),
        size_priors=SIZE_PRIORS,
        color_weights=(color_weights := feature_table(network, module)["weight"][0, : HSV.width]),
        color_slopes=color_weights / settings.tolerances[: HSV.width],
        cutoff_kind=cutoff_kind,
        cutoff=cutoff,
        deciders=_bits(settings.deciders or range(len(network.modules))),
        needs_agreement=bool(network.config.agents),
        voters=_bits(module.settings.voters),
        first_input=len(network.modules) + sum(parent < index for parent, _ in network.links),
        input_count=len(module.settings.inputs),
        senders=_padded(module.settings.inputs, state.MOST_MODULES),
    )


def learner_rules(network: Network) -> tuple[np.ndarray, np.ndarray]:
    """`Learners.rules` and `Learners.features`."""
    matching = [matching_rules(network, index) for index in range(len(network.modules))]
    tables = [feature_table(network, module) for module in network.modules]
    tables += [_message_table(network.modules[parent], network.modules[child]) for parent, child in network.links]
    return np.hstack(matching, dtype=matching[0].dtype), np.hstack(tables, dtype=FEATURES)
