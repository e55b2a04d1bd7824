"""Finding what stands on a supporting plane, and cutting it where surfaces break or meet in a crease.

A segment is meant to lie within one object. An object may well fall into several.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import ConvexHull, KDTree

from monty_sim.frames.frame import Frame
from monty_sim.frames.view import unproject

CELL = 0.003  # Metres between the pixels that are used, at the median depth.
MOST_CELLS = 120_000
THICKNESS = 0.006  # Of a plane, at a metre's range or less.
MOST_PLANES, TRIALS = 4, 200
OVERHANG, TALLEST = 0.08, 0.6  # How far beyond a plane's edge, and how far above it, objects are sought.
SMALLEST = 0.0004  # Square metres, of a segment.


class Cloud:
    """A frame's points and normals at every few pixels, as images."""

    def __init__(self, frame: Frame) -> None:
        focal, self._shape = frame.intrinsics[0, 0], frame.depth.shape
        wanted = round(CELL * focal / np.median(frame.depth[frame.depth > 0]))
        self.stride = max(1, wanted, int(np.ceil(np.sqrt(frame.depth.size / MOST_CELLS))))
        rows, columns = (
            np.arange(0, side, self.stride) + min(self.stride // 2, (side - 1) % self.stride) for side in self._shape
        )
        self.points = unproject(frame, *np.meshgrid(rows, columns, indexing="ij"))
        self.depth = self.points[..., 2]
        self.pitch = self.depth * self.stride / focal  # Metres from one to the next, on a surface that faces us.
        self.normals = self._normals()
        self._folds = self._concavity()

    def _gap(self) -> np.ndarray:
        """The step in depth beyond which neighbours lie on different surfaces."""
        return 0.003 + 3 * self.pitch

    def _around(self, reach: int) -> Iterator[tuple[int, int, np.ndarray]]:
        """For each offset: the points there, less the centres; zero where they are on another surface."""
        padded, (height, width) = np.pad(self.points, [(reach, reach), (reach, reach), (0, 0)]), self.depth.shape
        for i, j in np.ndindex(2 * reach + 1, 2 * reach + 1):
            offsets = padded[i : i + height, j : j + width] - self.points
            is_near = np.abs(offsets[..., 2]) < self._gap() * np.hypot(i - reach, j - reach) ** 0.7
            yield i - reach, j - reach, offsets * is_near[..., None]

    def _normals(self) -> np.ndarray:
        down, across = np.zeros((2, *self.points.shape))
        for i, j, offsets in self._around(2):
            down, across = down + i * offsets, across + j * offsets
        normals = np.cross(down, across)
        return normals / np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-30)

    def pixels(self, cells: np.ndarray) -> np.ndarray:
        """An image of the frame's size."""
        return cells.repeat(self.stride, axis=0).repeat(self.stride, axis=1)[: self._shape[0], : self._shape[1]]

    def pieces(self, chosen: np.ndarray, crease: float = np.inf) -> np.ndarray:
        """Labels for the connected surfaces among the chosen points, largest first, from 1; or 0.

        They are cut where normals close in by more than `crease` radians.
        """
        numbers, links = np.arange(chosen.size).reshape(chosen.shape), []
        inside = chosen & (self._folds <= crease)
        for a, b in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
            is_joined = inside[a] & inside[b] & (np.abs(self.depth[a] - self.depth[b]) < self._gap()[a])
            links.append([numbers[a][is_joined], numbers[b][is_joined]])
        ends = np.hstack(links)
        joins = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(chosen.size,) * 2)
        labels = sparse.csgraph.connected_components(joins, directed=False)[1]
        areas = np.bincount(labels, (self.pitch**2 * inside).ravel())
        ranks = np.argsort(np.argsort(-areas, kind="stable")) + 1
        return np.where((areas >= SMALLEST) & (np.bincount(labels) >= 12), ranks, 0)[labels].reshape(chosen.shape)

    def touch(self, cells: np.ndarray, others: np.ndarray) -> bool:
        distances = KDTree(self.points[cells]).query(
            self.points[others], distance_upper_bound=4 * self.pitch[cells].mean()
        )[0]
        return bool(np.isfinite(distances).any())

    def continuing(self, cells: np.ndarray, others: np.ndarray) -> float:
        """The share of the cells' outline at which their surface runs on smoothly into the `others`."""
        distances, nearest = ndimage.distance_transform_edt(~cells, return_indices=True)
        outside = (distances > 1.5) & (distances < 3)
        inside = nearest[0][outside], nearest[1][outside]
        heights = np.vecdot(self.points[outside] - self.points[inside], self.normals[inside])
        is_smooth = (np.abs(heights) < 0.004) & (np.vecdot(self.normals[outside], self.normals[inside]) > 0.9)
        return float((is_smooth & others[outside]).sum() / max(outside.sum(), 1))

    def _concavity(self) -> np.ndarray:
        found = np.zeros(self.depth.shape)
        for axis in (0, 1):
            ahead, behind = (np.roll(np.dstack([self.points, self.normals]), shift, axis) for shift in (2, -2))
            way, turn = (ahead - behind)[..., :3], (ahead - behind)[..., 3:]
            length = np.linalg.norm(way, axis=2)
            found = np.maximum(found, -np.vecdot(way, turn) / np.maximum(length, 1e-9) * (length < 4 * self._gap()))
        return found


