"""Grey solids that are sized as Monty's MuJoCo simulator sizes them, with their axis along Y."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from monty_sim.errors import InputError
from monty_sim.objects.mesh import Mesh
from monty_sim.objects.shapes.surfaces import Surface, cube_sides, cylinder, revolve
from monty_sim.objects.world_object import Scale, WorldObject

SEGMENTS = 128


def _capsule(half_length: float = 1) -> Surface:
    """Radius 1. The half length is that of the straight part."""
    angles = np.linspace(0, np.pi / 2, 29 if half_length else 33)
    top = np.stack([np.sin(angles), np.sin(angles[::-1]) + half_length], axis=1)
    side = np.linspace((1, half_length), (1, -half_length), 9 if half_length else 1)[1:]
    return revolve(np.concatenate([top, side, top[-2::-1] * (1, -1)]), SEGMENTS)


def _cone() -> Surface:
    side, base = np.linspace((0, 1), (1, -1), 49), np.linspace((1, -1), (0, -1), 17)
    return revolve(np.concatenate([side, base]), SEGMENTS)


_box = functools.partial(cube_sides, (1, 1, 1))
_sphere = functools.partial(_capsule, 0)
_cylinder = functools.partial(cylinder, 1, 1, cells=16, rows=32, segments=SEGMENTS)


class PrimitiveSpec(NamedTuple):
    shape: Callable[..., Surface]
    axes: tuple[int, int, int]  # Which entry of a placement's scale applies to X, to Y and to Z.
    radius: float = 1  # At scale 1, metres.
    half_length: float = 1


# MuJoCo's shapes lie along Z and are turned upright, which swaps the last two sizes of a box or ellipsoid.
PRIMITIVES = {
    "box": PrimitiveSpec(_box, (0, 2, 1)),
    "sphere": PrimitiveSpec(_sphere, (0, 0, 0)),
    "ellipsoid": PrimitiveSpec(_sphere, (0, 2, 1)),
    "cylinder": PrimitiveSpec(_cylinder, (0, 1, 0)),
    "capsule": PrimitiveSpec(_capsule, (0, 1, 0)),
    "cubeSolid": PrimitiveSpec(_box, (0, 2, 1), 0.1, 0.1),
    "cylinderSolid": PrimitiveSpec(_cylinder, (0, 1, 0), 0.1, 0.1),
    "capsule3DSolid": PrimitiveSpec(_capsule, (0, 1, 0), 0.1, 0.075),
    "coneSolid": PrimitiveSpec(_cone, (0, 1, 0), 0.1, 0.1),
}


@functools.lru_cache(maxsize=64)
def _mesh(kind: PrimitiveSpec, elongation: float) -> Mesh:
    if kind.shape is _capsule:
        surface = _capsule(elongation * kind.half_length / kind.radius).scaled(kind.radius)
    else:
        surface = kind.shape().scaled((kind.radius, kind.half_length, kind.radius))
    return Mesh.prepared(vertices=surface.points, faces=surface.faces, normals=surface.normals)


class Primitive(WorldObject):
    """An object for which a placement's scale gives its sizes."""

    def __init__(self, name: str) -> None:
        self._kind = PRIMITIVES[name]
        super().__init__(name, functools.partial(_mesh, self._kind, 1.0))

    def at_scale(self, scale: Scale) -> tuple[Mesh, Scale]:
        x, y, z = (float(scale[axis]) for axis in self._kind.axes)
        if self._kind.shape is not _capsule:
            return self.mesh, (x, y, z)
        # Stretching would flatten the round ends, so each proportion has its own mesh.
        if not (x > 0 and 0 < y / x < 1e6):
            raise InputError(f"{self.name} needs a positive radius and half length in proportion, not {x} and {y}")
        return _mesh(self._kind, round(y / x, 9)), (x, x, x)

    def __reduce__(self) -> tuple[Any, ...]:
        return Primitive, (self.name,)
