"""A named shape that can be placed in a scene."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from monty_sim.errors import InputError
from monty_sim.objects.mesh import Mesh
from monty_sim.objects.shapes.retexture import retextured
from monty_sim.objects.shapes.stickers import apply_sticker, checked_sticker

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

    @property
    def _loaded(self) -> Mesh:
        """Not a cached property, which before Python 3.12 would let only one object load at a time."""
        if (mesh := vars(self).get("_mesh")) is not None:
            return mesh
        mesh = self._source if isinstance(self._source, Mesh) else self._source()
        return vars(self).setdefault("_mesh", mesh)  # Threads that load it at once all get the first.

    @property
    def mesh(self) -> Mesh:
        """The object at scale 1."""
        return self._loaded

    def at_scale(self, scale: Scale) -> tuple[Mesh, Scale]:
        """Return the mesh to draw for a placement's scale, and the scale still to apply along each of its axes."""
        return self.mesh, scale

    def with_texture_of(self, donor: "WorldObject") -> "WorldObject":
        """Return this object's name and shape, with the donor's texture or colours."""
        return WorldObject(self.name, lambda: donor._texture_applied_to(self))

    def _texture_applied_to(self, shape: "WorldObject") -> Mesh:
        return retextured(shape._loaded, self._loaded)

    def with_sticker(
        self, image: Any, width: float, *, offset: ArrayLike = (0, 0), side: ArrayLike = (0, 0, 1), turn: float = 0
    ) -> "WorldObject":
        """Return this object with an image, which may have alpha, projected onto the surface seen from `side`.

        `width` and `offset` (right and up from the middle) are metres at scale 1; `turn` is degrees anticlockwise.
        """
        return WorldObject(self.name, apply_sticker(self.mesh, checked_sticker(image, width, offset, side, turn)))

    def __reduce__(self) -> tuple[Any, ...]:
        # The receiver may not see the files, so the mesh travels, or else the reason why there is none.
        try:
            return WorldObject, (self.name, self._loaded)
        except InputError as error:
            return WorldObject, (self.name, partial(_fail, str(error)))

    def __repr__(self) -> str:
        return f"<WorldObject {self.name!r}>"


def _fail(reason: str) -> Mesh:
    raise InputError(reason)
