"""What a depth camera, such as a Kinect or a RealSense, makes of a perfect picture. Each call draws another camera."""

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage, special

from monty_sim.frames.ideal_images import IdealImage
from monty_sim.frames.patterns import blotches, colour

BASELINE, DISPARITY_STEP = 0.075, 1 / 8  # Metres from the projector to the camera, at most; pixels.
EDGE = 0.012  # Metres. A greater break between neighbouring pixels is an edge.
DARK = 50  # Of 255. Darker surfaces return little of the projector's light.


def _sources(down: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The flat index of the pixel that lies so far from each."""
    height, width = down.shape
    rows = (np.arange(0.5, height, dtype=np.float32)[:, None] + down).clip(0, height - 1).astype(np.int32)
    return rows * width + (np.arange(0.5, width, dtype=np.float32) + right).clip(0, width - 1).astype(np.int32)


def _by_object(ideal: IdealImage, spread: float, random: np.random.Generator) -> np.ndarray:
    """An image with one normal deviate for each object."""
    return (spread * random.standard_normal(ideal.labels.max() + 1, np.float32)).take(ideal.labels)


def projector_shadow(depth: np.ndarray, disparity: float) -> np.ndarray:
    """The pixels that a projector beside the camera cannot reach. `disparity` is that at 1 m, positive to the left."""
    if disparity < 0:
        return projector_shadow(depth[:, ::-1], -disparity)[:, ::-1]
    columns = np.arange(depth.shape[1], dtype=np.float32) + disparity / depth
    return columns < np.maximum.accumulate(columns, axis=1) - 0.5


def _loss(ideal: IdealImage, glint: np.ndarray, edges: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The chance of no reading: at edges and grazing angles, and on dark, shiny, thin or otherwise awkward things."""
    depth = ideal.depth
    thin = ndimage.grey_closing(depth, int(random.integers(4, 11))) - depth > 2 * EDGE
    loss = (1 - ideal.facing / random.uniform(0.12, 0.4)).clip(0) + random.uniform(0.3, 1.5) * glint**2
    loss += np.float32(random.uniform(0.05, 1.1)) * edges + np.float32(random.random()) * thin
    loss += np.float32(0.6 * random.random() ** 2) * (ideal.brightness < DARK) + _by_object(ideal, 0.35, random) ** 4
    baseline = BASELINE * random.uniform(0.1, 1) * random.choice([-1, 1])
    too_far = depth > random.uniform(3.5, 8) * max(depth.min(), 1)
    return loss + (projector_shadow(depth, float(ideal.focal * baseline)) | too_far)


def _eroded(ideal: IdealImage, share: float, random: np.random.Generator) -> np.ndarray:
    """Depth is matched in windows, which what lies behind may win: at rims and thin parts, most of all dark ones."""
    window = 1 + round(share * ideal.focal * random.uniform(0.004, 0.024))
    behind = np.maximum(ndimage.grey_closing(ideal.depth, window), ndimage.maximum_filter(ideal.depth, window // 2 + 1))
    leaning = random.normal(-0.9, 0.8) + _by_object(ideal, 0.6, random) + 1.2 * (ideal.brightness < 2 * DARK)
    is_step = behind - ideal.depth > EDGE + window * ideal.depth / ideal.focal
    return np.where(is_step & (leaning + blotches(ideal.depth.shape, 30, random) > 0), behind, ideal.depth)


def measured_depth(ideal: IdealImage, glint: np.ndarray, noise: float, random: np.random.Generator) -> np.ndarray:
    """Depth with fat, eaten, rounded and ragged edges, flying pixels, warps, ripples, steps of disparity, and holes."""
    shape, share = ideal.depth.shape, min(noise, 1)
    depth = _eroded(ideal, share, random)
    level = noise * 3 ** random.uniform(-0.5, 0.65)
    breaks = np.abs(ndimage.laplace(1 / depth)) * depth * np.minimum(depth, 1) > EDGE
    edges = (2 * ndimage.uniform_filter(breaks.astype(np.float32), random.integers(3, 8))).clip(0, 1)
    fat = ndimage.minimum_filter(depth, 1 + round(share * random.uniform(0, 4)))
    seen = np.where((depth - fat > EDGE) & (edges > 0.1), fat, depth)
    smooth = ndimage.gaussian_filter(seen, share * random.uniform(0.8, 2.5), truncate=2.5)
    flying = special.ndtr(blotches(shape, 3, random)) < share * random.random() ** 3
    seen = np.where((np.abs(smooth - seen) < 0.004) | flying, smooth, seen)

    strayed = _sources(*(level * (blotches(shape, 7, random) + 0.7 * random.normal()) for _ in shape))
    ripples = sum(weight * blotches(shape, size, random) for weight, size in ((0.35, 4), (0.55, 12), (0.8, 40)))
    warp = random.normal(0, 0.003) + 0.002 * blotches(shape, 250, random) + _by_object(ideal, 0.001, random)
    seen = (seen * np.exp(noise * warp)).take(strayed)
    seen += level * (0.001 + 0.0012 * (seen - 0.4) ** 2) * ripples
    is_wild = blotches(shape, 150, random) + _by_object(ideal, 0.7, random) > 0.8  # As on leaves, glass and gratings.
    wildness = (is_wild & (seen > 1.5 * np.quantile(seen[::8, ::8], 0.1))) * (level * random.uniform(0, 0.012))
    seen *= np.exp(wildness * np.minimum(seen, 3) * blotches(shape, int(random.integers(10, 40)), random))
    steps = ideal.focal * BASELINE / (DISPARITY_STEP * share * random.uniform(0.3, 1.2))
    stepped = steps / np.maximum(np.round(steps / np.maximum(seen, 1e-3)), 1)
    chance = special.ndtr(0.7 * blotches(shape, 5, random) + 0.7 * blotches(shape, 18, random))
    return np.where(chance >= share * _loss(ideal, glint, edges, random).take(strayed), stepped, 0)


def reprinted(ideal: IdealImage, rgb: np.ndarray, count: int, noise: float, random: np.random.Generator) -> np.ndarray:
    """Real objects are not their scans: tints and prints differ, and some of the first `count` have stickers."""
    shape, is_object = ideal.labels.shape, ideal.labels <= count
    slid = _sources(*(_by_object(ideal, 2.2 * noise, random) * (1 + blotches(shape, 40, random)) for _ in shape))
    rgb = np.where(ideal.labels.take(slid) == ideal.labels, rgb.reshape(3, -1).take(slid, axis=1), rgb)
    stuck = min(noise, 1) * (blotches(shape, 35, random) + _by_object(ideal, 0.7, random)) > 2.3
    rgb[:, stuck & is_object] = np.array(colour(random))[:, None] / 255
    smudges = is_object * _by_object(ideal, 0.1 * noise, random) * blotches(shape, 9, random)
    grey, gain = rgb.mean(axis=0), _by_object(ideal, 0.17 * noise, random) + smudges
    saturation = np.exp(noise * random.uniform(-0.25, 0.55) + _by_object(ideal, 0.15 * noise, random))
    tint = np.stack([gain + _by_object(ideal, 0.08 * noise, random) for _ in rgb])
    return (grey + saturation * (rgb - grey)).clip(0) * np.exp(tint)


def measured_colour(rgb: np.ndarray, noise: float, random: np.random.Generator) -> np.ndarray:
    """From (3, height, width) floats: uint8 colour that is out of register, tinted, clipped, blurred and grainy."""
    shape, stray = rgb.shape[1:], noise * random.uniform(0.5, 3)
    moved = _sources(*(stray * (random.normal() + 0.5 * blotches(shape, 300, random)) for _ in shape))
    rgb = rgb.reshape(3, -1).take(moved, axis=1)
    balance = random.normal(0, 0.07, 3) + random.normal(0, 0.12) * np.array([1, 0, -1]) + random.uniform(-0.4, 0.3)
    rgb *= np.exp(noise * balance, dtype=np.float32)[:, None, None] * np.exp(noise * 0.12 * blotches(shape, 90, random))
    black = min(noise, 1) * random.uniform(-0.06, 0.05)
    toned = ((rgb - black) / (1 - black)).clip(1e-6, 1) ** float(np.exp(noise * random.uniform(-0.3, 0.35)))
    image = Image.merge("RGB", [Image.fromarray(plane) for plane in (255 * toned + 0.5).astype(np.uint8)])
    blurred = np.asarray(image.filter(ImageFilter.GaussianBlur(noise * random.uniform(0.4, 1.5))))
    grain = np.dstack([blotches(shape, 2, random) for _ in range(3)]) + blotches(shape, 1.3, random)[..., None]
    return (blurred + noise * 6 ** random.random() * grain + 0.5).clip(0, 255).astype(np.uint8)
