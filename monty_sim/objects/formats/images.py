"""The one reader of image files, and textures by way of it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from monty_sim.errors import InputError
from monty_sim.objects.geometry import checks


def _open(file: IO[bytes], formats: tuple[str, ...] | None) -> Any:
    from PIL import Image, JpegImagePlugin, PngImagePlugin

    # `Image.open` applies Pillow's limit on size, which is below that of our textures and is global to the process.
    for reader in (PngImagePlugin.PngImageFile, JpegImagePlugin.JpegImageFile):
        with suppress(SyntaxError):  # It is in another format.
            return reader(file)
        file.seek(0)
    return Image.open(file, formats=formats)


@contextmanager
def open_image(
    source: Any, name: object, formats: tuple[str, ...] | None = None, expected: str = "an image"
) -> Iterator[Any]:
    """Yield the Pillow image for a path, a file's bytes or a Pillow image. Check its size before decoding it.

    A PNG or JPEG may have any size; one in other `formats` must be within Pillow's limit. A failure to read or to
    decode it, also within the block, becomes an InputError that gives its `name`.
    """
    from PIL import Image

    try:
        if isinstance(source, bytes | Path):
            with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
                yield _open(file, formats)
        else:
            yield source
    except InputError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(f"{name} has more than Pillow's limit of {Image.MAX_IMAGE_PIXELS:,} pixels") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"cannot read {name}: {error.strerror}") from None
        raise InputError(f"{name} is damaged, or not {expected}") from None


def texture_of(name: str, source: Any, mode: str = "RGB") -> np.ndarray:
    """Return the pixels of anything that `open_image` takes."""
    from PIL import Image

    with open_image(source, name) as image:
        checks.check_texture_size(image.height, image.width, name)
        if image.mode.startswith("I;16"):  # Pillow would clip 16-bit grey, not scale it.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        return np.asarray(image.convert(mode))
