"""The checks that numba leaves out even with `boundscheck`, for users' functions."""

import itertools
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils, config
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import lower_builtin
from numba.np import arrayobj, npyimpl


def _checking_flat(lower: Callable[..., Any]) -> Callable[..., Any]:
    """numba's bounds checks leave out `array.flat[index]`, where it does not count from the end either."""

    def checked(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flat, index, *rest = values
        if context.enable_boundscheck:
            size = context.get_function(len, types.intp(signature.args[0]))(builder, [flat])
            index = context.cast(builder, index, signature.args[1], types.intp)
            index = arrayobj.fix_integer_index(context, builder, signature.args[1], index, size)
            cgutils.do_boundscheck(context, builder, index, size)
        return lower(context, builder, signature, (flat, index, *rest))

    return checked


_FLAT = (types.NumpyFlatType, types.Integer)
lower_builtin(operator.getitem, *_FLAT)(_checking_flat(arrayobj.iternext_numpy_getitem))
lower_builtin(operator.setitem, *_FLAT, types.Any)(_checking_flat(arrayobj.iternext_numpy_getitem_any))


def _checking_output(
    lower: Any, context: Any, builder: Any, signature: Any, values: Any, ufunc: Any, kernel: Any
) -> Any:
    """numba takes it on trust that the operands of `a += b`, or of a ufunc with an output, fit that output."""
    shapes: list[Any] = [
        cgutils.unpack_tuple(builder, context.make_array(kind)(context, builder, value).shape, kind.ndim)[::-1]
        if isinstance(kind, types.Array)
        else []
        for kind, value in zip(signature.args, values, strict=True)
    ]
    for output, shape in itertools.product(shapes[ufunc.nin :], shapes):
        for room, size in zip(output, shape, strict=False):
            misfits = builder.and_(builder.icmp_signed("!=", size, room), builder.icmp_signed("!=", size, size.type(1)))
            with cgutils.if_unlikely(builder, misfits):
                context.call_conv.return_user_exc(builder, ValueError, ("operands could not be broadcast together",))
    return lower(context, builder, signature, values, ufunc, kernel)


@contextmanager
def checking_bounds() -> Iterator[None]:
    """Also in numba's own versions of NumPy's functions, and whatever NUMBA_BOUNDSCHECK says.

    No other thread compiles meanwhile, so no other code is affected.
    """
    settings: Any = config
    with global_compiler_lock:
        settings.reload_config()
        usual = settings.BOUNDSCHECK, npyimpl.numpy_ufunc_kernel
        settings.BOUNDSCHECK, npyimpl.numpy_ufunc_kernel = 1, partial(_checking_output, usual[1])
        try:
            yield
        finally:
            settings.BOUNDSCHECK, npyimpl.numpy_ufunc_kernel = usual


def raising(ufunc: Any) -> Any:
    """numba drops what a ufunc raises, and goes on with an undefined value."""

    class Kernel(ufunc._lower_me.kernel):
        def generate(self, *values: Any) -> Any:
            inner, outer = self.inner_sig, self.outer_sig
            arguments = list(map(self.cast, values, outer.args, inner.args))
            self.context.add_linking_libs([self.cres.library])
            result = self.context.call_internal(self.builder, self.cres.fndesc, inner, arguments)
            return self.cast(result, inner.return_type, outer.return_type)

    ufunc._lower_me.kernel = Kernel
    return ufunc
