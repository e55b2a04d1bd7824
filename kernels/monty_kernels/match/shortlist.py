"""Which objects a burst goes to: those on which the features sensed so far are likeliest, wherever they were sensed."""

import math

import numpy as np

from monty_kernels.jit import simd
from monty_kernels.jit.compile import Array, array_at, inner
from monty_kernels.jit.simd import LANES
from monty_kernels.match.features import with_fit
from monty_kernels.match.hypotheses import row

SAMPLE = 8 * LANES  # Nodes that stand for a graph.
MEMORY = 0.95  # What is left of an object's promise after a percept, since the object may have been swapped.
TRIED = 0.5  # What each step of a burst costs an object's promise, so that a search that fails moves on to others.


@inner
def weigh_objects(beliefs: Array, graphs: Array, terms: Array) -> None:
    """Add to each object's promise the logarithm of the percept's mean likelihood at its nodes.

    The likelihood rises as the 16th power of 1 plus the features' fit, which is near an exponential.
    """
    for index in range(len(beliefs)):
        graph, total = graphs[index], simd.floats(0.0)
        sample = array_at(graph.sample, (graph.feature_count, SAMPLE), np.float32)
        coming = array_at(graphs[min(index + 1, len(graphs) - 1)].sample, sample.shape, np.float32)
        for first in range(0, SAMPLE if graph.node_count else 0, LANES):
            likelihood = simd.floats(1.0)
            for k in range(graph.feature_count):
                likelihood = with_fit(likelihood, row(sample, k, first), terms, k, True)
                simd.prefetch(coming, k * SAMPLE + first)
            for _ in range(4):
                likelihood *= likelihood
            total += likelihood
        is_absent = beliefs[index].forgotten or not graph.node_count
        gain = -np.inf if is_absent else math.log(simd.total(total) / SAMPLE)
        beliefs[index].promise = MEMORY * beliefs[index].promise + gain


@inner
def list_objects(beliefs: Array, wanted: int) -> None:
    """Mark the most promising."""
    for index in range(len(beliefs)):
        beliefs[index].is_listed = False
    for _ in range(min(wanted, len(beliefs))):
        best, most = 0, -np.inf
        for index in range(len(beliefs)):
            promise = beliefs[index].promise + beliefs[index].prior
            if promise > most and not beliefs[index].is_listed:
                best, most = index, promise
        beliefs[best].is_listed = True
    for index in range(len(beliefs)):
        beliefs[index].promise -= TRIED * beliefs[index].is_listed
