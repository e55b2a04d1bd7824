"""Hypotheses drawn on their graphs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw

from monty_sim.drawing import PAPER
from monty_sim.memory.graph import Graph

NODE, INK, TRUTH = (176, 184, 196), (28, 36, 48), (0, 150, 60)
MOST_NODES = 3000


class TopHypotheses(NamedTuple):
    """One object's strongest hypotheses."""

    name: str
    graph: Graph
    total: int  # Of all its hypotheses.
    location: np.ndarray
    evidence: np.ndarray
    truth: np.ndarray | None  # Where on the graph the sensor really is, if this is the target.


def _panel(top: TopHypotheses, best: float, side: int) -> Image.Image:
    """The graph from its broadest side. Hypotheses go from yellow to dark red as they near the `best` evidence."""
    picture, nodes = Image.new("RGB", (side, side), PAPER), top.graph.location
    draw, extent = ImageDraw.Draw(picture), np.ptp(nodes, axis=0)
    axes = [[2, 1], [0, 2], [0, 1]][extent.argmin()]

    def pixels(points: np.ndarray) -> list[list[float]]:
        offsets = (points - nodes.min(axis=0) - extent / 2)[:, axes] * [1, -1] / max(extent.max(), 1e-6)
        return (side * (0.72 * offsets + [0.5, 0.56])).tolist()

    for pixel in pixels(nodes[:: -(-len(nodes) // MOST_NODES)]):
        draw.circle(pixel, 1, NODE)
    order = np.argsort(top.evidence)
    shares = np.clip(top.evidence[order] / max(best, 1e-9), 0, 1)
    colors = colormaps["YlOrRd"](0.15 + 0.85 * shares**2, bytes=True)[:, :3].tolist()
    for pixel, share, color in zip(pixels(top.location[order]), shares, colors, strict=True):
        draw.circle(pixel, 1 + 2.5 * share**4, tuple(color))
    if top.truth is not None:
        draw.circle(pixels(top.truth[None])[0], 7, None, TRUTH, 2)
    score = f"best {top.evidence.max():.1f} of {top.total:,}" if top.total else "no hypotheses"
    draw.text((6, 3), f"{' '.join(top.name.split()):.30}\n{score}", INK)
    return picture


def hypotheses_picture(objects: Sequence[TopHypotheses], side: int) -> np.ndarray:
    """Two panels, side by side."""
    best = max((each.evidence.max() for each in objects if each.total), default=0.0)
    picture = Image.new("RGB", (2 * side, side), PAPER)
    for index, top in enumerate(objects):
        picture.paste(_panel(top, best, side), (index * side, 0))
    return np.asarray(picture)
