#!/usr/bin/env bash
# Train a little of COWS in Monty, and record its beliefs into tests/data. Usage: record_cows.sh MONTY_PYTHON
set -euo pipefail
cd "$(dirname "$0")"
python=$1 work=${2:-$(mktemp -d)} stage=supervised_pre_training_cows
run() { [ -d "$work/$1" ] || "$python" run_monty.py "${@:2}" --out "$work/$1"; }
model() { dirname "$(find "$work/$1" -name model.pt)"; }

run a ${stage}_3d_children --names 001_cube,011_cylinder --epochs 2
run b ${stage}_small_2d_children termination=any1_naivescan_fixed1_tot500 --epochs 2 --model "$(model a)"
run c ${stage}_small_compositional --names 002_cube_tbp,014_cylinder_numenta_horz --epochs 2 --model "$(model b)"

modules=experiment.config.monty_config.learning_modules
shown=(
    base_infer_cows_small_compositional --names 002_cube_tbp --epochs 1 --model "$(model c)"
    'experiment.config.eval_env_interface_args.object_init_sampler.rotations=[[3,4,2]]' --stable-sort
    "$modules.learning_module_"{0,1,2}.gsg=null  # With no goals, the walk stays on the sticker.
    "++$modules.learning_module_2.object_evidence_threshold=200"
)
run bursts "${shown[@]}" --record ../../tests/data/beliefs_cows.npz
run no_bursts "${shown[@]}" --record ../../tests/data/beliefs_cows_no_bursts.npz \
    "$modules.learning_module_2.hypotheses_updater_class=\${monty.class:tbp.monty.frameworks.models.evidence_matching.hypotheses_updater.DefaultHypothesesUpdater}"

# Of the model, the tests need only one of the 2D module's graphs.
"$python" - "$(model c)/model.pt" <<'PYTHON'
import sys, torch
module = torch.load(sys.argv[1], weights_only=False)["lm_dict"][1]
graph = module["graph_memory"]["022_logo_numenta"]["patch_1"]
graph.__dict__ = {"_graph": graph._graph}
kept = {"graph_memory": {"022_logo_numenta": {"patch_1": graph}}, "graph_id_to_target": module["graph_id_to_target"]}
torch.save({"lm_dict": {0: kept}}, "../../tests/data/model_2d.pt")
PYTHON
