"""Calling users' compiled functions by address, so that a new one does not recompile the loop.

Each returns a status. Whatever goes wrong in one is noted in a *fault*, which is three integers:
the function's address (0 while all is well), the status, and what it raised.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from monty_kernels.jit.compile import Array, inner, kernel

FAULT = ("i8", 3)
FINE, RAISED, NOT_FINITE, WRONG_WIDTH, NOT_WHOLE, NOT_A_POSE, NOT_A_GOAL, TOO_MANY = range(8)
LARGEST = 2.0**24  # No result may be larger. Up to here, float32 holds every whole number.


@intrinsic
def _call(typing: Any, function: Any, arguments: Any) -> Any:
    """The status, and the address of numba's account of the exception if there was one."""
    result, kinds = types.UniTuple(types.int64, 2), tuple(arguments)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        convention, i64 = context.call_conv, ir.IntType(64)
        pointer = builder.inttoptr(values[0], convention.get_function_type(types.int64, kinds).as_pointer())
        given = cgutils.unpack_tuple(builder, values[1])
        outcome, status = convention.call_function(builder, pointer, types.int64, kinds, given)
        exception = builder.select(outcome.is_user_exc, builder.ptrtoint(outcome.excinfoptr, i64), i64(0))
        return context.make_tuple(builder, result, [builder.select(outcome.is_error, i64(RAISED), status), exception])

    return result(types.int64, arguments), generate


@inner
def note_fault(fault: Array, function: int, status: int, exception: int) -> None:
    """Only an episode's first fault is kept."""
    if status != FINE and not fault[0]:
        fault[0], fault[1], fault[2] = function, status, exception


@inner
def call(function: int, arguments: tuple, fault: Array) -> bool:
    """`function` must take just these types. Return whether all is well. After a fault, nothing more is called."""
    if not fault[0]:
        status, exception = _call(function, arguments)
        note_fault(fault, function, status, exception)
    return not fault[0]


@intrinsic
def keep_alive(typing: Any, arrays: Any) -> Any:
    """numba frees an array after its last use, even while one of its records is still in use."""
    return types.void(arrays), lambda context, *_: context.get_dummy_value()


@intrinsic
def _propagate(typing: Any, exception: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        convention = context.call_conv
        kind = convention._get_excinfo_argument(builder.function).type.pointee
        with builder.if_then(cgutils.is_not_null(builder, values[0])):
            outcome = convention._get_return_status(builder, ir.IntType(32)(1), builder.inttoptr(values[0], kind))
            convention.return_status_propagate(builder, outcome)

    return types.void(types.int64), generate


@kernel
def raise_again(exception: int) -> None:
    """Raise in Python what a user's function raised. This frees the exception, so it may be done only once."""
    _propagate(exception)
