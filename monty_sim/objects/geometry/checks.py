"""Turn whatever a caller passes into private, read-only arrays that a kernel can trust."""

import numpy as np
from numpy.typing import ArrayLike

from monty_sim.errors import InputError
from monty_sim.read_only import read_only

MAX_TRIANGLES = 20_000_000
MAX_TEXTURE_SIDE = 16384

Shape = tuple[int | None, ...]  # None stands for any length.


def check_triangle_count(count: int) -> None:
    if count > MAX_TRIANGLES:
        raise InputError(f"the mesh has {count:,} triangles; the limit is {MAX_TRIANGLES:,}")


def check_texture_size(height: int, width: int, name: str = "the texture") -> None:
    if not (0 < height <= MAX_TEXTURE_SIDE and 0 < width <= MAX_TEXTURE_SIDE):
        raise InputError(f"{name} is {width}x{height}; each side must be 1 to {MAX_TEXTURE_SIDE} pixels")


def numbers(what: str, values: ArrayLike, shape: Shape) -> np.ndarray:
    """`values` as a non-empty array of real numbers with this shape. It may be the caller's own array."""
    wanted = str(shape).replace("None", "n")
    try:
        array = np.asarray(values)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be an array of shape {wanted}") from None
    if array.size == 0:
        raise InputError(f"{what} must not be empty")
    if array.dtype.kind not in "fiu":
        raise InputError(f"{what} must be numbers")
    if array.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, array.shape, strict=True)):
        raise InputError(f"{what} must have shape {wanted}, not {array.shape}")
    return array


def read_only_copy(array: np.ndarray, dtype: type) -> np.ndarray:
    with np.errstate(over="ignore"):
        copy: np.ndarray = np.array(array, dtype, order="C")
    return read_only(copy)


def floats(what: str, values: ArrayLike, shape: Shape) -> np.ndarray:
    """Finite float32 values."""
    array = read_only_copy(numbers(what, values, shape), np.float32)
    if not (finite := np.isfinite(array)).all():
        raise InputError(f"{what} must be finite, but [{np.argwhere(~finite)[0, 0]}] holds NaN or infinity")
    return array


def colors(what: str, values: ArrayLike, shape: Shape) -> np.ndarray:
    """float32 values from 0 to 1. Bytes count from 0 to 255."""
    array = numbers(what, values, shape)
    array = floats(what, array / 255 if array.dtype == np.uint8 else array, shape)
    if array.min() < 0 or array.max() > 1:
        raise InputError(f"{what} must lie between 0 and 1, not {array.min():g} and {array.max():g}")
    return array


def indices(what: str, values: ArrayLike, shape: Shape, count: int, of: str) -> np.ndarray:
    """int32 indices into `count` items."""
    array = numbers(what, values, shape)
    if array.dtype.kind == "f":
        raise InputError(f"{what} must be integers, not {array.dtype}")
    for index in (int(array.min()), int(array.max())):
        if not 0 <= index < min(count, 2**31):
            raise InputError(f"{what} hold the index {index}, which is out of range for {count} {of}")
    return read_only_copy(array, np.int32)


def texture(values: ArrayLike) -> np.ndarray:
    """An (H, W, 3) uint8 image. A read-only memory map stays on disk."""
    array = numbers("a texture", values, (None, None, 3))
    check_texture_size(*array.shape[:2])
    if array.dtype != np.uint8:
        raise InputError(f"a texture must be uint8, not {array.dtype}")
    if isinstance(values, np.memmap) and values.mode == "r" and array.flags.c_contiguous:
        return values
    return read_only_copy(array, np.uint8)
