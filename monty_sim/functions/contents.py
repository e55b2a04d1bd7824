"""What a user's function consists of: its code, and the values and helpers that the code names."""

import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from monty_sim.functions.marks import mark_of, plain_function


def is_own(module_name: str | None) -> bool:
    """Whether a module is the user's own, rather than Python's or an installed package's."""
    module, package = sys.modules.get(module_name or ""), (module_name or "").partition(".")[0]
    parts = Path(getattr(module, "__file__", None) or "").parts
    is_installed = "site-packages" in parts or "dist-packages" in parts or package in ("monty_sim", "monty_kernels")
    return not is_installed and package not in sys.stdlib_module_names


def helper(value: Any, caller: FunctionType) -> FunctionType | None:
    """The value, if it is a function that is compiled along with its caller."""
    function = plain_function(value)
    return function if function and (function.__module__ == caller.__module__ or is_own(function.__module__)) else None


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def names_in(function: FunctionType) -> list[str]:
    """The globals and attributes that its code mentions."""
    return sorted({name for code in _codes(function.__code__) for name in code.co_names})


def values_in(function: FunctionType) -> dict[str, Any]:
    """The globals and enclosing variables that it may read, as they are now."""
    values = {name: function.__globals__[name] for name in names_in(function) if name in function.__globals__}
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return values | {name: cell.cell_contents for name, cell in cells}


def members(module: Any, function: FunctionType) -> dict[str, Any]:
    """What the function may read of a module of the user's own."""
    if not (isinstance(module, ModuleType) and is_own(module.__name__)):
        return {}
    return {name: vars(module)[name] for name in names_in(function) if name in vars(module)}


def with_helpers(function: FunctionType) -> list[FunctionType]:
    found = [function]
    for caller in found:  # It grows as it is read.
        for value in values_in(caller).values():
            for each in (value, *members(value, caller).values()):
                if (callee := helper(each, caller)) and callee not in found:
                    found.append(callee)
    return found


def _described(value: Any) -> Any:
    """The same in every process, for whatever numba can take as a constant."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_argcount, _described(value.co_consts)
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, tuple | frozenset):
        parts = [repr(_described(each)) for each in value]
        return getattr(value, "_fields", None), parts if isinstance(value, tuple) else sorted(parts)
    if isinstance(value, ModuleType) or callable(value):
        return getattr(value, "__name__", type(value).__name__)
    return repr(value) if isinstance(value, int | float | complex | str | bytes | np.generic) else type(value).__name__


def digest(function: FunctionType) -> str:
    """It changes with the code, with its helpers' code, with any value that they read, and with the mark."""
    parts: list[Any] = [mark_of(function)]
    for each in with_helpers(function):
        parts += [_described((each.__code__, each.__defaults__, tuple((each.__kwdefaults__ or {}).items())))]
        for name, value in values_in(each).items():
            parts += [name, _described(value), _described(tuple(members(value, each).items()))]
    return hashlib.sha256(repr(parts).encode()).hexdigest()
