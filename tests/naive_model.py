"""Slow, plain twins of the kernels that sense, learn, match and choose where to look."""

import colorsys

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import monty_sim as ms


def percept(seen, state):
    """Location, normal, curvatures, first direction and colour of a 64x64 patch called "patch"."""
    points = ms.DepthTo3DLocations(sensor_ids=["patch"], get_all_points=True)(seen, state)["agent_id_0"]["patch"]
    mask, towards = points["semantic_3d"][:, 3] > 0, points["cam_to_world"][:3, 2]
    centre = points["semantic_3d"][32 * 64 + 32, :3]
    q, distance = points["semantic_3d"][:, :3] - centre, np.hypot(*(np.indices((64, 64)) - 32)).ravel()
    disc = q[mask & (distance <= 20)]
    mean = disc.mean(axis=0) / len(disc)
    normal = np.linalg.eigh(disc.T @ disc / len(disc) - np.outer(mean, mean))[1][:, 0]
    normal *= np.sign(normal @ towards)
    u = np.array([1, 0, -normal[0] / normal[2]])
    basis = np.array([u, np.cross(normal, u)]) / np.linalg.norm(u)
    (u, v), root = basis @ q[mask].T, np.exp(-0.25 * (distance[mask] * 2.13 / 64) ** 2)
    terms = np.stack([u * u, v * v, u * v, u, v, u**0], axis=1)
    a, b, c, d, e, _ = np.linalg.lstsq(terms * root[:, None], q[mask] @ normal * root)[0]
    values, vectors = np.linalg.eig(np.linalg.solve([[1 + d * d, d * e], [d * e, 1 + e * e]], [[2 * a, c], [c, 2 * b]]))
    hsv = colorsys.rgb_to_hsv(*points["rgba"][32, 32, :3] / 255)
    return centre, normal, np.sort(values)[::-1], vectors[:, np.argmax(values)] @ basis, hsv


def random_graph(rng, count, size=0.03):
    frames = Rotation.random(count, rng=rng).as_matrix()
    location = rng.uniform(0, size, (count, 3)) + [0, 1.5, 0]
    return ms.Graph(location, frames, rng.random(count) < 0.5, rng.random((count, 3)), rng.normal(0, 1, (count, 2)))


def feature_scores(graph, sensed):
    gaps = np.abs(np.hstack([graph.hsv - sensed.hsv, graph.principal_curvatures_log - sensed.principal_curvatures_log]))
    gaps[:, 0] = np.minimum(gaps[:, 0], 1 - gaps[:, 0])
    return np.average(np.maximum(1 - gaps / [0.1, 0.2, 0.2, 1, 1], 0), axis=1, weights=[2, 0.5, 0.5, 1, 1])


def evidence(graph, percepts, neighbors):
    """The best evidence after each percept, with a hypothesis at every node and none deleted."""
    first, poses = percepts[0], graph.pose_vectors.astype(float)
    angles = np.arange(0, 360, 180 if first.pose_fully_defined else 45)[:, None]
    variants = Rotation.from_euler("x", -angles, degrees=True).as_matrix() @ first.pose_vectors
    rotations = np.vstack([poses.transpose(0, 2, 1) @ variant for variant in variants])
    places, total = (
        np.tile(graph.location.astype(float), (len(variants), 1)),
        np.tile(feature_scores(graph, first), len(variants)),
    )
    history = [total.max()]
    for before, now in zip(percepts, percepts[1:], strict=False):
        places = places + rotations @ (now.location - before.location)
        normals, directions = rotations @ now.pose_vectors[0], rotations @ now.pose_vectors[1]
        offsets = graph.location - places[:, None]
        lengths = np.linalg.norm(offsets, axis=2)
        lifted = np.abs(np.vecdot(offsets, normals[:, None])) / (np.abs(now.principal_curvatures_log).max() + 0.5)
        theta, phi = (np.arccos(np.clip(v @ poses[:, k].T, -1, 1)) for k, v in enumerate((normals, directions)))
        both = graph.pose_fully_defined & now.pose_fully_defined
        scores = 0.5 - np.sin(theta / 2) + both * (0.5 - np.sin(phi)) + feature_scores(graph, now)
        scores[lengths + lifted >= 0.01] = -1
        total = total + np.take_along_axis(scores, np.argsort(lengths)[:, :neighbors], 1).max(axis=1)
        history.append(total.max())
    return history


def thinned(graph, distance):
    """The indices of the nodes that no similar, earlier, kept node lies near."""
    kept = []
    for i in range(len(graph)):
        hue = np.abs(graph.hsv[kept, 0] - graph.hsv[i, 0])
        alike = np.linalg.norm(graph.location[kept] - graph.location[i], axis=1) < distance
        alike &= graph.pose_vectors[kept, 0] @ graph.pose_vectors[i, 0] >= 0
        alike &= np.minimum(hue, 1 - hue) <= 0.3
        alike &= (np.abs(graph.principal_curvatures_log[kept] - graph.principal_curvatures_log[i]) <= 1).all(axis=1)
        kept += [] if alike.any() else [i]
    return kept


def _blur(image, sigma):
    return ndimage.gaussian_filter(image, sigma, mode="nearest", radius=(round(5 * sigma + 1) | 1) // 2)


def _cubic_matrix(small, large):
    positions = (np.arange(large) + 0.5) * small / large - 0.5
    matrix = np.zeros((large, small))
    for source in np.floor(positions).astype(int) + np.arange(-1, 3)[:, None]:
        x = np.abs(positions - source)
        weights = np.where(x <= 1, 1.25 * x**3 - 2.25 * x**2 + 1, -0.75 * x**3 + 3.75 * x**2 - 6 * x + 3)
        np.add.at(matrix, (np.arange(large), source.clip(0, small - 1)), weights)
    return matrix


def vocus2(rgba, depth):
    (red, green, blue), total = np.moveaxis(rgba[..., :3].astype(float), 2, 0), 0
    channels = (red + green + blue) / 765, (red - green) / 510, (blue - (red + green) / 2) / 510, -np.log(depth)
    for index, channel in enumerate(channels):
        centre = _blur(channel.astype(float), 1)
        for _ in range(5):
            for sigma in (1, 2**0.5):
                gap = centre - _blur(centre, (6.5**2 - 1) ** 0.5 * sigma)
                gap = 0.1 * np.maximum(gap, 0) if index == 3 else np.abs(gap) / 2
                total += _cubic_matrix(len(gap), len(depth)) @ gap @ _cubic_matrix(gap.shape[1], depth.shape[1]).T
                centre = _blur(centre, sigma)
            rows, columns = np.array(centre.shape) // 2
            centre = centre[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2).mean(axis=(1, 3))
    return (total - total.min()) / np.ptp(total)
