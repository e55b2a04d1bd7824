"""A frame as recognition looks at it: cells of a few pixels, their segments, and the planes that are no object."""

import numpy as np
from PIL import Image
from scipy import ndimage

from monty_kernels.frames.cloud import Cloud, fill_cells, spread_out
from monty_kernels.jit.simd import LANES
from monty_kernels.match.surfaces import TO_CHROMA
from monty_kernels.match.verifying import MASKED, PIXEL, PIXEL_LOOK, Pinhole
from monty_sim.frames.frame import Frame
from monty_sim.frames.planes import foreground

CELL = 0.0025  # Metres across a cell in the nearer parts of a frame, or less if some object is tiny.
MOST_CELLS = 320_000
GREY = 3  # An image is grey if its channels hardly ever differ by more.
DARK = 0.15  # Of the greatest brightness. Darker pixels have little colour or pattern to go by.
SATURATED = 0.2  # Cameras differ most in saturation, so it is compressed from about here.
_TO_BRIGHTNESS = np.array([0.299, 0.587, 0.114], np.float32)  # As a grey camera sees it.


def chroma_of(rgb: np.ndarray) -> np.ndarray:
    """Hue and saturation as a point in the unit disc, which shading leaves alone. `rgb` is from 0 to 255."""
    chroma, value = rgb @ TO_CHROMA, np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
    return chroma / (np.sqrt(chroma[..., 0] ** 2 + chroma[..., 1] ** 2) + SATURATED * value + 255 * DARK)[..., None]


def brightness_of(rgb: np.ndarray) -> np.ndarray:
    """A logarithm, so that the strength of the light only shifts it."""
    return np.log(rgb @ _TO_BRIGHTNESS / 255 + DARK)


def spread(locations: np.ndarray, count: int) -> np.ndarray:
    """Indices: the most central point, and then each the farthest from those before it."""
    order, offsets = np.empty(min(count, len(locations)), np.int64), locations - locations.mean(axis=0)
    columns = np.full((4, -(-len(locations) // LANES) * LANES), -1, np.float32)
    columns[:3, : len(locations)], columns[3, : len(locations)] = offsets.T, np.inf
    order[0] = np.square(offsets).sum(axis=1).argmin()
    spread_out(columns, order)
    return order


class Cells:
    """`sizes` are the diameters of the objects sought. A *region* is a boolean image of the cells."""

    def __init__(self, frame: Frame, sizes: np.ndarray) -> None:
        (fx, skew, cx), (_, fy, cy), _ = frame.intrinsics.tolist()
        readings = frame.depth[frame.depth > 0]
        near = np.quantile(readings[:: len(readings) // 5000 + 1], 0.25)
        wanted = round(min(CELL, sizes.min() / 20) * fx / near)
        stride = min(max(wanted, int(np.ceil(np.sqrt(frame.depth.size / MOST_CELLS)))), *frame.depth.shape)
        self.frame, self.stride, first = frame, stride, stride // 2
        self.depth = depth = self.of_pixels(frame.depth).copy()
        focus = (cx - first) / stride, (cy - first) / stride
        camera = Pinhole(len(depth), depth.shape[1], fx / stride, fy / stride, *focus, skew / stride)
        rgb = np.asarray(Image.fromarray(frame.rgb).reduce(stride), np.float32)[: camera.height, : camera.width]
        self.is_grey = bool(np.quantile(np.ptp(rgb[::4, ::4], axis=2), 0.999) <= GREY)
        pixels, points = np.zeros((*depth.shape, PIXEL), np.float32), np.zeros((*depth.shape, 6), np.float32)
        pixels[..., PIXEL_LOOK : PIXEL_LOOK + 2], is_smooth = chroma_of(rgb), np.empty(depth.shape, bool)
        fill_cells(camera, depth, brightness_of(rgb), pixels, points, is_smooth)
        segments = ndimage.label(is_smooth, output=np.int32)[0]
        self.cloud = Cloud(camera, pixels, points, segments, np.bincount(segments.ravel()), np.zeros_like(is_smooth))
        self.foreground, self.supports = foreground(points, sizes.max())

    def of_pixels(self, image: np.ndarray) -> np.ndarray:
        """The middle pixel of each cell."""
        return image[self.stride // 2 :: self.stride, self.stride // 2 :: self.stride]

    def point_to(self, mask: np.ndarray) -> np.ndarray:
        """Mark a mask in the cloud's pixels, in place of any other. Return its region."""
        region = self.of_pixels(mask)
        self.cloud.pixels[..., MASKED] = np.where(region, 1, -1)
        return region & (self.depth > 0)

    def pixels(self, region: np.ndarray) -> np.ndarray:
        """An image of the frame's size."""
        rows, columns = (np.arange(side) // self.stride for side in self.frame.depth.shape)
        return region.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
