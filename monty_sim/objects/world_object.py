"""A named shape that can be placed in a scene."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from monty_sim.errors import InputError
from monty_sim.objects.mesh import Mesh
from monty_sim.objects.shapes.retexture import retextured

Scale = tuple[float, float, float]


class WorldObject:
    """An object with a name, made from a mesh or from a function that loads one when it is first needed."""

    def __init__(self, name: str, mesh: Mesh | Callable[[], Mesh]) -> None:
        if not isinstance(name, str) or not name:
            raise InputError(f"an object's name must be a non-empty string, not {name!r}")
        if not isinstance(mesh, Mesh) and not callable(mesh):
            raise InputError(f"object {name!r} needs a Mesh, not a {type(mesh).__name__}")
        self.name = name
        self._source = mesh

    @cached_property
    def mesh(self) -> Mesh:
        """The object at scale 1."""
        return self._source if isinstance(self._source, Mesh) else self._source()

    def at_scale(self, scale: Scale) -> tuple[Mesh, Scale]:
        """The mesh to draw for a placement's scale, and the scale still to apply along each of its axes."""
        return self.mesh, scale

    def with_texture_of(self, donor: "WorldObject") -> "WorldObject":
        """This object's name and shape, with the donor's texture or colours."""
        return WorldObject(self.name, lambda: retextured(self.mesh, donor.mesh))

    def __reduce__(self) -> tuple[Any, ...]:
        # The receiver may not see the files, so the mesh travels, or else the reason why there is none.
        try:
            return WorldObject, (self.name, self.mesh)
        except InputError as error:
            return WorldObject, (self.name, partial(_fail, str(error)))

    def __repr__(self) -> str:
        return f"<WorldObject {self.name!r}>"


def _fail(reason: str) -> Mesh:
    raise InputError(reason)
