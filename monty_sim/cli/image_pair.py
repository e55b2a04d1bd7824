"""The two images that `monty-sim recognise` is given, with any masks, images of labels and boxes."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from monty_sim.errors import InputError
from monty_sim.frames.bop import StoredFrame
from monty_sim.frames.frame import Frame
from monty_sim.frames.image_files import read_frame, read_masks
from monty_sim.frames.masks import box_mask


def _box(text: str) -> np.ndarray:
    try:
        return np.array(text.split(","), float).reshape(4)
    except ValueError:
        raise InputError(f"--box must be four numbers, left,top,right,bottom, not {text!r}") from None


@dataclass(frozen=True, eq=False)
class ImagePair(StoredFrame):
    """Its answers are for the masks in their order, each image's labels in rising order, and then for the boxes."""

    boxes: list[str] = field(default_factory=list)

    @cached_property
    def _content(self) -> tuple[Frame, list[tuple[str, str | None, np.ndarray]]]:
        frame = read_frame(self.colour, self.depth, self.camera)
        regions: list[tuple[str, str | None, np.ndarray]] = []
        for path in self.masks or ():
            if not (masks := read_masks(path, frame)):
                raise InputError(f"the mask {path} is empty")
            regions += [(str(path), label if len(masks) > 1 else None, mask) for label, mask in masks.items()]
        return frame, regions + [(f"box {text}", None, box_mask(_box(text), frame, "the box")) for text in self.boxes]

    def read(self) -> tuple[Frame, list[np.ndarray] | None]:
        frame, regions = self._content
        return frame, [mask for *_, mask in regions] or None

    def origins(self) -> list[tuple[str, str | None]]:
        """For each mask, its file or box, and its label if the file has several."""
        return [(origin, label) for origin, label, _ in self._content[1]]
