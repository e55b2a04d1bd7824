import shutil

import pytest

import monty_sim as ms
from monty_kernels.jit import parts
from monty_kernels.jit.cache import source_hash
from monty_kernels.jit.compile import CACHED
from monty_kernels.loop.parts import POLICY, SLOWEST
from tests.commands import ROOT, python

pytestmark = pytest.mark.slow

STEP = """
import numpy as np
from monty_kernels.kinematics import actions, body
bodies, moves = np.zeros(1, body.BODY), np.array([[(actions.MOVE_FORWARD, [1] * 7)]], actions.ACTION)
actions.move(bodies, moves)
print(bodies["position"][0, 2], sum(actions.move.stats.cache_hits.values()))
"""


def cached_step(folder, **variables):
    return python("-c", STEP, NUMBA_CACHE_DIR=str(folder), **variables).stdout.split()


def test_an_edit_to_a_callee_in_another_file_invalidates_the_cache(tmp_path):
    shutil.copytree(ROOT / "kernels", tmp_path / "kernels")

    def step():
        return python("-c", STEP, cwd=tmp_path / "kernels", NUMBA_CACHE_DIR=str(tmp_path / "cache")).stdout.split()

    assert (step(), step()) == (["-1.0", "0"], ["-1.0", "1"])
    geometry = tmp_path / "kernels/monty_kernels/maths/geometry.py"
    geometry.write_text(geometry.read_text().replace("a[2] + b[2]", "a[2] - b[2]"))
    assert step() == ["1.0", "0"]


def test_source_with_windows_line_ends_has_the_same_digest(tmp_path):
    for path in shutil.copytree(ROOT / "kernels/monty_kernels", tmp_path / "copy").rglob("*.py"):
        path.write_text(path.read_text(encoding="utf-8"), encoding="utf-8", newline="\r\n")
    assert source_hash(tmp_path / "copy") == source_hash()


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:-999] + bytes(999)])
def test_a_damaged_entry_is_compiled_afresh(tmp_path, damage):
    assert cached_step(tmp_path) == ["-1.0", "0"]
    (entry,) = tmp_path.rglob("*.nbc")
    entry.write_bytes(damage(entry.read_bytes()))
    assert (cached_step(tmp_path), cached_step(tmp_path)) == (["-1.0", "0"], ["-1.0", "1"])


def test_an_entry_that_cannot_be_written_only_costs_time(tmp_path):
    cached_step(tmp_path)
    (entry,) = tmp_path.rglob("*.nbc")
    entry.unlink()
    entry.mkdir()
    assert cached_step(tmp_path) == ["-1.0", "0"]
    assert list(entry.parent.iterdir()) == [entry]


def test_each_kind_of_processor_has_its_own_entries(tmp_path):
    cached_step(tmp_path)
    assert cached_step(tmp_path, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="") == ["-1.0", "0"]
    assert cached_step(tmp_path) == ["-1.0", "1"]


HELPED = """
import numpy as np
from monty_kernels.jit.helpers import Helpers
from monty_kernels.kinematics import actions, body
bodies, moves = np.zeros(1, body.BODY), np.array([[(actions.MOVE_FORWARD, [1] * 7)]], actions.ACTION)
{}
with Helpers(2, [(actions.move, (bodies, moves))], ["a.part.whose.caller.is.never.compiled"]):
    pass
actions.move(bodies, moves)
print(bodies["position"][0, 2], sum(actions.move.stats.cache_hits.values()))
"""


@pytest.mark.parametrize(
    ("mishap", "hits"),
    [
        ("", "1"),
        ("import sys; sys.executable = 'no-such-python'", "0"),
        ("from monty_kernels.jit import helpers; helpers.SERVE = 'raise SystemExit'", "0"),
    ],
)
def test_a_helper_fills_the_cache_and_one_that_fails_only_costs_time(tmp_path, mishap, hits):
    assert python("-c", HELPED.format(mishap), NUMBA_CACHE_DIR=str(tmp_path)).stdout.split() == ["-1.0", hits]


def test_a_part_of_the_loop_is_compiled_only_for_runs_that_use_it(monkeypatch):
    asked, prepare = set(), parts.Callee.prepare
    monkeypatch.setattr(parts.Callee, "prepare", lambda part: (asked.add(part.name.rpartition(".")[2]), prepare(part)))
    ms.run("supervised_pre_training_base", objects=["mug"], epochs=1)
    assert asked == {"capture", "follow_spiral"}
    ms.run("recognise", objects=["mug"], epochs=1, variant="monty", policy="random_walk")
    assert asked - {"capture", "follow_spiral", "jump_to_goal", "walk"} == {
        "score_and_sample",
        "record_slopes",
        "propose",
        "judge",
    }


def test_the_parts_that_are_compiled_first_exist():
    assert set(SLOWEST) <= {name.rpartition(".")[2] for name in CACHED}


def test_a_part_that_was_not_prepared_is_an_error_and_no_crash(monkeypatch):
    ms.run("supervised_pre_training_base", objects=["mug"], epochs=1)
    monkeypatch.setattr(parts.Callee, "prepare", lambda part: None)
    (spiral,) = (part for part in POLICY._callees if part.name.endswith("follow_spiral"))
    spiral.address[0] = 0
    with pytest.raises(RuntimeError, match="follow_spiral was not prepared"):
        ms.run("supervised_pre_training_base", objects=["mug"], epochs=1)
