"""Ten household objects made by code, so that everything runs without a download.

Each is drawn in millimetres with Y up, and returns its surface and its vertices' colours.
"""

import functools

import numpy as np
from numpy.typing import ArrayLike

from monty_sim.objects.geometry.normals import unit
from monty_sim.objects.mesh import Mesh
from monty_sim.objects.shapes.surfaces import Surface, curve, join, revolve, rounded_box, tube

Painted = tuple[Surface, np.ndarray]


def _paint(surface: Surface, base: ArrayLike, *coats: tuple[np.ndarray, ArrayLike]) -> Painted:
    """Cover a base colour with coats, each a per-vertex opacity and a colour."""
    colors = np.tile(base, (len(surface.points), 1))
    for opacity, color in coats:
        colors = colors + np.clip(opacity, 0, 1)[:, None] * (np.asarray(color) - colors)
    return surface, colors


def _spread(count: int) -> np.ndarray:
    """Directions spread evenly over the sphere, along a Fibonacci spiral."""
    y = np.linspace(-1, 1, 2 * count + 1)[1::2]
    angles = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([np.sqrt(1 - y**2) * np.cos(angles), y, np.sqrt(1 - y**2) * np.sin(angles)], axis=1)


def _spots(directions: np.ndarray, count: int, radians: float) -> np.ndarray:
    """1 at the middle of each of `count` evenly spread spots, falling smoothly to 0 at their edge."""
    nearest = functools.reduce(np.maximum, (directions @ spot for spot in _spread(count)))
    return np.clip(1 - (1 - nearest) / (1 - np.cos(radians)), 0, 1) ** 2


def _mug() -> Painted:
    outside = [(0, 0), (30, 0), (40, 0), (40, 10), (41, 76), (41, 81)]
    inside = [(36, 81), (36, 76), (35, 14), (35, 5), (26, 5), (0, 5)]
    body = revolve(curve(outside + inside, 110), 64)
    path = curve([(36.5, 67), (44, 67), (69, 70), (71, 40), (57, 17), (44, 16), (36, 16)], 48)
    mug = join(body, tube(path, np.pad(np.tile([4.0, 7.0], (46, 1)), ((1, 1), (0, 0))), 20))
    x, y, z = mug.points.T
    lining = (np.hypot(x, z) < 38) & (y > 3) & (np.arange(len(x)) < len(body.points))
    return _paint(mug, (0.7, 0.1, 0.1), (lining, (0.9, 0.86, 0.78)))


def _bowl() -> Painted:
    outside = [(0, 0), (30, 0), (42, 0), (68, 18), (75, 48), (81, 51)]
    inside = [(81, 55), (72, 54), (64, 21), (40, 4), (0, 4)]
    bowl = revolve(curve(outside + inside, 90), 80)
    return _paint(bowl, (0.1, 0.55, 0.6), ((bowl.points[:, 1] - 49) / 2, (0.92, 0.92, 0.9)))


def _spoon() -> Painted:
    # Rows of half width and height, from the end of the handle to the tip.
    outline = curve([(0, 0), (9, 0), (8, 30), (4, 95), (4, 125), (21, 145), (21, 175), (9, 195), (0, 195)], 130)
    width, y = outline.T
    thickness = 2.2 * np.sqrt(np.minimum(width / 4, 1))
    path = np.stack([np.zeros_like(y), y + np.linspace(-0.5, 0.5, len(y))], axis=1)
    spoon = tube(path, np.stack([width, thickness], axis=1), 32)
    x, y, z = spoon.points.T
    hollow = 9 * np.exp(-((x / 19) ** 2) - ((y - 163) / 27) ** 2)
    z += 7 * np.sin(y / 195 * 2 * np.pi) - hollow
    return _paint(spoon, (0.72, 0.74, 0.78), ((85 - y) / 2, (0.45, 0.2, 0.6)))


def _dice() -> Painted:
    dice = rounded_box((8, 8, 8), 2, (36, 36, 36))
    one, two = [(0, 0)], [(-1, -1), (1, 1)]
    four = [*two, (-1, 1), (1, -1)]
    opposites = [(one, [*four, (-1, 0), (1, 0)]), (two, four + one), (two + one, four)]
    pips = [
        np.insert(3.8 * np.array(pip), axis, 8 * sign)
        for axis, sides in enumerate(opposites)
        for sign, side in zip((1, -1), sides, strict=True)
        for pip in side
    ]
    distance = np.min([np.linalg.norm(dice.points - pip, axis=1) for pip in pips], axis=0)
    dents = 0.4 * np.clip(1 - (distance / 1.8) ** 2, 0, 1) ** 2
    dice = dice.moved(-dents[:, None] * dice.normals)
    return _paint(dice, (0.93, 0.9, 0.8), ((1.7 - distance) / 0.4, (0.05, 0.05, 0.05)))


