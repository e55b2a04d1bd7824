"""Points as they are seen by a camera that orbits the origin."""

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import hsv_to_rgb
from PIL import Image, ImageDraw
from scipy.spatial.transform import Rotation

from monty_sim.world.values import Camera

PAPER = (238, 241, 245)


def path_colors(count: int) -> list[list[int]]:
    """From blue to red."""
    return colormaps["turbo"](np.linspace(0.1, 0.95, count), bytes=True)[:, :3].tolist()


def distance_to_fit(points: np.ndarray, camera: Camera) -> float:
    """From the origin, for the points to stay in view however they turn."""
    return 0.01 + float(np.linalg.norm(points, axis=1).max()) * np.hypot(1, 1 / camera.half_width)


def project(points: np.ndarray, turn: Rotation, distance: float, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """The points' pixels (x, y) and depths."""
    local = turn.apply(points, inverse=True)
    depths = distance - local[:, 2]
    return (local[:, :2] * [1, -1] / depths[:, None] / camera.half_width + 1) * camera.resolution[0] / 2, depths


def points_picture(points: np.ndarray, normals: np.ndarray, hsv: np.ndarray, side: int, angle: float) -> Image.Image:
    """Shaded dots, seen from a little above and from `angle` degrees round the vertical."""
    camera, turn = Camera((side, side), 3), Rotation.from_euler("xy", [-20, angle], degrees=True)
    points = points - (points.min(axis=0) + points.max(axis=0)) / 2
    pixels, depths = project(points, turn, distance_to_fit(points, camera), camera)
    lit = 0.55 + 0.45 * np.abs(turn.apply(np.array(normals), inverse=True)[:, 2:])
    shades = (255 * hsv_to_rgb(hsv.clip(0, 1)) * lit.clip(0, 1)).astype(int).tolist()
    radius = side * float(np.clip(0.45 / np.sqrt(len(points)), 0.004, 0.02))
    draw = ImageDraw.Draw(picture := Image.new("RGB", camera.resolution, PAPER))
    for index in np.argsort(-depths).tolist():
        draw.circle(pixels[index].tolist(), radius, tuple(shades[index]))
    return picture
