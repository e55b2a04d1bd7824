import re

import pytest

import monty_sim as ms
from monty_sim.config.loading import flatten
from tests.commands import ROOT, python


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(
            f"docs/{name}.md"
            for name in (
                "getting-started",
                "world",
                "extending",
                "ideas",
                "hierarchies",
                "sweeps",
                "cameras",
                "image-benchmark",
            )
        ),
    ],
)
def test_a_pages_python_runs(page, tmp_path):
    code = "\n".join(re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8")))
    if "gymnasium" in code:
        pytest.importorskip("gymnasium")
    assert python("-c", f"{code}\nprint('ran', ms.__version__)", cwd=tmp_path).stdout.endswith(
        f"ran {ms.__version__}\n"
    )


def test_every_setting_is_described():
    text = "".join((ROOT / "docs" / page).read_text(encoding="utf-8") for page in ("settings.md", "variants.md"))
    keys = flatten(ms.load_config().model_dump(exclude={"version"}))
    assert not [key for key in keys if not re.search(rf"[`.]{key.split('.')[-1]}`", text)]
