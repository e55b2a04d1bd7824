"""Parts of the loop that only some runs use, and that are compiled only for those.

The loop calls such a part through an address. Compiling the loop notes the types that it passes, and `prepare` later
compiles the part for those types and fills in the address.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from monty_kernels.jit.compile import cached
from monty_kernels.jit.entries import NOTED_TYPES
from monty_kernels.jit.linking import OuterFunction

POINT = types.UniTuple(types.float64, 3)
FLOATS = types.float32[::1]


class _Deferred:
    def __init__(self, part: Any, is_needed: Callable[[Any], Any], returned: Any) -> None:
        self.name, self.is_needed, self.returned = f"{part.__module__}.{part.__name__}", is_needed, returned
        self._compiled, self.address = cached(OuterFunction(part.py_func, part.targetoptions)), np.zeros(1, np.int64)
        binding.add_symbol(self.name, self.address.ctypes.data)

    def compile(self) -> None:
        self._compiled.compile(NOTED_TYPES[self.name])
        result = self._compiled.overloads[NOTED_TYPES[self.name]]
        if result.signature.return_type != self.returned:
            raise TypeError(f"{self.name} returns {result.signature.return_type}, not {self.returned}")
        self.address[0] = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

    def generate(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds, calls = tuple(signature.args[0]), context.call_conv
        if NOTED_TYPES.setdefault(self.name, kinds) != kinds:
            raise TypeError(f"{self.name} is deferred, so all its calls must have the same types")
        place = builder.module.globals.get(self.name) or cgutils.add_global_variable(
            builder.module, cgutils.intp_t, self.name
        )
        address = builder.load(place)
        with builder.if_then(cgutils.is_null(builder, address), likely=False):
            calls.return_user_exc(builder, RuntimeError, (f"{self.name} was not prepared",))
        function = builder.inttoptr(address, calls.get_function_type(self.returned, kinds).as_pointer())
        arguments = cgutils.unpack_tuple(builder, values[0])
        status, returned = calls.call_function(builder, function, self.returned, kinds, arguments)
        with builder.if_then(status.is_error, likely=False):
            calls.return_status_propagate(builder, status)
        return returned


_PARTS: list[_Deferred] = []


def deferred(is_needed: Callable[[Any], Any], returned: Any = types.none) -> Callable[[Any], Any]:
    """For an inner function of the loop. `is_needed` takes a run's `Rules`, and `returned` is the function's type."""

    def defer(part: Any) -> Any:
        _PARTS.append(own := _Deferred(part, is_needed, returned))
        return intrinsic(lambda _, *given: (returned(types.StarArgTuple.from_types(given)), own.generate))

    return defer


def prepare(rules: Any) -> None:
    """Once the loop has been compiled or loaded: do the same for the parts that these rules need."""
    for part in _PARTS:
        if not part.address[0] and part.is_needed(rules):
            part.compile()
