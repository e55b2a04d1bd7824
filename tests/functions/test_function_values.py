"""A function computes with the values that it reads now, by whatever way, and never reaches outside an array."""

import importlib
import pickle
import sys
import textwrap
import types

import pytest

import monty_sim as ms
from monty_sim.config.classes import find_class
from monty_sim.functions.contents import digest
from monty_sim.functions.snapshot import snapshot
from monty_sim.functions.source import source_of

pytestmark = pytest.mark.slow

SMALL = {"objects": ["dice"], "epochs": 1}
IMPORTS = """import collections, enum, math, random, numba, numpy as np, monty_sim as ms
from numba.extending import intrinsic, overload, overload_method, register_jitable
import lab.knobs
"""


@pytest.fixture(scope="module")
def value_of():
    scene = ms.Scene([ms.Placement(ms.ObjectLibrary()["mug"], position=(0, 0, -0.1))])
    observations, state, _ = ms.Environment(["patch"], scene, views={"patch": ms.Camera(zoom=10)}).step([])
    return lambda function: ms.Percept.from_observation(observations, state, "patch", features=[function]).features["f"]


@pytest.fixture
def knobs(tmp_path, monkeypatch):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/__init__.py").write_text("")
    (tmp_path / "lab/knobs.py").write_text("import lab\nGAIN = 2.0\n\ndef gain():\n    return GAIN\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("lab.knobs")
    for name in ("lab", "lab.knobs"):
        sys.modules.pop(name, None)


@pytest.fixture
def run_cell(tmp_path, knobs):
    """Run source in one namespace, as a notebook does."""
    scope = {"__name__": "notebook"}

    def run(source):
        path = tmp_path / f"cell{len(list(tmp_path.glob('cell*')))}.py"
        path.write_text(source)
        exec(compile(source, str(path), "exec"), scope)
        return scope

    run(IMPORTS)
    return run


def feature(body):
    return f"\n@ms.feature\ndef f(patch):\n{textwrap.indent(body, '    ')}\n"


def reloaded(function, folder):
    (path := folder / "saved.py").write_text(source_of(function))
    return find_class(f"{path}:{function.__name__}")


VECTORIZED = "@numba.vectorize({})\ndef h(x):\n    return x * {}\n"
GUVECTORIZED = "@numba.guvectorize({}'(n)->(n)')\ndef h(x, out):\n    out[0] = x[0] * lab.knobs.GAIN\n"
INTO = "out = np.zeros(1)\nh(np.ones(1), out)\nreturn out[0]"
OVERLOADED = "@overload({0})\ndef choose(x):\n    gain = lab.knobs.gain()\n    return lambda x: x * gain\n"
TURN = "lab.knobs.GAIN = 3.0"
# What is defined, the feature's body, which gives 2, and what makes it give 3. With no edit, 2 becomes 3 in the first.
WAYS = {
    "a package": ("", "return lab.knobs.GAIN", TURN),
    "a package's helper": ("", "return lab.knobs.gain()", TURN),
    "getattr": ("", "return getattr(lab.knobs, 'GAIN')", TURN),
    "a module passed on": ("def h(module):\n    return module.GAIN", "return h(lab.knobs)", TURN),
    "a closure": ("h = (lambda gain: lambda: gain)(2.0)", "return h()", None),
    "a default": ("def h(gain=2.0):\n    return gain", "return h()", None),
    "an array as a default": ("A = np.full(1, 2.0)\ndef h(a=A):\n    return a[0]", "return h()", "A[0] = 3"),
    "a namedtuple": ("K = collections.namedtuple('K', 'gain')(2.0)", "return K.gain", None),
    "a namedtuple's order": (
        "K = collections.namedtuple('K', 'a b')",
        "return K(2, 3).a",
        "K = collections.namedtuple('K', 'b a')",
    ),
    "an enum": ("class K(enum.Enum):\n    GAIN = 2", "return K.GAIN.value", None),
    "an enum's member": ("K = enum.Enum('K', {'GAIN': 2}).GAIN", "return K.value", None),
    "a slice": ("K = slice(2)", "return len(np.zeros(9)[K])", None),
    "a numba type": ("K = numba.int32", "return 2 + 2 * (K(0.5) + 0.0)", "K = numba.float32"),
    "an array in a tuple": ("K = (np.full(1, 2.0), 0)", "return K[0][0]", "K[0][0] = 3"),
    "a large array": ("A = np.full(130_000, 2.0)", "return A[-1]", "A[-1] = 3"),
    "records": ("A = np.array([(2, 3)], 'f8,f8')", "return A[0].f0", "A = A.view([('f1', 'f8'), ('f0', 'f8')])"),
    "which lambda": ("a, b = (lambda: 2), (lambda: 3)\nc = a", "return 0 * (a() + b()) + c()", "c = b"),
    "njit": ("@numba.njit\ndef h():\n    return lab.knobs.GAIN\nh()", "return h()", TURN),
    "njit in a tuple": ("K = (numba.njit(lambda: 2.0), 0)", "return K[0]()", None),
    "vectorize": (VECTORIZED.format("", 2), "return h(1.0)", None),
    "typed vectorize": (VECTORIZED.format("['i8(f8)']", "lab.knobs.GAIN"), "return (h(np.full(2, 1.1)) + 0)[1]", TURN),
    "guvectorize": (GUVECTORIZED.format(""), INTO, TURN),
    "typed guvectorize": (GUVECTORIZED.format("['void(f8[:], f8[:])'], "), INTO, TURN),
    "register_jitable": ("@register_jitable\ndef h():\n    return lab.knobs.GAIN", "return h()", TURN),
    "overload": ("def h(x):\n    pass\n" + OVERLOADED.format("h"), "return h(1.0)", TURN),
    "an overload of NumPy": (OVERLOADED.format("np.linalg.tensorinv"), "return np.linalg.tensorinv(1.0)", TURN),
    "one name twice": ("GAIN = 0.0", "return GAIN + lab.knobs.gain()", TURN),
    "recursion": ("def h(n):\n    return 2.0 if n == 0 else h(n - 1)", "return h(4)", None),
}


@pytest.mark.filterwarnings("ignore:First-class function")
@pytest.mark.parametrize("way", WAYS)
def test_a_value_is_never_stale(way, run_cell, value_of, tmp_path):
    defined, body, edit = WAYS[way]
    function = run_cell(defined + feature(body))["f"]
    assert value_of(function) == 2
    before, saved = digest(function), reloaded(function, tmp_path)
    run_cell(edit or defined.replace("2", "3"))
    assert digest(function) != before and value_of(function) == 3
    assert value_of(saved) == 2


@pytest.mark.parametrize("way", WAYS)
def test_a_snapshot_travels_with_its_values_and_its_digest(way, run_cell):
    cloudpickle = pytest.importorskip("cloudpickle")
    defined, body, edit = WAYS[way]
    function = run_cell(defined + feature(body))["f"]
    before, sent = digest(function), cloudpickle.dumps(snapshot(function, is_exact=False))
    run_cell(edit or defined.replace("2", "3"))
    del sys.modules["lab"], sys.modules["lab.knobs"]
    assert digest(pickle.loads(sent)) == before and "lab" not in sys.modules


def test_compiled_code_keeps_its_own_copy_of_a_large_array(run_cell, value_of):
    function = run_cell("A = np.full(130_001, 2.0)" + feature("return A[-1]"))["f"]
    value_of(function)
    run_cell("old, A = A, A.copy()\nold[-1] = 3")
    assert value_of(function) == 2


@pytest.mark.parametrize("file", ["/env/site-packages/{}.py", "/work/{}.py"])
@pytest.mark.parametrize("name", ["installed", "wave"])
def test_a_module_counts_wherever_it_lies_and_whatever_its_name(run_cell, monkeypatch, file, name):
    monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
    vars(module).update(__file__=file.format(name), GAIN=2)
    function = run_cell(f"import {name}" + feature(f"return {name}.GAIN"))["f"]
    before, module.GAIN = digest(function), 3
    assert digest(function) != before


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="a digest holds bytecode")
def test_digests_in_stored_sweeps_still_hold(run_cell):
    source = "from lab import knobs\nA, depth = np.arange(3.0), []\nh = numba.njit(lambda x, k=(1, 'a'): np.exp(x))"
    function = run_cell(source + feature("return h(patch.depth[0, 0]) * math.pi + knobs.gain() + A[1]"))["f"]
    assert digest(function)[:10] == "b2b93f391f"


