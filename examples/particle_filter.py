"""Resampling, as in a particle filter: each object keeps a few hundred hypotheses, drawn by their evidence.

A hypothesis that is drawn twice gets a copy that is a little displaced, so the population closes in on the pose.
"""

import math
import sys

import monty_sim as ms

PARTICLES, TEMPERATURE, JITTER = 200, 1.5, 0.002  # The last is in metres.


@ms.update
def resample(space):
    if len(space.evidence) <= PARTICLES:
        return
    best, total = space.evidence.max(), 0.0
    for evidence in space.evidence:
        total += math.exp((evidence - best) / TEMPERATURE)
    due = space.random()  # Systematic resampling: one draw, and then equal strides through the weights.
    for i in range(len(space.evidence)):
        due += PARTICLES * math.exp((space.evidence[i] - best) / TEMPERATURE) / total
        draws, due = int(due), due % 1
        space.keep[i] = draws > 0 or space.age[i] < 2  # The young have had no chance yet.
        for _ in range(min(draws - 1, 3)):
            x, y, z = space.location[i]
            dx, dy, dz = space.random() - 0.5, space.random() - 0.5, space.random() - 0.5
            space.add((x + JITTER * dx, y + JITTER * dy, z + JITTER * dz), space.rotation[i], space.evidence[i])


if __name__ == "__main__":
    grid = {"learner.update": [None, resample], "seed": range(3)}
    out = sys.argv[1] if len(sys.argv) > 1 else "runs/particle_filter"
    print(ms.sweep("recognise", grid, out=out, overwrite=True, compare="position_error", epochs=2))
