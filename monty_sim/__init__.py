"""Monty's world and experiments as batched numba kernels.

The names below are the public ones. Each is imported on first use, so that the command line starts quickly.
"""

import importlib
from typing import Any

__version__ = "0.2.0"

_EXPORTS = {
    "errors": "InputError",
    "objects": "Material Mesh ObjectLibrary WorldObject",
    "world.values": "AgentState Camera Pose SensorState",
    "world.scene": "Light Placement Scene",
    "world.actions": """Action LookDown LookUp MoveForward MoveTangentially OrientHorizontal OrientVertical
        SetAgentPitch SetAgentPose SetSensorPitch SetSensorPose SetSensorRotation SetYaw TurnLeft TurnRight""",
    "world.environment": "Environment",
    "world.batch": "Batch",
    "world.transforms": """AddNoiseToRawDepthImage DepthTo3DLocations GaussianBlurRGB GaussianSmoothing
        MissingToMaxDepth""",
    "positioning": "Decision GetGoodView Outcome Prepared Procedure prepare prepare_batch",
    "functions.marks": "attention feature goal percept_transform policy score update verdict",
    "functions.compiling": "Verdict",
    "memory.graph": "Graph",
    "memory.memory": "Memory",
    "learner.percept": "Percept",
    "learner.evidence": "EvidenceLearner LearnerGroup",
    "learner.beliefs": "Goal Guess",
    "frames.frame": "Frame",
    "frames.tabletop": "tabletop",
    "frames.recognition": "Recognition recognise",
    "config.schema": "Config",
    "config.loading": "load_config",
    "planning.episode": "Episode",
    "engine.step": "Learner Policy Senses Step",
    "experiments.base": "MontyExperiment",
    "experiments.collection": "DataCollectionExperiment",
    "experiments.pretraining": "MontySupervisedObjectPretrainingExperiment",
    "experiments.recognition": """MontyGeneralizationExperiment MontyObjectRecognitionExperiment
        ObjectSwappingExperiment SurveyExperiment""",
    "survey.scene_map": "SceneMap",
    "survey.surveyor": "Answer Surveyor",
    "experiments.profiling": "ProfileExperimentMixin",
    "experiments.kinds": "run",
    "sweeps.running": "sweep",
    "results.recorder": "Results",
    "reports.page": "Report report",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
