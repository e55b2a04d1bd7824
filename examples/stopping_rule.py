"""A sequential test for stopping: match as soon as one object has led all others by a margin for a few steps.

Monty waits for 20 steps and for one pose. Here the check against the views settles the pose afterwards.
"""

import sys

import monty_sim as ms

MARGIN, STEPS = 3.0, 3


@ms.verdict
def clear_lead(module):
    runner_up = 0.0
    for index in range(len(module.evidence)):
        if index != module.leader:
            runner_up = max(runner_up, module.evidence[index])
    is_clear = module.evidence[module.leader] - runner_up > MARGIN
    module.notes[0] = module.notes[0] + 1 if is_clear else 0
    return ms.Verdict.MATCH if module.notes[0] >= STEPS else module.default


if __name__ == "__main__":
    grid = {"learner.verdict": [None, clear_lead], "seed": range(3)}
    out = sys.argv[1] if len(sys.argv) > 1 else "runs/stopping_rule"
    print(ms.sweep("recognise", grid, out=out, overwrite=True, compare="monty_step", epochs=2))
