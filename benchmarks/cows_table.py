"""Run hierarchies beside their flat controls, and with top-down links, and print the tables in docs/hierarchies.md.

python benchmarks/cows_table.py

It takes about twenty minutes of CPU time.
"""

import numpy as np

import monty_sim as ms
from monty_sim.results.summary import CORRECT
from monty_sim.sweeps.comparison import interval

SEEDS = [201, 202]  # The settings were chosen on the small set, with seeds 1, 2 and 42.
SMALL, FEW_VIEWS = "base_infer_cows_small", "few_views_infer_cows"
RUNS = {
    "The small set, `variant=improved`": (SMALL, "improved"),
    "New combinations from two views, `variant=improved`": (FEW_VIEWS, "improved"),
    "The small set, `variant=corrected`": (SMALL, "corrected"),
    "The small set, `variant=monty`": (SMALL, "monty"),
}


def rows_of(preset, **settings):
    return [row for seed in SEEDS for row in ms.run(preset, seed=seed, **settings).rows]


def print_line(name, ours, theirs):
    difference = "{:+.1f} ({:+.1f} to {:+.1f})".format(*interval(ours - theirs))
    print(f"| {name} | {len(ours)} | {ours.mean():.1f} | {theirs.mean():.1f} | {difference} |", flush=True)


def of_shape_child(weight):
    """Whether it named the shape, and the percepts that it took to its first match, or else in all."""
    children = {f"modules.{child}.learner.top_down": weight for child in (0, 1)}
    rows = rows_of(f"{FEW_VIEWS}_compositional", variant="improved", scored=[0], **children)
    shapes = [(row["object"].split("_")[1], (row["most_likely_object"] or "_").split("_")[1]) for row in rows]
    return np.array(
        [[100.0 * (a == b) for a, b in shapes], [row["lm_steps_indv_ts"] or row["num_steps"] for row in rows]]
    )


print("| The shape child | Episodes | With top-down links | Without | Paired difference |\n" + "|---" * 5 + "|")
for line in zip(("Correct %", "Steps to its match"), of_shape_child(1.0), of_shape_child(0.0), strict=True):
    print_line(*line)

print("\n| Run | Episodes | Hierarchy, % correct | Flat control | Paired difference |\n" + "|---" * 5 + "|")
for name, (preset, variant) in RUNS.items():
    both = (rows_of(f"{preset}_{network}", variant=variant) for network in ("compositional", "monolithic"))
    print_line(name, *(100.0 * np.array([row["primary_performance"] in CORRECT for row in rows]) for rows in both))
