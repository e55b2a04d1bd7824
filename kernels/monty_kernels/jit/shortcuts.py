"""Less work for numba's front end, which takes two thirds of the time to compile. This leans on private parts of it.

None of it changes what a kernel computes, or what any other code is compiled to.
"""

from functools import cache
from typing import Any

from numba import types
from numba.core import ir, itanium_mangler, transforms
from numba.core.compiler import Flags
from numba.core.datamodel import default_manager, models
from numba.core.errors import TypingError
from numba.core.postproc import PostProcessor, VariableLifetime
from numba.core.targetconfig import ConfigStack
from numba.core.types.functions import BaseFunction

from monty_kernels.jit.lowering import QuickCounts


class QuickFlags(Flags):
    """numba hashes and compares a function's flags for each operator that it types, by reading each as a property."""

    __slots__ = ()

    def values(self) -> dict[str, Any]:
        return _DEFAULT_FLAGS | self._values

    def __hash__(self) -> int:
        return _HASH_OF_FLAGS


_DEFAULT_FLAGS, _HASH_OF_FLAGS = Flags().values(), hash(Flags())


def take_shortcuts(state: Any) -> None:
    """In the compilation of one function."""
    state.flags, state.targetctx.nrt = QuickFlags(state.flags), QuickCounts(state.targetctx, state.flags.nrt)


class _BundleModel(models.TupleModel):
    """A bundle is passed and returned whole. numba would take it apart likewise at each call."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    get_return_type = get_argument_type
    from_argument = as_return = from_return = as_argument


def _model_of(manager: Any, kind: Any) -> Any:
    is_ours = kind.instance_class.__module__.startswith("monty_kernels")
    return (_BundleModel if is_ours else models.TupleModel)(manager, kind)


default_manager.register(types.NamedTuple, _model_of)

_resolve, _resolved = BaseFunction.get_call_type, dict[Any, Any]()


def _resolve_once(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
    """numba tries every template of an operator each time that it meets one, and several times over."""
    flags = ConfigStack.top_or_none()
    if keywords or not isinstance(flags, QuickFlags) or getattr(function.typing_key, "__module__", "") != "_operator":
        return _resolve(function, context, arguments, keywords)
    if (key := (function, tuple(arguments), flags)) not in _resolved:
        try:
            signature = _resolve(function, context, arguments, keywords)
            _resolved[key] = signature, function.get_impl_key(signature)
        except TypingError as error:
            _resolved[key] = None, str(error)
    signature, found = _resolved[key]
    if signature is None:
        raise TypingError(found)
    function._impl_keys[signature.args] = found
    return signature


BaseFunction.get_call_type = _resolve_once  # type: ignore[method-assign, assignment]


def _variables_in(statement: Any, parts: Any) -> list[Any]:
    """numba's own makes a call for every field of a statement, and asks dozens of times about each statement."""
    found = []
    for part in parts.values() if isinstance(parts, dict) else parts:
        if isinstance(part, ir.Var):
            found.append(part)
        elif isinstance(part, (ir.Inst, list, tuple, dict)):
            found += part.list_vars() if isinstance(part, ir.Inst) else _variables_in(statement, part)
    return found


_post_process = PostProcessor.run


def _find_lifetimes_lazily(processor: Any, emit_dels: bool = False, extend_lifetimes: bool = False) -> None:
    """numba finds each variable's lifetime six times over. Kernels need that only once, and only to free arrays."""
    flags, function = ConfigStack.top_or_none(), processor.func_ir
    if not isinstance(flags, QuickFlags) or function.is_generator or (emit_dels and flags.nrt):
        return _post_process(processor, emit_dels, extend_lifetimes)
    function.blocks = transforms.canonicalize_cfg(function.blocks)
    function.variable_lifetime, function.generator_info = VariableLifetime(function.blocks), None


PostProcessor.run = _find_lifetimes_lazily
itanium_mangler._escape_string = cache(itanium_mangler._escape_string)
ir.Inst._rec_list_vars = _variables_in
types.Record.__repr__ = cache(types.Record.__repr__)  # It goes into messages that numba seldom shows.
