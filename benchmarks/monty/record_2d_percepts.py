"""Record what Monty's 2D sensor module senses on a spiral, into tests/data. Needs Monty's Python."""

import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from run_monty import configure, instantiate_experiment
from tbp.monty.frameworks.models.two_d_sensor_module import TwoDSensorModule

OBJECTS = ["014_cylinder_numenta_horz", "017_sphere_tbp", "021_logo_tbp"]
SETTINGS = [
    "termination=any1_naivescan_fixed1_tot500",
    "experiment.config.recognition_policy.policies.2.max_total_steps=150",
    "experiment.config.monty_config.motor_system_config.policy_selector.policy.fixed_amount=4",
    "experiment.config.train_env_interface_args.object_init_sampler.rotations=[[10,20,30]]",
    "experiment.config.model_name_or_path=''",
]
rows, step = [], TwoDSensorModule.step


def recording(self, *args, **kwargs):
    """A row has the location, pose vectors, flag, hsv, edge strength, coherence, and whether it passed the filter."""
    percept, row = step(self, *args, **kwargs), np.full(19, np.nan)
    features = percept.morphological_features | percept.non_morphological_features
    row[:3], row[18] = percept.location, percept.process_features_in_lm
    if "edge_strength" in features:
        names = "pose_vectors", "pose_fully_defined", "hsv", "edge_strength", "coherence"
        row[3:18] = np.hstack([np.ravel(getattr(features[name], "value", features[name])) for name in names])
    rows.append(row)
    return percept


arguments = SimpleNamespace(overrides=SETTINGS, objects=None, names=OBJECTS, epochs=1, model=None)
arguments.experiment = "supervised_pre_training_cows_small_2d_children"
with (
    tempfile.TemporaryDirectory() as out,
    mock.patch.object(TwoDSensorModule, "step", recording),
    instantiate_experiment(configure(arguments, Path(out))) as experiment,
):
    experiment.run()
percepts = np.reshape(rows, (len(OBJECTS), -1, 19)).astype(np.float32)
np.savez_compressed(Path(__file__).parents[2] / "tests/data/percepts_2d.npz", objects=OBJECTS, percepts=percepts)
