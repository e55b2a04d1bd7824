"""Frames, and their parts from files."""

import json
import pickle
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

import monty_sim as ms
from monty_sim.frames.camera_files import read_calibration
from monty_sim.frames.image_files import read_colour, read_depth, read_frame, read_mask

K = np.array([[50.0, 0, 3.5], [0, 60, 2.5], [0, 0, 1]])
RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
MILLIMETRES = np.arange(700, 748, dtype=np.uint16).reshape(6, 8)
DEPTH = MILLIMETRES / 1000
FRAME = ms.Frame(DEPTH, RGB, K)
MASK = DEPTH > 0.72


def saved(folder, name, array):
    np.save(folder / name, array) if name.endswith(".npy") else Image.fromarray(array).save(folder / name)
    return folder / name


def png(path, width, height, bits, kind, rows):
    """Pillow writes neither 16-bit colour nor a header that is larger than its pixels."""
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, bits, kind, 0, 0, 0),
        b"IDAT" + zlib.compress(rows),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"depth": MILLIMETRES}, "millimetres"),
        ({"depth": MILLIMETRES.astype(float)}, "millimetres"),
        ({"depth": DEPTH / 1000}, "twice"),
        ({"depth": np.ones((6, 8), np.uint8)}, "whole units"),
        ({"depth": DEPTH * 0}, "no depth"),
        ({"depth": DEPTH * np.nan}, "no depth"),
        ({"depth": -DEPTH}, "negative"),
        ({"depth": RGB / 255}, "shape"),
        ({"depth": "depth.png"}, "array of numbers"),
        ({"depth": np.broadcast_to(1.0, (7000, 7000))}, "limit"),
        ({"rgb": RGB[1:]}, "8×5 and the depth image 8×6"),
        ({"rgb": RGB / 255}, "uint8"),
        ({"rgb": RGB[..., 0]}, "shape"),
        ({"intrinsics": K.T}, "transposed"),
        ({"intrinsics": K * [[0], [1], [1]]}, "singular"),
        ({"intrinsics": K * [[-1], [1], [1]]}, "above 0"),
        ({"intrinsics": K * [[0.001], [0.001], [1]]}, "pixels"),
        ({"intrinsics": K * np.nan}, "finite"),
        ({"intrinsics": [[1, 2], [3]]}, "array of numbers"),
    ],
)
def test_a_bad_frame_names_the_cause(changes, cause):
    with pytest.raises(ms.InputError, match=cause) as raised:
        ms.Frame(**{"depth": DEPTH, "rgb": RGB, "intrinsics": K} | changes)
    assert "\n" not in str(raised.value)


def test_a_frame_keeps_clean_copies():
    depth = np.ma.masked_array(DEPTH.copy(), np.arange(48) == 2)
    depth[0, :2] = np.nan, np.inf
    frame = pickle.loads(pickle.dumps(ms.Frame(depth[..., None], np.dstack([RGB, RGB[..., :1]]), K.ravel())))
    np.testing.assert_allclose(frame.depth.ravel(), [0, 0, 0, *DEPTH.flat[3:]], rtol=1e-6)
    assert (frame.rgb == RGB).all() and (frame.intrinsics == K).all() and not frame.depth.flags.writeable
    assert np.isnan(depth[0, 0])


