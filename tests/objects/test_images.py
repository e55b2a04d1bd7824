"""Pillow's limit on an image's size belongs to the whole process, so reading never changes it."""

import io

import numpy as np
import pytest
from PIL import Image, ImageFile

import monty_sim as ms
from monty_sim.frames.image_files import read_colour
from monty_sim.objects.formats.images import texture_of

pytestmark = pytest.mark.filterwarnings("error")

READERS = [read_colour, lambda path: texture_of(path.name, path.read_bytes())]
LIMIT = 100  # So that an image of 40×30 is as far over it as a large texture is over the usual one.


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_an_image_over_pillows_limit_is_read_and_the_limit_stays(tmp_path, monkeypatch, read, suffix):
    Image.new("RGB", (40, 30), (128, 128, 128)).save(path := tmp_path / f"a.{suffix}")
    limits, load = [], ImageFile.ImageFile.load
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", LIMIT)
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda self: limits.append(Image.MAX_IMAGE_PIXELS) or load(self))
    np.testing.assert_array_equal(read(path)[..., :3], np.full((30, 40, 3), 128))
    assert set(limits) == {LIMIT}


@pytest.mark.parametrize("read", READERS)
def test_other_formats_are_held_to_pillows_limit(tmp_path, monkeypatch, read):
    Image.new("RGB", (40, 30)).save(path := tmp_path / "a.tiff")
    assert read(path).shape[:2] == (30, 40)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", LIMIT)
    with pytest.raises(ms.InputError, match=r"a\.tiff.* Pillow's limit of 100 pixels"):
        read(path)


@pytest.mark.slow
def test_a_texture_of_the_greatest_size_is_read():
    Image.new("1", (16384, 16384)).save(png := io.BytesIO(), "png")
    assert texture_of("a.png", png.getvalue(), "L").shape == (16384, 16384)


@pytest.mark.parametrize("read", READERS)
def test_a_truncated_image_is_refused_by_name(tmp_path, read):
    Image.effect_noise((40, 30), 50).convert("RGB").save(path := tmp_path / "a.png")
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ms.InputError, match=r"a\.png is damaged"):
        read(path)
