"""Learning without labels: an object as a grid of voxels, each of which averages what was sensed in it."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from monty_sim.config.sections import LearningSettings
from monty_sim.features import BUILT_IN, Feature
from monty_sim.memory.graph import Fields, Graph, fields_of, graph_of

LEAST_INSIDE = 0.9  # The share of an episode's percepts that must fall in the grid for it to count.

Table = tuple[Feature, ...]  # The features beyond the built-in ones.


class VoxelGrid(NamedTuple):
    centre: np.ndarray  # The index, in the world's lattice, of the middle voxel.
    voxels: np.ndarray  # The flat indices of those that were visited, ascending.
    visits: np.ndarray
    fields: Fields

    def graph(self, max_nodes: int, table: Table, origin: Any) -> Graph:
        """The most visited voxels."""
        top = np.argsort(-self.visits, kind="stable")[:max_nodes]
        return graph_of({name: array[top] for name, array in self.fields.items()}, table, origin)


def _sums(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sums = np.zeros((groups.max() + 1, *values.shape[1:]))
    np.add.at(sums, groups, values)
    return sums


def _frames(normals: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Rows: the unit normal, the direction made orthogonal to it, and their cross product."""
    normals = np.where(np.linalg.norm(normals, axis=1, keepdims=True) > 1e-9, normals, [0, 0, 1])
    frames, triangle = np.linalg.qr(np.stack([normals, directions], axis=2))
    normal, first = np.moveaxis(frames * np.copysign(1, triangle.diagonal(axis1=1, axis2=2))[:, None], 2, 0)
    return np.stack([normal, first, np.cross(normal, first)], axis=1)


