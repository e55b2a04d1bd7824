"""Check the CUDA back end on this machine's GPU, and write all that was found into one file that you can send us.

python benchmarks/check_cuda.py [FILE]

It takes under ten minutes, and downloads nothing. The file is gpu-check.txt unless you name another.
"""

import getpass
import os
import platform
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PYTEST = sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"
MACHINE = """
import os, sys
import monty_sim as ms
from monty_sim.cuda.device import Device
try:
    Device()
except ms.InputError as error:
    sys.exit(str(error))
import cupy, numba
runtime = cupy.cuda.runtime
card = runtime.getDeviceProperties(runtime.getDevice())
print(card["name"].decode(), f"sm_{card['major']}{card['minor']}, {card['totalGlobalMem'] / 2**30:.0f} GiB")
print(f"CUDA {runtime.runtimeGetVersion()}, driver {runtime.driverGetVersion()}, CuPy {cupy.__version__}")
print(f"monty-sim {ms.__version__}, numba {numba.__version__}, {os.cpu_count()} cores")
ms.run(epochs=1, device="cuda")
"""


class Stage(NamedTuple):
    title: str
    command: tuple[str, ...]
    seconds: float  # At most. It also has what earlier stages left unused.


RACES = "compute-sanitizer", "--tool", "racecheck", "--error-exitcode", "1"
STAGES = (
    Stage("The machine, and compiling", (sys.executable, "-c", MACHINE), 90),
    Stage("Tests", (*PYTEST, "tests/cuda", "--ignore", "tests/cuda/test_check.py"), 210),
    Stage("Race check", (*RACES, *PYTEST, "tests/cuda", "-k", "many_threads or random_scenes"), 90),
    Stage("Rows against the CPU's, and timings", (*PYTEST, "benchmarks/test_cuda.py", "-k", "not 77"), 180),
)


def anonymous(text: str) -> str:
    for private, shown in ((ROOT, "."), (sys.prefix, "<python>"), (Path.home(), "~")):
        text = text.replace(str(private), shown) if len(str(private)) > 1 else text
    return text.replace(f"pytest-of-{getpass.getuser()}", "pytest")


def run(stage: Stage, seconds: float) -> tuple[str, str]:
    """The verdict and the output."""
    if not shutil.which(stage.command[0]):
        return "NOT RUN", f"{stage.command[0]} is not on the PATH."
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "kernels")]), "PYTHONUTF8": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8", "errors": "replace"}
    with subprocess.Popen(stage.command, cwd=ROOT, env=variables, start_new_session=True, **pipes) as process:
        try:
            output = process.communicate(timeout=seconds)[0]
            return "FAILED" if process.returncode else "passed", output
        except subprocess.TimeoutExpired:
            pass
        finally:
            with suppress(ProcessLookupError):  # The race checker has a child.
                os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
        return "OUT OF TIME", process.communicate()[0]


def check(path: Path, stages: tuple[Stage, ...] = STAGES) -> bool:
    """The file is written again after each stage. The others need the first."""
    lines, outputs, start = (
        [f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"],
        [],
        time.monotonic(),
    )
    verdicts = []
    for index, stage in enumerate(stages):
        began = time.monotonic()
        verdict, output = run(stage, sum(each.seconds for each in stages[: index + 1]) - (began - start))
        verdicts.append(verdict)
        lines.append(f"{stage.title}: {verdict} ({time.monotonic() - began:.0f} s)")
        outputs.append(f"\n== {stage.title}\n{anonymous(output).strip()}")
        path.write_text("\n".join([*lines, *outputs, ""]), encoding="utf-8")
        print(lines[-1], flush=True)
        if verdicts[0] != "passed":
            print(output.strip().rpartition("\n")[2])
            break
    return verdicts == ["passed"] * len(stages)


if __name__ == "__main__":
    if len(sys.argv) > 2 or sys.argv[-1].startswith("-"):
        sys.exit(__doc__)
    report = Path(sys.argv[1] if sys.argv[1:] else "gpu-check.txt")
    try:
        report.open("x").close()
    except OSError as error:
        sys.exit(f"cannot write {report}: {error.strerror}; name another file")
    has_passed = check(report)
    print(f"The report is in {report}")
    sys.exit(not has_passed)
