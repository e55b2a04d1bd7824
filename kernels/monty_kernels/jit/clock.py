"""A clock that kernels can read."""

import sys
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic


@intrinsic
def nanoseconds(typing: Any) -> Any:
    """`time.perf_counter_ns()`. The systems' C libraries share no fine clock, but Python exports its own on each."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        def call(name: str, result: Any, *args: Any) -> Any:
            signature = ir.FunctionType(result, [arg.type for arg in args])
            return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)

        if sys.version_info < (3, 13):  # Neither function needs the GIL.
            return call("_PyTime_GetPerfCounter", ir.IntType(64))
        time = cgutils.alloca_once(builder, ir.IntType(64))
        call("PyTime_PerfCounterRaw", ir.IntType(32), time)
        return builder.load(time)

    return types.int64(), generate
