"""Compiler options, in one place, and the few low-level tools that kernels share.

- `@kernel` is called from Python. It releases the GIL and is cached on disk.
- `@inner` is called from kernels. It cannot allocate, which frees it from reference counting.
- `@summing` is `@inner` that may reorder floating-point sums, so that they vectorise.
- `@allocating` is `@inner` for the few helpers that make arrays or return them, even within a tuple.
- `@bundling` is for a helper that returns a tuple with records, which numba cannot do. It is copied into its caller.

Kernels trust their input. Per-episode state lives in records (structured arrays), which numba passes as
one pointer and Python reads as batched arrays.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic
from numpy.typing import NDArray

from monty_kernels.jit.cache import kernel_folder
from monty_kernels.jit.entries import Entries, name_of
from monty_kernels.jit.indexing import DATA
from monty_kernels.jit.linking import InnerFunction, OuterFunction

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any  # One element of a structured array.
Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True, "_nrt": True}
_INNER = _OPTIONS | {"no_cpython_wrapper": True, "_nrt": False}


CACHED: dict[str, OuterFunction] = {}  # By name.


def cached(compiled: OuterFunction) -> Any:
    CACHED[name_of(compiled.py_func)] = compiled
    if (folder := kernel_folder()) is not None:
        compiled._cache = Entries(compiled.py_func, folder)
    return compiled


def is_uncompiled(compiled: Any) -> bool:
    """Whether a kernel is neither in this process nor in the cache, though it could be kept there."""
    return not compiled.overloads and isinstance(compiled._cache, Entries) and not compiled._cache.has_any()


def kernel(function: Function) -> Function:
    return cached(OuterFunction(function, _OPTIONS))


def inner(function: Function) -> Function:
    return InnerFunction(function, _INNER)


def inlined(function: Function) -> Function:
    """`@inner` for the body of a hot loop, where a call would spill the vector registers."""
    return InnerFunction(function, _INNER | {"forceinline": True})


def summing(function: Function) -> Function:
    return InnerFunction(function, _INNER | {"fastmath": {"reassoc", "contract", "nsz"}})


def allocating(function: Function) -> Function:
    return InnerFunction(function, _INNER | {"_nrt": True})


def bundling(function: Function) -> Function:
    return InnerFunction(function, _INNER | {"_nrt": True, "inline": "always"})


def entry_point(compiled: Any) -> int:
    """The address of a function that has been compiled for one signature, for other compiled code to call."""
    (result,) = compiled.overloads.values()
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def record(**fields: Any) -> np.dtype:
    """A structured dtype from `name=type` or `name=(type, shape)`."""
    return np.dtype(list(fields.items()), align=True)


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


@allocating
def aligned_empty(length: int, dtype: Any) -> Array:
    """For kernels: room for 4-byte elements that starts on a cache line."""
    raw = np.empty(length + 16, dtype)
    start = (64 - np.int64(raw.ctypes.data) % 64) % 64 // 4
    return raw[start : start + length]


@intrinsic
def address_of(typing: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.ptrtoint(builder.extract_value(values[0], DATA), cgutils.intp_t)

    return types.int64(array), generate


@intrinsic
def borrowed(typing: Any, arrays: Any) -> Any:
    """A kernel's arguments, in tuples to any depth, without their reference counts, which all threads would fight over.

    Python keeps them alive for the length of the call.
    """

    def strip(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            parts = zip(kind, cgutils.unpack_tuple(builder, value, len(kind)))
            return context.make_tuple(builder, kind, [strip(context, builder, *part) for part in parts])
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = cgutils.get_null_value(array.meminfo.type)
        return array._getvalue()

    return arrays(arrays), lambda context, builder, _, values: strip(context, builder, arrays, values[0])


@intrinsic
def read_only(typing: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return impl_ret_borrowed(context, builder, array, values[0])

    return array.copy(readonly=True)(array), generate


@intrinsic
def array_at(typing: Any, address: Any, shape: Any, dtype: Any) -> Any:
    """The C-ordered array at an address. Meshes and graphs are shared this way, and never copied.

    Whoever stores an address in a record keeps the array alive.
    """
    shape = types.UniTuple(types.intp, len(shape)) if isinstance(shape, types.BaseTuple) else types.intp
    kind = types.Array(dtype.dtype, getattr(shape, "count", 1), "C")

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        sizes = [values[1]] if shape == types.intp else cgutils.unpack_tuple(builder, values[1])
        itemsize = context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(kind.dtype)))
        strides = [itemsize]
        for size in reversed(sizes[1:]):
            strides.insert(0, builder.mul(strides[0], size))
        data = builder.inttoptr(values[0], array.data.type)
        context.populate_array(array, data=data, shape=sizes, strides=strides, itemsize=itemsize, meminfo=None)
        return array._getvalue()

    return kind(address, shape, dtype), generate
