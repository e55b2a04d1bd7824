"""What a structured-light camera, such as a Kinect, makes of a perfect picture."""

import numpy as np
from scipy import ndimage, special

BASELINE, DISPARITY_STEP = 0.075, 1 / 8  # Metres from the projector to the camera; pixels.
WOBBLE = 0.6  # Pixels by which a reading strays sideways.
GRAZING = (72.0, 86.0)  # Degrees from the normal between which readings fade out.
EDGE = 0.015  # Metres. A greater step between neighbouring pixels is an edge.


def blotches(shape: tuple[int, ...], size: float, random: np.random.Generator) -> np.ndarray:
    """Noise of unit variance that varies over about `size` pixels."""
    field = ndimage.gaussian_filter(random.standard_normal(shape, np.float32), size, mode="wrap")
    return field / field.std()


def _incidence(depth: np.ndarray, intrinsics: np.ndarray) -> np.ndarray:
    """Degrees between each pixel's ray and the surface's normal."""
    rows, columns = np.indices(depth.shape)
    rays = np.dstack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(intrinsics).T
    normals = np.cross(*np.gradient(rays * depth[..., None], axis=(0, 1)))
    lengths = np.linalg.norm(normals, axis=2) * np.linalg.norm(rays, axis=2)
    return np.degrees(np.arccos(np.minimum(np.abs((normals * rays).sum(axis=2)) / np.maximum(lengths, 1e-20), 1)))


def measured_depth(depth: np.ndarray, intrinsics: np.ndarray, noise: float, random: np.random.Generator) -> np.ndarray:
    """Depth with ragged edges, ripples that grow with distance, steps of disparity, and holes. `noise` scales them."""
    shape, angle = depth.shape, _incidence(depth, intrinsics)
    at_edge = ndimage.morphological_gradient(depth, size=3) > EDGE
    lost = np.where(at_edge, 0.35, np.interp(angle, GRAZING, (0.002, 1)))
    chance = special.ndtr(blotches(shape, 2.5, random))
    strayed = np.indices(shape) + noise * WOBBLE * np.stack([blotches(shape, 1.5, random) for _ in shape])
    seen = ndimage.map_coordinates(depth, strayed, order=0, mode="nearest")
    ripples = 0.8 * blotches(shape, 2, random) + 0.6 * blotches(shape, 12, random)
    rippled = seen + noise * (0.0012 + 0.0019 * (seen - 0.4) ** 2) * ripples
    steps = intrinsics[0, 0] * BASELINE / (DISPARITY_STEP * min(noise, 1))
    stepped = steps / np.maximum(np.round(steps / np.maximum(rippled, 1e-3)), 1)
    return np.where((seen > 0) & (chance >= lost * min(noise, 1)), stepped, 0)


def measured_colour(rgb: np.ndarray, noise: float, random: np.random.Generator) -> np.ndarray:
    """Colour under a tinted and uneven light, at some exposure and gamma, a little blurred and grainy."""
    gain = np.exp(noise * (random.normal(0, 0.08, 3) + random.uniform(-0.35, 0.25)))
    shade = np.exp(noise * 0.06 * blotches(rgb.shape[:2], 30, random))[..., None]
    lit = (rgb / 255 * gain * shade) ** np.exp(noise * random.uniform(-0.2, 0.2))
    blurred = ndimage.gaussian_filter(lit, (0.6 * noise, 0.6 * noise, 0))
    return np.clip(255 * blurred + random.normal(0, 2.5 * noise, rgb.shape), 0, 255).round().astype(np.uint8)
