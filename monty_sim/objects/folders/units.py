"""Mesh files seldom state their unit. One whose size shows that it is not the metre is refused, with the remedy."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from monty_sim.errors import InputError
from monty_sim.objects.folders.metadata import HABITAT_SUFFIX, METADATA, metadata_of
from monty_sim.objects.formats.sources import Sources
from monty_sim.objects.mesh import Mesh
from monty_sim.objects.world_object import Scale, WorldObject

SMALLEST, LARGEST_LIKELY = 0.001, 3.0  # Metres, along the longest side of the bounding box.


class UnitError(InputError):
    """A size that cannot be meant. It stops a run, since the other objects' sizes are then in doubt too."""


class Unit(NamedTuple):
    """Where an object's unit is stated, or would be."""

    place: str
    key: str
    is_stated: bool


def find_unit(path: Path) -> Unit:
    """For a mesh file or a Habitat config."""
    sources, is_habitat = Sources(), path.name.endswith(HABITAT_SUFFIX)
    try:
        file, key = (path, "units_to_meters") if is_habitat else (metadata_of(path, sources), "scale")
        alone = f" (or in a copy of that named {path.stem}.{METADATA}, for this mesh alone)" * (file.name == METADATA)
        return Unit(f"{file}{alone}", key, sources.read_json(file).get(key) is not None)
    except InputError:  # Loading the mesh reports it.
        return Unit("", "", False)


class FileObject(WorldObject):
    """An object from a file. Its size is checked as it is placed, since a placement's scale may convert it."""

    def __init__(self, name: str, mesh: Mesh | Callable[[], Mesh], unit: Callable[[], Unit]) -> None:
        super().__init__(name, mesh)
        self._find_unit = unit

    @cached_property
    def _unit(self) -> Unit:
        return self._find_unit()

    @property
    def mesh(self) -> Mesh:
        return self.at_scale((1.0, 1.0, 1.0))[0]

    def at_scale(self, scale: Scale) -> tuple[Mesh, Scale]:
        if problem := self._problem(scale):
            for name in ("_mesh", "_unit"):  # The next use reads the files again, and so finds the remedy.
                vars(self).pop(name, None)
            raise UnitError(f"the object {self.name!r} {problem}")
        return self._loaded, scale

    def read_ahead(self, scale: Scale) -> bool:
        """Load it, and return whether its size will be refused. Any error is left for its use to raise."""
        with suppress(InputError):
            return self._problem(scale) is not None
        return False

    def _problem(self, scale: Scale) -> str | None:
        low, high = self._loaded.bounds
        own, placed = (high - low).max(), ((high - low) * scale).max()
        place, key, is_stated = self._unit
        if placed < SMALLEST <= own:
            return (
                f"is {own:.3g} metres long as it is loaded, and a scale of {max(scale):g} leaves it under "
                f"{SMALLEST * 1000:g} mm; leave the scale out, or use a larger one"
            )
        if placed < SMALLEST:
            return (
                f"is {placed * 1000:.3g} mm long, and the least is {SMALLEST * 1000:g} mm; "
                f'give the metres in one unit of its file as "{key}" in {place}'
            )
        if min(own, placed) > LARGEST_LIKELY and not is_stated:
            return (
                f'would be {placed:.4g} metres long, so state its unit: for millimetres, put {{"{key}": 0.001}} in '
                f"{place}; centimetres are 0.01, inches 0.0254 and metres 1"
            )
        return None

    def with_texture_of(self, donor: WorldObject) -> WorldObject:
        return FileObject(self.name, lambda: donor._texture_applied_to(self), self._find_unit)

    def __reduce__(self) -> tuple[Any, ...]:
        return FileObject, (*super().__reduce__()[1], partial(Unit, *self._unit))
