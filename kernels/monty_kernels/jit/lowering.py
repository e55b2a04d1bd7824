"""Shorter LLVM IR from numba, since all later work grows with its length. This leans on private parts of numba.

What is left out here, LLVM would have optimised away. Other code changes only where it calls an inner function.
"""

from collections import defaultdict
from typing import Any

from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, ir
from numba.core.analysis import compute_cfg_from_blocks, compute_use_defs, must_use_alloca
from numba.core.callconv import RETCODE_NONE, RETCODE_OK, CPUCallConv, Status
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.runtime.context import NRTContext
from numba.core.typed_passes import NativeLowering
from numba.np.arrayobj import load_item, store_item

_INFALLIBLE: set[str] = set()  # The functions that raise no exception.
_SUCCESS = Status._make([cgutils.false_bit] * len(Status._fields))._replace(code=RETCODE_OK, is_ok=cgutils.true_bit)
_status, _propagate = CPUCallConv._get_return_status, CPUCallConv.return_status_propagate


def _status_of(calls: Any, builder: Any, code: Any, exception: Any) -> Any:
    """After each call, numba works out whether to pass an exception on."""
    is_safe = isinstance(code, llvm.CallInstr) and code.callee.name in _INFALLIBLE
    return _SUCCESS if is_safe else _status(calls, builder, code, exception)


def _pass_on(calls: Any, builder: Any, status: Any) -> None:
    if status is not _SUCCESS:
        _propagate(calls, builder, status)


CPUCallConv._get_return_status, CPUCallConv.return_status_propagate = _status_of, _pass_on


class QuickCounts(NRTContext):
    """To count a value's references, numba takes all of it apart, down to every stride of every array."""

    def get_meminfos(self, builder: Any, kind: Any, value: Any) -> list[Any]:
        manager = self._context.data_model_manager
        found = [(kind, manager[kind].get_nrt_meminfo(builder, value))] if manager[kind].has_nrt_meminfo() else []
        for member, get in manager[kind].traverse(builder):
            found += self.get_meminfos(builder, member, get(value)) if manager[member].contains_nrt_meminfo() else []
        return found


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

    def lower_normal_function(self, description: Any) -> None:
        super().lower_normal_function(description)
        ends = [block.terminator for block in self.function.blocks]
        codes = {id(end.return_value) for end in ends if isinstance(end, llvm.Ret)}
        if codes <= {id(RETCODE_OK), id(RETCODE_NONE)} and not isinstance(description.restype, types.Optional):
            _INFALLIBLE.add(self.function.name)

    def _element(self, array: Any, index: Any) -> Any:
        """The address of one element, or None for any other indexing. numba would first copy the array to the stack."""
        kind, given, builder = self.typeof(array.name), self.typeof(index.name), self.builder
        kinds = tuple(given) if isinstance(given, types.BaseTuple) else (given,)
        are_integers = all(isinstance(each, types.Integer) for each in kinds)
        if not (isinstance(kind, types.Array) and len(kinds) == kind.ndim and are_integers):
            return None
        whole, value, model = self.loadvar(array.name), self.loadvar(index.name), self.context.data_model_manager[kind]
        indices = cgutils.unpack_tuple(builder, value, kind.ndim) if isinstance(given, types.BaseTuple) else [value]
        indices = [self.context.cast(builder, *each, types.intp) for each in zip(indices, kinds)]
        shape = cgutils.unpack_tuple(builder, model.get(builder, whole, "shape"))
        strides = kind.layout == "A" and cgutils.unpack_tuple(builder, model.get(builder, whole, "strides"))
        place = model.get(builder, whole, "data"), shape, strides, kind.layout, indices
        return cgutils.get_item_pointer2(self.context, builder, *place, True, self.context.enable_boundscheck)

    def lower_getitem(self, wanted: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        if (address := self._element(array, index)) is None:
            return super().lower_getitem(wanted, expression, array, index, signature)
        item = load_item(self.context, self.builder, self.typeof(array.name), address)
        return self.context.cast(self.builder, item, signature.return_type, wanted)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        kind, given = self.typeof(array.name), self.typeof(value.name)
        if not isinstance(given, types.Number | types.Boolean) or (address := self._element(array, index)) is None:
            return super().lower_setitem(array, index, value, signature)
        item = self.context.cast(self.builder, self.loadvar(value.name), given, kind.dtype)
        return store_item(self.context, self.builder, kind, item, address)

    def lower_expr(self, wanted: Any, expression: Any) -> Any:
        """An array in a record is a constant, but for its address."""
        owner = expression.op == "getattr" and self.typeof(expression.value.name)
        field = isinstance(owner, types.Record) and owner.typeof(expression.attr)
        if not isinstance(wanted, types.NestedArray) or field != wanted:
            return super().lower_expr(wanted, expression)
        fields = [None, None, wanted.nitems, wanted.size, None, wanted.shape, wanted.strides]
        offset, element = owner.offset(expression.attr), self.context.get_data_type(wanted.dtype)
        data = cgutils.get_record_member(self.builder, self.loadvar(expression.value.name), offset, element)
        model = self.context.data_model_manager[wanted]
        return model.set(self.builder, model.get_value_type()(fields), data, "data")


@register_pass(mutates_CFG=True, analysis_only=False)
class QuickLowering(NativeLowering):
    _name, lowering_class = "quick_lowering", _QuickLower