def _dominant_plane(cloud: Cloud, free: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The plane through most of the free points: its normal, which faces the camera, and its offset."""
    sample = random.choice(np.flatnonzero(free), 3000)
    points, normals = cloud.points.reshape(-1, 3)[sample], cloud.normals.reshape(-1, 3)[sample]
    slack = THICKNESS * np.maximum(points[:, 2:], 1) ** 2
    corners = points[random.integers(len(points), size=(3, TRIALS))]
    trials = np.vstack([np.cross(corners[1] - corners[0], corners[2] - corners[0]), normals[:TRIALS]])
    trials /= np.maximum(np.linalg.norm(trials, axis=1, keepdims=True), 1e-30)
    heights = points @ trials.T - np.vecdot(trials, np.vstack([corners[0], points[:TRIALS]]))
    is_on = (np.abs(heights) < slack) & (np.abs(normals @ trials.T) > 0.8)
    inliers, plane = is_on[:, is_on.sum(axis=0).argmax()], np.zeros(4)
    for _ in range(3 if inliers.sum() >= 3 else 0):
        middle = points[inliers].mean(axis=0)
        normal = np.linalg.svd(points[inliers] - middle, full_matrices=False)[2][-1]
        plane = np.append(normal, -normal @ middle) * np.copysign(1, -normal @ middle)
        inliers = inliers | (np.abs(points @ plane[:3] + plane[3]) < slack[:, 0] / 2)
    return plane


def _is_over(points: np.ndarray, surface: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Whether points lie above the convex outline of a plane's `surface` points."""
    axes = np.linalg.svd(normal[None])[2][1:].T
    edges = ConvexHull(surface @ axes, qhull_options="QJ").equations
    return ((points @ axes) @ edges[:, :2].T + edges[:, 2]).max(axis=-1) < OVERHANG


def foreground(cloud: Cloud, widest: float) -> tuple[np.ndarray, np.ndarray]:
    """The points that stand on a plane that is wider than any object, or all if there is none; and for each point
    the nearest such plane below it, or zeros.
    """
    free, random = cloud.depth > 0, np.random.default_rng(0)
    lowest, is_plane, supports = np.full(free.shape, TALLEST), np.zeros(free.shape, bool), np.zeros((*free.shape, 4))
    for _ in range(MOST_PLANES):
        if free.sum() <= 0.05 * np.count_nonzero(cloud.depth):
            break
        plane = _dominant_plane(cloud, free, random)
        heights = cloud.points @ plane[:3] + plane[3]
        is_level = free & (np.abs(heights) < THICKNESS * np.maximum(cloud.depth, 1) ** 2)
        free &= ~is_level
        labels = cloud.pieces(is_level & (cloud.normals @ plane[:3] > 0.7))
        largest = cloud.points[labels == 1]
        if len(largest) and np.linalg.norm(np.ptp(largest, axis=0)) > 1.15 * widest:
            is_over = _is_over(cloud.points, cloud.points[labels > 0], plane[:3])
            is_plane |= is_level & is_over
            is_nearer = is_over & (heights > 0) & (heights < lowest)
            lowest[is_nearer], supports[is_nearer] = heights[is_nearer], plane
    return ((lowest < TALLEST) | ~is_plane.any()) & ~is_plane & (cloud.depth > 0), supports
