"""Indexing arrays without first copying them to the stack, as numba does. This leans on private parts of it."""

from functools import reduce
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.lowering import Lower
from numba.np.arrayobj import load_item, store_item

INDEX = cgutils.intp_t
NITEMS, DATA, SHAPE, STRIDES = 2, 4, 5, 6  # Among an array's fields.


def with_fields(builder: Any, whole: Any, fields: dict[Any, Any]) -> Any:
    """A struct with these fields replaced."""
    for place, value in fields.items():
        whole = builder.insert_value(whole, value, place)
    return whole


def _wrapped(builder: Any, index: Any, length: Any) -> Any:
    if isinstance(known := getattr(index, "constant", None), int):
        return index if known >= 0 else builder.add(index, length)
    return builder.select(builder.icmp_signed("<", index, INDEX(0)), builder.add(index, length), index)


def _clamped(builder: Any, index: Any, least: Any, most: Any) -> Any:
    index = builder.select(builder.icmp_signed(">", index, most), most, index)
    return builder.select(builder.icmp_signed("<", index, least), least, index)


class IndexingLower(Lower):
    """For indices that are integers, or slices with no step."""

    def _select(self, array: Any, index: Any) -> tuple[Any, dict[int, Any]] | None:
        """The address of the first element, and the length of each axis that is left. None for any other indexing."""
        kind, given, context, builder = self.typeof(array.name), self.typeof(index.name), self.context, self.builder
        kinds = tuple(given) if isinstance(given, types.BaseTuple) else (given,)
        is_slice = [isinstance(each, types.SliceType) and not each.has_step for each in kinds]
        are_plain = all(sliced or isinstance(each, types.Integer) for each, sliced in zip(kinds, is_slice))
        if not (isinstance(kind, types.Array) and kind.ndim and are_plain):
            return None
        whole, value = self.loadvar(array.name), self.loadvar(index.name)
        indices = cgutils.unpack_tuple(builder, value, len(kinds)) if isinstance(given, types.BaseTuple) else [value]
        shape = [builder.extract_value(whole, (SHAPE, axis)) for axis in range(kind.ndim)]
        left, firsts = dict(enumerate(shape)), []
        for axis, (each, length) in enumerate(zip(indices, shape)):
            if is_slice[axis]:
                start, stop = (_wrapped(builder, builder.extract_value(each, k), length) for k in range(2))
                firsts.append(_clamped(builder, start, INDEX(0), length))
                left[axis] = builder.sub(_clamped(builder, stop, firsts[-1], length), firsts[-1])
            else:
                firsts.append(_wrapped(builder, context.cast(builder, each, kinds[axis], types.intp), left.pop(axis)))
                if context.enable_boundscheck:
                    cgutils.do_boundscheck(context, builder, firsts[-1], length, axis)
        data = builder.extract_value(whole, DATA)
        if kind.layout != "C":
            offsets = (builder.mul(first, builder.extract_value(whole, (STRIDES, k))) for k, first in enumerate(firsts))
            return cgutils.pointer_add(builder, data, reduce(builder.add, offsets)), left
        offsets = (reduce(builder.mul, shape[axis + 1 :], first) for axis, first in enumerate(firsts))
        return builder.gep(data, [reduce(builder.add, offsets)]), left

    def lower_getitem(self, wanted: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        kind, result, builder = self.typeof(array.name), signature.return_type, self.builder
        if (selected := self._select(array, index)) is None:
            return super().lower_getitem(wanted, expression, array, index, signature)
        address, left = selected
        if not left:
            return self.context.cast(builder, load_item(self.context, builder, kind, address), result, wanted)
        view = whole = self.loadvar(array.name)
        fields: dict[Any, Any] = {NITEMS: reduce(builder.mul, left.values()), DATA: address}
        fields |= {(SHAPE, k): length for k, length in enumerate(left.values())}
        if len(left) < kind.ndim:
            view = self.context.get_constant_undef(result)
            fields |= {k: builder.extract_value(whole, k) for k in range(SHAPE) if k not in fields}
            fields |= {(STRIDES, k): builder.extract_value(whole, (STRIDES, axis)) for k, axis in enumerate(left)}
        self.incref(result, view := with_fields(builder, view, fields))
        return self.context.cast(builder, view, result, wanted)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        """A record is copied as memory. numba loads all its bytes, which LLVM then stores one by one."""
        kind, given = self.typeof(array.name), self.typeof(value.name)
        is_scalar = isinstance(given, types.Number | types.Boolean | types.Record)
        address, left = (is_scalar and self._select(array, index)) or (None, True)
        if left or (isinstance(given, types.Record) and given != kind.dtype):
            return super().lower_setitem(array, index, value, signature)
        if isinstance(given, types.Record):
            return cgutils.raw_memmove(self.builder, address, self.loadvar(value.name), INDEX(1), given.size)
        item = self.context.cast(self.builder, self.loadvar(value.name), given, kind.dtype)
        return store_item(self.context, self.builder, kind, item, address)

    def lower_expr(self, wanted: Any, expression: Any) -> Any:
        """An array in a record is a constant, but for its address."""
        owner = expression.op == "getattr" and self.typeof(expression.value.name)
        if isinstance(owner, types.Array) and expression.attr == "shape":
            return self.builder.extract_value(self.loadvar(expression.value.name), SHAPE)
        field = isinstance(owner, types.Record) and owner.typeof(expression.attr)
        if not isinstance(wanted, types.NestedArray) or field != wanted:
            return super().lower_expr(wanted, expression)
        fields = [None, None, wanted.nitems, wanted.size, None, wanted.shape, wanted.strides]
        offset, element = owner.offset(expression.attr), self.context.get_data_type(wanted.dtype)
        data = cgutils.get_record_member(self.builder, self.loadvar(expression.value.name), offset, element)
        return self.builder.insert_value(self.context.get_value_type(wanted)(fields), data, DATA)
