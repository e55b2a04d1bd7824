"""Write docs/api.md from the signatures and docstrings of the public names: `python docs/make_api.py`.

It reads the source, so it needs neither Monty nor Gymnasium, and its text does not depend on the Python that runs it.
"""

import ast
import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import monty_sim

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "api.md"
INTRODUCTION = """# Public names

`python docs/make_api.py` makes this page from the source, so edit the docstrings and not the page. These names, the
[commands](commands.md), the [settings](settings.md) and the [stored formats](formats.md) keep working in later
releases. Everything else is private. `ms` stands for `monty_sim`, and a `Source` is a preset's name, a YAML file,
a dict or a `Config`."""

# The heading of each package, or module, that defines some of `monty_sim.__all__`.
TOPICS = {
    "Runs and results": ("experiments.kinds", "sweeps", "results", "reports", "config", "errors"),
    "Experiments and Python parts": ("experiments", "planning", "engine"),
    "Compiled parts": ("functions",),
    "Surveys": ("survey",),
    "The learner and its memory": ("learner", "memory"),
    "Camera frames": ("frames",),
    "Objects": ("objects",),
    "The world": ("world",),
    "Positioning": ("positioning",),
}
NOTES = {"Gymnasium": "[The guide](gymnasium.md) gives their options, actions, observations and rewards."}
MADE_BY_RUNS = ("Episode", "Report", "Results", "SceneMap", "Senses", "Step")  # So their constructors are left out.
INTERNAL = (
    r"Config\.|(Mesh\.)+(prepared|digest)|Environment\.sensor_index"  # Members that only this package should use.
)
# What users' compiled functions are given: the usual name of the argument, who gets it, and where it is declared.
ARGUMENTS = (
    ("patch", "`ms.feature`", "monty_kernels.sense.custom", "IMAGES"),
    ("percept", "`ms.percept_transform`", "monty_kernels.sense.percept", "PERCEPT"),
    ("pair", "`ms.score`", "monty_kernels.match.pairs", "Pair"),
    ("space", "`ms.update`", "monty_kernels.loop.users_update", "HypothesisSpace"),
    ("module", "`ms.verdict`, and the `module` of a goal", "monty_kernels.loop.users_decisions", "ModuleView"),
    ("goal", "`ms.goal`", "monty_kernels.loop.users_decisions", "GoalView"),
    ("agent", "`ms.policy`", "monty_kernels.loop.users_policy", "AgentView"),
    ("focus", "`ms.attention`", "monty_kernels.loop.users_policy", "FocusView"),
)


class Definition(NamedTuple):
    module: str
    node: Any  # A class, a function or an assignment.


