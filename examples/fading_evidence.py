"""Evidence that fades, so that the learner gets over an object that is swapped while it looks.

`learner.past_weight` fades all evidence alike. This update fades only that of hypotheses that the percept contradicts.
"""

import sys

import monty_sim as ms


@ms.update
def fade_when_surprised(space):
    for i in range(len(space.evidence)):
        if space.gain[i] < 0:
            space.evidence[i] *= 0.7


if __name__ == "__main__":
    grid = {"learner.update": [None, fade_when_surprised], "seed": range(3)}
    out = sys.argv[1] if len(sys.argv) > 1 else "runs/fading_evidence"
    swapping = {"experiment": "swapping", "epochs": 2, "limits.max_matching_steps": 25}
    print(ms.sweep("recognise", grid, out=out, overwrite=True, **swapping))
