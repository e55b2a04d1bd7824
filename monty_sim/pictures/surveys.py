"""A picture of a survey: the scene, the path of the gaze over it, and the answers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from scipy.spatial.transform import Rotation

from monty_sim.drawing import PAPER, path_colors, project
from monty_sim.results.tables import Row
from monty_sim.world.environment import Environment
from monty_sim.world.values import Camera, Pose

RIGHT, WRONG = (20, 110, 50), (190, 50, 10)


def _label(draw: ImageDraw.ImageDraw, pixel: Sequence[float], answer: Row, side: int) -> None:
    text, color = f"{answer['answer']} {answer['object'] or '(unknown)'}", RIGHT if answer["is_right"] else WRONG
    half = draw.textlength(text) / 2 + 3
    x, y = min(max(pixel[0], half), side - half), max(pixel[1] - 16, 8)
    draw.line([*pixel, x, y], color, 2)
    draw.rectangle([x - half, y - 7, x + half, y + 7], color)
    draw.text((x, y), text, "white", anchor="mm")


def survey_picture(episode: Any, path: np.ndarray, side: int, count: int | None = None) -> np.ndarray:
    """From where the agent started. Given a `count`, it shows so many of the places that were sensed, and no answer."""
    start = episode.world.reset().state[episode.world.agent_id]
    turn, answers = Rotation.from_quat(start.rotation, scalar_first=True), episode.data["answers"]
    places = np.reshape([[each[f"place_{axis}"] for axis in "xyz"] for each in answers], (-1, 3))
    offsets = np.vstack([path, places, [at.position for at in episode.world.scene]]) - start.position
    local = turn.apply(offsets, inverse=True)
    camera = Camera((side, side), float(np.clip(0.8 / np.abs(local[:, :2] / local[:, 2:]).max(initial=0.1), 1, 4)))
    world = Environment(["eye"], episode.world.scene, views={"eye": camera}, agent=Pose(start.position, start.rotation))
    seen = world.step()[0][world.agent_id]["eye"]
    faded = np.where(seen["depth"][..., None] > 0, 0.8 * seen["rgba"][..., :3] + 45, PAPER)
    draw = ImageDraw.Draw(picture := Image.fromarray(faded.astype(np.uint8)))
    pixels = project(offsets, turn, 0, camera)[0].tolist()
    for index, color in enumerate(map(tuple, path_colors(len(path))[:count])):
        draw.line([*pixels[max(index - 1, 0)], *pixels[index]], color)
        draw.circle(pixels[index], 1.5, color)
    for pixel, answer in zip(pixels[len(path) :], answers if count is None else (), strict=False):
        _label(draw, pixel, answer, side)
    return np.asarray(picture)
