"""Depth frames, beside Embree by way of Open3D."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation
from workloads import BATCH_SIZES, SLACK, THREADS, VIEWS, best_seconds, close_views, using_threads

import monty_sim as ms

TIMES_EMBREE = {"patch": 45, "view_finder": 8}  # The targets, for a processor with AVX-512.


def embree_jobs(worlds, sensor):
    """For each object: its episodes, its Embree scene, and all their rays."""
    open3d = pytest.importorskip("open3d")
    pitch = 2 * VIEWS[sensor].half_width / 64
    x, y = np.meshgrid((np.arange(64) - 31.5) * pitch, (31.5 - np.arange(64)) * pitch)
    directions = np.stack([x, y, -np.ones_like(x)], axis=-1).reshape(-1, 3)
    by_mesh = {}
    for index, world in enumerate(worlds):
        agent = world.state[world.agent_id]
        turned = Rotation.from_quat(agent.rotation, scalar_first=True).apply(directions)
        rays = np.hstack([np.broadcast_to(agent.position, turned.shape), turned]).astype(np.float32)
        by_mesh.setdefault(world.scene.placements[0].object.mesh, {})[index] = rays
    jobs = []
    for mesh, rays in by_mesh.items():
        scene = open3d.t.geometry.RaycastingScene(nthreads=1)
        scene.add_triangles(mesh.vertices.copy(), mesh.faces.astype(np.uint32))
        jobs.append((list(rays), scene, open3d.core.Tensor(np.stack(list(rays.values())))))
    return jobs


@pytest.mark.parametrize("views", [8, 64])
@pytest.mark.parametrize("sensor", VIEWS)
def test_beside_embree(benchmark, say, scans, sensor, views):
    """With few views of each mesh, most triangles come from main memory; with many, from the processor's cache."""
    worlds = close_views(scans, views * len(scans))
    batch, jobs = ms.Batch(worlds), embree_jobs(worlds, sensor)

    def embree():
        return [scene.cast_rays(rays, nthreads=1) for _, scene, rays in jobs]

    with using_threads(1):
        out = batch.render(sensor, ["depth"])
        theirs = np.empty_like(out["depth"])
        for (episodes, _, _), answer in zip(jobs, embree(), strict=True):
            theirs[episodes] = np.nan_to_num(answer["t_hit"].numpy().reshape(-1, 64, 64), posinf=0)
        agreement = np.mean(np.abs(out["depth"] - theirs) < 1e-5)
        assert agreement > 0.999
        ours, peer = best_seconds(lambda: batch.render(sensor, ["depth"], out=out), embree, rounds=5) / len(batch) * 1e6
        benchmark(batch.render, sensor, ["depth"], out=out)
    benchmark.extra_info.update(times_embree=peer / ours, agreement=agreement)
    say(f"{sensor}, {views} views a mesh: {ours:.1f} µs, Embree {peer:.0f} µs, {peer / ours:.1f}x")
    say(f"  {agreement:.4%} of pixels within 0.01 mm")
    assert peer >= TIMES_EMBREE[sensor] * ours


@pytest.mark.parametrize("sensor", VIEWS)
def test_threads(say, scans, sensor):
    if THREADS[-1] < 2:
        pytest.skip("it needs two threads")
    batch = ms.Batch(close_views(scans, 4096))
    one, every = (batch.render(sensor, ["depth"]) for _ in range(2))

    def render(threads, out):
        with using_threads(threads):
            batch.render(sensor, ["depth"], out=out)

    slow, fast = best_seconds(lambda: render(1, one), lambda: render(THREADS[-1], every), rounds=15)
    assert np.array_equal(one["depth"], every["depth"])
    say(f"{sensor}: {THREADS[-1]} threads give {slow / fast:.2f}x one")
    assert slow >= 1.7 * fast


@pytest.mark.parametrize("sensor", VIEWS)
def test_triangle_count(say, sensor):
    spheres = [trimesh.creation.icosphere(level, radius=0.05) for level in (5, 8)]
    things = [ms.WorldObject("sphere", ms.Mesh(sphere.vertices, sphere.faces)) for sphere in spheres]
    worlds = close_views(things[:1], 64)
    scene = ms.Scene([ms.Placement(things[1])])
    coarse, fine = ms.Batch(worlds), ms.Batch(world.with_scene(scene) for world in worlds)
    difference = coarse.render(sensor, ["depth"])["depth"] - fine.render(sensor, ["depth"])["depth"]
    assert np.mean(np.abs(difference) < 1e-3) > 0.99
    with using_threads(1):
        few, many = best_seconds(*(lambda b=batch: b.render(sensor, ["depth"]) for batch in (coarse, fine)))
    say(f"{sensor}: 64x the triangles (1.3 million) take {many / few:.1f}x the time ({many / 64 * 1e6:.0f} µs)")
    assert many <= SLACK * {"patch": 7, "view_finder": 21}[sensor] * few


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("size", BATCH_SIZES)
@pytest.mark.parametrize("channel", ["depth", "rgba"])
@pytest.mark.parametrize("sensor", VIEWS)
def test_batch(benchmark, scans, sensor, channel, size, threads):
    batch = ms.Batch(close_views(scans, size))
    with using_threads(1):
        expected = batch.render(sensor, [channel])[channel]
    out = {channel: np.zeros_like(expected)}
    with using_threads(threads):
        benchmark.pedantic(batch.render, (sensor, [channel], out), rounds=5, iterations=max(1, 256 // size))
    assert expected.any() and np.array_equal(out[channel], expected)
