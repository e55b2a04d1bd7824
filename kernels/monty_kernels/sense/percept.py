"""What a sensor module reports."""

import numpy as np

from monty_kernels.compile import Array, Record, inner, record
from monty_kernels.sense.surface import BACKGROUND, centre_pixel, on_surface, surface_span

PERCEPT = record(on_object="?")


@inner
def extract(depth: Array, sensor: Record, percept: Record) -> None:
    span = surface_span(depth, sensor, np.float64(BACKGROUND))
    percept.on_object = on_surface(depth[centre_pixel(sensor)], span)