def _banana() -> Painted:
    # Rows of radius and distance along the fruit, from its tip to the end of its stalk.
    outline = curve([(0, 0), (5, 1), (17, 20), (19, 90), (17, 155), (5, 178), (5, 192), (5, 198), (0, 199)], 120)
    radius, angle = outline[:, :1], (outline[:, 1] - 95) / 135
    banana = tube(135 * np.stack([np.sin(angle), -np.cos(angle)], axis=1), radius * (1, 0.92), 40)
    x = banana.points[:, 0]
    ends = np.maximum(-83 - x, x - 90) / 3
    return _paint(banana, (0.92, 0.78, 0.15), ((x - 60) / 30, (0.55, 0.65, 0.15)), (ends, (0.25, 0.17, 0.08)))


def _strawberry() -> Painted:
    body = revolve(curve([(0, 0), (7, 0), (18, 15), (25, 36), (16, 48), (5, 46), (0, 45)], 72), 96)
    seeds = _spots(unit(body.points - (0, 27, 0)), 110, 0.09)
    x, y, z = body.points.T
    leaves = (11 + 5 * np.cos(6 * np.arctan2(z, x)) - np.hypot(x, z)) * (y > 38)
    z *= 0.88
    x += 4 * (1 - y / 46) ** 2
    return _paint(body, (0.85, 0.08, 0.2), (seeds, (0.9, 0.8, 0.3)), (leaves, (0.15, 0.5, 0.15)))


def _golf_ball() -> Painted:
    directions, faces = rounded_box((1, 1, 1), 1, (40, 40, 40))
    dimples = _spots(directions, 160, 0.125)
    ball = Surface(directions * (21.35 - 0.35 * dimples[:, None]), faces)
    _, y, z = ball.points.T
    return _paint(ball, (0.9, 0.92, 0.95), (np.minimum(2 - np.abs(y), z - 17), (0.1, 0.1, 0.15)))


def _potted_meat_can() -> Painted:
    side = [(0, 2), (23, 2), (26, 2), (26, 0), (29, 0), (29, 3), (27.5, 5), (27.5, 10)]
    body = revolve(curve(side + [(radius, 83 - y) for radius, y in reversed(side)], 90), 80)
    _make_oblong(body, 1.75, 5)
    can = join(body, rounded_box((13, 1.5, 8), 1.5, (16, 4, 10)).moved((24, 81.5, 0)))
    x, y, z = can.points.T
    lettering = np.minimum(9 - np.abs(y - 57), 36 - np.abs(x)) * (z > 0)
    picture = 6 * (1 - np.hypot(x / 30, (y - 26) / 13))
    coats = (
        (lettering, (0.95, 0.8, 0.1)),
        (picture, (0.85, 0.5, 0.45)),
        (np.abs(y - 41.5) - 36, (0.75, 0.7, 0.55)),
    )
    return _paint(can, (0.1, 0.17, 0.5), *coats)


def _mustard_bottle() -> Painted:
    body = [(0, 0), (22, 0), (29, 0), (29, 20), (26, 70), (30, 125), (20, 148), (13, 153)]
    cap = [(13, 157), (16, 157), (16, 171), (14, 173), (6, 173), (3, 191), (0, 191)]
    bottle = revolve(curve(body + cap, 120), 64)
    x, y, z = bottle.points.T
    _make_oblong(bottle, np.interp(y, (130, 153), (1.65, 1)), np.interp(y, (130, 153), (3, 2)))
    label = 12 * (1 - np.hypot(x / 32, (y - 75) / 38)) * (z > 0)
    emblem = np.minimum(label - 2, 9 - np.abs(y - 80))
    return _paint(bottle, (0.88, 0.65, 0.04), (label, (0.95, 0.93, 0.85)), (emblem, (0.75, 0.1, 0.1)))


def _make_oblong(surface: Surface, stretch: float | np.ndarray, power: float | np.ndarray) -> None:
    """Turn the circles round Y into superellipses, stretched along X."""
    x, _, z = surface.points.T
    angle = np.arctan2(z, x)
    bulge = (np.abs(np.cos(angle)) ** power + np.abs(np.sin(angle)) ** power) ** (-1 / power)
    x *= bulge * stretch
    z *= bulge


def _c_lego_duplo() -> Painted:
    stud = revolve(curve([(0, 8), (4.7, 8), (4.7, 13), (4.7, 14.2), (3.3, 14.2), (3.3, 11), (0, 11)], 20), 20)
    studs = [stud.moved((x, 0, z)) for x in (-24, -8, 8, 24) for z in (-8, 8)]
    return _paint(join(rounded_box((32, 9.6, 16), 1.5, (56, 18, 28)), *studs), (0.15, 0.62, 0.2))


_MAKERS = {
    "mug": _mug,
    "bowl": _bowl,
    "spoon": _spoon,
    "dice": _dice,
    "banana": _banana,
    "strawberry": _strawberry,
    "golf_ball": _golf_ball,
    "potted_meat_can": _potted_meat_can,
    "mustard_bottle": _mustard_bottle,
    "c_lego_duplo": _c_lego_duplo,
}
BUILT_IN = tuple(_MAKERS)


@functools.cache
def make(name: str) -> Mesh:
    """The built-in object's mesh, in metres and centred on its bounding box."""
    surface, colors = _MAKERS[name]()
    centre = (surface.points.min(axis=0) + surface.points.max(axis=0)) / 2
    vertices = (surface.points - centre) / 1000
    return Mesh.prepared(vertices=vertices, faces=surface.faces, normals=surface.normals, colors=colors)
