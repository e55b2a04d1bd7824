"""A camera matrix: its form, and whether it is for images of a given size. Sizes are (height, width)."""

import numpy as np

from monty_sim.errors import InputError

Size = tuple[int, ...]

LAYOUT = "[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]"
OFF_CENTRE, AT_CENTRE = 0.1, 0.025  # A principal point's distance from the centre, as a share of the image's size.
WIDE, TOO_WIDE = 40, 55  # Degrees from the axis to the farthest edge. Few depth cameras see beyond them.
REDUCTIONS = (1.5, 2, 3, 4, 5, 6, 7.5, 8)  # The usual ratios between a camera's sizes of image.
_IF_CROPPED = "if the images are a crop and the matrix is right for it, pass cropped=True or --cropped"


def size_text(size: Size) -> str:
    return f"{size[1]}×{size[0]}"


def checked_matrix(matrix: np.ndarray) -> np.ndarray:
    if matrix.shape not in ((3, 3), (9,)) or not np.isfinite(matrix).all():
        raise InputError(f"a frame's intrinsics must be a finite 3×3 camera matrix, {LAYOUT}")
    matrix = matrix.astype(np.float64).reshape(3, 3)
    if matrix[2, :2].any() and not matrix[:2, 2].any():
        raise InputError(f"the camera matrix is transposed; it should be {LAYOUT}")
    if np.linalg.matrix_rank(matrix) < 3:
        raise InputError(f"the camera matrix is singular; it should be {LAYOUT}")
    if not np.allclose([matrix[1, 0], *matrix[2]], [0, 0, 0, 1], atol=1e-9) or min(matrix[0, 0], matrix[1, 1]) <= 0:
        raise InputError(f"the camera matrix should be {LAYOUT}, with fx and fy above 0")
    return matrix


def rescaled(matrix: np.ndarray, old: Size, new: Size) -> np.ndarray:
    """The matrix for the same view in an image of another size. Pixels' centres have whole coordinates."""
    y, x = np.divide(new, old)
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]]) @ matrix


def _offset(matrix: np.ndarray, size: Size | np.ndarray) -> float:
    return float(np.abs((matrix[1::-1, 2] + 0.5) / size - 0.5).max())


def _other_size(matrix: np.ndarray, size: Size) -> str | None:
    """Whether the matrix seems to be for a "smaller" or a "larger" image.

    A crop's principal point may be anywhere, so one that is off centre proves nothing. But a matrix for a smaller image
    implies a very wide lens, and one for a larger image has its principal point just where that image's centre is.
    """
    point, sides = matrix[1::-1, 2] + 0.5, np.array(size)
    if _offset(matrix, size) <= OFF_CENTRE or point.min() < 16:  # No camera's images are smaller.
        return None
    if any(_offset(matrix, sides * ratio) <= AT_CENTRE for ratio in REDUCTIONS):
        return "larger"
    angle = np.degrees(np.arctan((sides - point) / matrix.diagonal()[1::-1]).max())
    has_same_shape = _offset(matrix, sides * np.mean(2 * point / sides)) <= 2 * AT_CENTRE
    return "smaller" if (2 * point < sides * 1.1).all() and angle > (WIDE if has_same_shape else TOO_WIDE) else None


def matrix_for_depth(matrix: np.ndarray, depth: Size, colour: Size, is_cropped: bool) -> np.ndarray:
    """From a matrix for either image. That of a crop is for the colour image."""
    size = colour if is_cropped else min(depth, colour, key=lambda each: _offset(matrix, each))
    if min(matrix[0, 0], matrix[1, 1]) < max(size) / 50:
        raise InputError(f"the camera matrix has a focal length of {matrix[0, 0]:g}; give it in pixels")
    point = f"its principal point is ({matrix[0, 2]:.0f}, {matrix[1, 2]:.0f})"
    if not is_cropped and depth != colour and _offset(matrix, size) > OFF_CENTRE:
        raise InputError(
            f"the camera matrix is for neither the {size_text(colour)} colour image nor the {size_text(depth)} depth "
            f"image: {point}; scale it to the colour image, and {_IF_CROPPED}"
        )
    if not is_cropped and (other := _other_size(matrix, size)):
        raise InputError(
            f"the camera matrix seems to be for a {other} image than {size_text(size)}: {point}; "
            f"scale fx, fy, cx and cy as the image was scaled, or {_IF_CROPPED}"
        )
    return matrix if size == depth else rescaled(matrix, size, depth)
