"""Where a value comes from: from a library, which is taken as fixed, or from the user by way of numba's decorators."""

import os
import sys
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import FunctionType
from typing import Any, NoReturn

from monty_kernels.jit.introspection import overload_count, overloaded_values, ufunc_definition

_LIBRARIES = ("numpy", "scipy", "numba", "llvmlite", "monty_sim", "monty_kernels")


def is_library(module_name: str | None) -> bool:
    """Whether a module is Python's or that of a package that we build on. The user's may bear the name of Python's."""
    package = (module_name or "").partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in _LIBRARIES
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return not file.endswith(".py") or file.startswith(os.path.dirname(os.__file__))


def is_own(module_name: str | None) -> bool:
    """Whether a module is the user's own, rather than Python's or an installed package's."""
    parts = Path(getattr(sys.modules.get(module_name or ""), "__file__", None) or "").parts
    return not ("site-packages" in parts or "dist-packages" in parts or is_library(module_name))


def library_name(value: Any) -> tuple[str, str] | None:
    """The library's module from which this function or class can be imported, and its name there."""
    name = getattr(value, "__name__", "") if callable(value) else ""
    for module in (getattr(value, "__module__", None), "numpy", "numpy.random", "random") if name else ():
        if module and is_library(module) and getattr(sys.modules.get(module), "__dict__", {}).get(name) is value:
            return module, name
    return None


@dataclass(eq=False)
class Wrapped:
    """A helper that numba does not call as it is written."""

    decorator: str  # vectorize, guvectorize or overload.
    functions: list[FunctionType]  # What was decorated. Of several overloads, the latest comes first.
    arguments: tuple[Any, ...]  # The decorator's; or the `library_name` of what is overloaded.


@dataclass(eq=False)
class Unreadable:
    """It stands for a value that compiled code must not read, such as one whose changes we could not notice."""

    reason: str
    described: Any = None  # As the digest has the value.

    def __bool__(self) -> NoReturn:
        raise TypeError(self.reason)

    _numba_type_ = property(__bool__)


def is_numba_type(value: Any) -> bool:
    return "numba" in sys.modules and isinstance(value, sys.modules["numba"].types.Type)


def overloads() -> dict[int, list[FunctionType]]:
    """What `numba.extending.overload` has decorated outside the libraries, by the id of what it overloads."""
    return _overloads(overload_count())


@lru_cache(1)
def _overloads(count: int) -> dict[int, list[FunctionType]]:
    found: dict[int, list[FunctionType]] = {}
    for value, function in overloaded_values(count):
        is_users = isinstance(function, FunctionType) and not is_library(function.__module__)
        if is_users and (is_own(function.__module__) or not library_name(value)):
            found.setdefault(id(value), []).insert(0, function)
    return found


def wrapped(value: Any, overloaded: dict[int, list[FunctionType]]) -> Wrapped | None:
    if id(value) in overloaded:
        return Wrapped("overload", overloaded[id(value)], library_name(value) or ())
    decorator = {"DUFunc": "vectorize", "GUFunc": "guvectorize"}.get(type(value).__name__)
    if decorator is None or library_name(value):
        return None
    function, signatures = ufunc_definition(value)
    layout = [value.gufunc_builder.signature] if decorator == "guvectorize" else []
    return Wrapped(decorator, [function], (*[signatures] * bool(signatures), *layout))
