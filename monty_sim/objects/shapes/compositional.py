"""Stand-ins for Monty's objects with stickers. An object's name says how it is made. Shapes are in millimetres."""

import functools
import itertools
import random
from collections.abc import Callable

import numpy as np

from monty_sim.objects.mesh import Material, Mesh
from monty_sim.objects.shapes import artwork
from monty_sim.objects.shapes.stickers import Sticker, apply_sticker
from monty_sim.objects.shapes.surfaces import Surface, cube_sides, curve, cylinder, join, revolve, rounded_box, tube
from monty_sim.objects.world_object import WorldObject
from monty_sim.sticker_sets import LONE_STICKERS, RANDOM_LOCS

# In metres.
LOGO_WIDTH, SYMBOL_WIDTH, LONE_WIDTH = 0.066, 0.021, 0.02
SLOTS = np.array([(0, 0.018), (-0.018, -0.012), (0.018, -0.012)])  # Right and up, on the front and on the back.
LEAST_MOVE, MOST_MOVE, LEAST_GAP = 0.002, 0.006, 0.025  # Of moved stickers.

FRONT, BACK = np.array([0.0, 0, 1]), np.array([0.0, 0, -1])
_MARBLE_AXES = np.array([(0.8, 0.1, -0.6), (-0.35, 0.85, -0.4)]) / 130  # Aslant, so that no flat side is streaked.


_cylinder = functools.partial(cylinder, cells=3, rows=4, segments=96)


def _disk(radius: float, half: float) -> Surface:
    points, faces = _cylinder(radius, half)
    return Surface(points[:, [0, 2, 1]] * (1, -1, 1), faces)


def _box(*half: float) -> Surface:
    return cube_sides((4, 4, 4)).scaled(half)


def _mug() -> Surface:
    outside = [(0, -50), (38, -50), (45, -50), (45, -43), (45, 46), (45, 50)]
    inside = [(40, 50), (40, 46), (40, -38), (40, -44), (34, -44), (0, -44)]
    path = curve([(42, 32), (50, 32), (74, 34), (74, -34), (50, -32), (42, -32)], 28)
    handle = tube(path, np.pad(np.tile([4.5, 7.0], (26, 1)), ((1, 1), (0, 0))), 16)
    return join(revolve(curve(outside + inside, 80), 64), handle)


_SURFACES: dict[str, Callable[[], Surface]] = {
    "cube": functools.partial(_box, 50, 50, 50),
    "disk": functools.partial(_disk, 50, 5),
    "cylinder": functools.partial(_cylinder, 45, 50),
    "sphere": functools.partial(rounded_box, (50, 50, 50), 50, (24, 24, 24)),
    "mug": _mug,
}


def _mesh(surface: Surface, material: Material) -> Mesh:
    points, faces = surface
    uv = points @ _MARBLE_AXES.T
    return Mesh.prepared(vertices=points / 1000, faces=faces, normals=surface.normals, uv=uv, materials=[material])


@functools.cache
def _shape(kind: str) -> Mesh:
    return _mesh(_SURFACES[kind](), Material(texture=artwork.marble()))


def _lone(words: list[str]) -> Mesh:
    if words[0] == "logo":
        image, width = artwork.logo(words[1]), LOGO_WIDTH
        surface = _box(500 * width, 500 * width * image.shape[0] / image.shape[1], 0.5)
    else:
        image, width, surface = artwork.symbol(words[0][:2]), LONE_WIDTH, _disk(500 * LONE_WIDTH, 0.5)
    return apply_sticker(_mesh(surface, Material()), Sticker(image, width, np.zeros(2), FRONT, 0))


def _moved_slots(rng: random.Random) -> np.ndarray:
    while True:
        moves = np.array([rng.uniform(LEAST_MOVE, MOST_MOVE) * np.exp(2j * np.pi * rng.random()) for _ in SLOTS])
        slots = SLOTS + np.column_stack([moves.real, moves.imag])
        if all(np.linalg.norm(a - b) >= LEAST_GAP for a, b in itertools.combinations(slots, 2)):
            return slots


def stickers_of(name: str) -> list[Sticker]:
    """Those on a shape, with offsets from the shape's axis. The number in the name seeds their turns and moves."""
    number, _, *words = name.removesuffix("_random_locs").split("_")
    if len(words) < 6:
        return [
            Sticker(artwork.logo(code), LOGO_WIDTH, np.zeros(2), FRONT, 90 * ("vert" in words)) for code in words[:1]
        ]
    rng = random.Random(int(number))
    turns = [15 * int(24 * rng.random()) for _ in words]
    slots = [slot for _ in (FRONT, BACK) for slot in (_moved_slots(rng) if name.endswith("_locs") else SLOTS)]
    places = zip(words, slots, [FRONT] * 3 + [BACK] * 3, turns, strict=True)
    return [Sticker(artwork.symbol(code), SYMBOL_WIDTH, slot, side, turn) for code, slot, side, turn in places]


@functools.cache
def _make(name: str) -> Mesh:
    _, *words = name.split("_")
    if name in LONE_STICKERS:
        return _lone(words)
    mesh = _shape(words[0])
    middle = mesh.bounds[:, 0].mean()  # A mug's handle takes it off the axis.
    for sticker in stickers_of(name):
        mesh = apply_sticker(mesh, sticker._replace(offset=sticker.offset - (middle * sticker.side[2], 0)))
    return mesh


class Compositional(WorldObject):
    def __init__(self, name: str) -> None:
        super().__init__(name, functools.partial(_make, name))

    def _texture_applied_to(self, shape: WorldObject) -> Mesh:
        """A twin with moved stickers takes its original's place whole."""
        return self.mesh if RANDOM_LOCS.get(shape.name) == self.name else super()._texture_applied_to(shape)
