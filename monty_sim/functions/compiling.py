"""Compiling a small loop around a user's function, for kernels to call by its address."""

import linecache
import re
import threading
from collections import namedtuple
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from monty_kernels.jit import callbacks
from monty_kernels.jit.bounds import checking_bounds
from monty_kernels.jit.compile import array_at, entry_point, inlined, read_only
from monty_kernels.jit.handles import type_of
from monty_kernels.loop.users_decisions import GoalView, ModuleView, Verdict
from monty_kernels.loop.users_policy import AgentView, FocusView
from monty_kernels.loop.users_update import SPARE, HypothesisSpace
from monty_kernels.match.pairs import IS_PAIR, PAIR_ROWS, RESULT, TERMS, Pair, pair_at
from monty_kernels.sense.custom import IMAGES, PATCH, check_values
from monty_kernels.sense.percept import PERCEPT
from monty_sim.errors import InputError
from monty_sim.features import Feature
from monty_sim.functions.contents import Contents, names_in
from monty_sim.functions.jitting import OPTIONS, jitted
from monty_sim.functions.marks import ATTENTION, FEATURE, GOAL, POLICY, SCORE, TRANSFORM, UPDATE, VERDICT

Verdict.__module__ = "monty_sim"  # Saved functions import it from there.

HANDLES = {UPDATE: HypothesisSpace, VERDICT: ModuleView, GOAL: GoalView, POLICY: AgentView, ATTENTION: FocusView}
_DECISIONS = {VERDICT: (numba.typeof(Verdict.MATCH), "an ms.Verdict"), ATTENTION: (types.boolean, "True or False")}
_ADDRESSES = (types.int64,) * 3  # What the loop round a feature, a transform or a score takes.


class Compiled(NamedTuple):
    address: int
    title: str  # Such as "the feature contrast".
    place: str  # Its file and line.
    loop: Any  # Keeps the code alive.


class FunctionFault(InputError):
    """A user's function raised, or returned what cannot be used."""


_by_content: dict[tuple[Any, ...], Compiled] = {}
_by_address: dict[int, Compiled] = {}
_lock = threading.Lock()


def _attributes(kind: Any) -> list[str]:
    """Those of a record's or a named tuple's numba type that are meant for users."""
    names = dict.fromkeys([*kind.fields, *vars(getattr(kind, "instance_class", object))])
    return [name for name in names if name.strip("_") == name]


def _refusal(title: str, function: FunctionType, error: Exception, argument: Any) -> InputError:
    """numba's account runs to pages. Its first lines have the reason."""
    text, code = re.sub(r"\x1b\[[\d;]*m", "", str(error)), function.__code__
    lines = [line.strip() for line in text.splitlines() if line.strip() and "mode pipeline" not in line] or [""]
    reason = " ".join(lines[: 2 if lines[0].endswith(":") else 1]).replace(">>> ", "") or type(error).__name__
    pattern = (
        r"(?:Unknown attribute|Cannot resolve setattr: .*\.) ?'?(\w+)'?(?: of type (\w+))?|Field '(\w+)' was not found"
    )
    if found := re.match(pattern, reason):
        inner = next((type_of(each) for each in HANDLES.values() if each.__name__ == found[2]), None)
        if inner or found[2] in (None, "Pair", "Patch", "Record"):
            fields = IMAGES if found[2] == "Patch" else _attributes(inner or argument)
            reason = f"its argument has no {found[1] or found[3]!r}, but has {', '.join(fields)}"
    files = {each.__code__.co_filename for each in Contents(function).functions}
    places = [(file, int(line)) for file, line in re.findall(r"(?m)^During: .* at (.+) \((\d+)\)$", text)]
    loc = getattr(error, "loc", None)
    places += [(loc.filename, loc.line)] if loc else []
    places += [(code.co_filename, int(line)) for line in re.findall(r"(?:Raised from|[Ll]ine) (\d+)", text)[:1]]
    file, line = next((at for at in places if at[0] in files), (code.co_filename, code.co_firstlineno))
    source = linecache.getline(file, line).strip()
    return InputError(
        f"numba cannot compile {title} ({file}, line {line}): {reason:.300}" + f"\n    {source}" * bool(source)
    )


