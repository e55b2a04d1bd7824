"""Calling users' compiled functions by address, so that a new one does not recompile the loop.

Each takes three integers and returns a status. Whatever goes wrong in one is noted in a *fault*, which is three
integers too: the function's address (0 while all is well), the status, and what it raised.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from monty_kernels.jit.compile import Array, inner, kernel

FAULT = ("i8", 3)
FINE, RAISED, NOT_FINITE, WRONG_WIDTH, NOT_WHOLE = range(5)
LARGEST = 2.0**24  # No result may be larger. Up to here, float32 holds every whole number.
ARGUMENTS = (types.int64,) * 3


@intrinsic
def _call(typing: Any, function: Any, a: Any, b: Any, c: Any) -> Any:
    """The status, and the address of numba's account of the exception if there was one."""
    result = types.UniTuple(types.int64, 2)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        convention, i64 = context.call_conv, ir.IntType(64)
        pointer = builder.inttoptr(values[0], convention.get_function_type(types.int64, ARGUMENTS).as_pointer())
        outcome, status = convention.call_function(builder, pointer, types.int64, ARGUMENTS, values[1:])
        exception = builder.select(outcome.is_user_exc, builder.ptrtoint(outcome.excinfoptr, i64), i64(0))
        return context.make_tuple(builder, result, [builder.select(outcome.is_error, i64(RAISED), status), exception])

    return result(types.int64, *ARGUMENTS), generate


@inner
def note_fault(fault: Array, function: int, status: int, exception: int) -> None:
    """Only an episode's first fault is kept."""
    if status != FINE and not fault[0]:
        fault[0], fault[1], fault[2] = function, status, exception


@inner
def call(function: int, arguments: tuple[int, int, int], fault: Array) -> bool:
    """Return whether all is still well. After a fault, nothing more is called."""
    if not fault[0]:
        status, exception = _call(function, arguments[0], arguments[1], arguments[2])
        note_fault(fault, function, status, exception)
    return not fault[0]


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
