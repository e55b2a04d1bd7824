"""How this folder was filled, by monty-sim 0.1.0 (commit 93e6914). Never fill it with a later version.

python make.py CHECKOUT
"""

import re
import shutil
import sys
from pathlib import Path

import monty_sim as ms

HERE, CHECKOUT = Path(__file__).resolve().parent, Path(sys.argv[1]).resolve()
PAGES = "README.md docs/getting-started.md docs/world.md docs/extending.md docs/sweeps.md"
assert Path(ms.__file__).is_relative_to(CHECKOUT), "put the checkout and its kernels folder on PYTHONPATH"

objects, learning = ["mug", "dice"], {"epochs": 6, "learning.distance": 0.01}
small = {"objects": objects, "epochs": 2, "pretraining.settings": learning}
ms.run("learn", out=HERE / "model", objects=objects, **learning)
ms.run("recognise", out=HERE / "run", **small, **{"sensing.location_noise": 0.001})
# A sweep holds digests of its objects. The mug's differs between processors, by rounding in its normals.
portable = small | {"objects": ["spoon", "dice"]}
ms.sweep("recognise", {"learner.neighbors": [5, 3], "seed": [0, 1]}, out=HERE / "sweep", **portable)
cameras = {"agent.patch.resolution": [16, 16], "agent.view_finder.resolution": [16, 16]}
saving = {"steps": 6, "compress": True, "torch": False}
ms.run("data_collection", out=HERE / "collection", objects=["mug", "bowl"], collection=saving, **cameras)
for lock in HERE.glob("*/.lock"):
    lock.unlink()

shutil.copytree(CHECKOUT / "examples", HERE / "examples", ignore=shutil.ignore_patterns("__pycache__"))
(HERE / "pages").mkdir()
for page in PAGES.split():
    blocks = re.findall(r"(?s)```python\n(.*?)```", (CHECKOUT / page).read_text(encoding="utf-8"))
    (HERE / "pages" / f"{Path(page).stem}.txt").write_text("\n".join(blocks), encoding="utf-8")
