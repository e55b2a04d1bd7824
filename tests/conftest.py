import os
from pathlib import Path

import pytest

import monty_sim as ms

os.environ["MONTY_DATA"] = str(Path(__file__).parent / "no data")  # Whatever this user has fetched stays out.


def pytest_configure(config):
    """Only a plain `pytest` leaves out the slow tests, so that a test which is asked for always runs."""
    if not any(config.getoption(name, None) for name in ("file_or_dir", "markexpr", "keyword", "lf")):
        config.option.markexpr = "not slow"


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
