"""Hypotheses drawn on their graphs."""

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw

from monty_sim.pictures.replays import Contender, ReplayStep

PAPER, NODE, INK, TRUTH = (238, 241, 245), (176, 184, 196), (28, 36, 48), (0, 150, 60)
MOST_NODES = 3000


def _panel(contender: Contender, best: float, side: int) -> Image.Image:
    """The graph from its broadest side. Hypotheses go from yellow to dark red as they near the `best` evidence."""
    picture, nodes = Image.new("RGB", (side, side), PAPER), contender.graph.location
    draw, extent = ImageDraw.Draw(picture), np.ptp(nodes, axis=0)
    axes = [[2, 1], [0, 2], [0, 1]][extent.argmin()]

    def pixels(points: np.ndarray) -> list[list[float]]:
        offsets = (points - nodes.min(axis=0) - extent / 2)[:, axes] * [1, -1] / max(extent.max(), 1e-6)
        return (side * (0.72 * offsets + [0.5, 0.56])).tolist()

    for pixel in pixels(nodes[:: -(-len(nodes) // MOST_NODES)]):
        draw.circle(pixel, 1, NODE)
    order = np.argsort(contender.evidence)
    shares = np.clip(contender.evidence[order] / max(best, 1e-9), 0, 1)
    colors = colormaps["YlOrRd"](0.15 + 0.85 * shares**2, bytes=True)[:, :3].tolist()
    for pixel, share, color in zip(pixels(contender.location[order]), shares, colors, strict=True):
        draw.circle(pixel, 1 + 2.5 * share**4, tuple(color))
    if contender.truth is not None:
        draw.circle(pixels(contender.truth[None])[0], 7, None, TRUTH, 2)
    score = f"best {contender.evidence.max():.1f} of {contender.total:,}" if contender.total else "no hypotheses"
    draw.text((6, 3), f"{' '.join(contender.name.split()):.30}\n{score}", INK)
    return picture


def hypotheses_picture(frame: ReplayStep, side: int) -> np.ndarray:
    """Two panels, side by side."""
    best = max((each.evidence.max() for each in frame.contenders if each.total), default=0.0)
    picture = Image.new("RGB", (2 * side, side), PAPER)
    for index, contender in enumerate(frame.contenders):
        picture.paste(_panel(contender, best, side), (index * side, 0))
    return np.asarray(picture)
