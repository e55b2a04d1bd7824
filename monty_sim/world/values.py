"""Poses and cameras, and the checks that keep bad numbers out of kernels."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from monty_sim.errors import InputError

LARGEST = 1e6  # Any length in metres, angle in degrees, scale or zoom.
MAX_RESOLUTION = 4096

Vec = tuple[float, float, float]
Quat = tuple[float, float, float, float]


def number(name: str, value: Any) -> float:
    try:
        result = float(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, not {value!r}") from None
    if not abs(result) <= LARGEST:
        raise InputError(f"{name} must be finite and within ±{LARGEST:g}, not {result}")
    return result


def vector(name: str, value: Any, length: int = 3) -> Any:
    """A tuple of checked floats from any sequence."""
    if isinstance(value, str) or not hasattr(value, "__len__") or len(value) != length:
        raise InputError(f"{name} must be {length} numbers, not {value!r}")
    return tuple(number(name, item) for item in value)


def quaternion(name: str, value: Any) -> Any:
    """A unit quaternion (w, x, y, z) from a sequence or a numpy-quaternion."""
    parts = vector(name, getattr(value, "components", value), 4)
    length = math.hypot(*parts)
    if length < 1e-12:
        raise InputError(f"{name} is a zero quaternion, which is no rotation; the identity is (1, 0, 0, 0)")
    return parts if abs(length - 1) < 1e-10 else tuple(part / length for part in parts)


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if not isinstance(value, numbers.Real) or not least <= float(value) <= most or float(value) % 1:
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return int(float(value))


def check_array(name: str, values: np.ndarray) -> None:
    if not (np.abs(values) <= LARGEST).all():
        raise InputError(f"{name} must be finite and within ±{LARGEST:g}; found NaN or a larger number")


def assign(frozen: Any, **fields: Any) -> None:
    """Set the checked fields of a frozen dataclass."""
    vars(frozen).update(fields)


@dataclass(frozen=True)
class Pose:
    """A position in metres and a rotation as a quaternion (w, x, y, z)."""

    position: Vec = (0.0, 0.0, 0.0)
    rotation: Quat = (1.0, 0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        assign(self, position=vector("position", self.position), rotation=quaternion("rotation", self.rotation))


@dataclass(frozen=True)
class Camera:
    """A pinhole camera with square pixels. `resolution` is (height, width); `hfov` is in degrees."""

    resolution: tuple[int, int] = (64, 64)
    zoom: float = 1.0
    hfov: float = 90.0

    def __post_init__(self) -> None:
        sides = vector("resolution", self.resolution, 2)
        resolution = tuple(whole_number("resolution", side, 1, MAX_RESOLUTION) for side in sides)
        assign(self, resolution=resolution, zoom=number("zoom", self.zoom), hfov=number("hfov", self.hfov))
        if self.zoom < 1e-3:
            raise InputError(f"zoom must be positive (0.001 or more), not {self.zoom:g}")
        if not 1e-3 <= self.hfov < 180:
            raise InputError(f"hfov must lie between 0 and 180 degrees, not {self.hfov:g}")

    @property
    def half_width(self) -> float:
        """Half the width of the image plane at unit distance."""
        return math.tan(math.radians(self.hfov) / 2) / self.zoom


@dataclass(frozen=True, eq=False)
class SensorState:
    """A sensor's pose relative to its agent, and its optics."""

    position: np.ndarray
    rotation: np.ndarray
    camera: Camera | None = None


@dataclass(frozen=True, eq=False)
class AgentState:
    """An agent's pose in the world, and its sensors."""

    position: np.ndarray
    rotation: np.ndarray
    sensors: dict[str, SensorState]


Observations = dict[str, dict[str, dict[str, Any]]]  # By agent, sensor and channel.
State = dict[str, AgentState]
