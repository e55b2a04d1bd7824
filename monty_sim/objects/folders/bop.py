"""The `models` folders of BOP's data sets, whose meshes are in millimetres."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from monty_sim.objects.mesh import ARRAYS, Mesh
from monty_sim.objects.world_object import Scale, WorldObject

MODELS_INFO = "models_info.json"
LARGEST_LIKELY = 3.0  # Metres. A larger mesh was probably drawn in other units.
CONVERTING = 0.03  # A smaller scale, such as 0.001, is meant for the millimetres.


def is_bop_model(path: Path) -> bool:
    return os.path.isfile(path.with_name(MODELS_INFO))


class BopModel(WorldObject):
    """An object in metres, in the frame of its file. It is converted only once, whoever else converts it."""

    def __init__(self, name: str, mesh: Mesh | Callable[[], Mesh]) -> None:
        super().__init__(name, mesh)
        self.as_stored = WorldObject(name, mesh)

    @cached_property
    def mesh(self) -> Mesh:
        stored = self.as_stored.mesh
        if np.ptp(stored.bounds, axis=0).max() <= LARGEST_LIKELY:  # As after a metadata.json with a scale.
            return stored
        arrays = {name: getattr(stored, name) for name in ARRAYS} | {"vertices": stored.vertices / 1000}
        return Mesh.prepared(f"{stored.digest}/1000", materials=stored.materials, **arrays)

    def at_scale(self, scale: Scale) -> tuple[Mesh, Scale]:
        return (self.as_stored if max(scale) < CONVERTING else self).mesh, scale

    def with_texture_of(self, donor: WorldObject) -> WorldObject:
        swapped = self.as_stored.with_texture_of(donor)
        return BopModel(self.name, lambda: swapped.mesh)

    def __reduce__(self) -> tuple[Any, ...]:
        return BopModel, self.as_stored.__reduce__()[1]
