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

    def _tinted(self, colors: np.ndarray, uv: np.ndarray) -> np.ndarray:
        """Return `colors` times this colour and the texture's pixel at each `uv`, in the type of `colors`."""
        tinted = (colors * self.color).astype(colors.dtype)
        if self.texture is not None:
            (height, width), (u, v) = self.texture.shape[:2], uv.T
            tinted *= self.texture[(-v % 1 * height).astype(int) % height, (u % 1 * width).astype(int) % width] / 255
        return tinted

    def __reduce__(self) -> tuple[Any, ...]:
        return Material, (self.color, None if self.texture is None else np.asarray(self.texture))