def _compiled(
    role: str, function: FunctionType, key: Any, argument: Any, around: Callable[..., Any], takes: Any = _ADDRESSES
) -> int:
    """`around(jitted, return type)` makes the loop, which `takes` these types. `key` is whatever else it depends on."""
    title = f"the {role.replace('_', ' ')} {function.__name__}"
    key = (title, Contents(function).digest(), key)
    with _lock:
        if key not in _by_content:
            try:
                with checking_bounds():
                    inner = jitted(function)
                    inner.get_call_template((argument,), {})
                loop = around(inner, inner.nopython_signatures[0].return_type)
                loop = numba.njit(types.int64(*takes), no_cpython_wrapper=True, **OPTIONS)(loop)
            except Exception as error:  # numba's errors share no base class.
                raise _refusal(title, function, error, argument) from None
            address, code = entry_point(loop), function.__code__
            place = f"{code.co_filename}, line {code.co_firstlineno}"
            _by_content[key] = _by_address[address] = Compiled(address, title, place, loop)
        return _by_content[key].address


def _is_number(kind: Any) -> bool:
    return isinstance(types.unliteral(kind), types.Integer | types.Float | types.Boolean)


def compile_score(function: FunctionType) -> int:
    def around(score: Any, returned: Any) -> Any:
        if not _is_number(returned):
            raise TypeError(f"it must return one number on every path, not {returned}")

        def loop(address: int, stride: int, count: int) -> int:
            pairs = array_at(address, (PAIR_ROWS, stride), np.float32)
            for i in range(count):
                if pairs[IS_PAIR, i]:
                    pairs[RESULT, i] = score(pair_at(pairs, i))
            return callbacks.FINE

        return loop

    example = Pair(*(True if term in ("is_near", "has_directions") else np.float32(0) for term in TERMS))
    return _compiled(SCORE, function, None, numba.typeof(example), around)


def images_read(function: FunctionType) -> int:
    """Bits for those that it names. Only these are computed, and only these does its patch have."""
    names = {name for each in Contents(function).functions for name in names_in(each)}
    return sum(1 << bit for bit, name in enumerate(IMAGES) if name in names)


def _flags(feature: Feature, kind: str) -> int:
    return sum(1 << column for column, each in enumerate(feature.kind) if each == kind)


_PIXELS: dict[str, tuple[Any, tuple[int, ...]]] = {
    "depth": (np.float32, ()),
    "rgba": (np.uint8, (4,)),
    "points": (np.float64, (3,)),
    "on_object": (np.bool_, ()),
}


def _image_reader(before: Any, name: str) -> Any:
    """A function of a PATCH that returns the images of `before`, and then this one."""
    dtype, channels = _PIXELS[name]
    return inlined(lambda at: before(at) + (read_only(array_at(at[name], (at.height, at.width) + channels, dtype)),))


def compile_feature(function: FunctionType, feature: Feature) -> int:
    names = [name for bit, name in enumerate(IMAGES) if images_read(function) >> bit & 1] or ["depth"]
    patch_of: Any = namedtuple("Patch", names)  # type: ignore[misc]
    width, circular, whole = feature.width, _flags(feature, "circular"), _flags(feature, "category")

    def around(compute: Any, returned: Any) -> Any:
        parts = returned if isinstance(returned, types.BaseTuple) else [getattr(returned, "dtype", returned)]
        if not all(map(_is_number, parts)):
            raise TypeError(f"it must return numbers on every path, not {returned}")
        images = inlined(lambda at: ())
        for name in names:
            images = _image_reader(images, name)

        def loop(address: int, target: int, _: int) -> int:
            values = np.asarray(compute(patch_of(*images(array_at(address, 1, PATCH)[0])))).ravel()
            if len(values) != width:
                return callbacks.WRONG_WIDTH
            out = array_at(target, width, np.float64)
            for k in range(width):
                out[k] = values[k]
            return check_values(out, circular, whole)

        return loop

    kinds = [types.Array(numba.from_dtype(_PIXELS[n][0]), 2 + len(_PIXELS[n][1]), "C", readonly=True) for n in names]
    return _compiled(FEATURE, function, None, types.BaseTuple.from_types(kinds, patch_of), around)


