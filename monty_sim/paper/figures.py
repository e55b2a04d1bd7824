"""The paper's figures. Each function runs what it needs, draws it, and returns the runs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy.cluster.hierarchy import dendrogram, linkage
from scipy.spatial.distance import pdist

from monty_sim.charts import picture_of
from monty_sim.config.paper import CHECKPOINTS, MODULE_COUNTS
from monty_sim.paper.measures import FinalEvidence, Symmetry, Work
from monty_sim.paper.study import PLAIN, Run, Study

ROBUSTNESS = {  # What follows dist_agent_1lm in a run's name; its label, and its reported accuracy and median error.
    "": ("learned\nrotations", 98.6, 0),
    "_noise_all": ("noise", 95.1, 3),
    "_randrot_14": ("random\nrotations", 93.0, 4.5),
    "_randrot_14_noise_all": ("both", 88.1, 6),
    "_randrot_14_noise_all_color_clamped": ("both, one\ncolour", 73.1, 7),
}
SYMMETRIC = "best", "most likely", "another", "random"


def _reported(axes: Any, values: Sequence[float | None]) -> None:
    axes.plot(
        np.array(values, float), "D", color="C3", label="reported for 77 objects (second-hand)", clip_on=False, zorder=4
    )
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, fontsize=8)


def _accuracy(axes: Any, runs: Sequence[Run], labels: Sequence[Any], xlabel: str = "") -> None:
    summaries = [run.summary for run in runs]
    mean, low, high = (np.array([each[f"correct_percent{end}"] for each in summaries]) for end in ("", "_low", "_high"))
    axes.bar(range(len(runs)), mean, yerr=np.abs([mean - low, high - mean]), color="lightsteelblue", ecolor="0.4")
    every = -(-len(runs) // 12)
    axes.set_xticks(range(0, len(runs), every), list(labels)[::every])
    axes.set(ylabel="correct %, with its 95% interval", ylim=(0, 100), xlabel=xlabel)


def _boxes(axes: Any, groups: Sequence[Sequence[float]], labels: Sequence[Any], ylabel: str, xlabel: str = "") -> None:
    axes.boxplot(groups, positions=range(len(groups)), medianprops={"color": "C0", "lw": 2}, flierprops={"ms": 2})
    axes.set_xticks(range(len(groups)), labels)
    axes.set(ylabel=ylabel, xlabel=xlabel)


def _by_powers(axes: Any) -> None:
    if axes.dataLim.y1 > 0:  # Otherwise every episode failed.
        axes.set_yscale("log")


def _column(runs: Sequence[Run], column: str) -> list[list[float]]:
    return [run.values(column) for run in runs]


def robustness(study: Study, figure: Figure) -> list[Run]:
    runs = [study.run(f"dist_agent_1lm{suffix}") for suffix in ROBUSTNESS]
    (left, right), (labels, accuracies, errors) = figure.subplots(1, 2), zip(*ROBUSTNESS.values(), strict=True)
    _accuracy(left, runs, labels)
    _reported(left, accuracies)
    _boxes(right, _column(runs, "rotation_error"), labels, "rotation error, degrees")
    _reported(right, errors)
    return runs


def evidence_distances(run: Run) -> tuple[list[str], np.ndarray]:
    """The targets, and a symmetric matrix of the gaps in their final evidence, as shares of each target's gaps."""
    rows = [row for row in run.rows if row.get("evidence")]
    names = list(dict.fromkeys(row["object"] for row in rows if row["object"] in row["evidence"]))
    gaps = np.zeros((len(names), len(names)))
    for index, name in enumerate(names):
        evidence = np.array([[row["evidence"][each] for each in names] for row in rows if row["object"] == name])
        gaps[index] = np.abs(evidence - evidence[:, [index]]).mean(axis=0)
    gaps /= np.maximum(gaps.sum(axis=1, keepdims=True), 1e-12)  # Or long episodes would outweigh the rest.
    return names, (gaps + gaps.T) / 2


