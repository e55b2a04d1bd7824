"""The rotations that leave an object looking the same, found from its mesh. For scoring only."""

import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from monty_kernels.jit.cache import source_hash
from monty_sim.objects.geometry.normals import unit
from monty_sim.objects.mesh import Mesh
from monty_sim.objects.shapes.retexture import vertex_colors
from monty_sim.storage import atomic, cache_root

SHAPE_TOLERANCE = 0.02  # In the units of `_PointCloud`, for 95% of it.
COLOR_TOLERANCE = 0.08  # The mean difference in red, green and blue, each from 0 to 1.
SAMPLES, PROBES = 20_000, 500

_found: weakref.WeakKeyDictionary[Mesh, np.ndarray] = weakref.WeakKeyDictionary()


class _PointCloud:
    """Points spread evenly over a mesh, about their centroid, in diameters of the ball that has its area."""

    def __init__(self, mesh: Mesh) -> None:
        rng, corners = np.random.default_rng(0), mesh.vertices[mesh.faces].astype(float)
        areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1) + 1e-30
        faces, weights = rng.choice(len(areas), SAMPLES, p=areas / areas.sum()), rng.dirichlet([1, 1, 1], SAMPLES)
        points = np.einsum("nk,nkj->nj", weights, corners[faces]) - np.average(corners.mean(axis=1), 0, areas)
        self.points = points / np.sqrt(areas.sum() / 2 / np.pi)
        self.colors = np.einsum("nk,nkj->nj", weights, vertex_colors(mesh)[mesh.faces[faces]])
        self._fine, self._coarse = (
            KDTree(points, leafsize=32, balanced_tree=False, compact_nodes=False)  # The quickest for far probes.
            for points in (self.points, self.points[:1500])
        )

    def is_kept_by(self, rotation: np.ndarray) -> bool:
        gaps, nearest = self._fine.query(self.points[:PROBES] @ rotation.T, distance_upper_bound=SHAPE_TOLERANCE)
        is_near = np.isfinite(gaps)
        if is_near.mean() < 0.95:
            return False
        return bool(np.abs(self.colors[:PROBES][is_near] - self.colors[nearest[is_near]]).mean() <= COLOR_TOLERANCE)

    def aligned(self, rotations: np.ndarray, is_fine: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each matrix after iterated closest points, and its mean gap."""
        tree, probes = (self._fine, self.points[-300:]) if is_fine else (self._coarse, self.points[-60:])
        rotations, gaps, moving = rotations.copy(), np.empty(len(rotations)), np.arange(len(rotations))
        for _ in range(15):
            distances, nearest = tree.query(probes @ rotations[moving].mT)
            left, _, right = np.linalg.svd(self.points[nearest].mT @ probes)
            left[..., 2] *= np.linalg.det(left @ right)[:, None]
            fitted, before = left @ right, rotations[moving]
            rotations[moving], gaps[moving] = fitted, distances.mean(axis=1)
            moving = moving[(fitted != before).any(axis=(1, 2))]  # One that has stopped would only repeat itself.
        return rotations, gaps


def _distinct(rotations: np.ndarray) -> np.ndarray:
    """Without those within about 10 degrees of an earlier one."""
    kept = rotations[:1]
    for rotation in rotations[1:]:
        if np.linalg.norm(kept - rotation, axis=(1, 2)).min() > 0.25:
            kept = np.vstack([kept, [rotation]])
    return kept


def _about_an_axis(cloud: _PointCloud, axis: np.ndarray) -> np.ndarray | None:
    """Every half degree about the axis, also end over end if that fits; None unless they all do."""
    circle = Rotation.from_rotvec(np.outer(np.arange(0, 360, 0.5), axis), degrees=True).as_matrix()
    if not all(map(cloud.is_kept_by, circle[[50, 130, 180, 290, 360]])):
        return None
    flip = Rotation.from_rotvec(np.pi * np.linalg.svd([axis])[2][1]).as_matrix()
    return np.vstack([circle, circle @ flip]) if cloud.is_kept_by(flip) else circle


def _search(mesh: Mesh) -> np.ndarray:
    cloud = _PointCloud(mesh)
    if all(map(cloud.is_kept_by, Rotation.random(8, rng=0).as_matrix())):
        return np.empty((0, 3, 3))
    principal = np.linalg.eigh(cloud.points.T @ cloud.points)[1]
    starts = np.vstack([Rotation.create_group(name).as_matrix() for name in "OI"])
    rotations, gaps = cloud.aligned(principal @ starts @ principal.T, is_fine=False)
    order = np.argsort(gaps)
    rough = _distinct(np.vstack([[np.eye(3)], rotations[order[gaps[order] < gaps.min() + SHAPE_TOLERANCE / 2]]]))[:30]
    found = _distinct(np.array([np.eye(3), *filter(cloud.is_kept_by, cloud.aligned(rough, is_fine=True)[0])]))
    for axis in (*principal.T, *unit(Rotation.from_matrix(found).as_rotvec()[1:])):
        if (continuous := _about_an_axis(cloud, axis)) is not None:
            return continuous
    products = _distinct(np.vstack([found, (found[:, None] @ found).reshape(-1, 3, 3)]))
    return np.array([*found, *filter(cloud.is_kept_by, products[len(found) :])])


def symmetries(mesh: Mesh) -> np.ndarray:
    """Matrices (n, 3, 3), the identity first. None at all stands for every rotation, as for a plain ball."""
    if mesh not in _found:
        entry = cache_root() / "symmetries" / f"{source_hash(Path(__file__).parent)}-{mesh.digest[:32]}.npz"
        try:
            with entry.open("rb") as file, np.load(file) as arrays:
                _found[mesh] = arrays["rotations"]
        except Exception:  # It is absent, or fails the archive's checksum, or is damaged in any of a dozen other ways.
            _found[mesh] = _search(mesh)
            with suppress(OSError), atomic(entry) as temporary:  # An unwritable cache only costs time.
                np.savez(temporary, rotations=_found[mesh])
    return _found[mesh]
