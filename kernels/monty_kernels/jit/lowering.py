"""Shorter LLVM IR from numba, since all later work grows with its length. This leans on private parts of numba.

What is left out here, LLVM would have optimised away. Other code changes only where it reads a stored boolean.
"""

import operator
from collections import defaultdict
from typing import Any

from numba import types
from numba.core import ir
from numba.core.analysis import compute_cfg_from_blocks, compute_use_defs, must_use_alloca
from numba.core.compiler_machinery import register_pass
from numba.core.datamodel.models import BooleanModel
from numba.core.ir_utils import get_definition, guard
from numba.core.runtime.context import NRTContext
from numba.core.typed_passes import NativeLowering

from monty_kernels.jit.calling import WholeArguments, note_function
from monty_kernels.jit.indexing import INDEX, SHAPE, IndexingLower, with_fields

_VALUE, _STEP, _LEFT = 0, 2, 3  # Among the fields of a range's iterator. The first and the last are addresses.

BooleanModel.from_data = lambda _, builder, byte: builder.icmp_unsigned("!=", byte, byte.type(0))  # It would branch.


class QuickCounts(NRTContext):
    """To count a value's references, numba takes all of it apart, down to every stride of every array."""

    def get_meminfos(self, builder: Any, kind: Any, value: Any) -> list[Any]:
        manager = self._context.data_model_manager
        found = [(kind, manager[kind].get_nrt_meminfo(builder, value))] if manager[kind].has_nrt_meminfo() else []
        for member, get in manager[kind].traverse(builder):
            found += self.get_meminfos(builder, member, get(value)) if manager[member].contains_nrt_meminfo() else []
        return found


class _QuickLower(IndexingLower):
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
        if self.library.is_inner and not any(isinstance(kind, types.Omitted) for kind in description.argtypes):
            description.argtypes = WholeArguments(description.argtypes)
        super().lower_normal_function(description)
        note_function(self.function, description)

    def _known(self, variable: Any) -> int | None:
        """Its value, if it is a constant integer."""
        kind = self.typeof(variable.name)
        return kind.literal_value if isinstance(kind, types.IntegerLiteral) else None

    def lower_binop(self, wanted: Any, expression: Any, operation: Any) -> Any:
        """Dividing by a constant power of two needs no branches."""
        divisor = self._known(expression.rhs) if operation in (operator.floordiv, operator.mod) else None
        if not divisor or divisor & (divisor - 1) or self.fndesc.calltypes[expression].return_type != types.intp:
            return super().lower_binop(wanted, expression, operation)
        value, builder = self._cast_var(expression.lhs, types.intp), self.builder
        if operation is operator.mod:
            return self.context.cast(builder, builder.and_(value, INDEX(divisor - 1)), types.intp, wanted)
        return self.context.cast(builder, builder.ashr(value, INDEX(divisor.bit_length() - 1)), types.intp, wanted)

    def lower_call(self, wanted: Any, expression: Any) -> Any:
        function, given = getattr(self.typeof(expression.func.name), "typing_key", None), expression.args
        if function is len and given and isinstance(self.typeof(given[0].name), types.Array):
            length = self.builder.extract_value(self.loadvar(given[0].name), (SHAPE, 0))
            return self.context.cast(self.builder, length, types.intp, wanted)
        if function is range and not expression.vararg and wanted == types.range_state64_type:
            bounds = [self._cast_var(each, types.int64) for each in given]
            fields = dict(enumerate(bounds, len(bounds) == 1))
            return with_fields(self.builder, self.context.get_value_type(wanted)([0, 0, 1]), fields)
        return super().lower_call(wanted, expression)

    def _step_of(self, variable: Any) -> int | None:
        """That of a range, if it is a constant."""
        made = guard(get_definition, self.func_ir, variable)
        function = getattr(made, "op", None) == "call" and getattr(self.typeof(made.func.name), "typing_key", None)
        if function is not range or made.vararg:
            return None
        return self._known(made.args[2]) if len(made.args) == 3 else 1

    def _iterator(self, variable: Any, step: int) -> Any:
        """Over a range. It counts down the turns that are left, which need not begin at 0 for an empty one."""
        builder, whole = self.builder, self.loadvar(variable.name)
        start, stop = builder.extract_value(whole, 0), builder.extract_value(whole, 1)
        turns = builder.sub(stop, start)
        if step != 1:
            turns = builder.sdiv(builder.add(turns, INDEX(step - 1 if step > 0 else step + 1)), INDEX(step))
        with builder.goto_entry_block():
            places = {_VALUE: builder.alloca(INDEX), _LEFT: builder.alloca(INDEX)}
        builder.store(start, places[_VALUE])
        builder.store(turns, places[_LEFT])
        return with_fields(builder, self.context.get_value_type(types.range_iter64_type)([None, 0, step, None]), places)

    def _next(self, variable: Any, wanted: Any) -> Any:
        """A range's next value, and whether there is one."""
        builder, iterator = self.builder, self.loadvar(variable.name)
        at_value, step, at_left = (builder.extract_value(iterator, field) for field in (_VALUE, _STEP, _LEFT))
        value, left = builder.load(at_value), builder.load(at_left)
        builder.store(builder.add(value, step), at_value)
        builder.store(builder.sub(left, INDEX(1), flags=["nsw"]), at_left)
        pair = {0: value, 1: builder.icmp_signed(">", left, INDEX(0))}
        return with_fields(builder, self.context.get_constant_undef(wanted), pair)

    def lower_expr(self, wanted: Any, expression: Any) -> Any:
        operation = expression.op
        if operation in ("pair_first", "pair_second"):
            half = self.builder.extract_value(self.loadvar(expression.value.name), int(operation == "pair_second"))
            self.incref(wanted, half)
            return half
        if operation == "getiter" and wanted == types.range_iter64_type and (step := self._step_of(expression.value)):
            return self._iterator(expression.value, step)
        if operation == "iternext" and self.typeof(expression.value.name) == types.range_iter64_type:
            return self._next(expression.value, wanted)
        return super().lower_expr(wanted, expression)


@register_pass(mutates_CFG=True, analysis_only=False)
class QuickLowering(NativeLowering):
    _name, lowering_class = "quick_lowering", _QuickLower
