"""The CUDA program compiles, and a machine or a setting that cannot run it is refused with the cause."""

import importlib.util
import shutil
import subprocess

import pytest

import monty_sim as ms
from monty_kernels.cuda.source import OPTIONS, program
from monty_kernels.match.state import MATCHING_RULES
from monty_sim.config.sections import FixSettings, LearnerSettings
from monty_sim.cuda import support
from monty_sim.records import rules_dtype
from tests import emulation
from tests.commands import monty_sim
from tests.worlds import random_worlds


def test_what_the_gpu_cannot_run_is_refused(monkeypatch):
    with pytest.raises(ms.InputError, match="device must be cpu or cuda, not 'gpu'"):
        ms.Batch(random_worlds(1), "gpu")
    with pytest.raises(ms.InputError, match="cannot run your own score function"):
        ms.run(device="cuda", modules=[{"learner": {"score": lambda pair: pair.default}}])
    unported = {name: code.replace(".neighbors", ".other") for name, code in support.sources().items()}
    monkeypatch.setattr(support, "sources", lambda: unported)
    with pytest.raises(ms.InputError, match="cannot run learner.neighbors=3"):
        ms.run(device="cuda", learner={"neighbors": 3})
    with pytest.warns(UserWarning, match="device has no effect"):
        ms.MontySupervisedObjectPretrainingExperiment(device="cuda")


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        ({"capability": "70"}, r"needs a GPU of sm_75 \(Turing\) or later, not sm_70; use device=cpu"),
        ({"driver": 12_040}, "needs a driver for CUDA 13, and this one is for CUDA 12; update"),
        ({"driver": 0}, "found no NVIDIA GPU"),
    ],
    ids=["old card", "old driver", "no driver"],
)
def test_a_machine_that_cannot_run_the_kernels_is_told_why(stand_in, machine, cause):
    vars(stand_in).update(machine)
    with pytest.raises(ms.InputError, match=cause):
        ms.run(device="cuda")


@pytest.mark.parametrize("kind", [emulation.CompileException, RuntimeError])
def test_a_compiler_that_fails_or_is_missing_is_one_line(stand_in, monkeypatch, kind):
    def fail(*_):
        raise kind("first\nsecond")

    monkeypatch.setattr(stand_in, "_build", fail)
    with pytest.raises(ms.InputError, match="cannot build its kernels for sm_90: first second$"):
        ms.Batch(random_worlds(1), "cuda")


@pytest.mark.slow
def test_a_machine_without_a_gpu_is_told_so(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = monty_sim("run", "device=cuda", "--out", tmp_path / "run", status=2)
    assert ("no NVIDIA GPU" if importlib.util.find_spec("cupy") else "install the cuda extra") in done.stderr
    assert len(done.stderr.strip().splitlines()) == 1


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_compiles_the_program_without_a_warning(tmp_path):
    (tmp_path / "program.cu").write_text(program(rules_dtype(MATCHING_RULES, LearnerSettings, FixSettings)))
    options = *OPTIONS, "-arch=sm_90", "-Werror=all-warnings", "-cubin"
    subprocess.run(["nvcc", *options, "program.cu"], cwd=tmp_path, check=True)