@cache
def source(module: str) -> tuple[ast.Module, list[str]]:
    stem = (ROOT / "kernels" if module.startswith("monty_kernels") else ROOT).joinpath(*module.split("."))
    text = (stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")).read_text(encoding="utf-8")
    return ast.parse(text), text.split("\n")


def find(module: str, name: str) -> Definition | None:
    """Follow imports to where a name is defined. Return None if that is in another project."""
    for node in source(module)[0].body:
        if isinstance(node, ast.ImportFrom) and name in [alias.name for alias in node.names]:
            return find(node.module, name) if node.module and node.module.startswith("monty_") else None
        if name in [getattr(node, "name", None), *map(ast.unparse, getattr(node, "targets", []))]:
            return Definition(module, node)
    return None


def lineage(defined: Definition) -> list[Definition]:
    """A class and its bases in this project, the nearest first."""
    bases = [find(defined.module, ast.unparse(base)) for base in defined.node.bases]
    return [defined, *(each for base in bases if base for each in lineage(base))]


def is_public(name: str) -> bool:
    return name.strip("_") == name


def prose(node: Any) -> str:
    return re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", ast.get_docstring(node) or "")


def comment(module: str, node: Any) -> str:
    return source(module)[1][node.end_lineno - 1].partition("  # ")[2]


def annotated(name: str, annotation: Any, between: str = ": ") -> str:
    while isinstance(annotation, ast.Subscript) and ast.unparse(annotation.value) == "Annotated":
        annotation = annotation.slice.elts[0]  # type: ignore[attr-defined]
    kind = ast.unparse(annotation).replace("'", "") if annotation else "Any"
    return name if kind == "Any" else name + between + kind


def parameter(module: str, name: str, annotation: Any, default: Any) -> str:
    """A default that names a constant is shown as its value."""
    if isinstance(default, ast.Name) and (named := find(module, default.id)) and isinstance(named.node, ast.Assign):
        default = named.node.value
    if isinstance(default, ast.Call) and ast.unparse(default.func) in ("field", "Field"):
        options = {keyword.arg: keyword.value for keyword in default.keywords}
        factory = options.get("default_factory")
        default = ast.Call(factory, [], []) if factory else options.get("default")
    return annotated(name, annotation) + (f" = {ast.unparse(default)}" if default else "")


def parameters(module: str, function: ast.FunctionDef) -> list[str]:
    given = function.args
    positional = given.posonlyargs + given.args
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults + given.kw_defaults
    pairs = zip(positional + given.kwonlyargs, defaults, strict=True)
    found = [parameter(module, each.arg, each.annotation, default) for each, default in pairs]
    if given.vararg or given.kwonlyargs:
        found.insert(len(positional), "*" + (given.vararg.arg if given.vararg else ""))
    if given.posonlyargs:
        found.insert(len(given.posonlyargs), "/")
    return [each for each in found if each not in ("self", "cls")] + ([f"**{given.kwarg.arg}"] if given.kwarg else [])


def fields(defined: Definition) -> list[ast.AnnAssign]:
    declared = [node for node in defined.node.body if isinstance(node, ast.AnnAssign)]
    return [node for node in declared if not re.search(r"ClassVar|init=False", ast.unparse(node))]


def constructor(defined: Definition) -> list[str] | None:
    """The parameters of a class's `__init__`, or its fields if it is a dataclass or a named tuple."""
    classes, positional, by_keyword = lineage(defined), list[str](), list[str]()
    for each in classes:
        for node in each.node.body:
            if getattr(node, "name", None) == "__init__":
                return parameters(each.module, node)
    if not any(re.search("dataclass|NamedTuple", ast.unparse(each.node).partition(":\n")[0]) for each in classes):
        return None
    for each in reversed(classes):
        is_past_mark = False
        for node in fields(each):
            is_past_mark |= ast.unparse(node.annotation) == "KW_ONLY"
            if is_public(name := ast.unparse(node.target)):
                into = by_keyword if is_past_mark or "kw_only=True" in ast.unparse(node) else positional
                into.append(parameter(each.module, name, node.annotation, node.value))
    return positional + ["*"] * bool(by_keyword) + by_keyword


def call(name: str, given: list[str], returns: Any = None) -> str:
    line = annotated(f"{name}({', '.join(given)})", returns, " -> ")
    if len(line) > 110:
        line = annotated(f"{name}(\n" + "".join(f"    {each},\n" for each in given) + ")", returns, " -> ")
    return f"```py\n{line}\n```"


def member(defined: Definition, function: ast.FunctionDef) -> str:
    marks = " ".join(map(ast.unparse, function.decorator_list))
    if "property" in marks:
        return annotated(function.name, function.returns)
    owner = f"{defined.node.name}." if re.search("classmethod|staticmethod", marks) else ""
    head = f"{owner}{function.name}({', '.join(parameters(defined.module, function))})"
    return annotated(head, function.returns, " -> ").removesuffix(" -> None")


def methods(defined: Definition) -> list[tuple[str, str]]:
    """Its own, and those of its private bases. One with no docstring takes that of the method that it overrides."""
    heads, texts, is_shown = dict[str, str](), dict[str, str](), True
    for each in lineage(defined):
        is_shown &= each is defined or each.node.name not in monty_sim.__all__
        for node in each.node.body:
            if isinstance(node, ast.FunctionDef) and is_public(node.name):
                texts[node.name] = texts.get(node.name) or prose(node)
                if is_shown:
                    heads.setdefault(node.name, member(each, node))
    return [(head, texts[name]) for name, head in heads.items()]


def listing(members: list[tuple[str, str]]) -> str:
    return "\n".join(f"- `{head}`" + (f". {' '.join(text.split())}" if text else "") for head, text in members)


def heading(prefix: str, node: Any) -> str:
    """The word "class" keeps the anchors of `Goal` and `goal` apart."""
    return "class " * isinstance(node, ast.ClassDef) + f"{prefix}.{node.name}"


def entry(prefix: str, defined: Definition) -> list[str]:
    module, node = defined
    title = f"### {heading(prefix, node)}"
    if isinstance(node, ast.FunctionDef):
        return [title, call(node.name, parameters(module, node), node.returns), prose(node)]
    given = None if node.name in MADE_BY_RUNS else constructor(defined)
    bases = [each.node.name for each in lineage(defined)[1:2]]
    extends = [f"It extends [`{base}`](#class-ms{base.lower()})." for base in bases if base in monty_sim.__all__]
    noted = [(ast.unparse(each.target), comment(module, each)) for each in fields(defined)]
    members = [(name, text) for name, text in noted if is_public(name) and (text or given is None)]
    members = [each for each in (*members, *methods(defined)) if not re.match(INTERNAL, f"{node.name}.{each[0]}")]
    return [title, "" if given is None else call(node.name, given), prose(node), *extends, listing(members)]


def argument(name: str, taker: str, defined: Definition) -> list[str]:
    module, node = defined
    if isinstance(node, ast.ClassDef):
        own = [(ast.unparse(each.target), comment(module, each)) for each in fields(defined)]
        members, text = [each for each in own if is_public(each[0])] + list(methods(defined)), prose(node)
    elif isinstance(node.value, ast.Call):  # A record, whose `features` users see by name.
        members = [(each.arg, comment(module, each)) for each in node.value.keywords if each.arg != "features"]
        text = "It also has `hsv`, `principal_curvatures_log`, and each feature of your own by its name."
    else:
        members = [(image, "") for image in ast.literal_eval(node.value)]
        text = "Read-only images, which [the guide](ideas.md#a-feature) describes."
    return [f"### {name}", f"The argument of an {taker}. {text}", listing(members)]


def defined_in(module: str, name: str) -> Definition:
    if (found := find(module, name)) is None:
        raise LookupError(f"{module} does not define {name}")
    return found


def public_names() -> dict[str, list[tuple[str, Definition]]]:
    """Under each heading, the definitions with the prefixes by which users reach them."""
    topics: dict[str, list[tuple[str, Definition]]] = {topic: [] for topic in TOPICS}
    for name in monty_sim.__all__:
        module = monty_sim._MODULES[name]
        (topic, *_) = (topic for topic, packages in TOPICS.items() if module.startswith(packages))
        topics[topic].append(("ms", defined_in(f"monty_sim.{module}", name)))
    for topic, module in (("Gymnasium", "monty_sim.gym"), ("Monty's simulator", "monty_sim.tbp")):
        nodes = [node for node in source(module)[0].body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
        topics[topic] = [(module, Definition(module, node)) for node in nodes if is_public(node.name)]
    return topics


def page() -> str:
    contents, blocks = ["| Topic | Names |", "|---|---|"], []
    for topic, names in public_names().items():
        titles = {each.node.name: heading(prefix, each.node) for prefix, each in names}
        anchors = {name: title.lower().replace(".", "").replace(" ", "-") for name, title in titles.items()}
        contents.append(f"| {topic} | {', '.join(f'[{name}](#{anchor})' for name, anchor in anchors.items())} |")
        blocks += [
            f"## {topic}",
            NOTES.get(topic, ""),
            *(block for prefix, each in names for block in entry(prefix, each)),
        ]
    contents.append(f"| Arguments of compiled parts | {', '.join(f'[{name}](#{name})' for name, *_ in ARGUMENTS)} |")
    blocks.append("## Arguments of compiled parts")
    for name, taker, module, declared in ARGUMENTS:
        blocks += argument(name, taker, defined_in(module, declared))
    return "\n\n".join(filter(None, [INTRODUCTION, "\n".join(contents), *blocks])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
