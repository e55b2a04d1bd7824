"""Handles: what users' compiled functions are given. A handle is a named tuple with methods and properties.

Its fields are annotated with their numba types, as in `Annotated[int, types.int64]`. Assigning to an array's field, as
`space.evidence *= 0.9` does, writes into that array.
"""

from functools import cache, wraps
from types import FunctionType
from typing import Annotated, Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.core.registry import cpu_target
from numba.extending import (
    intrinsic,
    lower_setattr_generic,
    models,
    overload_attribute,
    overload_method,
    register_model,
)

from monty_kernels.jit.compile import Array

Integer = Annotated[int, types.int64]
Constants = Annotated[Array, types.Array(types.float64, 1, "A", readonly=True)]
Numbers = Annotated[Array, types.float64[::1]]
Streams = Annotated[Array, types.uint64[::1]]


class _HandleType(types.NamedTuple):
    """Each class of handle has a subclass of this."""


def _resolve_setattr(target: Any, name: str, value: Any, usual: Any = cpu_target.typing_context.resolve_setattr) -> Any:
    """numba would cast the value to the field's own type, which it cannot do to an array of another precision."""
    found = usual(target, name, value)
    return types.none(target, types.unliteral(value)) if found and isinstance(target, _HandleType) else found


cpu_target.typing_context.resolve_setattr = _resolve_setattr


@lower_setattr_generic(_HandleType)
def _assign(context: Any, builder: Any, signature: Any, values: Any, name: str) -> Any:
    def fill(handle: Any, given: Any) -> None:
        target = getattr(handle, name)
        source = np.broadcast_to(np.asarray(given).copy(), target.shape)
        for index in np.ndindex(target.shape):
            target[index] = source[index]

    kind = signature.args[0]
    field = dict(zip(kind.fields, kind)).get(name)
    is_writable = isinstance(field, types.Array) and field.mutable
    setter = fill if is_writable else getattr(getattr(kind.instance_class, name), "fset", None)
    if setter is None:
        raise TypingError(f"its argument's {name} is read-only")
    return context.compile_internal(builder, setter, signature, values)


@cache
def _type_class(handle: Any) -> Any:
    kind = type(handle.__name__, (_HandleType,), {})
    register_model(kind)(models.TupleModel)
    for name, member in vars(handle).items():
        if isinstance(member, property):
            overload_attribute(kind, name, strict=False)(_implemented_by(member.fget))
        elif isinstance(member, FunctionType) and member.__module__ == handle.__module__:
            overload_method(kind, name, strict=False)(_implemented_by(member))
    return kind


def _implemented_by(function: Any) -> Any:
    return wraps(function)(lambda *_, **__: function)


def type_of(handle: Any, **replaced: Any) -> Any:
    """A handle's numba type. Fields with the `replaced` names, at any depth, have those types in place of their own."""
    kinds = []
    for name, annotation in handle.__annotations__.items():
        own = annotation.__metadata__[0] if hasattr(annotation, "__metadata__") else type_of(annotation, **replaced)
        kinds.append(replaced.get(name, own))
    return _type_class(handle)(kinds, handle)


def constructor(handle: Any) -> Any:
    """For kernels: a function from the fields' values to a handle."""
    kind = type_of(handle)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = signature.args[0]
        fields = [
            context.cast(builder, builder.extract_value(values[0], i), given[i], kind[i]) for i in range(len(kind))
        ]
        context.nrt.incref(builder, kind, made := context.make_tuple(builder, kind, fields))
        return made

    return intrinsic(lambda _, *given: (kind(types.StarArgTuple.from_types(given)), generate))