def compile_transform(function: FunctionType, overlay: np.dtype, features: tuple[Feature, ...]) -> int:
    """`overlay` names the fields of a PERCEPT, in which the `features` lie side by side."""
    kinds = Feature("", tuple(kind for feature in features for kind in feature.kind), (), ())
    circular, whole = _flags(kinds, "circular") & ~1, _flags(kinds, "category")  # Monty's hue may be exactly 1.
    record, geometry = numba.from_dtype(overlay), PERCEPT.fields["pose_fully_defined"][1] // 8  # type: ignore[index]

    def around(transform: Any, returned: Any) -> Any:
        if returned not in (types.none, record):
            raise TypeError(f"it must edit the percept in place, and not return {returned}")

        def loop(address: int, _: int, __: int) -> int:
            transform(array_at(address, 1, overlay)[0])
            status = check_values(array_at(address, geometry, np.float64), 0, 0)
            return status or check_values(array_at(address, 1, PERCEPT)[0].features, circular, whole)

        return loop

    return _compiled(TRANSFORM, function, (overlay, kinds), record, around)


def compile_part(role: str, function: FunctionType, overlay: np.dtype) -> int:
    """For a role among the `HANDLES`. `overlay` names the fields of the percept that the function may read."""
    handle = type_of(HANDLES[role], percept=numba.from_dtype(overlay))
    kind, wanted = _DECISIONS.get(role, (types.none, "nothing"))

    def around(part: Any, returned: Any) -> Any:
        if types.unliteral(returned) != kind:
            raise TypeError(f"it must return {wanted} on every path, not {returned}")

        def decide(argument: Any, chosen: np.ndarray) -> int:
            chosen[0] = part(argument)
            return callbacks.FINE

        def edit(argument: Any) -> int:
            part(argument)
            return callbacks.FINE

        return decide if role in _DECISIONS else edit

    takes = (handle, types.int64[::1]) if role in _DECISIONS else (handle,)
    return _compiled(role, function, handle, handle, around, takes)


def take_fault(faults: np.ndarray) -> FunctionFault | None:
    """The first of these (n, 3) faults as an error, if there is one. They are cleared."""
    errors = []
    for address, status, exception in faults[faults[:, 0] != 0].tolist():
        what = {
            callbacks.RAISED: "raised",
            callbacks.NOT_FINITE: f"gave NaN, or a number beyond ±{callbacks.LARGEST:.0f}",
            callbacks.WRONG_WIDTH: "returned more or fewer numbers than its width",
            callbacks.NOT_WHOLE: "gave a category that is not a whole number",
            callbacks.NOT_A_POSE: "gave a hypothesis a location that is not finite, or a matrix that is no rotation",
            callbacks.NOT_A_GOAL: "gave a goal with a number that is not finite, or with a direction of zero",
            callbacks.TOO_MANY: f"added more hypotheses than it dropped, by over {SPARE:,} plus the graph's nodes",
        }[status]
        try:
            callbacks.raise_again(exception)
        except Exception as error:
            what += f" {type(error).__name__}: {' '.join(str(error).split())}".removesuffix(": ")
        errors.append(FunctionFault(f"{_by_address[address].title} ({_by_address[address].place}) {what}"))
    faults[:] = 0
    return errors[0] if errors else None
