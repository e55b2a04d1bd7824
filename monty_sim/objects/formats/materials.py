"""Materials as files describe them, and how each becomes one that the renderer can draw.

The renderer repeats every texture and filters it bilinearly. Any other sampling is built into the image.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from monty_sim.objects.geometry.checks import MAX_TEXTURE_SIDE

TEXTURE = "texture_map.png"  # For a file that names none.
SHARP_SIDE = 1024  # A smaller texture whose pixels must stay square is enlarged to about this.
MAX_MARGIN = 2048  # Pixels that may be added on each side of a clamped texture.

Wrap = Literal["repeat", "clamp", "mirror"]


@dataclass(frozen=True, eq=False)
class FileMaterial:
    """A material with the sampling that its file asks for, which a `Material` lacks."""

    color: tuple[float, float, float] | None = None  # sRGB; None where the file gives none.
    texture: np.ndarray | None = None
    wrap: tuple[Wrap, Wrap] = ("repeat", "repeat")  # Along u and v.
    is_sharp: bool = False  # Whether the nearest pixel shows, not a blend of four.
    uv_scale: tuple[float, ...] = (1, 1)
    uv_offset: tuple[float, ...] = (0, 0)


PLAIN = FileMaterial()


def to_srgb(linear: ArrayLike) -> np.ndarray:
    value = np.clip(np.asarray(linear, float), 0, 1)
    return np.where(value <= 0.0031308, 12.92 * value, 1 + 1.055 * (value ** (1 / 2.4) - 1))


def to_linear(srgb: np.ndarray) -> np.ndarray:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def fill_missing_colors(colors: np.ndarray) -> np.ndarray | None:
    """Rows that hold NaN or infinity take the mean of the others. None if there are no others."""
    known = np.isfinite(colors).all(axis=1)
    if not known.any():
        return None
    return colors if known.all() else np.where(known[:, None], colors, colors[known].mean(axis=0))


def as_repeating(texture: np.ndarray, material: FileMaterial, uv: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """A repeating texture and coordinates in it that show what `material` shows at `uv`, and whether exactly so."""
    if material.is_sharp and (factor := SHARP_SIDE // max(texture.shape[:2])) > 1:
        texture = texture.repeat(factor, axis=0).repeat(factor, axis=1)
    uv = uv * material.uv_scale + material.uv_offset
    # Flipped, the image's rows run with v as its columns do with u.
    texture, u, is_u_exact = _extend(texture[::-1], 1, uv[:, 0], material.wrap[0])
    texture, v, is_v_exact = _extend(texture, 0, uv[:, 1], material.wrap[1])
    return texture[::-1], np.stack([u, v], axis=1), is_u_exact and is_v_exact


def _extend(texture: np.ndarray, axis: int, along: np.ndarray, wrap: Wrap) -> tuple[np.ndarray, np.ndarray, bool]:
    """Add along one axis the pixels that sampling would find beyond the image's edges."""
    if wrap == "repeat":
        return texture, along, True
    size = texture.shape[axis]
    pixels, room = along * size, MAX_TEXTURE_SIDE - size
    needed = np.ceil([0.5 - pixels.min(), pixels.max() + 0.5 - size]).clip(0)
    if wrap == "mirror" and needed.sum() >= size and size <= room:
        return np.concatenate([texture, np.flip(texture, axis)], axis), along / 2, True
    before, after = needed.clip(0, room // 2 if wrap == "mirror" else min(room // 2, MAX_MARGIN)).astype(int)
    margins = [(before, after) if each == axis else (0, 0) for each in range(3)]
    mode: Any = "edge" if wrap == "clamp" else "symmetric"
    length = before + size + after
    is_exact = bool((needed <= (before + 1, after + 1)).all())
    return np.pad(texture, margins, mode), (pixels + before).clip(0.5, length - 0.5) / length, is_exact
