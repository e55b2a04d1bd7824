"""The rules of docs/architecture.md that can be read off the imports."""

import ast
import graphlib
import re
from collections import Counter

import pytest

from monty_kernels.loop.state import LIMITS
from monty_sim.config.sections import LearnerSettings
from monty_sim.records import one_record, rules_record
from tests.commands import ROOT, python


def imports():
    """Each module's imports of ours, wherever in the file they stand."""
    paths = {path.relative_to(root): path for root in (ROOT, ROOT / "kernels") for path in root.glob("monty_*/**/*.py")}
    files = {".".join(name.with_suffix("").parts).removesuffix(".__init__"): path for name, path in paths.items()}
    found = {}
    for name, path in files.items():
        nodes = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)]
        pairs = [(f"{node.module}.{alias.name}", node.module) for node in nodes for alias in node.names]
        found[name] = {inner if inner in files else outer for inner, outer in pairs} & files.keys() - {name}
    return found


def test_neither_modules_nor_packages_import_in_a_cycle():
    modules, packages = imports(), {}
    assert len(list(graphlib.TopologicalSorter(modules).static_order())) > 150
    for name, others in modules.items():
        own, *used = (".".join(each.split(".")[:2]) for each in (name, *others))
        packages.setdefault(own, set()).update(set(used) - {own})
    graphlib.TopologicalSorter(packages).prepare()
    assert not packages["monty_sim.experiments"] & {"monty_sim.pictures", "monty_sim.reports", "monty_sim.sweeps"}
    assert not [used for own in packages if "kernels" in own for used in packages[own] if "monty_sim" in used]


def test_a_record_takes_no_leftovers_and_no_gaps():
    values = dict.fromkeys(LIMITS.names, 1)
    assert one_record(LIMITS, **values)["matches"]
    for wrong in (values | {"explores": 1}, dict(list(values.items())[1:])):
        with pytest.raises(TypeError, match="explores"):
            one_record(LIMITS, **wrong)


def sources():
    return {path: path.read_text("utf-8") for root in (ROOT, ROOT / "kernels") for path in root.glob("monty_*/**/*.py")}


def test_a_class_name_has_one_meaning():
    names = Counter(name for text in sources().values() for name in re.findall(r"(?m)^class ([A-Z]\w*)", text))
    assert len(names) > 150 and not [name for name, count in names.items() if count > 1]


def test_only_the_jit_package_reaches_into_numba():
    inside = r"numba\.(?:core|np)\b(?! import event)|llvmlite import binding|\.fndesc\b|\._dispatcher\b"
    assert {path.parent.name for path, text in sources().items() if re.search(inside, text)} == {"jit"}


def test_a_new_setting_reaches_the_kernels_by_its_declaration_alone():
    class Longer(LearnerSettings):
        patience: int = 7

    rules = rules_record(LIMITS, Longer(), **dict.fromkeys(LIMITS.names, True))
    assert (rules["patience"], rules["neighbors"]) == (7, 10) and "tolerances" not in rules.dtype.names


@pytest.mark.slow
def test_a_run_of_montys_imports_nothing_that_only_pictures_and_frames_need():
    unneeded = {"matplotlib", "scipy.ndimage", "monty_sim.frames.recognition"}
    code = "import sys, monty_sim as ms; ms.run(objects=['mug'], epochs=1, variant='monty')"
    assert python("-c", f"{code}; print({unneeded} & set(sys.modules))").stdout.endswith("set()\n")
