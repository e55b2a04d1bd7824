"""Worlds as the arrays that kernels read. Environments, batches and experiments all render through these."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from monty_kernels.kinematics.body import sensor_poses
from monty_kernels.render.images import render
from monty_sim import threads
from monty_sim.cuda import rendering
from monty_sim.cuda.device import Device
from monty_sim.errors import InputError, unknown
from monty_sim.world.geometry import layout_at

IMAGES = {"depth": (np.float32, ()), "rgba": (np.uint8, (4,)), "semantic": (np.int32, ())}
CHANNELS = (*IMAGES, "location", "value")
MAX_IMAGE_BYTES = 16 * 2**30  # Per channel and call.

_SKIPPED = {name: np.empty((0, 0), dtype) for name, (dtype, _) in IMAGES.items()}


class WorldArrays(NamedTuple):
    bodies: np.ndarray  # (episodes,) BODY
    sensors: np.ndarray  # (episodes, sensors) SENSOR
    scenes: np.ndarray  # (episodes, objects) INSTANCE

    def poses(self) -> np.ndarray:
        """(episodes, sensors, 14): each sensor's position and rotation relative to the agent, then the world."""
        out = np.empty((*self.sensors.shape, 14))
        sensor_poses(self.bodies, self.sensors, out)
        return out

    def observe(
        self,
        sensor: int,
        channels: Iterable[str],
        out: Mapping[str, np.ndarray] | None = None,
        order: np.ndarray | None = None,
        device: str = "cpu",
    ) -> dict[str, np.ndarray]:
        """Channels of one sensor for every episode, drawn in the given `order` of episodes."""
        count, (height, width) = len(self.bodies), self.sensors[0, sensor].item()[2:4]
        result, drawn = {}, {}
        for channel in (out or {}).keys() - CHANNELS:
            raise unknown("channel", channel, CHANNELS)
        for channel in channels:
            if channel in IMAGES:
                dtype, depth = IMAGES[channel]
                drawn[channel] = _buffer(channel, (count, height, width, *depth), dtype, out or {}, device)
                result[channel] = (out or {}).get(channel, drawn[channel])
            elif channel == "location":
                result[channel] = _buffer(channel, (count, 3), np.float64, out or {})
                result[channel][:] = self.poses()[:, sensor, 7:10]
            elif channel == "value":
                result[channel] = _buffer(channel, (count,), np.float64, out or {})
                result[channel][:] = self.bodies["position"][:, 0]
            else:
                raise unknown("channel", channel, CHANNELS)
        if drawn and device == "cuda":
            rendering.render(tuple(self), sensor, (height, width), drawn, layout_at)
        elif drawn:
            flat = _SKIPPED | {channel: image.reshape(count, -1) for channel, image in drawn.items()}
            worlds, images = tuple(self), tuple(flat.values())
            threads.spread(
                lambda share: render(share, threads.canvas(height, width), worlds, sensor, images),
                np.arange(count) if order is None else order,
                least=max(1, min(8, 2**15 // (height * width))),
                most=max(1, min(1024, 2**22 // (height * width))),
            )
        return result


def _buffer(channel: str, shape: tuple[int, ...], dtype: type, out: Mapping[str, Any], device: str = "cpu") -> Any:
    if channel not in out:
        if 4 * math.prod(shape[:3]) > MAX_IMAGE_BYTES:
            raise InputError(f"{channel} images of shape {shape} need over 16 GB; render fewer or smaller ones")
        return np.empty(shape, dtype)
    given = out[channel]
    if isinstance(given, np.ndarray):
        is_usable = given.flags.carray
    else:
        given = Device().borrow(given) if device == "cuda" else None
        is_usable = given is not None
    if not (is_usable and (given.shape, given.dtype) == (shape, dtype)):
        wanted = f"{np.dtype(dtype)} array of shape {shape}" + ", on the host or the current GPU" * (device == "cuda")
        raise InputError(f"out[{channel!r}] must be a writable C-ordered {wanted}")
    return given
