"""The GPU, by way of CuPy. Its kernels are compiled at their first use, and CuPy caches them."""

import functools
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from monty_kernels.cuda.source import OPTIONS, THREADS, program
from monty_kernels.match.state import MATCHING_RULES
from monty_sim.config.sections import FixSettings, LearnerSettings
from monty_sim.errors import InputError
from monty_sim.records import Layout, rules_dtype

LEAST_CAPABILITY = 75  # The oldest architecture that CUDA 13 compiles for.
OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation


class NoMemoryToPin(InputError, MemoryError):
    """The host cannot share any more of its memory with the GPU."""


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:200]


@functools.cache
def _kernels(cupy: Any, card: int) -> dict[str, Any]:
    """Compiled for the current card, whose number is `card`."""
    capability = int(cupy.cuda.Device(card).compute_capability)
    if capability < LEAST_CAPABILITY and cupy.cuda.runtime.runtimeGetVersion() >= 13_000:
        raise InputError(
            f"device=cuda needs a GPU of sm_{LEAST_CAPABILITY} (Turing) or later, not sm_{capability}; use device=cpu"
        )
    try:
        module = cupy.RawModule(
            code=program(rules_dtype(MATCHING_RULES, LearnerSettings, FixSettings)), options=OPTIONS
        )
        return {name: module.get_function(name) for name in THREADS}
    except (RuntimeError, cupy.cuda.compiler.CompileException) as error:
        raise InputError(f"device=cuda cannot build its kernels for sm_{capability}: {_one_line(error)}") from None


def _current_card(runtime: Any) -> int:
    try:
        driver, needed = runtime.driverGetVersion() // 1000, runtime.runtimeGetVersion() // 1000
        if 0 < driver < needed:  # It is 0 where there is no driver.
            raise InputError(
                f"device=cuda needs a driver for CUDA {needed}, and this one is for CUDA {driver}; "
                "update NVIDIA's driver, or use device=cpu"
            )
        runtime.memGetInfo()
        return runtime.getDevice()
    except RuntimeError as error:
        raise InputError(f"device=cuda found no NVIDIA GPU that it can use: {_one_line(error)}") from None


def pinned_size(size: int) -> int:
    """The bytes that an array of `size` bytes from `shared_zeros` takes: CuPy's pool rounds up to a power of two."""
    return max(512, 1 << (size - 1).bit_length())


class Copy(NamedTuple):
    """A layout on the GPU."""

    records: np.ndarray  # On the host, but with the GPU's addresses.
    uploaded: Any  # The same on the GPU.
    targets: list[Any]


_copies: weakref.WeakKeyDictionary[Layout, dict[int, Copy]] = weakref.WeakKeyDictionary()


class Device:
    """The card and the stream that are current where it is made. Any thread may then queue work on them."""

    def __init__(self) -> None:
        try:
            import cupy
            import cupyx
        except ImportError as error:
            raise InputError(f"device=cuda needs CuPy; install the cuda extra ({_one_line(error)})") from None
        self._cupy, self._pinned_zeros = cupy, cupyx.zeros_pinned
        self.card = _current_card(cupy.cuda.runtime)
        self._stream, self._kernels = cupy.cuda.get_current_stream(), _kernels(cupy, self.card)

    @contextmanager
    def current(self) -> Iterator[None]:
        """CuPy keeps a current card and stream for each thread. Within this, the calling thread's are these."""
        with self._cupy.cuda.Device(self.card), self._stream:
            yield

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        with self.current():
            return self._cupy.empty(shape, dtype)

    def shared_zeros(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """An array in the host's memory that kernels can use too."""
        try:
            with self.current():
                return self._pinned_zeros(shape, dtype)
        except self._cupy.cuda.runtime.CUDARuntimeError as error:
            if error.status != OUT_OF_MEMORY:
                raise
            raise NoMemoryToPin("the host has no more memory to pin for the GPU; lower batch_size") from None

    def upload(self, array: np.ndarray) -> Any:
        """The bytes of a C-ordered array. They have arrived when this returns, so any stream may read them."""
        with self.current():
            return self._cupy.asarray(np.frombuffer(array, np.uint8), blocking=True)

    def download(self, array: Any, out: np.ndarray | None = None) -> np.ndarray:
        with self.current():
            return array.get(out=out)

    def borrow(self, array: Any) -> Any:
        """Another library's array as one of ours, or None unless it is on this card, C-ordered and aligned.

        PyTorch does not say which stream is using a tensor, so this waits for all the card's streams.
        """
        if not hasattr(array, "__cuda_array_interface__"):
            return None
        with self.current():
            self._cupy.cuda.runtime.deviceSynchronize()
            ours = self._cupy.asarray(array)
        is_same = (self.address(ours), False) == tuple(array.__cuda_array_interface__["data"])
        return ours if is_same and ours.flags.c_contiguous and self.address(ours) % 4 == 0 else None

    def address(self, array: Any) -> int:
        return array.data.ptr

    def free_bytes(self) -> int:
        with self.current():
            return self._cupy.cuda.runtime.memGetInfo()[0] + self._cupy.get_default_memory_pool().free_bytes()

    def launch(self, kernel: str, blocks: int, job: np.ndarray) -> None:
        with self.current():
            self._kernels[kernel]((blocks,), (THREADS[kernel],), (job,))

    def event(self) -> Any:
        """Its `synchronize()` waits, without the GIL, for all that has been launched so far."""
        with self.current():
            event = self._cupy.cuda.Event(disable_timing=True)
            event.record()
        return event

    def copy_of(self, layout: Layout) -> Copy:
        """The copy is made once for each card, and lives as long as the layout."""
        copies = _copies.setdefault(layout, {})
        if self.card not in copies:
            records, targets = layout.records.copy(), []
            try:
                for (row, field), target in layout.targets.items():
                    targets.append(self.copy_of(target).uploaded if isinstance(target, Layout) else self.upload(target))
                    records[field][row] = self.address(targets[-1])
                copies.setdefault(self.card, Copy(records, self.upload(records), targets))
            except MemoryError:
                raise InputError("the meshes and the model do not fit in the GPU's free memory") from None
        return copies[self.card]


def check_device(name: str) -> str:
    """Refuse a device that is unknown or cannot be used."""
    if name not in ("cpu", "cuda"):
        raise InputError(f"device must be cpu or cuda, not {name!r}")
    if name == "cuda":
        Device()
    return name
