"""Without a GPU, the CUDA kernels run on the stand-in for CuPy in emulation.py."""

import shutil
import sys
import weakref
from types import SimpleNamespace

import pytest

import monty_sim as ms
from monty_sim.cuda import device as devices
from monty_sim.cuda.device import Device
from tests import emulation


def has_gpu():
    try:
        return bool(Device())
    except ms.InputError:
        return False


@pytest.fixture
def stand_in(monkeypatch):
    if not shutil.which("g++") or sys.platform != "linux":
        pytest.skip("the stand-in for CuPy needs Linux and g++")
    cupy = emulation.Cupy()
    for name in ("cupy", "cupyx"):
        monkeypatch.setitem(sys.modules, name, cupy)
    monkeypatch.setattr(devices, "_copies", weakref.WeakKeyDictionary())
    return cupy


@pytest.fixture
def gpu(request):
    """A real one ignores what is set on this."""
    return SimpleNamespace(streams=[]) if has_gpu() else request.getfixturevalue("stand_in")
