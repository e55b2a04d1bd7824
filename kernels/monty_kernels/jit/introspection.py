"""What numba knows of functions that users have decorated. Loading a config reads this, so it imports no numba."""

import sys
from collections.abc import Iterator
from typing import Any


def _registry() -> Any:
    return getattr(sys.modules.get("numba.core.typing.templates"), "builtin_registry", None)


def overload_count() -> int:
    """It grows whenever something is overloaded."""
    return len(_registry().globals) if _registry() else 0


def overloaded_values(count: int) -> Iterator[tuple[Any, Any]]:
    """Among the first `count`: each value that `numba.extending.overload` was given, and the function it decorated."""
    for value, kind in _registry().globals[:count] if count else ():
        for template in getattr(kind, "templates", ()):
            yield value, getattr(template, "_overload_func", None)


def overloaded_attributes() -> list[tuple[str, Any]]:
    """The name of each overloaded method and attribute, and the function that overloads it."""
    return [(each._attr, each._overload_func) for each in _registry().attributes if hasattr(each, "_attr")]


def ufunc_definition(ufunc: Any) -> tuple[Any, list[str]]:
    """The function that `vectorize` or `guvectorize` decorated, and the signatures that it was given."""
    compiled = [each.signature for each in ufunc._dispatcher.overloads.values()] if ufunc._frozen else []
    return ufunc._dispatcher.py_func, [f"{each.return_type!r}({', '.join(map(repr, each.args))})" for each in compiled]
