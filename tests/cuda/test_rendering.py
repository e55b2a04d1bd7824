"""Rendering on the GPU gives the CPU's images."""

import functools
import pickle

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import monty_sim as ms
from monty_sim.cuda import device as devices
from monty_sim.cuda import rendering
from tests import emulation
from tests.cuda.conftest import has_gpu
from tests.naive import quaternion
from tests.worlds import LIBRARY, random_worlds


def assert_alike(ours, theirs, share=0.999):
    """Pixels on an edge may fall to either side."""
    same = (ours["depth"] == theirs["depth"]) & (ours["semantic"] == theirs["semantic"])
    same &= np.abs(ours["rgba"].astype(int) - theirs["rgba"]).max(axis=-1) <= 1
    assert same.mean() > share and theirs["depth"].any()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_random_scenes_look_the_same(gpu, seed):
    """Several windows, textures, stretched objects, and cameras near enough to clip."""
    rng, ball = np.random.default_rng(seed), trimesh.creation.icosphere(6 if seed == 0 else 2, radius=0.05)
    material = ms.Material((1, 0.5, 0.9), rng.integers(256, size=(5, 7, 3), dtype=np.uint8))
    things = [ms.Mesh(ball.vertices, ball.faces, uv=ball.vertices[:, :2] * 30, materials=[material])]
    things += [LIBRARY["mug"], LIBRARY["dice"]]
    gpu.threads = [0, 1, -1][seed % 3]
    camera, worlds = ms.Camera(rng.integers(20, 150, 2), zoom=[0.5, 1, 3, 10][seed % 4]), []
    for count in (3, 1, 0, 2, 3):
        turns = Rotation.random(4, rng=rng)
        placements = [
            ms.Placement(thing, rng.normal(0, 0.02, 3), quaternion(turn), rng.uniform(0.5, 2, 3))
            for thing, turn in zip(things[:count], turns, strict=False)
        ]
        scene = ms.Scene(placements, ms.Light(0.3, 0.9, rng.normal(size=3)))
        agent = ms.Pose(turns[3].apply([0, 0, rng.uniform(0.03, 0.15)]), quaternion(turns[3]))
        worlds.append(ms.Environment(["eye"], scene, views={"eye": camera}, agent=agent))
    assert_alike(ms.Batch(worlds, "cuda").render("eye"), ms.Batch(worlds).render("eye"))


def test_a_batch_is_drawn_in_parts_and_into_given_arrays(gpu, monkeypatch):
    monkeypatch.setattr(rendering, "MOST_PIXELS", 3 * 64 * 64)
    worlds = random_worlds(7)
    batch, expected = pickle.loads(pickle.dumps(ms.Batch(worlds, "cuda"))), ms.Batch(worlds).render("view_finder")
    out = {"depth": np.ones((7, 64, 64), np.float32)}
    seen = batch.render("view_finder", out=out)
    assert_alike(seen, expected)
    assert batch.device == "cuda" and seen["depth"] is out["depth"]
    np.testing.assert_array_equal(batch.render("view_finder", "rgba")["rgba"], seen["rgba"])
    with pytest.raises(ms.InputError, match="must be a writable C-ordered float32 array"):
        batch.render("patch", "depth", out=[0.0])


@pytest.mark.slow
@pytest.mark.parametrize("library", ["stand-in", "torch"])
def test_images_can_stay_on_the_gpu(library, request):
    if library == "torch":
        torch = pytest.importorskip("torch")
        if not (has_gpu() and torch.cuda.is_available()):
            pytest.skip("needs a GPU that CuPy and PyTorch can use")
        there, back = functools.partial(torch.asarray, device="cuda"), torch.Tensor.tolist
    else:
        request.getfixturevalue("stand_in")
        there, back = emulation.Tensor, lambda tensor: tensor.held.tolist()
    batch = ms.Batch(random_worlds(5), "cuda")
    expected = batch.render("view_finder")
    out = {name: there(np.zeros_like(image)) for name, image in expected.items()}
    for name, image in batch.render("view_finder", out=out).items():
        assert image is out[name] and back(image) == expected[name].tolist()
    for unfit in (expected["depth"].swapaxes(1, 2), expected["depth"][1:], expected["semantic"]):
        with pytest.raises(ms.InputError, match="C-ordered float32 array of shape"):
            batch.render("patch", "depth", out=there(unfit))
    with pytest.raises(ms.InputError, match="C-ordered"):
        ms.Batch(batch).render("view_finder", out=out)


def test_an_image_is_drawn_after_what_another_stream_does_to_it(stand_in):
    batch, tensor = ms.Batch(random_worlds(2), "cuda"), emulation.Tensor(np.ones((2, 64, 64), np.float32))
    expected, side = batch.render("view_finder", "depth")["depth"], stand_in.cuda.Stream()
    side.add(lambda: tensor.held.fill(0))
    batch.render("view_finder", "depth", out=tensor)
    side.synchronize()
    assert expected.any() and np.array_equal(tensor.held, expected)


def test_each_card_draws_from_its_own_meshes_into_its_own_arrays(stand_in):
    batch, tensor = ms.Batch(random_worlds(2), "cuda"), emulation.Tensor(np.ones((2, 64, 64), np.float32), card=1)
    expected = batch.render("view_finder", "depth")["depth"]
    with pytest.raises(ms.InputError, match="on the host or the current GPU"):
        batch.render("view_finder", "depth", out=tensor)
    with stand_in.cuda.Device(1):
        batch.render("view_finder", "depth", out=tensor)
    assert np.array_equal(tensor.held, expected)
    assert {tuple(copy.uploaded.card for copy in copies.values()) for copies in devices._copies.values()} == {(0, 1)}


def test_collected_images_look_the_same(gpu, tmp_path):
    for device in ("cpu", "cuda"):
        collection = {"torch": False, "steps": 4}
        ms.run("data_collection", objects=["mug"], device=device, out=tmp_path / device, collection=collection)
    cpu, cuda = (np.load(tmp_path / device / "episodes/000000.npz") for device in ("cpu", "cuda"))
    assert_alike(*({name: each[f"patch.{name}"] for name in ("depth", "rgba", "semantic")} for each in (cuda, cpu)))
