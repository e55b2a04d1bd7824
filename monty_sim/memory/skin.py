"""An object's surface as dense coloured points. Recognition in a camera's frames compares it with their pixels."""

from dataclasses import dataclass

import numpy as np

from monty_sim.errors import InputError
from monty_sim.read_only import read_only
from monty_sim.world.values import assign, check_array

SKIN_FIELDS = {"location": np.float32, "normal": np.float16, "rgb": np.uint8}


@dataclass(frozen=True, eq=False, repr=False)
class Skin:
    """Read-only arrays of the shape (points, 3), in the object's own frame. `rgb` is the colour under an even light."""

    location: np.ndarray
    normal: np.ndarray
    rgb: np.ndarray

    def __post_init__(self) -> None:
        for name, dtype in SKIN_FIELDS.items():
            array = np.asarray(getattr(self, name))
            if array.shape != (len(self), 3) or not len(array):
                raise InputError(f"a skin's {name} must have the shape (points, 3), not {array.shape}")
            check_array(f"a skin's {name}", array.astype(np.float32))
            assign(self, **{name: read_only(array.astype(dtype))})

    def __len__(self) -> int:
        return len(self.location)

    def __repr__(self) -> str:
        return f"<Skin of {len(self)} points>"
