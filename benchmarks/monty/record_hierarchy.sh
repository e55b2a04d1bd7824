#!/usr/bin/env bash
# Train a child and its parent in Monty, and record their beliefs into tests/data. Usage: record_hierarchy.sh MONTY_PYTHON
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
options=(experiment.config.{logging.run_name=run,monty_config.motor_system_config.policy_selector.policy.fixed_amount=3})
for module in experiment.config.monty_config.learning_modules.learning_module_{0,1}; do
    options+=(
        "$module".{max_match_distance=0.01,num_model_voxels_per_dim=50}
        "++$module.object_evidence_threshold=5"
        "+$module.hypotheses_updater_args.max_nneighbors=5"
        "+$module.hypotheses_updater_class=\${monty.class:tbp.monty.frameworks.models.evidence_matching.burst_sampling.BurstSamplingHypothesesUpdater}"
    )
done
python=$1
run() { "$python" run_monty.py "test/hierarchy/two_lms_$1" "${options[@]}" --names mug,potted_meat_can --out "$work/$1" "${@:2}"; }
model() { dirname "$(find "$work/$1" -name model.pt)"; }

run constrained --epochs 1
run semisupervised experiment.config.monty_config.monty_args.num_exploratory_steps=50 --epochs 1 --model "$(model constrained)"
# The parent, which $module still names, gets a threshold that keeps it listening for long.
# Not the learned rotation: where directions coincide exactly, float32's rounding costs us 0.0005 of evidence a step.
run eval termination=test_any2_naivescan_fixed10_tot6000 "++$module.object_evidence_threshold=60" \
    '+experiment.config.eval_env_interface_args.object_init_sampler.rotations=[[3,4,2],[8,15,0]]' \
    --epochs 2 --model "$(model semisupervised)" --stable-sort --record ../../tests/data/beliefs_hierarchy.npz
echo "Monty's model is in $(model semisupervised)"
