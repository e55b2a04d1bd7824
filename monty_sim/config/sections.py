"""The sections of a run's settings. docs/settings.md describes them. Lengths are metres; angles are degrees."""

import math
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from monty_sim.config.classes import is_users
from monty_sim.config.traits import Idle, Trait
from monty_sim.config.values import (
    Count,
    Function,
    Functions,
    NameOrClass,
    Names,
    NonNegative,
    Number,
    Positive,
    Section,
    Share,
    Side,
    Sizes,
    Triple,
    Whole,
    checked_cutoff,
    split_names,
)


def _for_policies(*names: str) -> Idle:
    return Idle(lambda run: run.policy.name not in names, "another policy reads it")


PerFeature = tuple[NonNegative, NonNegative, NonNegative, NonNegative, NonNegative]  # HSV, and the two curvatures.
OF_MATCHING, SHAPES_GRAPHS, SHAPES_2D_GRAPHS, OF_THE_GROUP = Trait

# What a setting needs in order to have an effect.
_TURNS = _for_policies("random_walk", "spiral", "salience", "vocus2")
_SLIDES, _GUIDED = _for_policies("surface", "curvature"), _for_policies("curvature")
_OWN_POLICY = Idle(lambda run: not is_users(run.policy.name), "they are for a policy of your own")
_OWN_LEARNER = Idle(lambda run: not is_users(run.learner.name), "they are for a learner of your own")
_CURVED = Idle(lambda run: run.sensing.kind == "2d", "a 2D module gives no curvatures")
_FILTER = Idle(lambda run: run.sensing.filter == "none", "sensing.filter is none")
_UNWEIGHTED = Idle(lambda run: run.learner.weights, "learner.weights are given")
_ALONE = Idle(lambda run: len(run.patch_ids) > 1, "several learning modules always recover")
_NO_RADIUS = Idle(lambda run: run.learner.path_similarity_threshold, "path_similarity_threshold is given")
_DEPTH_NOISE = Idle(lambda run: not run.sensing.depth_noise, "there is no depth noise")
_RANDOM = Idle(lambda run: run.rotations != "random", "the rotations are listed")
_VIEWS = Idle(lambda run: not run.learner.check_views, "check_views is off")
_SETTLES = Idle(lambda run: not run.learner.check_every, "check_every is 0")
_GOALS = Idle(lambda run: not run.learner.goals, "goals are off")
_HSV_NOISE = Idle(lambda run: not run.sensing.hsv_noise, "there is no colour noise")
_FULL_FILTER = Idle(lambda run: run.sensing.filter != "full", "sensing.filter is not full")
_FLAT = Idle(lambda run: run.sensing.kind != "2d", "no module has sensing.kind=2d")
_BURSTS = Idle(lambda run: not run.learner.burst_sampling, "burst_sampling is off")
_JUMPS = Idle(lambda run: run.policy.name == "spiral" and not run.policy.act, "the spiral follows no goals")
_SEVERAL = Idle(lambda run: len(run.patch_ids) == 1, "it concerns several learning modules")
_VOTES = Idle(lambda run: not any(each.voters for each in run.each_module), "no module takes votes")
_PARENTS = Idle(lambda run: not any(each.inputs for each in run.modules or ()), "no module has inputs")
_FADES = Idle(
    lambda run: run.learner.past_weight == run.learner.present_weight == 1 and not run.learner.update,
    "no weights and no update change the evidence",
)


class Pluggable(Section):
    """A part that a user's class can replace: `name` is then the class or its path, and `args` its arguments."""

    name: NameOrClass
    args: dict[str, Any] = {}


class CameraSettings(Section):
    resolution: tuple[Side, Side] = (64, 64)
    zoom: Annotated[Number, Field(ge=1e-3)] = 1.0
    position: Triple = (0.0, 0.0, 0.0)


class AgentSettings(Section):
    kind: Literal["distant", "surface"] = "distant"
    position: Triple = (0.0, 1.5, 0.2)
    patch: CameraSettings = CameraSettings(zoom=10)
    patch_offsets: Annotated[list[Triple], Field(min_length=1, max_length=64)] = [(0.0, 0.0, 0.0)]
    view_finder: CameraSettings = CameraSettings()


class LightSettings(Section):
    ambient: NonNegative = 0.5
    diffuse: NonNegative = 0.6
    direction: Triple = (0.0, 0.0, 1.0)


class MotionSettings(Section):
    """What the target does between two steps."""

    shift: Triple = (0.0, 0.0, 0.0)
    turn: Triple = (0.0, 0.0, 0.0)

    @property
    def is_moving(self) -> bool:
        return any(self.shift + self.turn)


