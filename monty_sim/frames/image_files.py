"""A frame's parts from files. Each reads as expected or is refused by name."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from monty_sim.errors import InputError
from monty_sim.frames.frame import FARTHEST, MOST_PIXELS, NEAREST, Frame, clear_missing
from monty_sim.frames.intrinsics import checked_matrix, rescaled, size_text
from monty_sim.frames.masks import at_depth_size, check_size, labelled_masks
from monty_sim.objects.formats.images import open_image

MILLIMETRE = 0.001
FORMATS = ("PNG", "JPEG", "TIFF", "PPM", "BMP", "WEBP")  # Those that Pillow may read.


class Calibration(NamedTuple):
    intrinsics: np.ndarray  # A camera matrix, still to be checked.
    depth_scale: float | None = None  # Metres for each unit of the depth image.
    size: tuple[Any, Any] | None = None  # The height and width that the matrix is for.
    is_cropped: bool = False


@contextmanager
def naming(what: object) -> Iterator[None]:
    """Say which file an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{what}: {error}") from None


def check_pixels(path: Path, pixels: int) -> None:
    """Refuse an image that is too large to be a frame."""
    if pixels > MOST_PIXELS:
        raise InputError(f"{path} has {pixels:,} pixels; the limit is {MOST_PIXELS:,}")


def _npy(path: Path) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, "r")
    except Exception:  # Damage shows as any of several errors from the header's parser.
        raise InputError(f"{path} is damaged, or not an .npy array of numbers; pickles are never read") from None
    if array.dtype.kind not in "biuf" or array.ndim not in (2, 3) or array.shape[2:] > (4,) or not array.size:
        raise InputError(f"{path} holds {array.dtype} of the shape {array.shape}, which is no image")
    check_pixels(path, array.shape[0] * array.shape[1])
    return np.array(array[..., 0] if array.shape[2:] == (1,) else array)


def _exr(path: Path) -> np.ndarray:
    """The channel named Z or depth, or else the one value that all channels but alpha share."""
    try:
        import OpenEXR
    except ImportError:
        raise InputError(
            f"{path} is an EXR image; install OpenEXR (the extra `exr`), or convert it to a float TIFF or an .npy"
        ) from None
    try:
        low, high = OpenEXR.File(str(path), header_only=True).header()["dataWindow"]
        check_pixels(path, int(np.prod(high.astype(float) - low + 1)))
        channels = {name: each.pixels for name, each in OpenEXR.File(str(path), True).channels().items()}
    except InputError:
        raise
    except (RuntimeError, ValueError, LookupError):
        raise InputError(f"{path} is damaged, or not an EXR image") from None
    named = [name for name in channels if name == "Z" or "depth" in name.lower()]
    images = [channels[name] for name in named or channels if name != "A"]
    if not images or not all(np.array_equal(image, images[0], equal_nan=True) for image in images):
        raise InputError(f"{path} has the channels {', '.join(channels)}; depth needs just one, or one named Z")
    return images[0]


def read_pixels(path: Path, apply_palette: bool = True) -> np.ndarray:
    """With the shape (height, width) or (height, width, channels)."""
    if not path.is_file():
        raise InputError(f"there is no file at {path}")
    if path.suffix.lower() == ".npy":
        return _npy(path)
    if path.suffix.lower() == ".exr":
        return _exr(path)
    with open_image(path, path, FORMATS, expected="a PNG, JPEG, TIFF or .npy image") as image:
        check_pixels(path, image.width * image.height)
        is_plain = image.mode in ("L", "I", "F", "RGB", "RGBA") or image.mode.startswith("I;16")
        return np.asarray(image if is_plain or (image.mode == "P" and not apply_palette) else image.convert("RGBA"))


def read_colour(path: Path) -> np.ndarray:
    """RGB or RGBA in uint8. Grey becomes RGB, and a 16-bit colour PNG keeps its upper 8 bits."""
    pixels = read_pixels(path)
    if pixels.dtype != np.uint8:
        hint = "the colour image comes first, and the depth second" if pixels.ndim == 2 else "give uint8, from 0 to 255"
        raise InputError(f"{path} holds {pixels.dtype} of the shape {pixels.shape}, which is no colour image; {hint}")
    return np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels


def read_depth(path: Path, scale: float | None) -> np.ndarray:
    """In metres. With no `scale`, whole numbers are millimetres and floats are metres."""
    pixels = read_pixels(path)
    if pixels.ndim != 2:
        raise InputError(f"{path} has colour channels, so it is a picture and not depth; give a 16-bit PNG or an .npy")
    if scale is None and pixels.itemsize == 1:
        raise InputError(f"{path} has only 8 bits, too few for millimetres; if it is depth, give its --depth-scale")
    if scale is None:
        scale = 1.0 if pixels.dtype.kind == "f" else MILLIMETRE
    if not 0 < scale < np.inf:
        raise InputError(f"the depth scale must be a number above 0, not {scale}")
    depth = clear_missing(pixels.astype(np.float64)) * scale
    if pixels.dtype.kind in "iu":  # A camera writes its greatest value for no reading, which is -1 if given a sign.
        depth[(pixels == np.iinfo(pixels.dtype).max) | (pixels == -1)] = 0
    readings = depth[depth > 0]
    if len(readings) and not NEAREST <= (median := np.median(readings[:: len(readings) // 50_000 + 1])) <= FARTHEST:
        raise InputError(
            f"{path} has a median depth of {median:.3g} metres at {scale:g} metres a unit, so its depth scale is wrong;"
            " millimetres are 0.001 metres a unit"
        )
    return depth


def read_frame(colour: Path, depth: Path, camera: Calibration) -> Frame:
    rgb, metres = read_colour(colour), read_depth(depth, camera.depth_scale)
    with naming(depth):
        matrix, size = checked_matrix(camera.intrinsics), rgb.shape[:2]
        if camera.size and camera.size not in (size, metres.shape):
            raise InputError(
                f"it is {size_text(metres.shape)}, but the intrinsics are for {size_text(camera.size)}; "
                "scale fx, fy, cx and cy as the image was scaled, or subtract a crop's corner from cx and cy"
            )
        if camera.size not in (None, size):
            matrix = rescaled(matrix, metres.shape, size)
        return Frame(metres, rgb, matrix, camera.is_cropped)


def read_masks(path: Path, frame: Frame) -> dict[str, np.ndarray]:
    """A mask for each label but black, by its number or colour; or, in an image with transparent pixels, the others."""
    pixels, what = read_pixels(path), f"the mask {path}"
    check_size(pixels.shape[:2], frame, what)
    if pixels.shape[2:] == (4,):
        pixels = pixels[..., :3] if pixels[..., 3].all() else pixels[..., 3]
    if pixels.ndim == 3 and (pixels == pixels[..., :1]).all():
        pixels = pixels[..., 0]
    masks = labelled_masks(pixels, what, is_lossy=path.suffix.lower() in (".jpg", ".jpeg"))
    if len(masks) > 1 and (indices := read_pixels(path, apply_palette=False)).ndim == 2:
        pixels, masks = indices, {int(indices[mask][0]): mask for mask in masks.values()}
    form = "{}" if pixels.ndim == 2 else "#{:06x}"
    return {form.format(label): at_depth_size(masks[label], frame) for label in sorted(masks)}


def read_mask(path: Path, frame: Frame) -> np.ndarray:
    """That of one object, which may be hidden."""
    if len(masks := read_masks(path, frame)) > 1:
        raise InputError(f"the mask {path} has several values besides 0; give a two-valued image for each object")
    return next(iter(masks.values()), np.zeros(frame.depth.shape, bool))
