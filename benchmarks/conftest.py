import pytest
from workloads import SHARED

import monty_sim as ms

_lines = []


@pytest.fixture(scope="session")
def scans():
    if not (SHARED / "ycb").is_dir():
        pytest.skip(f"no YCB scans in {SHARED}; set MONTY_SIM_SHARED")
    library = ms.ObjectLibrary(SHARED / "ycb")
    return [library[name] for name in library.folder_names]


@pytest.fixture
def say():
    """Add a line to the summary below the timings."""
    return _lines.append


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("ratios")
    for line in _lines:
        terminalreporter.write_line(line)
