"""Make tests/data again, by running Monty on the built-in objects. Needs Monty's Python and a few minutes."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from export_model import FEATURES

HERE = Path(__file__).resolve().parent
DATA = HERE.parents[1] / "tests" / "data"
EXPLORE = "experiment.config.monty_config.monty_args.num_exploratory_steps"
LIMITS = "experiment.config.recognition_policy"
MODULES = "experiment.config.monty_config.learning_modules"
SENSORS = "experiment.config.monty_config.sensor_modules"
NAMES = "strawberry,c_lego_duplo,spoon"


def monty(experiment, *arguments, names=NAMES, epochs=1):
    command = [sys.executable, HERE / "run_monty.py", experiment, "--names", names, "--epochs", epochs, *arguments]
    subprocess.run(list(map(str, command)), check=True)


def recordings(work):
    def record(name, experiment, model, *overrides, steps=60, **options):
        files = "--model", work / model / "pretrained", "--record", DATA / f"beliefs_{name}.npz"
        monty(experiment, *files, "--stable-sort", f"{LIMITS}.max_eval_steps={steps}", *overrides, **options)

    monty("only_surf_agent_training_10obj", "--out", work / "one", f"{EXPLORE}=150", epochs=4)
    record("clean", "base_config_10distinctobj_surf_agent", "one")
    record("noisy", "randrot_noise_10distinctobj_dist_agent", "one", names=f"{NAMES},mug")  # It never saw a mug.
    wide = f"{MODULES}.learning_module_0.x_percent_threshold=90"  # Several objects stay possible.
    record("undecided", "randrot_noise_10distinctobj_dist_agent", "one", wide, steps=90, names="mug,dice,spoon")
    unsupervised = "monty/learning_module=evidence_1lm_nn5", "monty/motor_system_config=surface"
    record("no_bursts", "randrot_10distinctobj_surf_agent", "one", *unsupervised, steps=120, names="c_lego_duplo,mug")

    sparse = [f"+{MODULES}.learning_module_{i}.graph_delta_thresholds.patch_{i}.distance=0.008" for i in range(5)]
    monty("supervised_pre_training_5lms", "--out", work / "five", *sparse, epochs=2)
    record("voting", "randrot_noise_10distinctobj_5lms_dist_agent", "five", steps=40)


def models(work):
    """Tiny models exactly as Monty writes them, and their graphs as Monty reads them."""
    monty("only_surf_agent_training_10obj", "--out", work / "supervised", f"{EXPLORE}=8", names="mug,bowl")
    shutil.copy(work / "supervised" / "pretrained" / "model.pt", DATA / "supervised.pt")
    no_images = f"{SENSORS}.sensor_module_0.save_raw_obs=false", f"{SENSORS}.sensor_module_1.transforms=[]"
    short = f"{EXPLORE}=8", f"{LIMITS}.max_total_steps=300"
    monty("surf_agent_unsupervised_10distinctobj", "--out", work / "unsupervised", *no_images, *short, names="mug,dice")
    shutil.copy(work / "unsupervised" / "0" / "model.pt", DATA / "unsupervised.pt")

    graphs = {}
    for kind in ("supervised", "unsupervised"):
        for name, channels in torch.load(DATA / f"{kind}.pt", weights_only=False)["lm_dict"][0]["graph_memory"].items():
            graph = channels["patch"]
            graphs[name] = np.hstack([graph.pos, *map(graph.get_values_for_feature, FEATURES)])
    np.savez_compressed(DATA / "graphs.npz", **graphs)


if __name__ == "__main__":
    DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        recordings(Path())
        models(Path())  # A relative path, because Monty pickles its output folder into the model.
