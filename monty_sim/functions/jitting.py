"""Handing a snapshot to numba, helper by helper, and refusing what cannot be checked or repeated."""

import importlib
import math
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from monty_kernels.jit.bounds import raising
from monty_kernels.jit.introspection import overloaded_attributes
from monty_kernels.maths.exponential import exp
from monty_sim.functions.contents import Contents
from monty_sim.functions.origins import Unreadable, Wrapped, is_own, library_name
from monty_sim.functions.snapshot import Copier, Members, snapshot

OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": False, "_nrt": True, "no_cfunc_wrapper": True}
_CHECKED: dict[str, Any] = OPTIONS | {"boundscheck": True, "forceinline": True, "no_cpython_wrapper": True}

_UNCHECKED = "can reach outside an array unchecked"
_REFUSED = {  # By a part of the name under which a library has it.
    "random": "would make results depend on the batch; use its argument's random(), or sensing.feature_noise",
    "as_strided": f"{_UNCHECKED}; use sliding_window_view",
    "objmode": "runs Python, which may read values that change unnoticed",
    **dict.fromkeys(("carray", "farray", "unsafe"), _UNCHECKED),
}


def _admitted(value: Any, path: str) -> Any:
    """What compiled code gets for the value that a library has under this name."""
    for part in _REFUSED.keys() & path.split("."):
        return Unreadable(f"{path} {_REFUSED[part]}")
    if isinstance(value, ModuleType):
        return _Guarded(value.__name__)
    return exp if value is math.exp or value is np.exp else value


class _Guarded(Members):
    def __getattr__(self, name: str) -> Any:
        setattr(self, name, value := _admitted(super().__getattr__(name), f"{self.__name__}.{name}"))
        return value


class _Jitter(Copier):
    module_class = _Guarded

    def finished(self, copy: FunctionType) -> Any:
        copy.__module__ = __name__  # numba links a recursive call only in a module that has been imported.
        return numba.njit(**_CHECKED)(copy)

    def wrapped(self, helper: Wrapped) -> Any:
        if helper.decorator != "overload":
            decorate = getattr(numba, helper.decorator)(*helper.arguments, boundscheck=True)
            return raising(decorate(self(helper.functions[0]).py_func))

        def stub(*_: Any, **__: Any) -> None: ...

        for function in helper.functions:
            overload(stub, _CHECKED, strict=False)(self._choosing(function))
        if helper.arguments:  # The library's own version serves where the user's does not.
            usual = getattr(importlib.import_module(helper.arguments[0]), helper.arguments[1])
            overload(stub, _CHECKED, strict=False)(lambda *_: lambda *values: usual(*values))
        return stub

    def _choosing(self, function: FunctionType) -> Callable[..., Any]:
        """An overload runs in Python, and returns what is to be compiled."""

        def choose(*kinds: Any, **named: Any) -> Any:
            chosen = function(*kinds, **named)
            if isinstance(chosen, tuple):
                return chosen[0], self.function(chosen[1]).py_func
            return chosen and self.function(chosen).py_func

        return choose

    def constant(self, value: Any) -> Any:
        return _admitted(
            value, value.__name__ if isinstance(value, ModuleType) else ".".join(library_name(value) or ())
        )


def jitted(function: FunctionType) -> Any:
    """Call this, and compile what it returns, while `checking_bounds`."""
    contents = Contents(copy := snapshot(function))
    for name, overloading in overloaded_attributes():
        if name in contents.attributes and is_own(overloading.__module__):
            raise TypeError(f"numba would miss a change to your overload of .{name}; make it a function")
    return _Jitter(contents).function(copy)
