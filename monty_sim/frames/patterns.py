"""Random patterns: smooth noise, and textures for made-up things."""

import colorsys

import numpy as np
from PIL import Image, ImageDraw

SIDE = 256  # Texels.


def blotches(shape: tuple[int, ...], size: float, random: np.random.Generator) -> np.ndarray:
    """Noise of unit variance whose blotches are about `size` pixels wide."""
    height, width = shape
    coarse = random.standard_normal((int(height / size) + 3, int(width / size) + 3), np.float32)
    left, top = random.uniform(1, 2, 2)
    box = left, top, left + width / size, top + height / size
    return np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC, box)) / 0.82


def colour(random: np.random.Generator, vivid: float = 1.0) -> tuple[int, ...]:
    """RGB up to 255, with a saturation of at most `vivid`. A third are nearly white, grey or black."""
    saturation = vivid * random.random() * (0.1 if random.random() < 1 / 3 else 1)
    rgb = colorsys.hsv_to_rgb(random.random(), saturation**0.7, random.uniform(0.01, 0.9) ** 0.6)
    return tuple(round(255 * channel) for channel in rgb)


def _printed(random: np.random.Generator, vivid: float) -> Image.Image:
    """Panels, discs and lines of writing, as on a packet or a newspaper."""
    image = Image.new("RGB", (SIDE, SIDE), colour(random, vivid))
    pen, inks = ImageDraw.Draw(image), [colour(random, vivid) for _ in range(4)] + [(20, 20, 20), (235, 235, 230)]
    for share in np.sort(random.uniform(0.25, 1, random.integers(4, 40)))[::-1] ** 2:
        (x, y), (width, height) = random.integers(-30, SIDE, 2), (share * random.uniform(30, 200, 2)).astype(int) + 2
        ink, kind = inks[random.integers(len(inks))], random.integers(3)
        if kind < 2:
            (pen.rectangle, pen.ellipse)[kind]((x, y, x + width, y + height), ink)
        else:
            letters = random.random((height // (size := random.integers(1, 6)) + 1, width // size + 1)) < 0.55
            letters[3::5] = letters[4::5] = False
            image.paste(ink, (x, y), Image.fromarray(letters.repeat(size, 0).repeat(size, 1)))
    return image


def _markers(random: np.random.Generator) -> np.ndarray:
    """Four rows of four black and white squares, as used to track a camera."""
    cells = np.pad(random.random((4, 4, 4, 4)) < 0.5, [(0, 0), (1, 1)] * 2)
    cells = np.pad(cells, [(0, 0), (1, 1)] * 2, constant_values=True).reshape(32, 32)
    return np.where(cells, 230, 25).repeat(SIDE // 32, 0).repeat(SIDE // 32, 1)[..., None].repeat(3, 2)


def texture(kind: str, random: np.random.Generator, vivid: float = 1.0) -> np.ndarray:
    """A square of uint8 RGB that is "plain", "grained", "printed" or covered in "markers"."""
    if kind in ("printed", "markers"):
        return np.asarray(_markers(random) if kind == "markers" else _printed(random, vivid), np.uint8)
    stretch, strength = (random.choice([1, 4, 16]), random.uniform(0.04, 0.25)) if kind == "grained" else (1, 0.01)
    grain = blotches((SIDE // stretch, SIDE), random.uniform(1, 8), random).repeat(stretch, 0)
    rgb = (1 + strength * grain[..., None]) * np.array(colour(random, vivid), np.float32)
    return rgb.clip(0, 255).astype(np.uint8)
