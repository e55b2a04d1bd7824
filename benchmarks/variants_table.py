"""Run the variants on the same episodes, and write the two tables in docs/variants.md.

python benchmarks/variants_table.py YCB_FOLDER

It takes about a quarter of an hour on two cores. Leave the machine alone, since it takes times.
"""

import sys

import numpy as np
from results_table import fill_in

import monty_sim as ms
from monty_sim.config.presets import BENCHMARKS
from monty_sim.results.summary import CORRECT
from monty_sim.sweeps.comparison import interval

SEEDS = [201, 202]  # The settings were chosen on other seeds.
CHOICES = {
    "monty": "You compare with Monty's figures or beliefs",
    "corrected": "You try your own objects or ideas",
    "improved": "You want the fewest wrong names and poses",
    "fast": "You want the name soonest",
}
COMPARED = {
    "10 distinct objects": "randrot_noise_10distinctobj_dist_agent",
    "10 similar objects": "randrot_noise_10simobj_dist_agent",
    "77 objects": "randrot_noise_77obj_dist_agent",
}


class Episodes:
    def __init__(self, runs):
        rows = [row for run in runs for row in run.rows]
        self.correct = 100.0 * np.array([row["primary_performance"] in CORRECT for row in rows])
        self.errors = np.array([row["true_rotation_error"] for row in rows], float)[self.correct > 0]
        self.far_off = 100 * np.mean(self.errors > 45)
        self.steps = np.mean([row["monty_matching_step"] or 0 for row in rows])
        self.seconds = sum(run.summary["seconds"] for run in runs)


def measure(preset, variants, folder):
    """The variants take turns, so that a slow spell of the machine meets all alike."""
    runs = [[ms.run(preset, variant=each, seed=seed, folders=[folder]) for each in variants] for seed in SEEDS]
    return dict(zip(variants, map(Episodes, zip(*runs, strict=True)), strict=True))


def line(*cells):
    return f"| {' | '.join(cells)} |"


def side_by_side(found):
    lines = [line("", *(f"`{name}`" for name in CHOICES)), "|---" * 5 + "|", line("Choose it when", *CHOICES.values())]
    for title, preset in COMPARED.items():
        runs, montys = found[preset].values(), found[preset]["monty"]
        lines += [
            line(f"**{title}**: correct %", *(f"{each.correct.mean():.1f}" for each in runs)),
            line("Poses over 45° off, %", *(f"{each.far_off:.1f}" for each in runs)),
            line("Matching steps", *(f"{each.steps:.0f}" for each in runs)),
            line("Time, where `monty` takes 1", *(f"{each.seconds / montys.seconds:.2f}" for each in runs)),
        ]
    return "\n".join(lines)


def paired(preset, runs):
    before, after, improved = runs["monty"], runs["corrected"], runs["improved"]
    return line(
        f"`{preset}`",
        str(len(before.correct)),
        f"{before.correct.mean():.1f} → {after.correct.mean():.1f}",
        "{:+.1f} ({:+.1f} to {:+.1f})".format(*interval(after.correct - before.correct)),
        f"{before.errors.mean():.1f} → {after.errors.mean():.1f}",
        f"{before.far_off:.1f} → {after.far_off:.1f}",
        f"{improved.correct.mean():.1f}",
        "{:+.1f} ({:+.1f} to {:+.1f})".format(*interval(improved.correct - after.correct)),
        f"{runs['fast'].correct.mean():.1f}",
    )


def main(folder):
    head = "Benchmark", "Episodes", "Correct %", "Paired difference", "Rotation error °", "Over 45° %"
    head += "`improved`: correct %", "Less `corrected`", "`fast`: correct %"
    found, lines = {}, [line(*head), "|---" * len(head) + "|"]
    for preset in BENCHMARKS:
        found[preset] = measure(preset, list(CHOICES), folder)
        lines.append(paired(preset, found[preset]))
        print(lines[-1], flush=True)
    fill_in("variants.md", "variants", side_by_side(found))
    fill_in("variants.md", "benchmarks", "\n".join(lines))
    if worse := [
        name for name, runs in found.items() if interval(runs["improved"].correct - runs["corrected"].correct)[2] < 0
    ]:
        sys.exit(f"improved is less accurate than corrected on {', '.join(worse)}")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