def test_depth_files(tmp_path):
    for name, array, scale in [
        ("a.png", MILLIMETRES, None),
        ("b.png", MILLIMETRES * 10, 0.0001),
        ("c.npy", DEPTH, None),
        ("d.npy", MILLIMETRES[..., None].astype(">i4"), None),
        ("e.npy", DEPTH * 1000, 0.001),
        ("f.tif", DEPTH.astype(np.float32), None),
    ]:
        np.testing.assert_allclose(read_depth(saved(tmp_path, name, array), scale), DEPTH, rtol=1e-6)
    assert (read_depth(saved(tmp_path, "g.png", RGB[..., 0] // 2), 0.01) == RGB[..., 0] // 2 * 0.01).all()


@pytest.mark.parametrize(
    ("name", "array", "scale", "cause"),
    [
        ("a.png", RGB[..., 0], None, "a.png has only 8 bits"),
        ("a.png", RGB, None, "a.png has colour channels"),
        ("a.npy", DEPTH * 1000, None, "a.npy .* millimetres"),
        ("a.png", MILLIMETRES, 1000, "a.png .* depth scale"),
        ("a.npy", DEPTH, 0.001, "a.npy .* depth scale"),
        ("a.npy", DEPTH, np.nan, "above 0"),
        ("a.npy", np.array([[None]]), None, "a.npy .* pickles"),
        ("a.npy", DEPTH.ravel(), None, "a.npy .* no image"),
    ],
)
def test_bad_depth_files(tmp_path, name, array, scale, cause):
    with pytest.raises(ms.InputError, match=cause):
        read_depth(saved(tmp_path, name, array), scale)


def test_colour_files(tmp_path):
    wide = b"".join(b"\0" + (row.astype(int) * 257).astype(">u2").tobytes() for row in RGB)
    Image.fromarray(RGB).quantize(64).save(tmp_path / "palette.png")
    paths = [saved(tmp_path, "a.png", RGB), saved(tmp_path, "b.npy", RGB), png(tmp_path / "c.png", 8, 6, 16, 2, wide)]
    for path in (*paths, saved(tmp_path, "d.png", np.dstack([RGB, RGB[..., 0]])), tmp_path / "palette.png"):
        assert (read_colour(path)[..., :3] == RGB).all()
    assert (read_colour(saved(tmp_path, "grey.png", RGB[..., 0])) == RGB[..., :1]).all()
    (tmp_path / "cut.png").write_bytes(paths[0].read_bytes()[:90])
    for path, cause in [
        (saved(tmp_path, "depth.png", MILLIMETRES), "comes first"),
        (saved(tmp_path, "floats.npy", RGB / 255), "uint8"),
        (tmp_path / "cut.png", "damaged"),
        (tmp_path / "absent.png", ""),
        (png(tmp_path / "huge.png", 50_000, 50_000, 8, 2, b""), "limit"),
    ]:
        with pytest.raises(ms.InputError, match=f"{path.name}.*{cause}"):
            read_colour(path)


def test_mask_files(tmp_path):
    byte = MASK.astype(np.uint8)
    forms = MASK, byte, byte * np.uint16(65535), np.dstack([byte * 0, byte * 9, byte]), np.dstack([RGB, byte * 255])
    for array in (*forms, np.dstack([byte] * 3 + [byte * 0 + 255])):
        for name in ("a.png", "a.npy"):
            assert (read_mask(saved(tmp_path, name, array), FRAME) == MASK).all()
    for array, cause in [(MASK[1:], "8×5 and the frame 8×6"), (RGB[..., 0], "several values")]:
        with pytest.raises(ms.InputError, match=f"a.png .*{cause}"):
            read_mask(saved(tmp_path, "a.png", array), FRAME)


def test_intrinsics(tmp_path):
    colour, depth = saved(tmp_path, "c.png", RGB), saved(tmp_path, "000012.png", MILLIMETRES)
    np.savetxt(tmp_path / "k.txt", K, encoding="utf-8-sig")  # As Windows programs save text.
    plain = {"fx": 50, "fy": 60, "cx": 3.5, "cy": 2.5, "width": 8, "height": 6}
    by_frame = {"1": {}, "12": {"cam_K": K.ravel().tolist(), "depth_scale": 1.0}}
    for name, content in {"a": plain, "b": by_frame, "c": plain | {"width": 16}, "d": {}}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    files = saved(tmp_path, "k.npy", K), tmp_path / "k.txt", tmp_path / "a.json", tmp_path / "b.json"
    for given in ("50,60,3.5,2.5", str(K.tolist()), *map(str, files)):
        frame = read_frame(colour, depth, read_calibration(given, depth))
        assert (frame.intrinsics == K).all() and (frame.depth == FRAME.depth).all()
    bad = {
        "50,60": "fx,fy,cx,cy",
        "absent.txt": "absent",
        tmp_path / "c.json": "for 16×6",
        tmp_path / "d.json": "cam_K",
    }
    for given, cause in bad.items():
        with pytest.raises(ms.InputError, match=cause):
            read_frame(colour, depth, read_calibration(str(given), depth))


def test_camera_files_of_other_libraries(tmp_path):
    size, rows, raw = {"width": 8, "height": 6}, K.ravel().tolist(), (K * [[1.1], [1.1], [1]]).ravel().tolist()
    open3d, projection = size | {"intrinsic_matrix": K.T.ravel().tolist()}, np.c_[K, [0, 0, 0]].ravel().tolist()
    files = {
        "open3d.json": (json.dumps(open3d), None),
        "posed.json": (json.dumps({"extrinsic": [], "intrinsic": open3d}), None),
        "recorded.json": (json.dumps(open3d | {"depth_scale": 4000}), 0.00025),
        "rs.json": (json.dumps({"fx": 50, "fy": 60, "ppx": 3.5, "ppy": 2.5, "depth_scale": 0.0001}), 0.0001),
        "opencv.json": (json.dumps({"camera_matrix": K.tolist()}), None),
        "ros.yaml": (f"camera_matrix:\n  data: {raw}\nprojection_matrix:\n  data: {projection}", None),
        "topic.yml": (f"width: 8\nheight: 6\nk: {rows}\n---\nwidth: 8\n---\n", None),
    }
    for name, (text, scale) in files.items():
        (tmp_path / name).write_text(text)
        camera = read_calibration(str(tmp_path / name), tmp_path / "depth.png")
        assert (camera.intrinsics == K).all() and camera.depth_scale == scale, name
    colour, depth = saved(tmp_path, "c.png", RGB), saved(tmp_path, "d.png", MILLIMETRES)
    for text, cause in [
        (f"image_width: 16\nimage_height: 12\nK: {rows}", "8×6, but the intrinsics are for 16×12"),
        ("K: [1, 2]", "K must be nine numbers"),
        ("K: [1", "not valid YAML"),
        ("", "a camera needs"),
    ]:
        (tmp_path / "bad.yaml").write_text(text)
        with pytest.raises(ms.InputError, match=cause):
            read_frame(colour, depth, read_calibration(str(tmp_path / "bad.yaml"), depth))


def test_saturated_depth_is_no_reading(tmp_path):
    """Most pixels are holes, so they would decide the median."""
    expected = np.where(MASK, 0, DEPTH)
    for name, filler, array, scale in [
        ("a.png", 65535, MILLIMETRES, None),
        ("b.png", 65535, MILLIMETRES * 7, 0.001 / 7),
        ("c.pgm", 65535, MILLIMETRES, None),
        ("d.npy", -1, MILLIMETRES.astype(np.int16), None),
        ("e.npy", 32767, MILLIMETRES.astype(np.int16), None),
        ("f.npy", 65535, MILLIMETRES.astype(np.float32), 0.001),
        ("g.npy", 1e10, DEPTH, None),
    ]:
        path = saved(tmp_path, name, np.where(MASK, filler, array).astype(array.dtype))
        np.testing.assert_allclose(read_depth(path, scale), expected, rtol=1e-6)
    for filler in (65.535, 6.5535, 65535 / 5000, np.finfo(np.float32).max):
        np.testing.assert_allclose(ms.Frame(np.where(MASK, filler, DEPTH), RGB, K).depth, expected, rtol=1e-6)
    assert ms.Frame(np.where(MASK, 6.5, DEPTH), RGB, K).depth.max() == 6.5


def blank(width, height, fx, cx, cy, colour=None, **options):
    rgb = np.zeros((*(colour or (width, height))[::-1], 3), np.uint8)
    return ms.Frame(np.ones((height, width), np.float32), rgb, [[fx, 0, cx], [0, fx, cy], [0, 0, 1]], **options)


@pytest.mark.parametrize(
    ("camera", "cause"),
    [
        ((1280, 960, 1067, 313, 241), "smaller"),
        ((1920, 1440, 1067, 313, 241), "smaller"),
        ((1920, 1080, 920, 645, 355), "smaller"),
        ((1280, 720, 615, 320, 240), "smaller"),
        ((320, 240, 572, 325, 242), "larger"),
        ((256, 192, 1450, 958, 722), "larger"),
    ],
)
def test_a_matrix_for_another_size_is_refused_unless_the_images_are_said_to_be_a_crop(camera, cause):
    with pytest.raises(ms.InputError, match=f"for a {cause} image than {camera[0]}×{camera[1]}.*cropped=True"):
        blank(*camera)
    assert pickle.loads(pickle.dumps(blank(*camera, cropped=True))).intrinsics[0, 2] == camera[3]


@pytest.mark.parametrize("camera", [(640, 480, 572, 325, 242), (640, 480, 1067, 313, 241), (848, 480, 425, 421, 238)])
def test_crops_are_taken(camera):
    width, height, focal, cx, cy = camera
    corners = [(100, 50, 500, 400), (320, 240, width, height), (400, 300, 600, 450), (0, 0, 200, 300), (0, 0, 400, 300)]
    for left, top, right, bottom in [*corners, (160, 120, 600, height), (0, 200, width, height), (30, 60, 230, 210)]:
        frame = blank(right - left, bottom - top, focal, cx - left, cy - top)
        assert frame.intrinsics[:2, 2].tolist() == [cx - left, cy - top]


def test_depth_of_a_lower_resolution_than_its_colour(tmp_path):
    large, for_colour = RGB.repeat(3, 0).repeat(3, 1), np.array([[150, 0, 11.5], [0, 180, 8.5], [0, 0, 1]])
    colour, depth = saved(tmp_path, "c.png", large), saved(tmp_path, "d.png", MILLIMETRES)
    frames = [ms.Frame(DEPTH, large, matrix) for matrix in (K, for_colour)]
    for matrix, width, height in [(K, 8, 6), (for_colour, 24, 18)]:
        (tmp_path / "k.json").write_text(json.dumps({"K": matrix.tolist(), "width": width, "height": height}))
        camera = read_calibration(str(tmp_path / "k.json"), depth)
        frames += [read_frame(colour, depth, camera._replace(is_cropped=each)) for each in (False, True)]
    for frame in (*frames, pickle.loads(pickle.dumps(frames[0]))):
        np.testing.assert_allclose(frame.intrinsics, K)
        assert (frame.rgb == RGB).all() and (frame.depth == FRAME.depth).all() and frame.colour_size == (18, 24)
    assert blank(256, 192, 1500, 959.5, 719.5, colour=(1920, 1440)).intrinsics[0] == pytest.approx([200, 0, 127.5])
    with pytest.raises(ms.InputError, match="one field of view"):
        blank(640, 480, 600, 320, 240, colour=(1280, 720))
    with pytest.raises(ms.InputError, match="for neither"):
        blank(256, 192, 500, 320, 240, colour=(1920, 1440))


def test_depth_as_exr(tmp_path):
    exr, depth, path = pytest.importorskip("OpenEXR"), DEPTH.astype(np.float32), tmp_path / "a.exr"
    for channels in ({"Y": depth}, dict.fromkeys("RGB", depth) | {"A": depth * 0}, {"R": depth * 2, "Z": depth}):
        exr.File({}, channels).write(str(path))
        assert (read_depth(path, None) == depth).all()
    exr.File({}, {"R": depth, "G": depth * 2}).write(str(path))
    with pytest.raises(ms.InputError, match="channels"):
        read_depth(path, None)
    for content in (path.read_bytes()[:-20], b"text"):
        path.write_bytes(content)
        with pytest.raises(ms.InputError, match="a.exr"):
            read_depth(path, None)


def test_exr_without_its_library_says_how_to_go_on(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "OpenEXR", None)
    (tmp_path / "a.exr").touch()
    with pytest.raises(ms.InputError, match="install OpenEXR.*or convert"):
        read_depth(tmp_path / "a.exr", None)
