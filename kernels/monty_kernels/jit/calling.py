"""Calls to inner functions, in a few instructions each. This leans on private parts of numba.

For each call, numba takes the arrays and tuples apart, clears two places on the stack, and works out whether to pass an
exception on.
"""

from typing import Any

from llvmlite import ir as llvm
from numba import types
from numba.core import base, cgutils
from numba.core.callconv import RETCODE_NONE, RETCODE_OK, CPUCallConv

_MAY_RAISE: dict[str, bool] = {}  # For each function that has been noted, by its name in LLVM.
_usual_call, _usual_packer = base.user_function, CPUCallConv._get_arg_packer


class WholeArguments(tuple):
    """The types of a function's arguments, if each is passed as the one value that it is."""


class _WholePacker:
    def __init__(self, context: Any, kinds: WholeArguments) -> None:
        self.argument_types = [context.get_value_type(kind) for kind in kinds]

    def as_arguments(self, builder: Any, values: Any) -> list[Any]:
        """numba packs `*arguments` as a struct, even where their type is an array."""
        return [
            value if value.type == kind else cgutils.pack_array(builder, cgutils.unpack_tuple(builder, value))
            for value, kind in zip(values, self.argument_types)
        ]

    from_arguments = as_arguments

    def assign_names(self, arguments: Any, names: Any) -> None:
        pass


def _packer_of(calls: Any, kinds: Any) -> Any:
    return _WholePacker(calls.context, kinds) if isinstance(kinds, WholeArguments) else _usual_packer(calls, kinds)


def note_function(function: Any, description: Any) -> None:
    """Once it has been lowered. One that may return None in place of a value is left to numba."""
    codes = {id(block.terminator.return_value) for block in function.blocks if isinstance(block.terminator, llvm.Ret)}
    if not isinstance(description.restype, types.Optional):
        _MAY_RAISE[function.name] = not codes <= {id(RETCODE_OK), id(RETCODE_NONE)}


def _caller_of(description: Any, libraries: Any) -> Any:
    """The callee leaves any exception where its caller would. Within a user's `try`, numba's own call is made."""
    usual = _usual_call(description, libraries)

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if getattr(builder, "_in_try_block", False):
            return usual(context, builder, signature, values)
        calls, name = context.call_conv, description.mangled_name
        callee = builder.module.globals.get(name) or context.declare_function(builder.module, description)
        with builder.goto_entry_block():
            result = builder.alloca(callee.args[0].type.pointee)
        arguments = calls._get_arg_packer(description.argtypes).as_arguments(builder, values)
        code = builder.call(callee, [result, calls._get_excinfo_argument(builder.function), *arguments])
        if _MAY_RAISE[name]:
            has_failed = builder.and_(*(builder.icmp_signed("!=", code, each) for each in (RETCODE_OK, RETCODE_NONE)))
            with cgutils.if_unlikely(builder, has_failed):
                builder.ret(code)
        if description.restype == types.none:
            return context.get_dummy_value()
        return context.get_returned_value(builder, description.restype, builder.load(result))

    vars(call).update(vars(usual))
    return call if description.mangled_name in _MAY_RAISE else usual


base.user_function, CPUCallConv._get_arg_packer = _caller_of, _packer_of