@pytest.mark.parametrize(
    ("defined", "body", "said"),
    [
        ("class K:\n    GAIN = 2", "return K.GAIN", "reads the class K"),
        ("K = {'gain': 2}", "return K['gain']", "type dict"),
        ("lab.knobs.K = [2]", "return lab.knobs.K[0]", "type list"),
        ("h = numba.cfunc('f8()')(lambda: 2.0)", "return h()", "type CFunc"),
        ("@numba.experimental.jitclass([])\nclass K:\n    def __init__(self): pass", "K()\nreturn 2", "the class K"),
        ("K = {}\nh = lambda: 0\noverload(h)(lambda: (lambda: 1) if K else (lambda: 2))", "return h()", "type dict"),
        ("overload_method(numba.types.Array, 'own')(lambda a: lambda a: 2)", "return patch.depth.own()", r"of \.own"),
        ("", "return np.random.rand()", "depend on the batch"),
        ("", "return random.random()", "depend on the batch"),
        ("from numpy.random import normal", "return normal()", "depend on the batch"),
        ("from random import gauss", "return gauss(0.0, 1.0)", "depend on the batch"),
        ("", "return np.lib.stride_tricks.as_strided(patch.depth, (9,), (10**10,))[8]", "use sliding_window_view"),
        ("from numba import carray", "return carray(patch.depth.ctypes, 10**10)[-1]", "outside an array"),
        ("", "with numba.objmode(x='f8'):\n    x = 2.0\nreturn x", "objmode"),
    ],
)
def test_what_cannot_be_followed_or_checked_is_refused(run_cell, value_of, defined, body, said):
    with pytest.raises(ms.InputError, match=said):
        value_of(run_cell(defined + feature(body))["f"])


