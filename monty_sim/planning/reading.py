"""Reading many objects' files on several threads."""

import threading
from collections.abc import Iterable

import numpy as np

from monty_sim import threads
from monty_sim.objects.folders.units import FileObject
from monty_sim.objects.world_object import Scale, WorldObject

MOST_READERS = 3  # Much of the reading holds the GIL, so more threads would only take memory.


def read_together(things: Iterable[WorldObject], scale: Scale) -> None:
    """Load those that come from files, up to one whose size will stop the run."""
    files, is_refused = [thing for thing in things if isinstance(thing, FileObject)], threading.Event()

    def read(share: np.ndarray) -> None:
        if not is_refused.is_set() and any(files[index].read_ahead(scale) for index in share):
            is_refused.set()

    threads.spread(read, np.arange(len(files)), least=1, most=1, limit=MOST_READERS)
