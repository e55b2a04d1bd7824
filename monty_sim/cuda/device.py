"""The GPU, by way of CuPy. Its kernels are compiled at their first use, and CuPy caches them."""

import functools
import weakref
from typing import Any, NamedTuple

import numpy as np

from monty_kernels.cuda.source import OPTIONS, THREADS, program
from monty_sim.errors import InputError
from monty_sim.records import Layout


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:200]


class Device:
    """Work is queued on the default stream of the first GPU that CUDA_VISIBLE_DEVICES shows."""

    def __init__(self) -> None:
        try:
            import cupy
            import cupyx
        except ImportError as error:
            raise InputError(f"device=cuda needs CuPy; install the cuda extra ({_one_line(error)})") from None
        try:
            cupy.cuda.runtime.memGetInfo()
        except RuntimeError as error:
            raise InputError(f"device=cuda found no NVIDIA GPU that it can use: {_one_line(error)}") from None
        self._cupy, self._pinned_zeros = cupy, cupyx.zeros_pinned
        module = cupy.RawModule(code=program(), options=OPTIONS)
        self._kernels = {name: module.get_function(name) for name in THREADS}

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return self._cupy.empty(shape, dtype)

    def shared_zeros(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """An array in the host's memory that kernels can use too."""
        return self._pinned_zeros(shape, dtype)

    def upload(self, array: np.ndarray) -> Any:
        """The bytes of a C-ordered array."""
        return self._cupy.asarray(np.frombuffer(array, np.uint8))

    def download(self, array: Any, out: np.ndarray | None = None) -> np.ndarray:
        return array.get(out=out)

    def borrow(self, array: Any) -> Any:
        """Another library's array as one of ours, or None unless it is on this GPU, C-ordered and aligned."""
        if not hasattr(array, "__cuda_array_interface__"):
            return None
        ours = self._cupy.asarray(array)
        is_same = (self.address(ours), False) == tuple(array.__cuda_array_interface__["data"])
        return ours if is_same and ours.flags.c_contiguous and self.address(ours) % 4 == 0 else None

    def address(self, array: Any) -> int:
        return array.data.ptr

    def free_bytes(self) -> int:
        return self._cupy.cuda.runtime.memGetInfo()[0] + self._cupy.get_default_memory_pool().free_bytes()

    def launch(self, kernel: str, blocks: int, job: np.ndarray) -> None:
        self._kernels[kernel]((blocks,), (THREADS[kernel],), (job,))

    def event(self) -> Any:
        """Its `synchronize()` waits, without the GIL, for all that has been launched so far."""
        event = self._cupy.cuda.Event(disable_timing=True)
        event.record()
        return event


@functools.cache
def gpu() -> Device:
    return Device()


def check_device(name: str) -> str:
    """Refuse a device that is unknown or cannot be used."""
    if name not in ("cpu", "cuda"):
        raise InputError(f"device must be cpu or cuda, not {name!r}")
    if name == "cuda":
        gpu()
    return name


class Copy(NamedTuple):
    """A layout on the GPU."""

    records: np.ndarray  # On the host, but with the GPU's addresses.
    uploaded: Any  # The same on the GPU.
    targets: list[Any]


_copies: weakref.WeakKeyDictionary[Layout, Copy] = weakref.WeakKeyDictionary()


def on_device(layout: Layout) -> Copy:
    """The copy is made once, and lives as long as the layout."""
    if layout not in _copies:
        device, records, targets = gpu(), layout.records.copy(), []
        try:
            for (row, field), target in layout.targets.items():
                targets.append(on_device(target).uploaded if isinstance(target, Layout) else device.upload(target))
                records[field][row] = device.address(targets[-1])
            _copies.setdefault(layout, Copy(records, device.upload(records), targets))
        except MemoryError:
            raise InputError("the meshes and the model do not fit in the GPU's free memory") from None
    return _copies[layout]
