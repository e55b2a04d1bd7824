"""A stand-in for the GPU: the CUDA source compiled by g++.

Launches wait until the host asks for their results, so that a missing wait shows. A block has one thread, unless
`threads` is set. Its threads then take turns, each running ahead to its next barrier, so that a missing barrier shows.
"""

import ctypes
import subprocess
import threading
from pathlib import Path

import numpy as np

from monty_kernels.cuda.source import THREADS, program

LAUNCHER = '\nextern "C" void launch_{0}(int* shape, void* job) {{ launch({0}, shape, job); }}'
OPTIONS = "-std=c++17 -O2 -march=native -ffp-contract=off -fno-strict-aliasing -U_FORTIFY_SOURCE -shared -fPIC"


class Event:
    def __init__(self, device):
        self._device, self._launched = device, device.launched

    def synchronize(self):
        self._device.catch_up(self._launched)


class Device:
    shared_zeros = staticmethod(np.zeros)

    def __init__(self, folder):
        source = Path(__file__).with_suffix(".h").read_text() + program() + "".join(map(LAUNCHER.format, THREADS))
        command = ["g++", *OPTIONS.split(), "-Wl,-Bsymbolic", "-o", folder / "a.so", "-xc++", "-"]
        subprocess.run(command, input=source.encode(), check=True)
        self._library, self._queue, self._lock = ctypes.CDLL(folder / "a.so"), [], threading.Lock()
        self.threads = 0  # 1 for as many as on a GPU, taken in order, and -1 for the reverse order.
        self.launched = self.most_queued = 0

    def empty(self, shape, dtype):
        return np.full(shape, 77, dtype)

    def upload(self, array):
        return np.frombuffer(array, np.uint8).copy()

    def download(self, array, out=None):
        self.catch_up(self.launched)
        out = np.empty(array.shape, array.dtype) if out is None else out
        out[:] = array
        return out

    def borrow(self, array):
        """PyTorch's tensors on the CPU stand for those on a GPU."""
        return array.numpy() if hasattr(array, "numpy") and array.is_contiguous() else None

    def address(self, array):
        return array.ctypes.data

    def free_bytes(self):
        return 10**9

    def launch(self, kernel, blocks, job):
        assert blocks > 0
        shape = np.array([blocks, THREADS[kernel] if self.threads else 1, self.threads < 0], np.int32)
        with self._lock:
            self._queue.append((kernel, shape, job.copy()))
            self.launched, self.most_queued = self.launched + 1, max(self.most_queued, len(self._queue))

    def event(self):
        return Event(self)

    def catch_up(self, launched):
        with self._lock:  # Shared memory is static here.
            while self.launched - len(self._queue) < launched:
                kernel, shape, job = self._queue.pop(0)
                getattr(self._library, f"launch_{kernel}")(shape.ctypes, job.ctypes)
