"""The colour and texture of a face."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from monty_sim.objects.geometry import checks

GREY = (0.5, 0.5, 0.5)


@dataclass(frozen=True, eq=False)
class Material:
    """A colour from 0 to 1, which multiplies an optional (H, W, 3) uint8 texture with row 0 at the top."""

    color: tuple[float, float, float] = (1.0, 1.0, 1.0)
    texture: np.ndarray | None = None

    def __post_init__(self) -> None:
        color = checks.colors("a material's colour", self.color, (3,))
        object.__setattr__(self, "color", tuple(color.tolist()))
        if self.texture is not None:
            object.__setattr__(self, "texture", checks.texture(self.texture))

    def __reduce__(self) -> tuple[Any, ...]:
        return Material, (self.color, None if self.texture is None else np.asarray(self.texture))
