"""Recognised objects drawn over their frame."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from monty_sim.frames.frame import Frame
from monty_sim.frames.recognition import Recognition
from monty_sim.memory.graph import Graph

AXES = ((255, 40, 40), (40, 220, 40), (60, 110, 255))  # Of x, y and z.
UNKNOWN = (210, 210, 210)
MOST_NODES = 1500
NEAR = 0.001  # Metres.


def _project(frame: Frame, points: np.ndarray) -> list[tuple[float, float]]:
    """The pixels of those points that lie ahead of the camera."""
    ahead = points[points[:, 2] > NEAR] @ frame.intrinsics.T
    return [(x, y) for x, y in (ahead[:, :2] / ahead[:, 2:]).tolist()]


def _draw_pose(draw: ImageDraw.ImageDraw, frame: Frame, found: Recognition, graph: Graph, colour: tuple) -> None:
    """The nodes that face the camera, and the object's own axes."""
    assert found.rotation is not None and found.position is not None
    stride, thickness = -(-len(graph) // MOST_NODES), max(frame.depth.shape) / 640
    nodes = (graph.location[::stride] - graph.origin) @ found.rotation.T + found.position
    is_facing = (graph.pose_vectors[::stride, 0] @ found.rotation.T * nodes).sum(axis=1) < 0
    for pixel in _project(frame, nodes[is_facing]):
        draw.circle(pixel, max(0.8 * thickness, 0.8), colour)
    length = np.ptp(graph.location, axis=0).max() / 3
    for axis, ink in zip(found.rotation.T, AXES, strict=True):
        if len(ends := _project(frame, found.position + np.outer([0, length], axis))) == 2:
            draw.line(ends, ink, max(round(2 * thickness), 1))


def poses_picture(frame: Frame, answers: Sequence[Recognition], memory: Mapping[str, Graph]) -> Image.Image:
    """The colour image, with each answer's outline, nodes, axes and name."""
    palette = [tuple(rgba[:3]) for rgba in colormaps["hsv"](np.arange(len(answers)) * 0.382 % 1, bytes=True).tolist()]
    colours = [UNKNOWN if found.object is None else colour for found, colour in zip(answers, palette, strict=True)]
    pixels = frame.rgb.copy()
    for found, colour in zip(answers, colours, strict=True):
        pixels[found.mask & ~ndimage.binary_erosion(found.mask)] = colour
    picture = Image.fromarray(pixels)
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(size := max(picture.width // 50, 10))
    for found, colour in zip(answers, colours, strict=True):
        if found.object is not None:
            _draw_pose(draw, frame, found, memory[found.object], colour)
    for found, colour in zip(answers, colours, strict=True):
        if found.mask.any():
            rows, columns = np.nonzero(found.mask)
            label = "unknown" if found.object is None else f"{' '.join(found.object.split()):.40} {found.evidence:.2f}"
            left = min(columns.min(), picture.width - draw.textlength(label, font) - 2)
            place = max(left, 2), max(rows.min() - size - 4, 0)
            draw.text(place, label, colour, font, stroke_width=2, stroke_fill="black")
    return picture
