"""Where to look in a frame, as people have it: masks, a detector's boxes, or an image of labels."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from monty_sim.errors import InputError
from monty_sim.frames.frame import Frame, array_of_numbers, resized
from monty_sim.frames.intrinsics import size_text

MOST_LABELS = 255
_LEAST_BLENDED = 32  # An image whose whole numbers are all lower holds labels, and not shades.
_FORMS = "masks must be a list with a mask or a box for each object, or one image of labels"


def _range(image: np.ndarray, width: int) -> np.ndarray:
    from scipy import ndimage  # Importing it takes a while.

    return ndimage.maximum_filter(image, width) - ndimage.minimum_filter(image, width)


def _has_labels(image: np.ndarray, codes: np.ndarray) -> bool:
    """Most labels cover an area. The shades of a soft edge, or of compression, lie in lines and specks."""
    values, counts = np.unique(codes[codes != 0], return_counts=True)
    if len(values) < 2 or (image.max() < _LEAST_BLENDED and (image == image.round()).all()):
        return True
    inner = codes[(codes != 0) & (_range(codes, 3) == 0)]
    inner_counts = np.bincount(np.searchsorted(values, inner), minlength=len(values))
    return bool(np.mean(inner_counts >= 0.1 * counts) >= 0.5)


def _hardened(image: np.ndarray, what: str) -> np.ndarray:
    """The mask of one object, from an image in which its colour fades to black."""
    brightness = image.max(axis=2)
    colour = np.median(image[brightness > brightness.max() / 2], axis=0)
    is_full = np.abs(image - colour).max(axis=2) < 0.15 * colour.max()
    is_between = ~is_full & (brightness > 0.15 * colour.max())
    is_level = _range(brightness, 5) <= 0.03 * colour.max()
    if is_between.sum() >= 2 * is_full.sum() or (is_between & is_level).sum() > 0.01 * is_full.sum():
        raise InputError(
            f"{what} has several values with blurred edges, so it is neither one object's mask nor exact labels; "
            "save labels as a PNG, and resize them only by nearest neighbour"
        )
    return brightness > colour.max() / 2


def labelled_masks(image: np.ndarray, what: str, is_lossy: bool = False) -> dict[int, np.ndarray]:
    """A mask for each label but 0, in rising order. A colour's label is 0xRRGGBB, and a lone mask's may be 1."""
    if image.ndim == 2 and 0 < (top := image.max()) < np.inf and ((mask := image == top) | (image == 0)).all():
        return {1: mask}
    channels: np.ndarray = np.atleast_3d(image).astype(np.float64 if image.itemsize > 2 else np.float32)
    if not (np.isfinite(channels) & (channels >= 0)).all():
        raise InputError(f"{what} has values that are negative or not finite; give 0 for the background")
    if not channels.any():
        return {}
    codes = channels @ 256.0 ** np.arange(channels.shape[2])[::-1]
    if is_lossy or (codes != codes.round()).any() or not _has_labels(channels, codes):
        return {1: _hardened(channels, what)}
    if len(labels := np.unique(codes[codes != 0])) > MOST_LABELS:
        raise InputError(f"{what} has {len(labels):,} labels; the limit is {MOST_LABELS}")
    return {int(label): codes == label for label in labels}


def check_size(size: tuple[int, ...], frame: Frame, what: str) -> None:
    if size not in (sizes := dict.fromkeys([frame.colour_size, frame.depth.shape])):
        given = f"is {size_text(size)}" if len(size) == 2 else f"has the shape {size}"
        raise InputError(f"{what} {given} and the frame {' or '.join(map(size_text, sizes))}; sizes must not differ")


def at_depth_size(mask: np.ndarray, frame: Frame) -> np.ndarray:
    """A mask that is too small to fill any pixel by half keeps those that it fills most."""
    if mask.shape != frame.depth.shape:
        shares = resized(mask.astype(np.float32), frame.depth.shape)
        mask = (shares >= min(0.5, shares.max())) & (shares > 0)
    return np.ascontiguousarray(mask)


def box_mask(box: np.ndarray, frame: Frame, what: str) -> np.ndarray:
    """The pixels that a box touches. It is in pixels of the colour image, and may reach beyond it."""
    what = f"{what}, ({', '.join(f'{side:g}' for side in box)}),"
    if not np.isfinite(box).all():
        raise InputError(f"{what} is not finite")
    if np.abs(box).max() <= 1.5 and box.any():
        raise InputError(f"{what} seems to be normalised; multiply it by the image's width and height to get pixels")
    if (box[2:] <= box[:2]).any():
        raise InputError(f"{what} is empty or inverted; give left, top, right and bottom, not a width and a height")
    corners = box.reshape(2, 2)[:, ::-1].astype(float) * frame.depth.shape / frame.colour_size
    (top, left), (bottom, right) = np.clip([np.floor(corners[0]), np.ceil(corners[1])], 0, frame.depth.shape)
    mask = np.zeros(frame.depth.shape, bool)
    mask[int(top) : int(bottom), int(left) : int(right)] = True
    if not mask.any():
        raise InputError(f"{what} lies outside the image, which is {size_text(frame.colour_size)}")
    return mask


def _masks_in(image: np.ndarray, frame: Frame, what: str) -> list[np.ndarray]:
    check_size(image.shape, frame, what)
    if not (masks := labelled_masks(image, what)):
        raise InputError(f"{what} is empty")
    return [at_depth_size(mask, frame) for mask in masks.values()]


def _one_mask(given: np.ndarray, frame: Frame, index: int) -> np.ndarray:
    if given.ndim == 0:
        raise InputError(f"{_FORMS}; put a single box in a list")
    if given.shape == (4,):
        return box_mask(given, frame, f"box {index}")
    if given.ndim == 1:
        raise InputError(f"box {index} has {len(given)} numbers; give only left, top, right and bottom")
    if len(masks := _masks_in(given, frame, f"mask {index}")) > 1:
        raise InputError(f"mask {index} has several values; pass an image of labels by itself, and not in a list")
    return masks[0]


def checked_masks(masks: Any, frame: Frame) -> list[np.ndarray]:
    """C-ordered booleans of the depth image's shape: one for each mask or box, or for each label in rising order."""
    if hasattr(masks, "__array__") or hasattr(masks, "__array_interface__"):
        masks = array_of_numbers(masks, "masks")
        if masks.ndim == 0 or (masks.ndim == 2 and masks.dtype == bool):
            raise InputError(f"{_FORMS}; put a single mask in a list")
        if masks.ndim == 2 and (masks.shape[1] > 8 or masks.shape == frame.depth.shape):  # Narrower rows are boxes.
            return _masks_in(masks, frame, "the image of labels")
    if not isinstance(masks, Iterable):
        raise InputError(f"{_FORMS}, not a {type(masks).__name__}")
    return [_one_mask(array_of_numbers(each, f"mask {index}"), frame, index) for index, each in enumerate(masks)]
