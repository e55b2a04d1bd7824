"""The GPU beside the same machine's CPU. Only the last benchmark needs the YCB scans."""

import time
from collections import Counter

import numpy as np
import pytest
from workloads import SHARED, THREADS, VIEWS, best_seconds, close_views, using_threads

import monty_sim as ms
from monty_sim.cuda.device import Device
from monty_sim.objects import BUILT_IN

cupy = pytest.importorskip("cupy")
LIBRARY = ms.ObjectLibrary()
DISTANT = "randrot_noise_10distinctobj_dist_agent"
STRETCHES = np.linspace(0.7, 1.4, 8)


@pytest.mark.parametrize("channel", ["depth", "rgba"])
@pytest.mark.parametrize("sensor", VIEWS)
def test_rendering(say, sensor, channel):
    worlds = close_views([LIBRARY[name] for name in BUILT_IN], 8192)
    cpu, gpu = ms.Batch(worlds), ms.Batch(worlds, "cuda")
    theirs, ours = (batch.render(sensor, channel)[channel] for batch in (cpu, gpu))
    kept = cupy.empty(ours.shape, ours.dtype)

    def on_cpu(threads):
        with using_threads(threads):
            cpu.render(sensor, channel, theirs)

    seconds = best_seconds(
        *(lambda count=count: on_cpu(count) for count in (1, THREADS[-1])),
        *(lambda out=out: gpu.render(sensor, channel, out) for out in (ours, kept)),
        rounds=3,
    )
    agreement = np.mean(np.abs(kept.get().astype(np.float32) - theirs) <= (0 if channel == "depth" else 1))
    assert agreement > 0.9999 and np.array_equal(kept.get(), ours)
    names = "1 thread", f"{THREADS[-1]} threads", "GPU to host", "GPU"
    times = ", ".join(f"{name} {each / len(cpu) * 1e6:.2f}" for name, each in zip(names, seconds, strict=True))
    say(f"{sensor}, {channel}, µs a frame: {times}; {agreement:.4%} agree")


def stretched(name, stretch):
    mesh = LIBRARY[name].mesh
    shape = ms.Mesh(
        mesh.vertices * (stretch, 1, 1), mesh.faces, None, mesh.uv, mesh.colors, mesh.materials, mesh.face_materials
    )
    return ms.WorldObject(f"{name}_{stretch:.1f}", shape)


def kernel_shares(run, monkeypatch):
    """Each kernel's share of the GPU's time, in a run that waits for every launch."""
    launch, seconds = Device.launch, Counter()

    def timed(device, kernel, *arguments):
        start = time.perf_counter()
        launch(device, kernel, *arguments)
        device.event().synchronize()
        seconds[kernel] += time.perf_counter() - start

    with monkeypatch.context() as patch:
        patch.setattr(Device, "launch", timed)
        whole = run().summary["seconds"]
    shares = (f"{name} {each / seconds.total():.0%}" for name, each in seconds.most_common())
    return f"kernels take {seconds.total() / whole:.0%} of such a run: {', '.join(shares)}"


@pytest.mark.parametrize(
    ("preset", "variant", "copies", "episodes"),
    [
        (DISTANT, "monty", 1, 500),
        ("randrot_noise_10distinctobj_surf_agent", "monty", 1, 300),
        ("randrot_noise_10distinctobj_5lms_dist_agent", "monty", 1, 100),
        *((DISTANT, variant, 8, 160) for variant in ("monty", "corrected", "improved", "fast")),
    ],
)
def test_recognition(say, monkeypatch, preset, variant, copies, episodes):
    """Stretched copies of the objects make a large memory of similar ones. Each is learned from six sides."""
    things = [stretched(name, stretch) for name in BUILT_IN for stretch in (STRETCHES if copies > 1 else [1])]
    library = {thing.name: thing for thing in things}
    settings = {"objects": list(library), "epochs": episodes // len(library), "variant": variant}
    settings |= {"pretraining.settings": {"epochs": 6, "limits.max_exploratory_steps": 400}}

    def run(device="cuda", **options):
        return ms.run(preset, library=library, device=device, **settings, **options)

    run(episodes=[0])
    cpu, gpu = run("cpu"), run()
    assert gpu.rows == cpu.rows
    theirs, ours = (each.summary["seconds"] / episodes * 1e3 for each in (cpu, gpu))
    say(f"{preset}, {variant}, {len(library)} objects: the same {episodes} rows")
    say(f"  ms an episode: {THREADS[-1]} threads {theirs:.2f}, GPU {ours:.2f} ({theirs / ours:.1f}×)")
    say(f"  {kernel_shares(run, monkeypatch)}")


def test_77_noisy_objects(say):
    if not (SHARED / "ycb").is_dir():
        pytest.skip(f"no YCB scans in {SHARED}")

    def run(device, **options):
        return ms.run(
            "randrot_noise_77obj_dist_agent", folders=[str(SHARED / "ycb")], epochs=10, device=device, **options
        )

    run("cuda", episodes=[0])
    cpu, gpu = run("cpu"), run("cuda")
    assert gpu.rows == cpu.rows
    theirs, ours = (each.summary["seconds"] / len(each.rows) * 1e3 for each in (cpu, gpu))
    say(f"77 noisy objects, ms an episode: {THREADS[-1]} threads {theirs:.2f}, GPU {ours:.2f} ({theirs / ours:.1f}×)")