FAR = "far = 10**10 + len(patch.depth)\na = np.ones((2, 2))\n"


@pytest.mark.filterwarnings("ignore:First-class function")
@pytest.mark.parametrize(
    ("defined", "body"),
    [
        ("", "return patch.depth.flat[10**10]"),
        ("", "return patch.depth.flat[-far]"),
        ("", "return patch.rgba[:, :, 0].flat[4096]"),
        ("", "a.flat[far] = 0\nreturn 0"),
        ("", "return a.take(far)"),
        ("", "return a.take(np.array([far]), axis=1).sum()"),
        ("", "return np.take_along_axis(a, np.full((2, 1), far), 1).sum()"),
        ("", "return np.delete(a, np.array([far])).sum()"),
        ("", "return a[np.array([far])].sum()"),
        ("", "return a[far, np.array([0])].sum()"),
        ("", "return a[np.ones(9999, np.bool_)].sum()"),
        ("", "a[np.array([far])] = 0\nreturn 0"),
        ("", "a[:, np.array([far])] = 0\nreturn 0"),
        ("", "a[np.ones(9999, np.bool_)] = 0\nreturn 0"),
        ("", "return a[far:][0, 0]"),
        ("", "return a[np.uint64(-far), 0]"),
        ("h = numba.njit(lambda a, i: a[i, 0], boundscheck=False)", "return h(a, far)"),
        ("K = (numba.njit(lambda a, i: a[i, 0]), 0)", "return K[0](a, far)"),
        ("h = lambda a, i: 0\noverload(h)(lambda a, i: lambda a, i: a[i, 0])", "return h(a, far)"),
        ("A = np.ones(2)\nh = numba.vectorize(lambda i: A[i])", "return h(far)"),
        ("A = np.ones(2)\nh = numba.vectorize(lambda i: A[i])", "return (h(np.array([far])) + 1).sum()"),
        ("@numba.guvectorize('(n),()->(n)')\ndef h(a, i, out):\n    out[0] = a[i]", "h(a[0], far, a[1])\nreturn 0"),
    ],
)
def test_every_index_is_checked(run_cell, value_of, defined, body):
    with pytest.raises(ms.InputError, match="raised IndexError"):
        value_of(run_cell(defined + feature(FAR + body))["f"])


@pytest.mark.parametrize("operation", ["b += a[0]", "np.add(a[0], 1.0, b)", "np.sqrt(b, a[0])", "h(a[0], b)"])
def test_operands_must_fit_their_output(run_cell, value_of, operation):
    body = f"a, b = np.ones((2, 2)), np.ones(10**7)\n{operation}\nreturn b[-1]"
    with pytest.raises(ms.InputError, match=r"raised ValueError: .*broadcast"):
        value_of(run_cell(VECTORIZED.format("", 2) + feature(body))["f"])


