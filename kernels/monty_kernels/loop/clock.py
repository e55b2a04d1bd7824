"""A clock that kernels can read."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic


@intrinsic
def nanoseconds(typing: Any) -> Any:
    """The time, by C11's timespec_get."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        i32, i64 = ir.IntType(32), ir.IntType(64)
        time = cgutils.alloca_once(builder, ir.LiteralStructType([i64, i64]), zfill=True)
        signature = ir.FunctionType(i32, [time.type, i32])
        builder.call(cgutils.get_or_insert_function(builder.module, signature, "timespec_get"), [time, i32(1)])
        seconds, rest = (builder.extract_value(builder.load(time), field) for field in range(2))
        return builder.add(builder.mul(seconds, i64(10**9)), rest)

    return types.int64(), generate
