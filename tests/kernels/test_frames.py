"""The kernels that prepare a frame, propose poses, fit them and compare them with it."""

import numba
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_kernels.frames import judging
from monty_kernels.frames.voting import vote
from monty_kernels.match.fitting import Fit, icp_step, make_room
from monty_kernels.match.surfaces import skin_of
from monty_kernels.match.verifying import PIXEL, Pinhole, Tally, Tolerances, compare
from monty_sim.frames.cloud import Cells, spread
from monty_sim.frames.shapes import shape_of
from monty_sim.learner.packing import Use, _lay_out
from monty_sim.memory.photographing import photographed

pytestmark = pytest.mark.slow

K = np.array([[500.0, 3, 150], [0, 520, 110], [0, 0, 1]])
RAYS = np.stack([*np.indices((240, 320))[::-1], np.ones((240, 320))], axis=-1) @ np.linalg.inv(K).T


def ball(centre, radius, rgb=(200, 0, 0)):
    """A frame of a ball before a grey wall, and its mask."""
    a, b = np.vecdot(RAYS, RAYS), RAYS @ centre
    square = b * b - a * (centre @ centre - radius**2)
    depth = np.where(square > 0, (b - np.sqrt(np.abs(square))) / a, 2 * centre[2])
    return ms.Frame(depth, np.where(square[..., None] > 0, rgb, 120).astype(np.uint8), K), square > 0


def ball_graph(radius, count=1500):
    turns = Rotation.random(count, rng=0).as_matrix()
    return ms.Graph(radius * turns[:, 0], turns, np.zeros(count), [(0, 1, 0.8)] * count, np.full((count, 2), -3))


def with_skin(thing):
    thing = ms.ObjectLibrary()[thing] if isinstance(thing, str) else thing
    return ms.Graph([[0, 0, 0]], [np.eye(3)], [0], [[0, 0, 0]], [[0, 0]], skin=photographed(thing, (1.0, 1.0, 1.0)))


def posed(rotation, position):
    """A candidate whose skin lies at `rotation @ p + position`."""
    candidate = np.zeros(1, judging.CANDIDATE)
    candidate["rotation"], candidate["eye"] = rotation.T, -rotation.T @ position
    return candidate


@pytest.fixture(scope="module")
def mug():
    return shape_of(with_skin("mug"))


def patch_of(shape, turn, position, count):
    points = shape.skin.targets[0, "points"][:count]
    return np.hstack([turn.apply(points[:, :3]) + position, turn.apply(points[:, 3:])]).astype(np.float32, order="C")[
        None
    ]


@pytest.mark.parametrize("count", [1, 17, 200])
def test_spreading_equals_its_plain_twin(count):
    points = np.random.default_rng(0).normal(size=(count, 3))
    order = spread(points, 30).tolist()
    assert len(set(order)) == min(count, 30)
    assert all(order[k] == cdist(points, points[order[:k]]).min(axis=1).argmax() for k in range(1, len(order)))


@pytest.mark.parametrize("distance", [0.3, 1.2])
def test_the_cells_of_a_ball_have_its_points_and_normals_and_the_wall_is_a_plane(distance):
    centre = np.array([0.1, -0.05, 1]) * distance
    frame, mask = ball(centre, 0.05)
    cells = Cells(frame, np.array([0.1]))
    region = cells.of_pixels(mask)
    points = cells.cloud.points[region]
    outwards = (points[:, :3] - centre) / 0.05
    facing = np.vecdot(outwards, centre) < -0.6 * distance
    np.testing.assert_allclose(np.linalg.norm(outwards[facing], axis=1), 1, atol=0.02)  # A millimetre.
    assert (
        facing.sum() > 100
        and (np.vecdot(outwards, points[:, 3:]) / np.linalg.norm(outwards, axis=1))[facing].min() > 0.99
    )
    assert cells.foreground[region].all() and cells.foreground[~region].mean() < 0.01
    np.testing.assert_allclose(cells.supports.planes - [0, 0, -1, 2 * distance], 0, atol=1e-4)
    assert not set(cells.cloud.segments[region]) & set(cells.cloud.segments[~region]) - {0}


@numba.njit
def compared(*arguments):
    return compare(*arguments)


