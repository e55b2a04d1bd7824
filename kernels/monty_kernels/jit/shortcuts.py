"""Less work for numba's front end, which takes two thirds of the time to compile. This leans on private parts of it.

None of it changes what a kernel computes, or how any other code is compiled.
"""

from collections import defaultdict
from typing import Any

from numba import types
from numba.core import ir
from numba.core.analysis import compute_cfg_from_blocks, compute_use_defs, must_use_alloca
from numba.core.compiler import Flags
from numba.core.compiler_machinery import register_pass
from numba.core.datamodel import default_manager, models
from numba.core.errors import TypingError
from numba.core.lowering import Lower
from numba.core.runtime.context import NRTContext
from numba.core.targetconfig import ConfigStack
from numba.core.typed_passes import NativeLowering
from numba.core.types.functions import BaseFunction


class QuickFlags(Flags):
    """numba hashes and compares a function's flags for each operator that it types, by reading each as a property."""

    __slots__ = ()

    def values(self) -> dict[str, Any]:
        return _DEFAULT_FLAGS | self._values

    def __hash__(self) -> int:
        return _HASH_OF_FLAGS


_DEFAULT_FLAGS, _HASH_OF_FLAGS = Flags().values(), hash(Flags())


class QuickCounts(NRTContext):
    """To count a value's references, numba takes all of it apart, down to every stride of every array."""

    def get_meminfos(self, builder: Any, kind: Any, value: Any) -> list[Any]:
        manager = self._context.data_model_manager
        found = [(kind, manager[kind].get_nrt_meminfo(builder, value))] if manager[kind].has_nrt_meminfo() else []
        for member, get in manager[kind].traverse(builder):
            found += self.get_meminfos(builder, member, get(value)) if manager[member].contains_nrt_meminfo() else []
        return found


def take_shortcuts(state: Any) -> None:
    """In the compilation of one function."""
    state.flags, state.targetctx.nrt = QuickFlags(state.flags), QuickCounts(state.targetctx, state.flags.nrt)


class _QuickLower(Lower):
    def _find_singly_assigned_variable(self) -> None:
        """Such a variable needs no place on the stack. numba leaves out those that a later block reads."""
        super()._find_singly_assigned_variable()
        if self.context.enable_nrt:
            return
        blocks, dominators = self.blocks, compute_cfg_from_blocks(self.blocks).dominators()
        homes = defaultdict[str, list[int]](list)
        for label, block in blocks.items():
            for statement in block.find_insts(ir.Assign):
                homes[statement.target.name].append(label)
        found = {name for name, labels in homes.items() if len(labels) == 1} - must_use_alloca(blocks)
        for label, names in compute_use_defs(blocks).usemap.items():
            found -= {
                name for name in names & found if homes[name][0] >= label or homes[name][0] not in dominators[label]
            }
        self._singly_assigned_vars |= found

    def delvar(self, name: str) -> None:
        """Without reference counts, there is nothing to give up."""
        if self.context.enable_nrt:
            super().delvar(name)


@register_pass(mutates_CFG=True, analysis_only=False)
class QuickLowering(NativeLowering):
    _name, lowering_class = "quick_lowering", _QuickLower


class _BundleModel(models.TupleModel):
    """A bundle is passed whole. numba would take it apart likewise at each call."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    def from_argument(self, builder: Any, value: Any) -> Any:
        return value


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