def _mean_poses(poses: np.ndarray, defined: np.ndarray, groups: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """A voxel may hold both sides of a thin wall, and a principal direction may point either way."""
    counts, first = np.bincount(groups), poses[firsts]
    is_front = np.vecdot(poses[:, 0], np.cross(first[:, 1], first[:, 2])[groups]) > 0
    fronts = np.bincount(groups, is_front)
    takes_back = (fronts < counts // 2) | (fronts == 0)
    normals = _sums(poses[:, 0] * (is_front != takes_back[groups])[:, None], groups)
    signs = np.copysign(1, np.vecdot(np.cross(poses[:, 1], first[groups, 2]), normals[groups]))
    is_vague = np.bincount(groups, defined) < counts // 2
    return _frames(normals, np.where(is_vague[:, None], first[:, 1], _sums(poses[:, 1] * signs[:, None], groups)))


def _columns(fields: Fields, table: Table, kind: str) -> list[np.ndarray]:
    """Views of the features' columns of this kind."""
    rows = [(row, fields[row.name].reshape(-1, row.width)) for row in (*BUILT_IN, *table)]
    return [values[:, k] for row, values in rows for k in range(row.width) if row.kind[k] == kind]


def _commonest(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """In each group. Ties go to the least."""
    pairs, counts = np.unique(np.column_stack([groups, values]), axis=0, return_counts=True)
    pairs = pairs[np.lexsort((-counts, pairs[:, 0]))]
    return pairs[np.unique(pairs[:, 0], return_index=True)[1], 1]


def _averages(seen: Fields, groups: np.ndarray, firsts: np.ndarray, table: Table) -> Fields:
    counts, names = np.bincount(groups), ["location", *(row.name for row in (*BUILT_IN, *table))]
    means = {name: np.ascontiguousarray((_sums(seen[name], groups).T / counts).T) for name in names}
    for mean, values in zip(_columns(means, table, "circular"), _columns(seen, table, "circular"), strict=True):
        angles = 2 * np.pi * values
        mean[:] = np.arctan2(_sums(np.sin(angles), groups), _sums(np.cos(angles), groups)) / (2 * np.pi) % 1
    for mean, values in zip(_columns(means, table, "category"), _columns(seen, table, "category"), strict=True):
        mean[:] = _commonest(values, groups)
    means["pose_fully_defined"] = (2 * np.bincount(groups, seen["pose_fully_defined"]) >= counts).astype(float)
    return means | {"pose_vectors": _mean_poses(seen["pose_vectors"], seen["pose_fully_defined"], groups, firsts)}


def _blend(old: Fields, new: Fields, new_share: np.ndarray, by_visits: bool, table: Table) -> Fields:
    """Poses by their shares of the visits. Monty takes all else half and half, and lms neither that hue wraps nor
    that a principal direction may point either way.
    """
    share = new_share if by_visits else np.full(len(new_share), 0.5)
    circular = list(zip(_columns(old, table, "circular"), _columns(new, table, "circular"), strict=True))
    for before, after in circular[0 if by_visits else 1 :]:  # Hue comes first.
        after -= np.rint(after - before)
    if by_visits:
        new["pose_vectors"][np.vecdot(new["pose_vectors"][:, 1], old["pose_vectors"][:, 1]) < 0, 1:] *= -1
    blended = {name: old[name] + ((new[name] - old[name]).T * share).T for name in old}
    for column in _columns(blended, table, "circular"):
        column %= 1
    for column, before, after in zip(*(_columns(each, table, "category") for each in (blended, old, new)), strict=True):
        column[:] = np.where(new_share < 0.5, before, after)
    start, end = Rotation.from_matrix(old["pose_vectors"]), Rotation.from_matrix(new["pose_vectors"])
    turn = (start.inv() * end).as_rotvec()
    angle = np.linalg.norm(turn, axis=1)  # The chordal mean of two rotations lies on the arc between them.
    part = np.arctan2(new_share * np.sin(angle), 1 - new_share + new_share * np.cos(angle))
    poses = start * Rotation.from_rotvec(turn * (part / np.maximum(angle, 1e-12))[:, None])
    return blended | {"pose_vectors": poses.as_matrix()}


def updated(
    grid: VoxelGrid | None, seen: Fields, settings: LearningSettings, by_visits: bool = False, table: Table = ()
) -> VoxelGrid | None:
    """The grid, or a new one, with one episode's percepts; as it was if too many of them lie outside it."""
    lattice = np.rint(seen["location"] / settings.voxel_size).astype(np.int64)
    centre = lattice[0] if grid is None else grid.centre
    indices = lattice - centre + settings.voxels // 2
    inside = ((indices >= 0) & (indices < settings.voxels)).all(axis=1)
    if inside.mean() < LEAST_INSIDE:
        return grid
    flat = np.ravel_multi_index(tuple(indices[inside].T), (settings.voxels,) * 3)
    voxels, firsts, groups, visits = np.unique(flat, return_index=True, return_inverse=True, return_counts=True)
    fields = _averages({name: array[inside] for name, array in seen.items()}, groups, firsts, table)
    if grid is None:
        return VoxelGrid(centre, voxels, visits, fields)

    _, old, new = np.intersect1d(grid.voxels, voxels, return_indices=True)
    visits[new] += grid.visits[old]
    if len(old):
        pairs = ({name: array[at] for name, array in each.items()} for each, at in ((grid.fields, old), (fields, new)))
        blended = _blend(next(pairs), next(pairs), 1 - grid.visits[old] / visits[new], by_visits, table)
        for name, array in blended.items():
            fields[name][new] = array
    voxels, kept = np.unique(np.concatenate([voxels, grid.voxels]), return_index=True)
    fields = {name: np.concatenate([array, grid.fields[name]])[kept] for name, array in fields.items()}
    return VoxelGrid(centre, voxels, np.concatenate([visits, grid.visits])[kept], fields)


def grid_of(graph: Graph, settings: LearningSettings) -> VoxelGrid | None:
    """A stored graph as a grid that learning can go on with; None if it does not fit in one."""
    return updated(None, {name: a.astype(float) for name, a in fields_of(graph).items()}, settings, table=graph.table)
