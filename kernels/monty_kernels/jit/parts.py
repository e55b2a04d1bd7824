"""Parts of the loop, which are compiled on their own, only for the runs that use them, and called by address.

Compiling a kernel notes the types that it passes to a part. `prepare` later compiles the part for those types, and
fills in its address.
"""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from monty_kernels.jit.compile import Array, cached, entry_point
from monty_kernels.jit.entries import NOTED_TYPES, name_of
from monty_kernels.jit.linking import OuterFunction

POINT, BOOLEAN, INTEGER = types.UniTuple(types.float64, 3), types.boolean, types.int64

Condition = Callable[[Any], Any]


class Callee:
    def __init__(self, function: Any, returns: Any) -> None:
        self.name, self.returns = name_of(function), returns
        self._compiled = cached(OuterFunction(function.py_func, function.targetoptions))
        self.address = np.zeros(1, np.int64)
        binding.add_symbol(self.name, self.address.ctypes.data)

    def prepare(self) -> None:
        if not self.address[0]:
            self._compiled.compile(NOTED_TYPES[self.name])
            if (returns := types.unliteral(self._compiled.nopython_signatures[0].return_type)) != self.returns:
                raise TypeError(f"{self.name} returns {returns}, not {self.returns}")
            self.address[0] = entry_point(self._compiled)

    def generate(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds, calls = tuple(signature.args[-1]), context.call_conv
        if NOTED_TYPES.setdefault(self.name, kinds) != kinds:
            raise TypeError(f"{self.name} is called by address, so all its calls must have the same types")
        place = builder.module.globals.get(self.name) or cgutils.add_global_variable(
            builder.module, cgutils.intp_t, self.name
        )
        address = builder.load(place)
        with builder.if_then(cgutils.is_null(builder, address), likely=False):
            calls.return_user_exc(builder, RuntimeError, (f"{self.name} was not prepared",))
        function = builder.inttoptr(address, calls.get_function_type(self.returns, kinds).as_pointer())
        arguments = cgutils.unpack_tuple(builder, values[-1])
        status, result = calls.call_function(builder, function, self.returns, kinds, arguments)
        with builder.if_then(status.is_error, likely=False):
            calls.return_status_propagate(builder, status)
        return result


class Role:
    """One place in the step, and the parts that can fill it, each with a condition on a run's settings.

    A record of rules has bits, in its `field`, for the chosen parts. `run(bits, *arguments)` calls those in order.
    In a role that `takes_first`, each returns whether it has done the work, so that the later ones are left out.
    """

    def __init__(self, field: str, parts: Mapping[Any, Condition], takes_first: bool = False) -> None:
        self.field, self.parts, self._takes_first = field, parts, takes_first
        self._callees = [Callee(part, types.boolean if takes_first else types.none) for part in parts]
        self.run = intrinsic(
            lambda _, bits, *given: (types.none(types.int64, types.StarArgTuple.from_types(given)), self._generate)
        )

    def choose(self, settings: Any) -> int:
        return sum(1 << bit for bit, is_wanted in enumerate(self.parts.values()) if is_wanted(settings))

    def reads(self) -> set[str]:
        """The names in the code of its parts, and of all that they call. The settings that they read are among them."""
        functions, names = [part.py_func for part in self.parts], set[str]()
        for function in functions:  # It grows as it is read.
            names.update(own := function.__code__.co_names)
            reached = [function.__globals__.get(name) for name in own]
            reached += [vars(each).get(name) for each in reached if isinstance(each, ModuleType) for name in own]
            functions += {each.py_func for each in reached if hasattr(each, "py_func")}.difference(functions)
        return names

    def chosen(self, rules: Array) -> list[Callee]:
        return [callee for bit, callee in enumerate(self._callees) if (rules[self.field] >> bit & 1).any()]

    def _generate(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = values[0]
        waiting = cgutils.alloca_once_value(builder, bits)
        for bit, callee in enumerate(self._callees):
            with builder.if_then(
                cgutils.is_not_null(builder, builder.and_(builder.load(waiting), bits.type(1 << bit)))
            ):
                is_done = callee.generate(context, builder, signature, values)
                if self._takes_first:
                    builder.store(builder.select(is_done, bits.type(0), bits), waiting)
        return context.get_dummy_value()


_HELPERS: dict[Callee, Condition] = {}


def deferred(is_needed: Condition, returns: Any = types.none) -> Callable[[Any], Any]:
    """For a helper that the loop calls like any other inner function. `is_needed` takes a run's `Rules`."""

    def defer(function: Any) -> Any:
        _HELPERS[callee := Callee(function, returns)] = is_needed
        call = intrinsic(lambda _, *given: (returns(types.StarArgTuple.from_types(given)), callee.generate))
        call.prepare = callee.prepare  # For a kernel other than the loop.
        return call

    return defer


def needed_helpers(rules: Any) -> list[Callee]:
    return [callee for callee, is_needed in _HELPERS.items() if is_needed(rules)]
