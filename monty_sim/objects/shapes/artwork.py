"""The images on the objects with stickers, drawn by code. No font is used, so they are the same everywhere."""

import functools

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

INK = (47, 43, 92)
FINE = 4  # Images are drawn this many times too large, and reduced.
LOGO_SIZE = (352, 160)  # Pixels.

_LETTERS: dict[str, list[list[tuple[float, float]]]] = {  # Strokes on a grid of 2 by 4, with y down.
    "A": [[(0, 4), (1, 0), (2, 4)], [(0.4, 2.8), (1.6, 2.8)]],
    "E": [[(2, 0), (0, 0), (0, 4), (2, 4)], [(0, 2), (1.5, 2)]],
    "K": [[(0, 0), (0, 4)], [(2, 0), (0, 2), (2, 4)]],
    "L": [[(0, 0), (0, 4), (2, 4)]],
    "N": [[(0, 4), (0, 0), (2, 4), (2, 0)]],
    "T": [[(0, 0), (2, 0)], [(1, 0), (1, 4)]],
    "V": [[(0, 0), (1, 4), (2, 0)]],
    "Y": [[(0, 0), (1, 2), (2, 0)], [(1, 2), (1, 4)]],
    "Z": [[(0, 0), (2, 0), (0, 4), (2, 4)]],
}


def _round(radii: ArrayLike, count: int) -> np.ndarray:
    """Corners (count, 2) round the origin, from the top, whose radii repeat. Y is down."""
    angles = np.arange(count) * 2 * np.pi / count
    return np.resize(radii, count)[:, None] * np.column_stack([np.sin(angles), -np.cos(angles)])


def _heart() -> np.ndarray:
    t = np.linspace(0, 2 * np.pi, 96)
    return np.column_stack([16 * np.sin(t) ** 3, np.cos(np.outer(t, [1, 2, 3, 4])) @ [-13, 5, 2, 1]])


OUTLINES = {
    "sq": np.array([(0, 0), (1, 0), (1, 1), (0, 1)]),
    "ci": _round(1, 96),
    "tr": _round(1, 3),
    "st": _round([1, 0.45], 10),
    "he": _heart(),
}


def _fine(points: np.ndarray) -> list[float]:
    return (FINE * points).ravel().tolist()


@functools.cache
def symbol(code: str) -> np.ndarray:
    """RGBA: a white disc, with one of the OUTLINES in a box 66% as wide."""
    image, outline = Image.new("RGBA", (128 * FINE,) * 2, (255, 255, 255, 0)), OUTLINES[code]
    pen, middle = ImageDraw.Draw(image), (outline.min(axis=0) + outline.max(axis=0)) / 2
    pen.polygon(_fine(64 + _round(64, 192)), "white")
    pen.polygon(_fine(64 + (outline - middle) * 0.66 * 128 / np.ptp(outline, axis=0).max()), INK)
    return np.asarray(image.reduce(FINE))


@functools.cache
def logo(code: str) -> np.ndarray:
    """RGBA: an emblem and an invented word on white, in place of Monty's logo "tbp" or "numenta"."""
    image, centre = Image.new("RGBA", (FINE * LOGO_SIZE[0], FINE * LOGO_SIZE[1]), "white"), np.array([64, 80])
    pen = ImageDraw.Draw(image)
    if code == "tbp":
        word, ink = "TAVEK", INK
        pen.polygon(_fine(centre + _round(52, 6)), (200, 40, 120))
        pen.polygon(_fine(centre + _round(32, 3)), "white")
    else:
        word, ink = "NYZLA", (30, 30, 30)
        pen.polygon(_fine(centre + _round(50, 96)), (20, 130, 210))
        pen.line(_fine(centre + np.array([(-34, 16), (-12, -18), (8, 16), (32, -20)])), "white", 11 * FINE, "curve")
    for index, letter in enumerate(word):
        for stroke in _LETTERS[letter]:
            pen.line(_fine(np.array(stroke) * (14, 16) + (134 + 43 * index, 48)), ink, 8 * FINE, "curve")
    return np.asarray(image.reduce(FINE))


@functools.cache
def marble() -> np.ndarray:
    """RGB that tiles: warm grey, with soft veins."""
    y, x = np.mgrid[:256, :256] * 2 * np.pi / 256
    waves = [(1, 2, 1.1), (3, -1, 0.8), (-2, 5, 0.45), (7, 4, 0.25), (-11, 6, 0.15), (13, 17, 0.08)]
    swirl = sum(height * np.sin(across * x + down * y + across * down) for across, down, height in waves)
    veins = np.cos(x + y + swirl) ** 6
    return ((196, 188, 174) - veins[..., None] * (46, 46, 44)).round().astype(np.uint8)
