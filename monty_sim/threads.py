"""Running a kernel on several threads.

Kernels release the GIL, so plain threads do. Unlike numba's own pools they may be used from several
threads at once, and after a fork. Their number follows NUMBA_NUM_THREADS and `numba.set_num_threads`.
"""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import numba
import numpy as np

from monty_kernels.render.scene import Canvas, make_canvas

_local = threading.local()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="monty-sim")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@contextmanager
def alone() -> Iterator[None]:
    """Keep the calling thread's work on that thread, where something else already fills the cores."""
    _local.is_alone = True
    try:
        yield
    finally:
        _local.is_alone = False


def thread_count() -> int:
    if getattr(_local, "is_alone", False):
        return 1
    try:
        numba.threading_layer()
    except ValueError:  # Nobody has called set_num_threads, and asking would start numba's own pool.
        return int(numba.config.NUMBA_NUM_THREADS)
    return int(numba.get_num_threads())


def spread(work: Callable[[np.ndarray], object], episodes: np.ndarray, least: int, most: int, limit: int = 0) -> None:
    """Call `work` on shares of `episodes`, of `least` to `most` each, on all threads or up to a `limit` of them."""
    threads = min(thread_count(), len(episodes) // least, limit or len(episodes)) if len(episodes) > least else 1
    waiting, start = deque[np.ndarray](), 0
    while start < len(episodes):  # Shares shrink, so that threads finish together; calls stay short for Ctrl-C.
        size = most if threads == 1 else min(max((len(episodes) - start) // (2 * threads), least), most)
        waiting.append(episodes[start : start + size])
        start += size

    def take_shares() -> None:
        while True:
            try:
                share = waiting.popleft()
            except IndexError:
                return
            work(share)

    if threads > 1:
        work(episodes[:0])  # Compile here, where Ctrl-C can interrupt.
    helpers = [_pool().submit(take_shares) for _ in range(threads - 1)]
    try:
        take_shares()
    finally:
        waiting.clear()
        started = [helper for helper in helpers if not helper.cancel()]
        if started:
            wait(started)
    for helper in started:
        helper.result()


def canvas(height: int, width: int) -> Canvas:
    """The calling thread's canvas, large enough for this image."""
    held = getattr(_local, "size", (0, 0))
    if height > held[0] or width > held[1]:
        size = max(height, held[0]), max(width, held[1])
        _local.canvas, _local.size = make_canvas(*size), size
    return _local.canvas
