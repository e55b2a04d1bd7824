import importlib.util
import os
import shutil
from pathlib import Path

import pytest

import emulation
import monty_sim as ms
from monty_sim.cuda import device as devices

os.environ["MONTY_DATA"] = str(Path(__file__).parent / "no data")  # Whatever this user has fetched stays out.


@pytest.fixture(scope="session")
def shared():
    """The folder with the YCB scans and the answers recorded from Monty."""
    folder = Path(os.environ.get("MONTY_SIM_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "ycb").is_dir():
        pytest.skip(f"no reference data in {folder}; set MONTY_SIM_SHARED")
    return folder


@pytest.fixture(scope="session")
def ycb(shared):
    return ms.ObjectLibrary(shared / "ycb")


@pytest.fixture(scope="session")
def cuda(tmp_path_factory):
    """Makes device="cuda" work: on the GPU where CuPy is installed, and otherwise on a stand-in."""
    with pytest.MonkeyPatch.context() as patch:
        if not importlib.util.find_spec("cupy"):
            if not shutil.which("g++"):
                pytest.skip("the CUDA kernels need a GPU and CuPy, or else g++")
            stand_in = emulation.Device(tmp_path_factory.mktemp("cuda"))
            patch.setattr(devices, "gpu", lambda: stand_in)
        yield "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"
