"""Sweep both variants over five seeds on every supervised benchmark, and write the table in docs/improved.md.

python benchmarks/improved_table.py YCB_FOLDER OUT_FOLDER

It takes about 35 minutes on two cores, and resumes in OUT_FOLDER.
"""

import sys
from pathlib import Path

from results_table import fill_in

import monty_sim as ms
from monty_sim.config.presets import BENCHMARKS, DISTINCT, SIMILAR, YCB_77
from monty_sim.results.summary import CORRECT, Tally

SEEDS = range(201, 206)  # The settings were chosen on other seeds,
UNSEEN = set(YCB_77[1::2]) - {*DISTINCT, *SIMILAR}  # and with the other objects as targets.
FIGURES = "mean_matching_steps", "mean_rotation_error_degrees", "mean_true_rotation_error_degrees"


def far_off(rows):
    """The percentage of the correct episodes whose pose is over 45 degrees off."""
    errors = [row["true_rotation_error"] for row in rows if row["primary_performance"] in CORRECT]
    return 100 * sum(error > 45 for error in errors) / len(errors)


def line(name, rows):
    columns = []
    for variant in ("monty", "improved"):
        tally, own = Tally(), [row for row in rows if row["variant"] == variant]
        for row in own:
            tally.add(row)
        wrong = sum(row["primary_performance"] not in CORRECT for row in own)
        columns.append([str(wrong), *(f"{tally.summary()[key]:.1f}" for key in FIGURES)])
    cells = map(" → ".join, zip(*columns, strict=True))
    return f"| {name} | {len(own)} | {' | '.join(cells)} | {far_off(own):.1f} |"


def main(folder, out):
    head = (
        "| Run | Episodes | Wrong | Matching steps | Rotation error ° | True rotation error ° | Improved, % over 45° |"
    )
    lines = [head, "|---" * 7 + "|"]
    for name in BENCHMARKS:
        grid = {"variant": ["monty", "improved"], "seed": SEEDS}
        rows = ms.sweep(name, grid, folders=[folder], out=Path(out) / name, resume=True).rows
        lines.append(line(f"`{name}`", rows))
        print(lines[-1], flush=True)
        if name == "randrot_noise_77obj_dist_agent":
            lines.append(line("The same, its 28 held-out targets", [row for row in rows if row["object"] in UNSEEN]))
    fill_in("improved.md", "table", "\n".join(lines))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
