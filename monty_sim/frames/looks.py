"""Colours as a frame's and a skin's are compared."""

import numpy as np

DARK = 0.15  # Of the greatest brightness. Darker pixels have little colour or pattern to go by.
SATURATED = 0.2  # Cameras differ most in saturation, so it is compressed from about here.
_TO_CHROMA = np.array([(1, 0), (-0.5, 0.75**0.5), (-0.5, -(0.75**0.5))], np.float32)
_TO_BRIGHTNESS = np.array([0.299, 0.587, 0.114], np.float32)  # As a grey camera sees it.


def chroma_of(rgb: np.ndarray) -> np.ndarray:
    """Hue and saturation as a point in the unit disc, which shading leaves alone. `rgb` is from 0 to 255."""
    chroma, value = rgb @ _TO_CHROMA, np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
    return chroma / (np.sqrt(chroma[..., 0] ** 2 + chroma[..., 1] ** 2) + SATURATED * value + 255 * DARK)[..., None]


def brightness_of(rgb: np.ndarray) -> np.ndarray:
    """A logarithm, so that the strength of the light only shifts it."""
    return np.log(rgb @ _TO_BRIGHTNESS / 255 + DARK)
