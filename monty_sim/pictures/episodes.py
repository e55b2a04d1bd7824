"""Pictures of an episode that was run again: its path over the object, and its steps."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from scipy.spatial.transform import Rotation

from monty_sim.charts import draw_evidence, picture_of
from monty_sim.drawing import PAPER, distance_to_fit, path_colors, project
from monty_sim.pictures.hypotheses import TopHypotheses
from monty_sim.pictures.surveys import survey_picture
from monty_sim.world.environment import Environment
from monty_sim.world.scene import Light, Scene
from monty_sim.world.values import Camera, Pose

HIDDEN = 0.008  # Metres behind the visible surface at which a point counts as on the far side.


class ReplayStep(NamedTuple):
    step: int
    percepts: int  # Processed so far, by the module.
    views: list[np.ndarray]  # RGB: the view finder, then the patch.
    hypotheses: list[TopHypotheses]  # Of the episode's result, and then of the target or else the strongest rival.


@dataclass
class Replay:
    """What is kept of an episode that was run again."""

    number: int
    episode: Any = None
    steps: int = 0
    module: int = 0  # The learning module that it follows.
    frames: list[ReplayStep] = field(default_factory=list)
    # Each processed pixel; or location, in the target's frame or in a survey's world.
    path: list[np.ndarray] = field(default_factory=list)
    evidence: list[dict[str, np.float64]] = field(default_factory=list)  # After each of those.


def frame_picture(rgb: np.ndarray, side: int, path: np.ndarray, count: int | None = None) -> np.ndarray:
    """A camera's image on a square, under the first `count` of these rows and columns."""
    size, picture = np.array(rgb.shape[1::-1]), Image.new("RGB", (side, side), PAPER)
    fitted = np.maximum(size * side // size.max(), 1)
    corner = (side - fitted) // 2
    picture.paste(Image.fromarray(rgb).resize(fitted.tolist()), corner.tolist())
    draw, pixels = ImageDraw.Draw(picture), (corner + (path[:count, ::-1] + 0.5) * fitted / size).tolist()
    for index, (pixel, color) in enumerate(zip(pixels, map(tuple, path_colors(len(path))), strict=False)):
        draw.line([*pixels[max(index - 1, 0)], *pixel], color)
        draw.circle(pixel, 3, color, "white")
    return np.asarray(picture)


def path_pictures(replay: Replay, side: int, count: int | None = None) -> list[np.ndarray]:
    """The two broadest sides of the target, under the first `count` places that were sensed.

    Of a camera's frame, they are its colours and its depths. A survey has one picture, of its scene.
    """
    if "answers" in replay.episode.data:
        return [survey_picture(replay.episode, np.reshape(replay.path, (-1, 3)), side, count)]
    if (frame := replay.episode.frame) is not None:
        low, high = np.percentile(frame.depth[frame.depth > 0], [1, 90])
        shades = colormaps["gray_r"](0.8 * ((frame.depth - low) / max(high - low, 1e-6)).clip(0, 1) + 0.1, bytes=True)
        depths = np.where(frame.depth[..., None] > 0, shades[..., :3], np.uint8(0))
        return [frame_picture(rgb, side, np.reshape(replay.path, (-1, 2)), count) for rgb in (frame.rgb, depths)]
    target, camera = replay.episode.target, Camera((side, side), 3)
    mesh, rest = target.object.at_scale(target.scale)
    centre = mesh.bounds.mean(axis=0) * rest
    path, distance = np.reshape(replay.path, (-1, 3)) - centre, distance_to_fit(mesh.vertices * rest - centre, camera)
    colors, pictures = path_colors(len(path))[:count], []
    facing = [(90, -15), (0, -70), (0, -15)][np.ptp(mesh.bounds * rest, axis=0).argmin()]
    for angle in (0, 180):
        turn = Rotation.from_euler("YX", facing, degrees=True) * Rotation.from_euler("y", angle, degrees=True)
        scene = Scene(
            [replace(target, position=-centre, rotation=(1, 0, 0, 0))], Light(direction=turn.apply([0.3, 0.3, 1]))
        )
        agent = Pose(turn.apply([0, 0, distance]), turn.as_quat(scalar_first=True))
        seen = Environment(["eye"], scene, views={"eye": camera}, agent=agent).step()[0]["agent_id_0"]["eye"]
        faded = np.where(seen["depth"][..., None] > 0, 0.6 * seen["rgba"][..., :3] + 60, PAPER)
        picture = Image.fromarray(faded.astype(np.uint8))
        pixels, depths = project(path[:count], turn, distance, camera)
        surface = seen["depth"][tuple(pixels.astype(int).clip(0, side - 1).T[::-1])]
        draw, is_shown = ImageDraw.Draw(picture), (surface == 0) | (depths < surface + HIDDEN)
        for index, (pixel, color) in enumerate(zip(pixels.tolist(), map(tuple, colors), strict=True)):
            if index and is_shown[index] and is_shown[index - 1]:
                draw.line([*pixels[index - 1], *pixel], color)
            draw.circle(pixel, 3 if is_shown[index] else 2, color if is_shown[index] else None, color)
        pictures.append(np.asarray(picture))
    return pictures


def episode_frames(replay: Replay) -> list[Image.Image]:
    """The view finder, the patch and the path so far, above the evidence with a line at the present."""
    side, frames = len(replay.frames[0].views[0]), []
    figure = Figure(figsize=(7, 7 / 3), dpi=max(3 * side / 7, 30), layout="constrained")
    axes = figure.subplots()
    if any(replay.evidence):
        draw_evidence(axes, replay.evidence, replay.episode.object)
    for frame in replay.frames:
        rows = [np.hstack([*frame.views, path_pictures(replay, side, frame.percepts)[0]])]
        if any(replay.evidence):
            line = axes.axvline(frame.percepts, color="0.3", lw=0.8)
            rows.append(np.asarray(picture_of(figure).resize((3 * side, side))))
            line.remove()
        frames.append(Image.fromarray(np.vstack(rows)))
        ImageDraw.Draw(frames[-1]).text((6, 4), f"step {frame.step}", "white", stroke_width=1, stroke_fill="black")
    return frames
