"""The command that checks the back end on a user's GPU."""

import sys

import pytest

from benchmarks.check_cuda import STAGES, Stage, check
from tests.commands import ROOT, python
from tests.cuda.conftest import has_gpu


def stage(title, code, seconds=20):
    return Stage(title, (sys.executable, "-c", code), seconds)


def test_each_stage_has_its_verdict_and_output_in_the_file(tmp_path):
    absent = Stage("c", ("no-such-checker",), 0)
    stages = stage("a", "import os; print(os.getcwd() + '/x')"), stage("b", "raise SystemExit('a fault')"), absent
    assert check(tmp_path / "good", stages[:1]) and not check(tmp_path / "report", stages)
    text = (tmp_path / "report").read_text()
    assert all(each in text for each in ("a: passed", "b: FAILED", "c: NOT RUN", "== a\n./x", "== b\na fault"))
    assert str(ROOT) not in text


def test_a_stage_that_hangs_is_stopped_with_what_it_had_said(tmp_path):
    hanging = stage("a", "import time; print('begun', flush=True); time.sleep(600)", 2)
    assert not check(tmp_path / "report", (hanging, stage("b", "")))
    text = (tmp_path / "report").read_text()
    assert "a: OUT OF TIME" in text and "begun" in text and "b:" not in text
    assert sum(each.seconds for each in STAGES) < 600


@pytest.mark.slow
@pytest.mark.skipif(has_gpu(), reason="it is about machines without a GPU")
def test_without_a_gpu_it_says_why_and_keeps_an_earlier_report(tmp_path):
    command = ROOT / "benchmarks/check_cuda.py"
    assert "device=cuda" in python(command, cwd=tmp_path, status=1).stdout
    report = (tmp_path / "gpu-check.txt").read_text()
    assert "name another file" in python(command, cwd=tmp_path, status=1).stderr
    assert "device=cuda" in report == (tmp_path / "gpu-check.txt").read_text()
