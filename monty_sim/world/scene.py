"""Objects placed in the world, and the light on them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from monty_kernels.render.scene import INSTANCE
from monty_sim.errors import InputError
from monty_sim.objects import Mesh, WorldObject
from monty_sim.world.geometry import mesh_address
from monty_sim.world.values import Quat, Vec, assign, number, quaternion, vector, whole_number

MAX_SCENE_TRIANGLES = 2_000_000_000  # A hit is one int32.


@dataclass(frozen=True)
class Light:
    """Colour is albedo x (ambient + diffuse x max(0, normal . direction)). `direction` points at the light."""

    ambient: float = 0.5
    diffuse: float = 0.6
    direction: Vec = (0.0, 0.0, 1.0)

    def __post_init__(self) -> None:
        assign(self, ambient=number("ambient", self.ambient), diffuse=number("diffuse", self.diffuse))
        assign(self, direction=vector("direction", self.direction))
        if min(self.ambient, self.diffuse) < 0 or np.linalg.norm(self.direction) < 1e-12:
            raise InputError("a light needs strengths of 0 or more, and a direction that is not zero")


@dataclass(frozen=True)
class Placement:
    """An object (or a bare `Mesh`) in the world. With no `semantic_id`, its scene numbers it by place from 1."""

    object: WorldObject
    position: Vec = (0.0, 0.0, 0.0)
    rotation: Quat = (1.0, 0.0, 0.0, 0.0)
    scale: Vec = (1.0, 1.0, 1.0)
    semantic_id: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.object, Mesh):
            assign(self, object=WorldObject("mesh", self.object))
        if not isinstance(self.object, WorldObject):
            raise InputError(f"place an object such as library['mug'], or a Mesh, not {self.object!r}")
        assign(self, position=vector("position", self.position), rotation=quaternion("rotation", self.rotation))
        assign(self, scale=vector("scale", (self.scale,) * 3 if np.isscalar(self.scale) else self.scale))
        if min(self.scale) < 1e-9:
            raise InputError(f"scale must be positive, not {self.scale}")
        if self.semantic_id is not None:
            assign(self, semantic_id=whole_number("semantic_id", self.semantic_id, 0, 2**31 - 1))


@dataclass(frozen=True, init=False)
class Scene:
    """Placements under one light. A value: it never changes."""

    placements: tuple[Placement, ...]
    light: Light

    def __init__(self, placements: Iterable[Placement] = (), light: Light | None = None) -> None:
        given = tuple(placements) if isinstance(placements, Iterable) else (None,)
        if not isinstance(light, Light | None):
            raise InputError(f"a scene's light must be a Light, not {light!r}")
        numbered = []
        for index, placement in enumerate(given):
            if not isinstance(placement, Placement):
                raise InputError("a scene takes a list of Placement values")
            unnumbered = placement.semantic_id is None
            numbered.append(replace(placement, semantic_id=index + 1) if unnumbered else placement)
        assign(self, placements=tuple(numbered), light=light or Light())

    def __iter__(self) -> Iterator[Placement]:
        return iter(self.placements)

    def __reduce__(self) -> tuple[Any, ...]:
        return Scene, (self.placements, self.light)  # Addresses must not travel.

    @cached_property
    def _meshes(self) -> list[tuple[Mesh, Vec]]:
        return [placement.object.at_scale(placement.scale) for placement in self.placements]

    @cached_property
    def _instances(self) -> np.ndarray:
        """The scene as kernels read it, good for as long as the scene lives."""
        if sum(len(mesh.faces) + 16 for mesh, _ in self._meshes) > MAX_SCENE_TRIANGLES:
            raise InputError(f"a scene may hold at most {MAX_SCENE_TRIANGLES:,} triangles")
        light = np.multiply(self.light.direction, self.light.diffuse / np.linalg.norm(self.light.direction))
        rows = [
            (at.position, at.rotation, scale, at.semantic_id, mesh_address(mesh), self.light.ambient, light)
            for at, (mesh, scale) in zip(self.placements, self._meshes, strict=True)
        ]
        return np.array(rows, INSTANCE)
