"""Masks, boxes and images of labels, as arrays and as files."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

import monty_sim as ms
from monty_sim.frames.image_files import read_masks
from monty_sim.frames.masks import checked_masks

K = [[150, 0, 79.5], [0, 150, 59.5], [0, 0, 1]]
FRAME, PHONE = (ms.Frame(np.ones((120, 160)), np.zeros((120 * k, 160 * k, 3), np.uint8), K) for k in (1, 4))
Y, X = np.indices((120, 160))
DISC, SLAB = np.hypot(Y - 50, X - 45) < 30, (Y >= 20) & (Y < 90) & (X >= 100) & (X < 140)
LABELS = np.uint8(DISC * 200 + SLAB * 70)


def assert_masks(found, expected):
    assert all(mask.dtype == bool and mask.flags.c_contiguous for mask in found)
    np.testing.assert_array_equal(found, expected)


def test_masks_and_boxes():
    assert_masks(checked_masks([np.asfortranarray(DISC), DISC * 255, (100, 20, 140, 90)], FRAME), [DISC, DISC, SLAB])
    boxes = np.array([[100.7, 20.2, 139.1, 89.9], [-5, 110, 1e30, 500]])
    assert_masks(checked_masks(boxes, FRAME), [SLAB, Y >= 110])
    assert_masks(checked_masks(np.array([DISC, SLAB]), FRAME), [DISC, SLAB])
    assert checked_masks(np.zeros((0, 4)), FRAME) == checked_masks([], FRAME) == []


def test_labels_are_answered_in_rising_order():
    for image in (LABELS, LABELS.astype(float), Image.fromarray(LABELS), DISC * 70_001 + SLAB * 70_000):
        assert_masks(checked_masks(image, FRAME), [SLAB, DISC])
    assert_masks(checked_masks((Y == 3) * 1 + (Y == 4) * 2, FRAME), [Y == 3, Y == 4])


def test_masks_may_be_of_either_size_and_boxes_are_in_the_colour_image():
    large, speck = LABELS.repeat(4, 0).repeat(4, 1), np.zeros((480, 640), bool)
    speck[9, 5] = True
    given = [large == 200, DISC, (400, 80, 560, 360), speck]
    assert_masks(checked_masks(given, PHONE), [DISC, DISC, SLAB, (Y == 2) & (X == 1)])
    assert_masks(checked_masks(large, PHONE), [SLAB, DISC])


@pytest.mark.parametrize(
    ("masks", "cause"),
    [
        ([(0.1, 0.2, 0.5, 0.9)], "box 0.*normalised"),
        ([DISC, (100, 20, 40, 70)], "box 1.*inverted"),
        ([(200, 20, 240, 70)], "outside the image"),
        ([(0, 0, np.nan, 70)], "not finite"),
        (np.ones((2, 6)), "box 0 has 6 numbers"),
        ((100, 20, 140, 90), "single box in a list"),
        (DISC, "single mask in a list"),
        ([LABELS], "by itself"),
        (LABELS.T, "120×160 and the frame 160×120"),
        (LABELS * 0, "empty"),
        (DISC - 1, "negative"),
        (Y // 5 * 100 + X // 5, "limit is 255"),
        (["mask.png"], "array of numbers"),
        ([[[1, 2], [3]]], "array of numbers"),
        (3, "must be a list"),
    ],
)
def test_bad_masks(masks, cause):
    with pytest.raises(ms.InputError, match=cause):
        checked_masks(masks, FRAME)


def test_files_of_labels(tmp_path):
    colours = np.uint8(DISC[..., None] * (255, 0, 0) + SLAB[..., None] * (0, 128, 255))
    palette = Image.fromarray(np.uint8(DISC * 2 + SLAB))
    palette.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    for image, labels in [
        (Image.fromarray(LABELS), ["70", "200"]),
        (Image.fromarray(LABELS).convert("RGBA"), ["70", "200"]),
        (Image.fromarray(LABELS * np.uint16(100)), ["7000", "20000"]),
        (Image.fromarray(colours), ["#0080ff", "#ff0000"]),
        (palette, ["1", "2"]),
    ]:
        image.save(tmp_path / "labels.png")
        masks = read_masks(tmp_path / "labels.png", FRAME)
        assert list(masks) == labels
        assert_masks(list(masks.values()), [SLAB, DISC])


@pytest.mark.parametrize("colour", [(255, 255, 255), (200, 30, 0)])
def test_soft_and_compressed_masks_are_one_object(tmp_path, colour):
    image = Image.fromarray(np.uint8(DISC[..., None] * colour))
    image.save(tmp_path / "a.jpg", quality=60)
    image.save(tmp_path / "b.webp")
    Image.open(tmp_path / "a.jpg").save(tmp_path / "c.png")
    image.resize((320, 240), Image.Resampling.BICUBIC).reduce(2).save(tmp_path / "d.png")
    (blurred := image.filter(ImageFilter.GaussianBlur(3))).save(tmp_path / "e.png")
    blurred.quantize(16).save(tmp_path / "f.png")
    Image.merge("RGBA", [*image.split(), blurred.split()[0]]).save(tmp_path / "g.png")
    np.save(tmp_path / "h.npy", np.asarray(blurred)[..., 0] / 255)
    for path in tmp_path.iterdir():
        (mask,) = read_masks(path, FRAME).values()
        assert (mask != DISC).sum() < 0.04 * DISC.sum(), path.name


def test_blurred_labels_and_photographs_are_refused(tmp_path):
    Image.fromarray(LABELS).save(tmp_path / "a.jpg")
    Image.fromarray(LABELS).filter(ImageFilter.GaussianBlur(1)).save(tmp_path / "b.png")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)).save(tmp_path / "c.png")
    for path in tmp_path.iterdir():
        with pytest.raises(ms.InputError, match=f"{path.name} .* neither one object's mask nor exact labels"):
            read_masks(path, FRAME)
