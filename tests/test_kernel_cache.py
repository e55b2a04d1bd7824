import shutil

from commands import ROOT, python

STEP = """
import numpy as np
from monty_kernels.kinematics import actions, body
bodies, moves = np.zeros(1, body.BODY), np.array([[(actions.MOVE_FORWARD, [1] * 7)]], actions.ACTION)
actions.move(bodies, moves)
print(bodies["position"][0, 2], sum(actions.move.stats.cache_hits.values()))
"""


def test_an_edit_to_a_callee_in_another_file_invalidates_the_cache(tmp_path):
    shutil.copytree(ROOT / "kernels", tmp_path / "kernels")

    def step():
        return python("-c", STEP, cwd=tmp_path / "kernels", NUMBA_CACHE_DIR=str(tmp_path / "cache")).stdout.split()

    assert (step(), step()) == (["-1.0", "0"], ["-1.0", "1"])
    geometry = tmp_path / "kernels/monty_kernels/geometry.py"
    geometry.write_text(geometry.read_text().replace("a[2] + b[2]", "a[2] - b[2]"))
    assert step() == ["1.0", "0"]
