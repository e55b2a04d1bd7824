import numpy as np
import pytest
import trimesh
from omegaconf import OmegaConf
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_kernels.jit.compile import kernel
from monty_kernels.maths.geometry import put, vec
from monty_kernels.render.images import read_depth
from monty_kernels.render.raster import CENTRE, HITS, draw
from monty_kernels.render.scene import make_canvas, tile_index
from monty_kernels.render.shading import color_at, read_colors
from monty_kernels.render.view import WHOLE, is_in_sight, window_on
from tests import naive
from tests.worlds import LIBRARY, look, wall


def from_trimesh(shape):
    return ms.Mesh(shape.vertices, shape.faces)


@pytest.mark.parametrize("seed", range(30))
def test_random_scenes_match_a_ray_caster(seed):
    """Odd sizes, stretched objects, and cameras near enough to clip or to be inside."""
    rng = np.random.default_rng(seed)
    shapes = [trimesh.creation.icosphere(2), trimesh.creation.box(), trimesh.creation.torus(1, 0.3, 16, 8)]
    turns = naive.quaternion(Rotation.random(4, rng=rng))
    scene = ms.Scene(
        ms.Placement(from_trimesh(shape), rng.normal(0, 0.02, 3), turn, rng.uniform(0.01, 0.06, 3))
        for shape, turn in zip(shapes, turns, strict=False)
    )
    camera = ms.Camera(rng.integers(20, 50, 2), zoom=rng.choice([0.5, 1, 3, 10]))
    agent = ms.Pose(naive.rotation(turns[3]).apply([0, 0, rng.uniform(0.02, 0.15)]), turns[3])
    seen, (depth, ids) = look(scene, camera, agent), naive.cast(scene, camera, agent)
    assert np.mean((np.abs(seen["depth"] - depth) < 1e-6) & (seen["semantic"] == ids)) > 0.998


def test_zoom_ten_spans_two_centimetres_at_a_tenth_of_a_metre():
    camera = ms.Camera((64, 64), zoom=10)
    assert np.degrees(2 * np.arctan(camera.half_width)) == pytest.approx(11.42, abs=0.005)
    assert (look([wall(0.1, (0.005, 5))], camera)["depth"][0] > 0).tolist() == [False] * 16 + [True] * 32 + [False] * 16


def test_pixels_are_square_and_row_zero_is_the_top():
    top = np.tan(np.radians(53.13 / 2))
    seen = look([wall(0.1, (5, 0.1 * top / 4), (0, 0.1 * top * 3 / 4))], ms.Camera((32, 64)))
    assert seen["depth"].shape == (32, 64)
    assert np.isclose(seen["depth"][:, 32], 0.1).tolist() == [True] * 8 + [False] * 24


def test_near_plane_and_misses():
    np.testing.assert_allclose(look([wall(0.015)])["depth"], 0.015, atol=1e-7)
    clipped = look([wall(0.005)])
    assert not clipped["depth"].any() and not clipped["semantic"].any()
    assert (clipped["rgba"] == (0, 0, 0, 255)).all()
    assert (clipped["depth"].dtype, clipped["rgba"].dtype) == (np.float32, np.uint8)


