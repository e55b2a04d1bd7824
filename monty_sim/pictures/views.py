"""What a camera saw, as images for people."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image
from scipy.spatial.transform import Rotation

from monty_sim.drawing import distance_to_fit
from monty_sim.errors import InputError
from monty_sim.objects import WorldObject
from monty_sim.planning.staging import centred, pivot
from monty_sim.storage import atomic
from monty_sim.world.environment import Environment
from monty_sim.world.scene import Placement, Scene
from monty_sim.world.values import Camera, Pose, Vec, number, vector


def depth_colors(depth: np.ndarray) -> np.ndarray:
    """RGB: near is bright, far is dark, and a miss is black."""
    hit = depth > 0
    low, high = (depth[hit].min(), depth[hit].max()) if hit.any() else (0, 1)
    return colormaps["viridis_r"]((depth - low) / max(high - low, 1e-6), bytes=True)[..., :3] * hit[..., None]


def portrait(thing: WorldObject, camera: Camera, rotation: Vec, distance: float | None) -> Image.Image:
    """An object's colour, depth and ids, side by side."""
    if distance is None:
        distance = distance_to_fit(thing.mesh.vertices - pivot(thing, (1, 1, 1)), camera)
    turn = Rotation.from_euler("xyz", vector("rotation", rotation), degrees=True).as_quat(scalar_first=True)
    scene, agent = Scene([centred(Placement(thing, rotation=turn))]), Pose((0, 0, number("distance", distance)))
    world = Environment(["camera"], scene, views={"camera": camera}, agent=agent)
    seen = world.step()[0][world.agent_id]["camera"]
    ids = colormaps["tab10"]((seen["semantic"] - 1) % 10, bytes=True)[..., :3] * (seen["semantic"] > 0)[..., None]
    return Image.fromarray(np.hstack([seen["rgba"][..., :3], depth_colors(seen["depth"]), ids]))


def save(frames: Sequence[Image.Image], path: Path, overwrite: bool) -> None:
    """Write one frame as a picture, or several as an animation."""
    suffixes = (".png", ".gif", ".webp") + ((".jpg", ".jpeg") if len(frames) == 1 else ())
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in one of {', '.join(suffixes)}")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; choose another --out, or pass --overwrite")
    animation = {"save_all": True, "append_images": frames[1:], "duration": 200, "loop": 0} if frames[1:] else {}
    with atomic(path) as temporary:
        frames[0].save(temporary, None, **animation)
