"""What Windows and other locales do differently, imitated here."""

import ast
import sys
import zlib
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest

import monty_sim as ms
from monty_sim.objects.folders.cache import load_cached
from monty_sim.storage import write_text
from tests.commands import ROOT
from tests.windows import lock_mapped_files

TEXTURE = np.random.default_rng(0).integers(256, size=(1024, 512, 3), dtype=np.uint8)
TEXTURE.flags.writeable = False


@pytest.fixture
def locking(monkeypatch):
    if sys.platform == "darwin":
        pytest.skip("macOS neither locks mapped files nor lists them")
    if sys.platform == "linux":
        lock_mapped_files(monkeypatch.setattr)


def test_a_sweep_into_a_network_path(tmp_path, monkeypatch):
    uri = PureWindowsPath(r"\\server\share\journal.sqlite").as_uri()
    monkeypatch.setattr(Path, "as_uri", lambda _: uri)
    settings = {"objects": ["dice"], "collection": {"steps": 2, "torch": False}, "out": tmp_path / "a%20b #"}
    ms.sweep("data_collection", **settings)
    assert ms.sweep("data_collection", resume=True, **settings).summary["resumed_episodes"] == 1


@pytest.mark.slow
def test_two_workers_unpack_one_texture_at_once(tmp_path, locking):
    pytest.importorskip("cloudpickle", reason="needs the dask extra")
    from monty_sim.sweeps.textures import Textures, pack

    packed, held = pack(TEXTURE, lambda *_: None), []
    first = Textures(tmp_path, lambda _: zlib.compress(TEXTURE.data))

    def overtaken(name):
        held.append(first.unpack(packed))
        return zlib.compress(TEXTURE.data)

    second = Textures(tmp_path, overtaken)
    assert np.array_equal(second.unpack(packed), TEXTURE) and np.array_equal(held.pop(), TEXTURE)
    first.remove()
    second.remove()
    assert not list(tmp_path.iterdir())


def test_a_mesh_is_cached_while_its_texture_is_mapped_for_another(tmp_path, monkeypatch, locking):
    monkeypatch.setenv("MONTY_SIM_CACHE", str(tmp_path))
    mesh = ms.Mesh(np.eye(3), [[0, 1, 2]], uv=np.eye(3, 2), materials=[ms.Material(texture=TEXTURE)])
    held = [load_cached(tmp_path / name, lambda *_: mesh) for name in "ab"]
    held.append(load_cached(tmp_path / "b", lambda *_: pytest.fail("it was read again")))
    assert all(np.array_equal(each.materials[0].texture, TEXTURE) for each in held)


def test_other_content_for_a_mapped_file_is_an_error(tmp_path, locking):
    write_text(tmp_path / "a", "old")
    mapped = np.memmap(tmp_path / "a", mode="r")
    with pytest.raises(PermissionError):
        write_text(tmp_path / "a", "new")
    assert bytes(mapped) == b"old" and list(tmp_path.iterdir()) == [tmp_path / "a"]


def uses_the_locale(call):
    """Whether this call reads or writes a text file in the locale's encoding."""
    owner, _, name = ast.unparse(call.func).rpartition(".")
    if any(keyword.arg == "encoding" for keyword in call.keywords):
        return False
    if name != "open":
        return bool(owner) and name in ("read_text", "write_text")
    modes = [getattr(mode, "value", None) for mode in call.args[0 if owner else 1 :][:1]] or ["r"]
    return isinstance(modes[0], str) and "b" not in modes[0]


@pytest.mark.slow
def test_every_text_file_is_opened_with_an_encoding():
    paths = [path for folder in ("monty_sim", "kernels", "examples") for path in (ROOT / folder).rglob("*.py")]
    nodes = [(path, node) for path in paths for node in ast.walk(ast.parse(path.read_bytes()))]
    assert not [f"{path}:{node.lineno}" for path, node in nodes if isinstance(node, ast.Call) and uses_the_locale(node)]
    for code in ("open(a)", "open(a, 'w')", "a.open()", "a.open('w', newline='')", "a.read_text()", "a.write_text(b)"):
        assert uses_the_locale(ast.parse(code).body[0].value)
