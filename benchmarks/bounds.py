"""The least time that a step's stages could take here: the vector operations they need, at this core's peak rate.

It leaves out all searching, culling, overdraw and waiting for memory.
"""

import numba
from workloads import best_seconds

import monty_sim as ms
from monty_kernels.jit import simd

PATCH_VECTORS = 64 * 64 // 16
OPERATIONS = {  # Of 16 lanes each.
    "kinematics": 10,  # Two quaternion products and a rotation, for each step.
    "rendering": PATCH_VECTORS * 22,  # One triangle tested in each tile of a frame, and a division.
    "sensing": PATCH_VECTORS * (28 + 2 * 40),  # The sums for the mask and normal, and in float64 for the quadric.
    "matching": 3 + 35 / 2,  # A hypothesis is moved, and about half of them meet a block of nodes.
    "policy": PATCH_VECTORS * 30,  # A random number for each pixel of the view finder.
}


@numba.njit
def _spin(rounds):
    a, b, c, d = simd.floats(1.0), simd.floats(2.0), simd.floats(3.0), simd.floats(4.0)
    e, f, g, h = a, b, c, d
    for _ in range(rounds):
        a, b, c, d = simd.fma(a, 0.5, 1.0), simd.fma(b, 0.5, 1.0), simd.fma(c, 0.5, 1.0), simd.fma(d, 0.5, 1.0)
        e, f, g, h = e + 1.0, f + 1.0, g + 1.0, h + 1.0
    return simd.total(a + b + c + d + e + f + g + h)


def microseconds_needed(preset, **settings):
    work = dict.fromkeys(OPERATIONS, 0)

    class Counting(ms.MontyObjectRecognitionExperiment):
        def post_step(self, step):
            processed, is_distant = step.percepts["processed"], self.config.agent.kind == "distant"
            work["kinematics"] += len(step)
            work["rendering"] += processed.size + len(step) * is_distant
            work["sensing"] += processed.size if is_distant else processed.sum() + (~processed).sum() * 28 / 108
            work["matching"] += step._workspace.lms.beliefs["count"][step.slots][processed].sum()
            work["policy"] += len(step) * is_distant

    steps = Counting(preset, **settings).run().summary["monty_steps"]
    (seconds,) = best_seconds(lambda: _spin(10**6)) / (8 * 10**6)
    return {stage: 1e6 * seconds * OPERATIONS[stage] * count / steps for stage, count in work.items()}
