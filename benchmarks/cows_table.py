"""Run the small COWS set with and without the hierarchy, and print the table in docs/hierarchies.md.

python benchmarks/cows_table.py

It takes about twenty minutes of CPU time.
"""

import numpy as np

import monty_sim as ms
from monty_sim.results.summary import CORRECT
from monty_sim.sweeps.comparison import interval

SEEDS = [201, 202]  # The settings were chosen on seeds 1 and 42.
UNCHECKED = {"variant": "improved", "version": 1, "learner.check_views": False}
RUNS = {
    "Monty's settings": ({}, SEEDS),
    "`variant=corrected`": ({"variant": "corrected"}, SEEDS),
    "`variant=improved`": ({"variant": "improved"}, SEEDS),
    "`improved` with `version=1`, which has fewer fixes, and without `learner.check_views`": (UNCHECKED, SEEDS[:1]),
    "The same with `modules.2.inputs=[1]`: only the sticker child": (UNCHECKED | {"modules.2.inputs": [1]}, SEEDS[:1]),
}


def outcomes(network, settings, seeds):
    runs = (ms.run(f"base_infer_cows_small_{network}", seed=seed, **settings) for seed in seeds)
    return 100 * np.array([row["primary_performance"] in CORRECT for run in runs for row in run.rows])


print("| Settings | Episodes | Hierarchy, % correct | Flat control | Paired difference |\n" + "|---" * 5 + "|")
for name, (settings, seeds) in RUNS.items():
    flat = {key: value for key, value in settings.items() if not key.endswith("inputs")}
    parts, whole = outcomes("compositional", settings, seeds), outcomes("monolithic", flat, seeds)
    difference = "{:+.1f} ({:+.1f} to {:+.1f})".format(*interval(parts - whole))
    print(f"| {name} | {len(parts)} | {parts.mean():.1f} | {whole.mean():.1f} | {difference} |", flush=True)