def test_a_floor_from_behind_the_camera_is_drawn_whole():
    depth = look([ms.Placement(LIBRARY["box"], (0, -0.2, 0), scale=(50, 50, 0.1))])["depth"]
    assert not depth[:32].any()
    np.testing.assert_allclose(depth[32:], -0.1 / naive.rays(ms.Camera())[32:, :, 1], rtol=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_no_ray_slips_between_triangles(seed):
    """Every ray passes through a vertex of a crumpled sheet, or along one of its edges."""
    rng, camera = np.random.default_rng(seed), ms.Camera((33, 33), zoom=[1, 10][seed % 2])
    every = 1 + seed % 3
    grid = naive.rays(camera)[::every, ::every]
    points, side = grid * rng.uniform(0.1, 0.1003, (*grid.shape[:2], 1)), len(grid)
    corner = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    faces = np.vstack([corner + [0, side, 1], corner + [1, side, side + 1]])
    turn = Rotation.random(rng=rng) if seed > 3 else Rotation.identity()
    mesh = ms.Mesh(turn.apply(points.reshape(-1, 3)), faces)
    depth = look([ms.Placement(mesh)], camera, ms.Pose(rotation=naive.quaternion(turn)))["depth"]
    assert (depth[1:30, 1:30] > 0.0999).all()


@pytest.mark.parametrize(("spokes", "radius"), [(12, 50), (3000, 0.5), (3000, 0.003), (40, 2e-5)])
def test_no_ray_slips_through_a_fan_of_slivers(spokes, radius):
    """The central ray meets the hub, at any tilt."""
    angles, rim = np.linspace(0, 2 * np.pi, spokes, endpoint=False), np.arange(spokes)
    vertices = np.vstack([np.c_[np.cos(angles), np.sin(angles), 0 * angles], [0, 0, 0]]) * radius
    fan, camera = ms.Mesh(vertices, np.c_[rim, np.roll(rim, -1), 0 * rim + spokes]), ms.Camera((33, 33))
    for turn in Rotation.from_rotvec(np.random.default_rng(spokes).uniform(-0.7, 0.7, (20, 3))):
        depth = look([ms.Placement(fan, (0, 0, -0.1), naive.quaternion(turn))], camera)["depth"]
        normal, rays = turn.apply([0, 0, 1]), naive.rays(camera)
        expected = -0.1 * normal[2] / (rays @ normal)
        from_hub = np.linalg.norm(rays * expected[..., None] - (0, 0, -0.1), axis=-1)
        is_on = (expected > 0.011) & (expected < 1) & (from_hub < 0.9 * radius)
        np.testing.assert_allclose(depth[is_on], expected[is_on], rtol=1e-4)


def test_ids_do_not_blend_and_own_their_depth():
    seen = look([wall(0.1, (0.03, 0.03), semantic_id=1), wall(0.2, centre=(0.02, 0), semantic_id=3)])
    assert set(np.unique(seen["semantic"])) == {1, 3}
    np.testing.assert_allclose(seen["depth"], np.where(seen["semantic"] == 1, 0.1, 0.2), atol=1e-6)


def test_a_camera_inside_an_object_sees_through_it():
    assert (look([ms.Placement(LIBRARY["sphere"], scale=0.1), wall(0.3)])["semantic"] == 2).all()


def test_light_follows_the_normal():
    sphere, light = ms.Placement(LIBRARY["sphere"], (0, 0, -0.2), scale=0.1), ms.Light(0.2, 0.9, (1, 2, 2))
    seen = look([sphere], light=light)
    normals = (naive.rays(ms.Camera()) * seen["depth"][..., None] - sphere.position) / 0.1
    expected = 127.5 * (0.2 + 0.9 * np.maximum(0, normals @ (1, 2, 2) / 3))
    assert np.abs(seen["rgba"][..., 0] - expected)[seen["depth"] > 0].max() < 1
    assert (look([wall(0.1)])["rgba"] == (140, 140, 140, 255)).all()


def test_textures_are_bilinear_and_repeat():
    from scipy.ndimage import map_coordinates

    texture = np.random.default_rng(0).integers(0, 200, (5, 7, 3), np.uint8)
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    vertices = np.c_[corners, [-1] * 4]
    mesh = ms.Mesh(vertices, [(0, 1, 2), (0, 2, 3)], uv=corners, materials=[ms.Material(texture=texture)])
    u, v, _ = naive.rays(ms.Camera()).transpose(2, 0, 1)
    expected = map_coordinates(texture[..., 1].astype(float), [-v * 5 - 0.5, u * 7 - 0.5], order=1, mode="grid-wrap")
    assert np.abs(look([ms.Placement(mesh)])["rgba"][..., 1] - 1.1 * expected).max() <= 0.51


@pytest.mark.parametrize("container", [list, tuple, np.array, OmegaConf.create])
def test_positions_come_in_any_sequence(container):
    assert ms.Placement(LIBRARY["mug"], container([0, 0.01, -0.2])) == ms.Placement(LIBRARY["mug"], (0, 0.01, -0.2))


def test_extreme_but_legal_numbers_draw_without_a_crash():
    for scale, zoom, place in [(1e6, 1e6, -1e6), (1e-9, 1e-3, -0.1), (1e6, 1e-3, 0), (1, 1e6, -0.3)]:
        seen = look([ms.Placement(LIBRARY["mug"], (0, 0, place), scale=scale)], ms.Camera(zoom=zoom))
        assert np.isfinite(seen["depth"]).all()


@kernel
def centre_alone(canvas, worlds):
    body, sensor, scene = worlds[0][0], worlds[1][0, 0], worlds[2][0]
    draw(canvas, body, sensor, scene, CENTRE, WHOLE)
    return canvas.nearness[tile_index(sensor, sensor.height // 2, sensor.width // 2)]


@pytest.mark.slow
def test_the_centre_drawn_alone_is_that_of_the_image():
    """From near enough to clip or to be inside, to so far that triangles are smaller than pixels."""
    rng, hits, spared = np.random.default_rng(0), 0, 0
    for _ in range(200):
        camera, distance = ms.Camera(rng.integers(1, 70, 2), zoom=rng.choice([0.5, 1, 10])), 0.01 * 50 ** rng.random()
        scene = ms.Scene(
            ms.Placement(LIBRARY[name], rng.normal((0, 0, -distance), 0.03), rng.normal(size=4), rng.uniform(0.3, 2, 3))
            for name in ("mug", "dice")
        )
        world, canvas = ms.Environment(["eye"], scene, views={"eye": camera}), make_canvas(*camera.resolution)
        depth, nearness = ms.Batch([world]).render("eye")["depth"][0], centre_alone(canvas, tuple(world._arrays()))
        assert depth[len(depth) // 2, depth.shape[1] // 2] == (nearness and 1 / np.float32(nearness))
        hits, spared = hits + (nearness > 0), spared + (2 * np.count_nonzero(canvas.nearness) < np.count_nonzero(depth))
    assert hits > 50 and spared > 50


@kernel
def pixel_by_pixel(canvas, worlds, out):
    body, sensor, scene = worlds[0][0], worlds[1][0, 0], worlds[2][0]
    draw(canvas, body, sensor, scene, HITS, WHOLE)
    for row, column in np.ndindex(out.shape[:2]):
        put(out[row, column], color_at(canvas, body, sensor, scene, row, column))


@kernel
def every_other_pixel(canvas, worlds, labels, out):
    body, sensor, scene = worlds[0][0], worlds[1][0, 0], worlds[2][0]
    draw(canvas, body, sensor, scene, HITS, WHOLE)
    read_colors(canvas, body, sensor, scene, 2, labels, -1, out)


@pytest.mark.slow
@pytest.mark.parametrize("resolution", [(64, 64), (37, 21), (1, 1), (200, 256)])
@pytest.mark.parametrize("seed", range(4))
def test_an_image_has_the_colours_of_its_pixels(resolution, seed):
    """Several meshes and materials, with vertex colours, and textures that are tiny, repeat or are missing."""
    rng, ball = np.random.default_rng(seed), trimesh.creation.icosphere(seed + 1, radius=0.04)
    textures = [None, *(rng.integers(0, 256, (*shape, 3), np.uint8) for shape in ((1, 1), (2, 3), (32, 48)))]
    mesh = ms.Mesh(
        ball.vertices,
        ball.faces,
        uv=ball.vertices[:, :2] * 30 - 7,
        colors=rng.random(ball.vertices.shape),
        materials=[ms.Material(tuple(rng.random(3)), texture) for texture in textures],
        face_materials=rng.integers(0, 4, len(ball.faces)),
    )
    placements = [
        ms.Placement(thing, (x, 0, -0.1), tuple(rng.normal(size=4)), tuple(rng.uniform(0.6, 1.2, 3)))
        for thing, x in ((mesh, -0.03), (ms.ObjectLibrary()["024_mug_tbp_horz"], 0.04))
    ]
    world = ms.Environment(["eye"], ms.Scene(placements), views={"eye": ms.Camera(resolution)})
    image, expected = ms.Batch([world]).render("eye")["rgba"][0], np.zeros((*resolution, 3))
    pixel_by_pixel(make_canvas(*resolution), tuple(world._arrays()), expected)
    gaps = np.abs(image[..., :3] - expected)
    assert gaps.max() <= 1 and gaps.mean() < 0.01 and not gaps[resolution[0] // 2, resolution[1] // 2].any()
    assert (image[..., 3] == 255).all() and (expected.any() or resolution == (1, 1))
    fewer = np.zeros_like(expected[::2, ::2])
    labels = rng.integers(-1, 2, fewer.shape[:2])
    every_other_pixel(make_canvas(*resolution), tuple(world._arrays()), labels, fewer)
    assert (fewer == expected[::2, ::2] * (labels[..., None] >= 0)).all()


@kernel
def are_in_sight(worlds, eyes, aheads, out):
    for k in range(len(out)):
        out[k] = is_in_sight(vec(eyes[k]), vec(aheads[k]), worlds[1][0, 0], worlds[2][0, 0])


@pytest.mark.slow
def test_an_instance_is_in_sight_where_its_ball_meets_the_cone_round_the_view():
    rng, ball = np.random.default_rng(0), ms.Placement(ms.ObjectLibrary()["sphere"], scale=0.1)
    world = ms.Environment(["eye"], ms.Scene([ball]), views={"eye": ms.Camera((30, 40), zoom=2)})
    eyes, aheads, found = (
        Rotation.random(2000, rng=rng).apply([0, 0, 1]),
        np.tile([0, 0, -1.0], (2000, 1)),
        np.zeros(2000, bool),
    )
    are_in_sight(tuple(world._arrays()), eyes, aheads, found)
    beyond = np.arccos(eyes[:, 2]) - np.arctan(0.5 * 1.25)  # Radians, from the cone to the ball's centre.
    assert (
        found[beyond < np.arcsin(0.1)].all() and not found[beyond > np.arcsin(0.18)].any() and 100 < found.sum() < 500
    )


@kernel
def depth_of_ball(canvas, worlds, centre, radius, out):
    body, sensor, scene = worlds[0][0], worlds[1][0, 0], worlds[2][0]
    draw(canvas, body, sensor, scene, HITS, window_on(body, sensor, vec(centre), radius))
    read_depth(canvas, sensor, 0.0, out)


@pytest.mark.slow
def test_a_window_holds_what_is_in_its_ball_or_hides_it_and_leaves_much_else_out():
    rng, camera, left_out, kept = np.random.default_rng(0), ms.Camera((40, 56)), 0, 0
    rays = np.stack([*np.meshgrid((np.arange(56) - 27.5) / 28, (19.5 - np.arange(40)) / 28), -np.ones((40, 56))], -1)
    for _ in range(40):
        places = rng.uniform(-0.3, 0.3, (12, 3)) - [0, 0, 0.35]
        scene = ms.Scene(ms.Placement(LIBRARY["mug"], at, tuple(rng.normal(size=4))) for at in places)
        world, radius = ms.Environment(["eye"], scene, views={"eye": camera}), rng.uniform(0.03, 0.15)
        whole, part = ms.Batch([world]).render("eye")["depth"][0], np.zeros((40, 56), np.float32)
        depth_of_ball(make_canvas(40, 56), tuple(world._arrays()), places[0], radius, part.ravel())
        is_on_ball = np.linalg.norm(np.cross(rays, places[0]), axis=2) < radius * np.linalg.norm(rays, axis=2)
        is_wanted = is_on_ball & (whole < radius - places[0, 2])
        assert (part == whole)[is_wanted].all()
        kept, left_out = kept + np.count_nonzero(whole[is_wanted]), left_out + np.count_nonzero(part != whole)
    assert left_out > kept > 1000
