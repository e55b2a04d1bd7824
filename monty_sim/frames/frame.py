"""One picture from a depth camera, and the objects that it truly shows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from monty_kernels.frames.patches import FRAME
from monty_sim.errors import InputError
from monty_sim.frames.intrinsics import Size, checked_matrix, matrix_for_depth, size_text
from monty_sim.read_only import read_only
from monty_sim.records import Layout
from monty_sim.world.values import assign

MOST_PIXELS = 40_000_000  # More than 8K.
NEAREST, FARTHEST = 0.005, 50.0  # Metres. A median depth beyond these was surely measured in other units.
_SATURATED = 65535 / np.array([1, 1000, 4000, 5000, 10_000])  # The greatest 16-bit depth, raw and in the usual units.


def resized(image: np.ndarray, size: Size) -> np.ndarray:
    """Each new pixel is the mean of those that it covers."""
    from PIL import Image

    return np.array(Image.fromarray(image).resize((size[1], size[0]), Image.Resampling.BOX))


def clear_missing(depth: np.ndarray) -> np.ndarray:
    """Set to 0, in place, the floats that cameras and renderers write for no reading."""
    depth[~(np.abs(depth) < 1e9) | (depth == np.finfo(np.float16).max)] = 0
    if np.isclose(greatest := depth.max(initial=0), _SATURATED, rtol=1e-6, atol=0).any():
        depth[depth == greatest] = 0
    return depth


def array_of_numbers(value: Any, what: str) -> np.ndarray:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be an array of numbers, not a {type(value).__name__}")
    return array


def _array(name: str, value: Any) -> np.ndarray:
    return array_of_numbers(np.ma.filled(value, 0) if np.ma.isMaskedArray(value) else value, f"a frame's {name}")


def _depth(value: Any) -> np.ndarray:
    given = _array("depth", value)
    given = given[..., 0] if given.shape[2:] == (1,) else given
    if given.ndim != 2:
        raise InputError(f"a frame's depth must have the shape (height, width), not {given.shape}")
    if given.size > MOST_PIXELS:
        raise InputError(f"the frame has {given.size:,} pixels; the limit is {MOST_PIXELS:,}")
    with np.errstate(over="ignore"):
        depth = clear_missing(np.array(given, np.float32, order="C"))
    if (depth < 0).any():
        raise InputError("the frame has negative depths; give metres along the camera's axis, and 0 for no reading")
    if not depth.any():
        raise InputError("the frame has no depth: every pixel is 0, NaN or saturated")
    readings = depth[depth > 0]
    if (median := np.median(readings[:: len(readings) // 50_000 + 1])) > FARTHEST:
        raise InputError(f"the frame's median depth is {median:.0f} metres; if it is in millimetres, divide it by 1000")
    if median < NEAREST:
        raise InputError(f"the frame's median depth is {median:.2g} metres; was it scaled to metres twice?")
    if given.dtype.kind != "f":
        raise InputError(f"the frame's depth is {given.dtype}, so it is in whole units; give metres as floats")
    return depth


def _rgb(value: Any, size: Size) -> np.ndarray:
    given = _array("rgb", value)
    if given.shape[2:] not in ((3,), (4,)):
        raise InputError(
            f"a frame's rgb must have the shape (height, width, 3) or (height, width, 4), not {given.shape}"
        )
    (low, narrow), (high, wide) = sorted([given.shape[:2], size])
    if given.shape[:2] != size and not (
        0 < low < high and abs(low - high * narrow / max(wide, 1)) < 1 <= wide - narrow
    ):
        raise InputError(
            f"the colour image is {size_text(given.shape)} and the depth image {size_text(size)}, so they do not show "
            "one field of view; align the depth with the colour"
        )
    if given.dtype != np.uint8:
        raise InputError(f"a frame's rgb must be uint8, from 0 to 255, not {given.dtype}")
    return np.array(given[..., :3], order="C")


@dataclass(frozen=True, eq=False, repr=False)
class Frame:
    """A depth image, a colour image that is aligned with it, and the camera matrix that they share.

    `depth` is in metres along the camera's axis, with 0 or NaN for no reading. `rgb` is uint8, and any alpha is
    dropped. `intrinsics` is 3×3, as in OpenCV. The frame keeps read-only copies.

    The images may differ in size if they have one field of view. The matrix may then be for either, and the frame
    scales it and `rgb` to the depth's size. `cropped` says that the matrix is right for the colour image, wherever its
    principal point lies.
    """

    depth: np.ndarray
    rgb: np.ndarray
    intrinsics: np.ndarray
    cropped: bool = False
    colour_size: Size = field(init=False)  # The height and width of `rgb` as it was given. Boxes are in its pixels.

    def __post_init__(self) -> None:
        depth = _depth(self.depth)
        rgb, matrix = _rgb(self.rgb, depth.shape), checked_matrix(_array("intrinsics", self.intrinsics))
        size = rgb.shape[:2]
        assign(self, depth=depth, rgb=rgb if size == depth.shape else resized(rgb, depth.shape), colour_size=size)
        assign(self, intrinsics=matrix_for_depth(matrix, depth.shape, size, self.cropped))
        for array in (self.depth, self.rgb, self.intrinsics):
            read_only(array)

    def __reduce__(self) -> tuple[Any, ...]:
        given = {"cropped": self.cropped, "colour_size": self.colour_size}
        return Frame, (self.depth, self.rgb, self.intrinsics, True), given

    def __repr__(self) -> str:
        return f"<Frame of {self.depth.shape[1]}×{self.depth.shape[0]} pixels>"


@dataclass(frozen=True, eq=False)
class Instance:
    """An object in a frame. `rotation` (3×3) and `position` take its own frame to the camera's, in OpenCV's axes.

    `mask` has its visible pixels, and `visible` is their share of those that it would cover if nothing hid it and the
    frame had no border. Either is None where a data set does not give it. Scoring reads this, and recognition does not.
    """

    object: str
    rotation: np.ndarray
    position: np.ndarray
    mask: np.ndarray | None
    visible: float | None


def frame_layout(frame: Frame, depth: np.ndarray | None = None) -> Layout:
    """As kernels read it. `depth` is a C-ordered float32 image to take the place of its own."""
    (fx, skew, cx), (_, fy, cy), _ = frame.intrinsics
    arrays, (height, width) = {"depth": frame.depth if depth is None else depth, "rgb": frame.rgb}, frame.depth.shape
    return Layout.of_one(FRAME, arrays, height=height, width=width, fx=fx, fy=fy, cx=cx, cy=cy, skew=skew)
