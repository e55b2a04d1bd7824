"""How a stored config names a function that was given in Python: by a file beside it that holds its source."""

import ast
import inspect
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from monty_sim.functions.contents import digest, helper, members, values_in
from monty_sim.functions.marks import mark_of
from monty_sim.storage import write_text

SAVED = "saved-functions"
SAVED_PATH = re.compile(rf"(?:.*[/\\])?{SAVED}[/\\](?P<label>\w+-[0-9a-f]{{10}})\.py:(?P<name>\w+)")


def _name(function: FunctionType) -> str:
    return function.__name__ if function.__name__.isidentifier() else "function"


def function_path(value: Any) -> Any:
    """What a stored config holds. A saved function has the same path in every folder, until it is edited."""
    if isinstance(value, FunctionType):
        return f"{SAVED}/{_name(value)}-{digest(value)[:10]}.py:{_name(value)}"
    saved = SAVED_PATH.fullmatch(value) if isinstance(value, str) else None
    return f"{SAVED}/{saved['label']}.py:{saved['name']}" if saved else value


def _expression(value: Any) -> str:
    """Python that gives the value. Raises LookupError where there is none."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        items = re.sub(r"\b(nan|inf)\b", r"numpy.\1", repr(value.tolist()))
        return f"numpy.array({items}, {value.dtype.name!r})[()]"
    if isinstance(value, float):
        return repr(value) if np.isfinite(value) else f"float('{value}')"
    if type(value) is tuple:
        return f"({''.join(f'{_expression(each)}, ' for each in value)})"
    if value is None or isinstance(value, int | complex | str):
        return repr(value)
    if isinstance(value, ModuleType):
        return f"importlib.import_module({value.__name__!r})"
    name = getattr(value, "__name__", "")
    for module in (getattr(value, "__module__", None), "numpy"):
        if module != "__main__" and getattr(sys.modules.get(module or ""), name, None) is value:
            return f"importlib.import_module({module!r}).{name}"
    raise LookupError(value)


def _definition(function: FunctionType) -> str:
    """Its source, without decorators, annotations or defaults."""
    tree, line = ast.parse("".join(inspect.findsource(function)[0])), function.__code__.co_firstlineno
    nodes = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == function.__code__.co_name
        and [*getattr(node, "decorator_list", ()), node][0].lineno == line
    ]
    if len(nodes) != 1:
        raise LookupError(function)
    arguments = ", ".join(inspect.signature(function).parameters)
    body = nodes[0].body if isinstance(nodes[0], ast.FunctionDef) else [ast.Return(nodes[0].body)]
    definition: Any = ast.parse(f"def {_name(function)}({arguments}): pass").body[0]
    definition.body = body
    return ast.unparse(definition)


class _Script:
    """A module that defines a function and all that it reads."""

    def __init__(self) -> None:
        self.lines, self._values = ["import importlib\nimport types\n\nimport numpy\n"], dict[str, Any]()

    def bind(self, name: str, value: Any, caller: FunctionType) -> None:
        if name in self._values:
            if self._values[name] is not value:
                raise LookupError(name)
            return
        self._values[name] = value
        if function := helper(value, caller):
            self.define(function)
            self.lines += [f"{name} = {_name(function)}"] * (name != _name(function))
        elif inner := members(value, caller):
            for key, member in inner.items():
                self.bind(key, member, caller)
            self.lines += [f"{name} = types.ModuleType({name!r})", *(f"{name}.{key} = {key}" for key in inner)]
        else:
            self.lines.append(f"{name} = {_expression(value)}")

    def define(self, function: FunctionType) -> None:
        for name, value in values_in(function).items():
            if not isinstance(value, list | dict | set):  # numba reads none, so an attribute only shares its name.
                self.bind(name, value, function)
        self.lines.append(f"\n\n{_definition(function)}\n\n")
        if function.__defaults__:
            self.lines.append(f"{_name(function)}.__defaults__ = {_expression(function.__defaults__)}")


def source_of(function: FunctionType) -> str:
    name, mark, script = _name(function), mark_of(function), _Script()
    try:
        script.define(function)
    except (LookupError, OSError, SyntaxError):
        if function.__module__ != "__main__" and getattr(inspect.getmodule(function), name, None) is function:
            return f"from {function.__module__} import {name}\n"
        return f"raise ImportError('the source of {name} could not be saved; define it in a file or a notebook')\n"
    if mark and mark.feature:
        row = {"width": mark.feature.width, **vars(mark.feature)}
        script.lines.append(f"{name} = importlib.import_module('monty_sim').feature({name}, **{row})")
    return "\n".join(script.lines).rstrip() + "\n"


def save_functions(values: Iterable[Any], folder: Path) -> None:
    """Write the files that `function_path` names."""
    for value in values:
        path = folder / function_path(value).rpartition(":")[0]
        if isinstance(value, FunctionType):
            write_text(path, source_of(value))
        elif SAVED_PATH.fullmatch(value):
            write_text(path, Path(value.rpartition(":")[0]).read_text(encoding="utf-8"))


def with_saved_in(folder: Path, value: Any) -> Any:
    """Plain data, with the paths of saved functions leading into the folder."""
    if isinstance(value, dict):
        return {key: with_saved_in(folder, item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_saved_in(folder, item) for item in value]
    is_saved = isinstance(value, str) and SAVED_PATH.fullmatch(value)
    return str(folder.resolve() / function_path(value)) if is_saved else value