class FrameSettings(Section):
    """A camera's frames, which take the place of scenes."""

    folder: str | None = None
    condition: Annotated[str, Field(pattern=r"^\w+$")] | None = None
    hfov: Annotated[Number, Field(ge=1, le=170)] = 54.201
    intrinsics: tuple[Triple, Triple, Triple] | None = None
    max_depth: Annotated[Positive, Field(le=1000)] = 0.4
    radius: Annotated[Number, Field(ge=1e-4, le=10)] | None = None
    start: Literal["centre", "surface"] | tuple[Whole, Whole] = "centre"

    @property
    def are_stored(self) -> bool:
        return bool(self.folder or self.condition)


class ProcedureSettings(Pluggable):
    name: NameOrClass = "GetGoodView"


class PolicySettings(Pluggable):
    name: NameOrClass = "random_walk"
    args: Annotated[dict[str, Any], _OWN_POLICY] = {}
    act: Function | None = None
    attention: bool = False
    attention_gap: Annotated[Positive, Idle(lambda run: not run.policy.attention, "attention is off")] = 0.007
    attend: Function | None = None
    turn_degrees: Annotated[Number, Field(ge=0.1, le=90), _TURNS] = 5.0
    surface_distance: Annotated[Positive, _SLIDES] = 0.025
    slide: Annotated[Positive, _SLIDES] = 0.004
    alpha: Annotated[Share, _SLIDES] = 0.1
    pc_alpha: Annotated[Share, _GUIDED] = 0.5
    max_pc_bias_steps: Annotated[Count, _GUIDED] = 32
    min_general_steps: Annotated[Whole, _GUIDED] = 8
    min_heading_steps: Annotated[Whole, _GUIDED] = 12

    @model_validator(mode="after")
    def _consistent(self) -> "PolicySettings":
        if self.act and is_users(self.name):
            raise ValueError("act works with a built-in policy, but name is a class of your own; give one of them")
        return self

    @property
    def spiral_steps(self) -> int:
        sides = math.ceil(90 / self.turn_degrees)
        return sides * (sides - 1) + 1


class SensingSettings(Section):
    kind: Annotated[Literal["3d", "2d"], SHAPES_GRAPHS] = "3d"
    blur: Annotated[NonNegative, Field(le=10), SHAPES_GRAPHS] = 0.0  # Pixels.
    depth_noise: NonNegative = 0.0
    location_noise: NonNegative = 0.0
    pose_noise: NonNegative = 0.0
    hsv_noise: NonNegative = 0.0
    curvature_noise: Annotated[NonNegative, _CURVED] = 0.0
    flip_chance: Share = 0.0
    filter: Annotated[Literal["none", "distance", "full"], BeforeValidator(lambda value: value or "none")] = "none"
    filter_distance: Annotated[NonNegative, _FILTER] = 0.01
    filter_steps: Annotated[Whole, _FULL_FILTER] = 20
    filter_changes: Annotated[PerFeature, _FULL_FILTER] = (0.1, 0.1, 0.1, 2.0, 2.0)
    features: Annotated[Functions, SHAPES_GRAPHS] = []
    feature_noise: dict[str, NonNegative] = {}
    transforms: Functions = []


class LearnerSettings(Pluggable):
    name: Annotated[NameOrClass, OF_THE_GROUP] = "evidence"
    args: Annotated[dict[str, Any], _OWN_LEARNER, OF_THE_GROUP] = {}
    neighbors: Count = 10
    max_match_distance: Annotated[Number, Field(ge=1e-6, le=10)] = 0.01
    tolerances: tuple[Positive, Positive, Positive, Positive, Positive] = (0.1, 0.2, 0.2, 1.0, 1.0)
    weights: PerFeature | None = None
    pose_weights: tuple[Annotated[NonNegative, Field(le=1e6)], Annotated[NonNegative, Field(le=1e6)]] = (1.0, 1.0)
    scales: Sizes | None = None
    score: Function | None = None
    update: Function | None = None
    verdict: Function | None = None
    goal: Annotated[Function | None, _JUMPS] = None
    past_weight: Share = 1.0
    present_weight: Annotated[Positive, Field(le=1000)] = 1.0
    x_percent_threshold: Annotated[Number, Field(gt=0, le=100)] = 20.0
    object_evidence_threshold: NonNegative = 1.0
    path_similarity_threshold: Positive | None = None
    pose_similarity_threshold: Positive = 0.35  # Radians, as in Monty.
    required_symmetry_evidence: Whole = 5
    burst_sampling: bool = True
    sampling_multiplier: Annotated[Positive, _BURSTS] = 0.4
    burst_steps: Annotated[Count, _BURSTS] = 5
    burst_trigger_slope: Annotated[Number, _BURSTS] = 1.0
    deletion_trigger_slope: Annotated[Number, _BURSTS] = 0.5
    spared_share: Annotated[Share, _BURSTS] = 0.0
    grace_steps: Annotated[Count, Field(ge=2, le=10**6), _BURSTS] = 5
    shortlist: Annotated[Whole, _BURSTS] = 0
    refine_pose: bool = False
    check_views: bool = False
    rename_by_views: Annotated[bool, _VIEWS] = True
    check_every: Annotated[Whole, Field(le=10**6), _VIEWS, OF_THE_GROUP] = 0
    settling_lead: Annotated[Positive, _SETTLES] = 0.15
    evidence_threshold: Annotated[str | float, BeforeValidator(checked_cutoff)] = "all"
    vote_evidence_threshold: Annotated[Number, Field(ge=-1, le=1), _SEVERAL, _VOTES] = 0.8
    top_down: Annotated[NonNegative, Field(le=1000), _PARENTS] = 0.0
    goals: bool = True
    goals_by_color: Annotated[bool, _GOALS, _JUMPS] = False
    goal_distance: Annotated[Positive, _GOALS, _JUMPS] = 0.03
    min_steps: Annotated[Whole, OF_THE_GROUP] = 20
    match_count: Annotated[Count, OF_THE_GROUP] = 1
    deciders: Annotated[Annotated[list[Whole], Field(min_length=1)] | None, OF_THE_GROUP] = None

    @model_validator(mode="after")
    def _consistent(self) -> "LearnerSettings":
        if self.burst_sampling and self.evidence_threshold != "all":
            raise ValueError("burst sampling needs evidence_threshold=all")
        return self


