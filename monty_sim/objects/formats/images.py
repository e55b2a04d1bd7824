"""Textures from image files."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from monty_sim.errors import InputError
from monty_sim.objects.geometry import checks


@contextmanager
def own_size_limit() -> Iterator[None]:
    """Pillow's limit on an image's size is below ours, which `texture_of` checks before it decodes."""
    from PIL import Image

    pillow_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = pillow_limit


def texture_of(name: str, source: Any, mode: str = "RGB") -> np.ndarray:
    """Pixels from a file's bytes, or from a Pillow image."""
    from PIL import Image

    try:
        with own_size_limit():
            image = Image.open(io.BytesIO(source)) if isinstance(source, bytes) else source
            checks.check_texture_size(image.height, image.width)
            if image.mode.startswith("I;16"):  # Pillow would clip 16-bit grey, not scale it.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return np.asarray(image.convert(mode))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (OSError, SyntaxError, ValueError):
        raise InputError(f"the texture {name} is damaged or not an image") from None
