"""Charts. Names in them are users' text, and never parsed as mathematics."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

LEADERS = 6  # Objects whose evidence is drawn.

History = Sequence[Mapping[str, Any]]  # Each object's evidence after each percept.


def picture_of(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def draw_evidence(axes: Any, history: History, target: str) -> None:
    """The objects that ever had the most evidence, after the target and the one that leads at the end."""
    peaks = {name: max(step[name] for step in history) for name in history[-1]}
    leader = max(peaks, key=history[-1].__getitem__, default=None)
    names = sorted(peaks, key=lambda name: (name != target, name != leader, -peaks[name]))[:LEADERS]
    steps = np.arange(len(history)) + 1
    lines = [axes.plot(steps, [at[name] for at in history], lw=2.5 if name == target else 1.2)[0] for name in names]
    labels = [name + " (target)" * (name == target) for name in names]
    for text in axes.legend(lines, labels, loc="upper left", frameon=False, fontsize=8).get_texts() if lines else ():
        text.set_parse_math(False)
    axes.set(xlabel="percepts matched", ylabel="evidence")
    axes.spines[["top", "right"]].set_visible(False)


def evidence_picture(history: History, target: str) -> Image.Image:
    figure = Figure(figsize=(7, 2.8), dpi=150, layout="constrained")
    draw_evidence(figure.subplots(), history, target)
    return picture_of(figure)


def intervals_picture(
    rows: Sequence[Mapping[str, Any]], names: Sequence[str], titles: Mapping[str, str]
) -> Image.Image:
    """A panel for each key of `titles`, in which each row has a dot and a bar from `<key>_low` to `<key>_high`."""
    figure = Figure(figsize=(max(13, 2 * len(titles)), 1.1 + 0.3 * len(rows)), dpi=130, layout="constrained")
    panels = figure.subplots(1, len(titles), sharey=True, squeeze=False)[0]
    for axes, (key, title) in zip(panels, titles.items(), strict=True):
        mean, low, high = (np.array([row[key + end] for row in rows], float) for end in ("", "_low", "_high"))
        axes.errorbar(mean, range(len(rows)), xerr=[mean - low, high - mean], fmt="o", capsize=3)
        if key.endswith("_difference"):
            axes.axvline(0, color="0.5", lw=0.8)
        axes.set_title(title, fontsize=10, parse_math=False)
        axes.grid(axis="y", color="0.92")
        axes.spines[["top", "right"]].set_visible(False)
    labels = [name if len(name) < 70 else f"…{name[-68:]}" for name in names]
    panels[0].set_yticks(range(len(rows)), labels, parse_math=False, fontsize=8)
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    return picture_of(figure)