class LearningSettings(Section):
    distance: NonNegative = 0.01
    normal_degrees: Annotated[Number, Field(ge=0, le=180)] = 22.5
    hue: NonNegative = 0.1
    log_curvature: NonNegative = 1.0
    grid: bool = False
    voxel_size: Annotated[Number, Field(ge=1e-6)] = 0.006
    voxels: Count = 50
    max_nodes: Count = 2000


class FixSettings(Section):
    """Each corrects one of Monty's probable defects; docs/variants.md describes them."""

    vote_rotation: Annotated[bool, OF_MATCHING, _SEVERAL, _VOTES] = False
    normal_fit: Annotated[bool, SHAPES_GRAPHS] = False
    weights: Annotated[bool, OF_MATCHING, _SEVERAL, _UNWEIGHTED] = False
    curvature_fit: Annotated[bool, SHAPES_GRAPHS] = False
    unprojection: Annotated[bool, SHAPES_GRAPHS] = False
    placeholder_normal: Annotated[bool, SHAPES_GRAPHS] = False
    background_noise: Annotated[bool, _DEPTH_NOISE] = False
    symmetry_reset: Annotated[bool, OF_MATCHING] = False
    no_match_recovery: Annotated[bool, OF_MATCHING, _ALONE] = False
    unique_radius: Annotated[bool, OF_MATCHING, _NO_RADIUS] = False
    majority_label: Annotated[bool, _SEVERAL] = False
    equal_rotation_error: bool = False
    uniform_rotations: Annotated[bool, _RANDOM] = False
    hue_wrap: Annotated[bool, _HSV_NOISE] = False
    grid_blend: Annotated[bool, SHAPES_2D_GRAPHS] = False
    first_rotation: Annotated[bool, SHAPES_GRAPHS] = False
    heading_drift: Annotated[bool, _for_policies("surface")] = False
    stale_messages: Annotated[bool, OF_MATCHING] = False
    missing_channel: Annotated[bool, OF_MATCHING] = False
    frozen_messages: bool = False
    redundant_messages: Annotated[bool, OF_MATCHING, _PARENTS] = False
    flat_poses: Annotated[bool, SHAPES_2D_GRAPHS, _FLAT] = False
    flat_goals: Annotated[bool, OF_MATCHING, _FLAT] = False
    flat_drift: Annotated[bool, SHAPES_2D_GRAPHS, _FLAT] = False
    whole_view: Annotated[bool, SHAPES_GRAPHS] = False
    faded_slopes: Annotated[bool, OF_MATCHING, _BURSTS, _FADES] = False


class SurveySettings(Pluggable):
    """The scenes of a survey, and the `Surveyor` that leads it."""

    name: NameOrClass = "surveyor"
    layout: Literal["apart", "table"] = "apart"
    count: Annotated[Count, Field(le=200)] = 5
    unknown: Whole = 0
    touching: Annotated[Share, Idle(lambda run: run.survey.layout != "table", "only objects on a table touch")] = 0.5


class PretrainingSettings(Section):
    """How an evaluation that is given no model makes one."""

    preset: str = "learn"
    objects: Names | None = None
    settings: dict[str, Any] = {}


class LimitSettings(Section):
    max_total_steps: Count = 6000
    max_matching_steps: Count = 500
    max_exploratory_steps: Count = 1000
    max_positioning_steps: Count = 100


class CollectionSettings(Section):
    steps: Count | None = None
    sensors: Names | None = None
    channels: Annotated[list[Literal["depth", "rgba", "semantic"]], BeforeValidator(split_names)] = [
        "depth",
        "rgba",
        "semantic",
    ]
    compress: bool = False
    torch: bool | None = None