def structure(study: Study, figure: Figure) -> list[Run]:
    similar = study.run("surf_agent_1lm_randrot_noise_10simobj", FinalEvidence, **study.similar())
    symmetric, (tree, *panels) = study.run("dist_agent_1lm_randrot_noise", Symmetry), figure.subplots(1, 3)
    names, distances = evidence_distances(similar)
    if len(names) > 1:
        dendrogram(linkage(pdist(distances)), labels=names, orientation="right", ax=tree, leaf_font_size=9)
        for text in tree.get_yticklabels():
            text.set_parse_math(False)
    tree.set(xlabel="cluster distance")
    rows = [row for row in symmetric.rows if "degrees" in row]
    titles = {"degrees": "rotation error, degrees", "chamfer": "Chamfer distance, m"}
    for axes, (column, title) in zip(panels, titles.items(), strict=True):
        groups = [[row[column][kind] for row in rows] for kind in SYMMETRIC]
        _boxes(axes, groups, SYMMETRIC, title, f"the poses of {len(rows)} symmetric matches")
    return [similar, symmetric]


def policies(study: Study, figure: Figure) -> list[Run]:
    names = "dist_agent_1lm_randrot_noise_nohyp", "surf_agent_1lm_randrot_noise_nohyp", "surf_agent_1lm_randrot_noise"
    runs, (left, right) = [study.run(name) for name in names], figure.subplots(1, 2)
    labels = "random walk", "curvature", "curvature and goals"
    _accuracy(left, runs, labels)
    _reported(left, (None, 95.6, 96.4))
    _boxes(right, _column(runs, "monty_matching_step"), labels, "matching steps")
    _reported(right, (None, 30, 28))
    _by_powers(right)
    return runs


def voting(study: Study, figure: Figure) -> list[Run]:
    # Figure 4 shares the run with one module.
    runs = [study.run(f"dist_agent_{n}lm_randrot_noise", Symmetry if n == 1 else PLAIN) for n in MODULE_COUNTS]
    left, right = figure.subplots(1, 2)
    _accuracy(left, runs, MODULE_COUNTS, "learning modules")
    _boxes(right, _column(runs, "monty_matching_step"), MODULE_COUNTS, "matching steps", "learning modules")
    _by_powers(right)
    return runs


def learning(study: Study, figure: Figure) -> list[Run]:
    """Learning an object changes no other graph, so the model after a task is that of the objects so far."""
    rapid = [study.run(f"dist_agent_1lm_randrot_nohyp_{count}rot_trained") for count in CHECKPOINTS]
    names, counts = sorted(study.objects), range(1, len(study.objects) + 1)
    tasks = [study.run("dist_agent_1lm_randrot_nohyp", suffix=f"_task{n}", objects=names[:n]) for n in counts]
    left, middle, right = figure.subplots(1, 3)
    _accuracy(left, rapid, CHECKPOINTS, "rotations learned")
    _reported(left, (50, None, None, 88))
    _boxes(middle, _column(rapid, "rotation_error"), CHECKPOINTS, "rotation error, degrees", "rotations learned")
    _accuracy(right, tasks, counts, "objects learned so far")
    return rapid + tasks


def work(study: Study, figure: Figure) -> list[Run]:
    runs = [study.run(name, Work) for name in ("dist_agent_1lm_randrot_nohyp", "dist_agent_1lm_randrot")]
    (left, *panels), labels = figure.subplots(1, 3), ("random walk", "with goals")
    _accuracy(left, runs, labels)
    titles = {"hypothesis_updates": "hypothesis updates an episode", "flops": "estimated FLOPs an episode"}
    for axes, (column, title) in zip(panels, titles.items(), strict=True):
        _boxes(axes, _column(runs, column), labels, title)
        _by_powers(axes)
    return runs


FIGURES: dict[int, tuple[str, Callable[[Study, Figure], list[Run]]]] = {
    3: ("Robustness", robustness),
    4: ("Structure and symmetry", structure),
    5: ("Policies", policies),
    6: ("Voting", voting),
    7: ("Rapid and continual learning", learning),
    8: ("Work", work),
}


def make_figure(study: Study, number: int) -> tuple[Image.Image, list[Run]]:
    """Run what the figure needs, and return its picture and its runs."""
    (title, draw), figure = FIGURES[number], Figure(figsize=(12, 4.2), dpi=120, layout="constrained")
    runs = draw(study, figure)
    done, planned = sum(len(run.rows) for run in runs), sum(run.planned for run in runs)
    objects = f"{max(run.in_memory for run in runs)} objects{' (with stand-ins)' * bool(study.stand_ins)}"
    figure.suptitle(f"Figure {number}. {title}: {objects}, {done:,} of {planned:,} episodes")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return picture_of(figure), runs