def test_operands_that_fit_are_broadcast(run_cell, value_of):
    body = "a = np.zeros((2, 3))\na += np.arange(3)\na *= np.full((2, 1), 2)\na += 1\nreturn a.sum()"
    assert value_of(run_cell(feature(body))["f"]) == 18


def test_a_flat_index_counts_from_the_end(run_cell, value_of):
    body = "a = np.arange(6).reshape(2, 3)\na.flat[-2] = 7\nreturn 10 * a.flat[-1] + a.T.flat[-3] + a.flat[np.uint8(0)]"
    assert value_of(run_cell(feature(body))["f"]) == 57


def test_each_lambda_of_a_line_is_saved_as_itself(run_cell, tmp_path):
    found = run_cell("fs = [lambda x: 2 * x, lambda x: 3 * x, (lambda k: lambda x, *, by=1: k * x * by)(4)]")["fs"]
    for factor, function in enumerate(found, 2):
        exec(source_of(function), scope := {})
        assert scope["function"](1) == factor


def test_source_that_was_edited_after_it_ran_is_not_saved_in_its_place(run_cell, tmp_path):
    function = run_cell("def f(x):\n    return 2 * x\n")["f"]
    (path := tmp_path / "cell1.py").write_text("\n\ndef f(x):  # moved\n    return 2 * x\n")
    exec(source_of(function), scope := {})
    assert scope["f"](1) == 2
    path.write_text("def f(x):\n    return 3 * x\n")
    with pytest.raises(ImportError, match="its file was edited"):
        exec(source_of(function), {})


def learned(function):
    return ms.MontyObjectRecognitionExperiment(sensing={"features": [function]}, **SMALL).memories[0]["dice"]


@pytest.mark.parametrize("by_path", [False, True])
def test_a_changed_value_renews_the_cached_model_and_stops_a_resume(run_cell, knobs, tmp_path, by_path):
    function = run_cell(IMPORTS + feature("return lab.knobs.GAIN"))["f"]
    function = f"{tmp_path}/cell1.py:f" if by_path else function
    settings = {"sensing": {"features": [function]}, "out": tmp_path / "sweep", **SMALL}
    ms.sweep(**settings)
    knobs.GAIN = 3.0
    assert learned(function).features["f"][0] == 3
    with pytest.raises(ms.InputError, match="cannot resume"):
        ms.sweep(resume=True, **settings)


def test_an_edited_saved_function_renews_the_cached_model_and_stops_a_resume(run_cell, tmp_path):
    ms.sweep(sensing={"features": [run_cell(feature("return 2.5"))["f"]]}, out=tmp_path / "sweep", **SMALL)
    (path,) = tmp_path.glob("sweep/saved-functions/*")
    assert learned(f"{path}:f").features["f"][0] == 2.5
    path.write_text(path.read_text().replace("2.5", "3.5"))
    assert learned(f"{path}:f").features["f"][0] == 3.5
    with pytest.raises(ms.InputError, match=f"{path.name} has changed"):
        ms.sweep(out=tmp_path / "sweep", resume=True)


def test_a_file_that_is_edited_during_a_sweep_stops_it_until_that_is_undone(tmp_path):
    (path := tmp_path / "idea.py").write_text(text := "def f(pair):\n    return pair.default\n")

    def edit(what, done, total):
        if (what, done) == ("sweep", 1):
            path.write_text(text.replace("pair.default", "0.5"))

    with pytest.raises(ms.InputError, match="has changed during the sweep"):
        ms.sweep(grid={"seed": [1, 2]}, learner={"score": f"{path}:f"}, out=tmp_path / "s", progress=edit, **SMALL)
    path.write_text(text)
    assert ms.sweep(out=tmp_path / "s", resume=True).summary["resumed_episodes"] == 1


def test_an_experiment_does_not_go_on_with_the_values_that_it_was_made_with(run_cell, knobs):
    class Turning(ms.MontyObjectRecognitionExperiment):
        def pre_epoch(self, epoch):
            knobs.GAIN += 1

    experiment = Turning(learner={"score": run_cell("f = lambda pair: lab.knobs.GAIN")["f"]}, **SMALL)
    for said in ("during the run", "since this experiment was made"):
        with pytest.raises(ms.InputError, match=said):
            experiment.run()
