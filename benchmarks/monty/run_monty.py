"""Run one of Monty's experiments on our simulator, on one thread. Needs Monty's Python.

    python benchmarks/monty/run_monty.py randrot_noise_10distinctobj_surf_agent --objects ycb --model DIR --epochs 1

Writes Monty's own files and summary.json into --out, and prints the summary.
"""

# ruff: noqa: E402
import os

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[variable] = "1"  # Read when the libraries below are imported.
os.environ["WANDB_MODE"] = "disabled"
os.environ["MUJOCO_GL"] = "disable"

import argparse
import contextlib
import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2
import hydra
import numpy as np
import pandas as pd
from export_model import export_model
from omegaconf import open_dict
from record_beliefs import record_beliefs, stable_argsort
from tbp.monty import conf
from tbp.monty.hydra import instantiate_experiment

SIMULATOR = "experiment.config.environment.env_init_func=${monty.class:monty_sim.tbp.Simulator}"
BEST_FIRST = "correct confused no_match correct_mlh confused_mlh time_out pose_time_out no_label patch_off_object"


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiment", help="Monty's name for it, without _mujoco")
    parser.add_argument("overrides", nargs="*", help="Hydra overrides, such as experiment.config.seed=1")
    parser.add_argument("--objects", type=Path, help="a folder of objects; by default the built-in ones")
    parser.add_argument("--names", type=lambda text: text.split(","), help="the objects to show, as a,b,c")
    parser.add_argument("--model", type=Path, help="a folder with our model.npz or Monty's model.pt")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--scored", type=int, help="the one learning module that is scored; by default the best")
    parser.add_argument("--out", type=Path, help="a new folder; by default a temporary one")
    parser.add_argument("--record", type=Path, help="an .npz file for the learning modules' percepts and beliefs")
    parser.add_argument("--stable-sort", action="store_true", help="break ties in burst sampling as monty-sim does")
    return parser.parse_intermixed_args()


def configure(arguments, out):
    """Monty's config for the experiment, on our simulator."""
    os.environ.update({name: str(out) for name in ("MONTY_LOGS", "MONTY_MODELS", "MONTY_DATA")})
    with hydra.initialize_config_module(conf.__name__, version_base=None):
        overrides = [f"experiment={arguments.experiment}_mujoco", SIMULATOR, *arguments.overrides]
        experiment = hydra.compose("experiment", overrides).experiment
    config = experiment.config
    mode = "train" if config.do_train else "eval"
    with open_dict(config):
        config.environment.env_init_args.data_path = arguments.objects and str(arguments.objects)
        config.logging.output_dir = str(out)
        logger = config.logging.monty_data_logger
        logger.handlers = [handler for handler in logger.handlers if "wandb" not in handler._target_]
        for module in config.monty_config.learning_modules.values():
            if "Evidence" in module._target_:
                module.use_multithreading = False
    if arguments.names:
        config[f"{mode}_env_interface_args"].object_names = arguments.names
    if arguments.epochs:
        config[f"n_{mode}_epochs"] = arguments.epochs
    if arguments.model:
        model = arguments.model
        if (model / "model.npz").exists():
            model = out / "exported"
            export_model(arguments.model, model / "model.pt")
        config.model_name_or_path = str(model)
    return experiment


def warm_up(experiment):
    """Load the meshes and compile our kernels, so that no episode pays for either."""
    from tbp.monty.frameworks.actions.actions import MoveForward

    simulator = experiment.env
    for name in (experiment.train_env_interface or experiment.eval_env_interface).object_names:
        simulator.add_object(name)
        simulator.step([MoveForward(agent, 0.0) for agent in simulator.states])
        simulator.remove_all_objects()


def time_stages(experiment):
    """Seconds spent in episodes and in each of their stages, which grow as the experiment runs."""
    seconds, monty = Counter(), experiment.model
    interface = experiment.train_env_interface or experiment.eval_env_interface

    def clock(stage, owner, method):
        untimed = getattr(owner, method)

        def timed(*args):
            start = time.perf_counter()
            answer = untimed(*args)
            seconds[stage] += time.perf_counter() - start
            return answer

        setattr(owner, method, timed)

    clock("episodes", experiment, "run_episode")
    clock("simulator", experiment.env, "step")
    clock("transforms", interface, "apply_transform")
    clock("sensor modules", monty, "aggregate_sensory_inputs")
    for method in ("_step_learning_modules", "_vote", "_set_step_type_and_check_if_done", "update_ltm"):
        clock("learning modules", monty, method)
    for method in ("_pass_goals", "_step_motor_system"):
        clock("policy", monty, method)
    return seconds


def scores(stats, modules):
    """The benchmark figures, from a table with a row per episode and learning module."""
    episodes = stats.groupby(np.arange(len(stats)) // modules)
    labels = episodes.primary_performance.agg(lambda each: min(each.fillna("no_label"), key=BEST_FIRST.split().index))
    errors = stats.rotation_error.where(stats.primary_performance.isin(["correct", "correct_mlh"])).astype(float)
    correct = labels.isin(["correct", "correct_mlh"])
    error = errors.groupby(episodes.ngroup()).mean()[correct].mean()  # Monty logs degrees.
    return {
        "correct_percent": 100 * correct.mean(),
        "used_mlh_percent": 100 * labels.isin(["correct_mlh", "confused_mlh"]).mean(),
        "mean_matching_steps": episodes.monty_matching_steps.first().mean(),
        "mean_rotation_error_degrees": None if np.isnan(error) else error,
        "labels": labels.tolist(),
    }


def summarise(experiment, seconds, scored):
    episodes = experiment.train_episodes + experiment.eval_episodes
    steps = experiment.total_train_steps + experiment.total_eval_steps
    total, modules = seconds.pop("episodes"), experiment.model.learning_modules
    stages = {**seconds, "other": total - seconds.total()}
    graphs = modules[0].graph_memory
    summary = {
        "episodes": episodes,
        "monty_steps": steps,
        "seconds": total,
        "seconds_per_episode": total / episodes,
        "microseconds_per_step": {stage: round(1e6 * spent / steps) for stage, spent in stages.items()},
        "nodes": {name: graphs.get_num_nodes_in_graph(name) for name in graphs.get_memory_ids()},
    }
    for path in experiment.output_dir.glob("*_stats.csv"):
        stats = pd.read_csv(path)
        summary |= scores(stats, len(modules)) if scored is None else scores(stats[scored :: len(modules)], 1)
    return summary


def main():
    arguments = parse_arguments()
    cv2.setNumThreads(1)
    with contextlib.ExitStack() as stack:
        out = arguments.out or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))  # Monty prints as it goes.
        experiment = stack.enter_context(instantiate_experiment(configure(arguments, out)))
        warm_up(experiment)
        if arguments.stable_sort:
            stack.enter_context(stable_argsort())
        if arguments.record:
            stack.enter_context(record_beliefs(experiment.model, arguments.record))
        seconds = time_stages(experiment)
        experiment.run()
        summary = summarise(experiment, seconds, arguments.scored)
        (out / "summary.json").write_text(json.dumps(summary, indent=2))
    for key, value in summary.items():
        print(f"{key}: {round(value, 3) if isinstance(value, float) else value}")


if __name__ == "__main__":
    main()