def plain_compare(camera, pixels, sample, eye, rotation, within):
    point, normal, look = (sample[:3].T - eye) @ rotation, sample[3:6].T @ rotation, sample[6:10].T
    matrix = np.array([[camera.fx, camera.skew, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    column, row = np.floor((point @ matrix.T)[:, :2] / point[:, 2:] + 0.5).astype(int).T
    inside = (point[:, 2] > 0.015) & (row >= 0) & (row < camera.height) & (column >= 0) & (column < camera.width)
    pixel, z = pixels[row * inside, column * inside], point[:, 2]
    read, faces = inside & (pixel[:, 0] > 0), np.vecdot(point, normal) < -0.3 * z
    absence, behind = read * ((pixel[:, 1] - z - within.slack) / within.ramp).clip(0, 1), z - pixel[:, 0]
    shows, lost = (
        faces & read & (absence == 0) & (abs(behind) < within.on_surface),
        faces & inside & (~read | (absence > 0)),
    )
    seen = np.column_stack([column, row, np.ones_like(row)]) @ np.linalg.inv(matrix).T * pixel[:, :1]
    gap = (pixel[:, 3:6] - look[:, :3]) * [1, 1, 0.3]

    def soft(square, spread):
        return square / (square + spread**2)

    unlike = soft(np.vecdot(gap, gap), 1.5 * within.chroma)
    each = Tally(
        absent=absence,
        shown=shows,
        sunk=faces & read & (behind >= within.on_surface) & (behind < within.sunk),
        hidden=faces & read & (behind >= within.sunk),
        unread=faces & ~read,
        height=shows * soft(np.vecdot(seen - point, normal) ** 2, within.height),
        tilt=shows * soft(np.square(normal - pixel[:, 7:]).sum(axis=1), 0.4),
        chroma=shows * soft(np.vecdot(gap[:, :2], gap[:, :2]), within.chroma),
        matched=lost * (1 - unlike),
        masked=lost & (pixel[:, 2] > 0),
        strayed=(lost | shows) & (pixel[:, 2] < 0),
        absent_thick=absence * sample[10],
        absent_unlike=absence * unlike**2,
    )
    x, y = np.hstack([look, normal[:, :2]])[shows], pixel[shows, 3:9]
    return np.sum(each, axis=1), np.sum([x, y, x * x, y * y, x * y], axis=1).T


@pytest.mark.parametrize("seed", range(3))
def test_comparing_equals_its_plain_twin(seed):
    random, camera = np.random.default_rng(seed), Pinhole(30, 40, 50.0, 55.0, 18.0, 16.0, 2.0)
    pixels, sample = random.random((32, 41, PIXEL)), random.random((11, 1024))
    pixels[..., 0] = random.uniform(0.45, 0.55, (32, 41)) * (random.random((32, 41)) > 0.2)
    pixels[..., 1], pixels[..., 2] = pixels[..., 0] - 0.005, random.integers(-1, 2, (32, 41))
    pixels[..., 7:] = Rotation.random(32 * 41, rng=random).apply([0, 0, 1]).reshape(32, 41, 3)
    rotation, eye = Rotation.random(rng=random).as_matrix(), random.normal(size=3)
    places = random.normal((0, 0, 0.5), (0.12, 0.1, 0.03), (1024, 3)) * np.where(np.arange(1024) % 50, 1, -1)[:, None]
    sample[:3], sample[3:6] = (places @ rotation.T + eye).T, Rotation.random(1024, rng=random).apply([0, 0, 1]).T
    within, pose = Tolerances(0.01, 0.02, 0.015, 0.04, 0.005, 0.3), (tuple(eye), tuple(map(tuple, rotation)))
    tally, moments = compared(camera, pixels.astype(np.float32), sample.astype(np.float32), 800, pose, within)
    counts, sums = plain_compare(camera, pixels, sample[:, :800], eye, rotation, within)
    assert counts.min() > 3
    np.testing.assert_allclose(tally, counts, rtol=1e-3)
    np.testing.assert_allclose(moments, sums, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_votes_find_a_known_pose_among_outliers_and_fitting_recovers_it(mug, seed):
    random, position = np.random.default_rng(seed), np.array([0.1, 0, 0.6])
    patch = patch_of(mug, turn := Rotation.random(rng=random), position, 100)
    patch[0, 70:, :3] += random.normal(0, 0.1, (30, 3))
    found = np.zeros((1, 1, 2), judging.CANDIDATE)
    vote(mug.skin.records, mug.pairs.records, patch, np.zeros((1, 1, 3)), found)
    best = found[0, 0, :1]
    assert (Rotation.from_matrix(best["rotation"]) * turn).magnitude() < 0.15

    start = posed(
        (Rotation.from_rotvec(random.normal(0, 0.08, 3)) * turn).as_matrix(), position + random.normal(0, 0.003, 3)
    )
    patch = patch_of(mug, turn, position, 250)
    judging.fit(start, mug.skin.records, patch, 250, np.geomspace(0.3, 0.02, 30))
    placed = patch[0, :, :3] @ start["rotation"][0].T + start["eye"]
    assert np.linalg.norm(placed - mug.skin.targets[0, "points"][:250, :3], axis=1).mean() < 0.001


def test_points_are_unexplained_by_their_height_and_reach():
    shape, centre = shape_of(ball_graph(0.05)), np.array([0, 0, 0.5])
    normals, candidate = Rotation.random(50, rng=1).apply([0, 0, 1]), posed(np.eye(3), centre)
    for height, expected in ((0, 0), (0.003, 3**2 / (3**2 + 4.5**2)), (0.02, 1)):
        patch = np.hstack([centre + (0.05 + height) * normals, normals]).astype(np.float32)[None]
        judging.explain(candidate, shape.skin.records, patch, 50)
        assert candidate["unexplained"][0] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(("other", "tally", "outline"), [(0.8, "absent", "farther"), (0.2, "hidden", "nearer")])
def test_half_a_ball_is_measured_by_what_lies_in_place_of_the_rest(other, tally, outline):
    centre = np.array([0, 0, 0.4])
    (frame, mask), graph = ball(centre, 0.05), ball_graph(0.05)
    skins, left = shape_of(graph).skin.records, mask & (np.arange(320) < 150)
    cells, found = (
        Cells(ms.Frame(np.where(left, frame.depth, other), frame.rgb, K), np.array([0.1])),
        posed(np.eye(3), centre),
    )
    judging.weigh(found, skins, cells.cloud, 4096, np.zeros(0))
    counts = Tally(*found["tally"][0])
    facing = (1 - 0.3 - 0.05 / 0.4) / 2 * 4096  # The cap that faces the camera. Absent points need not face it.
    assert counts.shown == pytest.approx(facing / 2, rel=0.15)
    assert getattr(counts, tally) == pytest.approx(2048 if tally == "absent" else facing / 2, rel=0.15)
    region = cells.of_pixels(left).copy()
    judging.trace(found, skins, cells.cloud, region, 100)
    assert found["cells"] == found["cells_in_region"] == pytest.approx(region.sum(), rel=0.03)
    assert found["outline"][0, judging.OUTLINES.index(outline)] > 0.9 * found["outline"].sum()
    claimed, patch = np.zeros((1, *region.shape), bool), np.zeros((1, 40, 6), np.float32)
    judging.claim(found, skins, cells.cloud, claimed)
    assert claimed.sum() == found["cells"] and not (claimed & ~region).any()
    judging.gather(found, skins, cells.cloud, region, 0.05, patch)
    np.testing.assert_allclose(np.linalg.norm(patch[0, :, :3] - centre, axis=1), 0.05, atol=0.002)
    assert len(np.unique(patch[0], axis=0)) > 35


def test_a_small_face_on_a_large_one_runs_on():
    (frame, _), box = ball(np.array([0, 0, 0.25]), 0.001), with_skin("dice")
    skins, found = (
        shape_of(box).skin.records,
        posed(np.eye(3), np.array([0.03, 0, 0.5 - box.skin.location[:, 2].min()])),
    )
    cells = Cells(frame, np.array([0.03]))
    judging.trace(found, skins, cells.cloud, cells.depth > 0, 1)
    assert found["flatness"] > 0.99 and found["outline"][0, -1] == found["outline"].sum() > 0


def test_a_print_that_is_out_of_register_is_found_by_shifting():
    graph, (frame, (true,)) = with_skin("potted_meat_can"), ms.tabletop(["potted_meat_can"], 1, 3, noise=0)
    skins, correlations = shape_of(graph).skin.records, []
    shift = round(0.0035 * frame.intrinsics[0, 0] / true.position[2])
    for pixels, shifts in ((0, []), (shift, []), (shift, [0.7, 0.5, 0.3])):
        cells = Cells(ms.Frame(frame.depth, np.roll(frame.rgb, pixels, 0), frame.intrinsics), np.array([0.1]))
        judging.weigh(found := posed(true.rotation, true.position), skins, cells.cloud, 4096, np.array(shifts, float))
        x, y, xx, yy, xy = found["moments"][0, 3]
        correlations.append((xy - x * y) / np.sqrt((xx - x * x) * (yy - y * y)))
    assert correlations[1] < 0.6 * correlations[0] and correlations[2] > 0.8 * correlations[0] > 0.3


@numba.njit
def one_round(graphs, points, anchor, pose, fit):
    return icp_step(skin_of(graphs[0]), points, anchor, pose, fit, make_room())


@pytest.mark.parametrize("seed", range(3))
def test_a_round_of_fitting_to_a_graph_equals_its_plain_twin(seed):
    random, fit = np.random.default_rng(seed), Fit(0.01, 0.7, 0.0025, 0.1, 0.003, True, 0.15, np.inf, 1.0, False)
    graph = ball_graph(0.05, 300)
    layout = _lay_out(graph, Use(0.01, 1, ("hsv", "principal_curvatures_log"), skin_cells=2**13))
    skin = layout.targets[0, "skin"]
    grid, (nodes, normals) = skin.records[0], np.hsplit(skin.targets[0, "points"].astype(float), 2)
    assert cdist(graph.location - layout.records["origin"][0], nodes).min(axis=1).max() < 1e-6
    rotation, place, anchor = Rotation.random(rng=random).as_matrix(), nodes[0], random.normal(0, 0.1, 3)
    arm, way = nodes[:37] - place + random.normal(0, 0.005, (37, 3)), normals[:37] + random.normal(0, 0.1, (37, 3))
    points = np.hstack([anchor + arm @ rotation, way @ rotation]).astype(np.float32, order="C")
    found = one_round(layout.records, points, tuple(anchor), (tuple(place), tuple(map(tuple, rotation))), fit)

    system, side = np.diag(np.repeat([fit.turn_spread, fit.shift_spread], 3) ** -2.0), np.zeros(6)
    cells = ((place + arm - grid["corner"]) / grid["cell_size"]).clip(0, grid["cells"] - 1).astype(int)
    sides = np.stack([way, -way], axis=2).reshape(-1, 6).argmax(axis=1)
    listed = skin.targets[0, "listed"][np.ravel_multi_index((*cells.T, sides), (*grid["cells"], 6))]
    gaps, distances = np.linalg.norm(nodes[listed] - place - arm, axis=1), cdist(place + arm, nodes)
    assert (gaps < distances.min(axis=1) + 2 * grid["cell_size"]).all()
    is_paired = (gaps < fit.reach) & ((way * normals[listed]).sum(axis=1) > fit.least_cosine)
    assert 10 < len(paired := np.flatnonzero(is_paired)) < 37
    for i, node in zip(paired, listed[paired], strict=True):
        across, tilt = (normals[node] + way[i]) / np.linalg.norm(normals[node] + way[i]), normals[node] - way[i]
        misses = np.append(across @ (nodes[node] - place - arm[i]), tilt)
        rows = np.vstack(
            [[*np.cross(arm[i], across), *across], np.hstack([np.cross(way[i], np.eye(3)), np.zeros((3, 3))])]
        )
        weights = 1 / np.array([fit.height_spread**2 + misses[0] ** 2, *[fit.tilt_spread**2 + tilt @ tilt] * 3])
        system, side = system + rows.T * weights @ rows, side + rows.T @ (weights * misses)
    step = np.linalg.solve(system, side)
    np.testing.assert_allclose(found[0], place + step[3:], atol=1e-6)
    np.testing.assert_allclose(found[1], Rotation.from_rotvec(step[:3]).as_matrix() @ rotation, atol=1e-5)
