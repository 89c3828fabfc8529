"""How an image becomes a model's input."""

import platform
import struct
import sys
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from oarlock.pipeline.configuration.settled import Configuration
from oarlock.pipeline.preprocessing import resample, steps
from pipeline import toys

LEVELS = ["--std", "1,1,1"]  # leaves levels from 0 to 1


def paddlex(*entries):
    return "PreProcess:\n  transform_ops:\n" + "".join(f"  - {entry}\n" for entry in entries)


@pytest.fixture
def echo(tmp_path):
    return toys.echo(tmp_path / "echo")


def _palette():
    image = Image.new("P", (2, 1), 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    return image


@pytest.mark.parametrize(
    ("image", "name", "options", "color"),
    [
        (Image.new("L", (2, 1), 70), "a.png", {}, (70, 70, 70)),
        (Image.new("1", (2, 1), 1), "a.png", {}, (255, 255, 255)),
        (Image.new("I;16", (2, 1), 0x80FF), "a.png", {}, (128, 128, 128)),
        (Image.new("I;16B", (2, 1), 0x4040), "a.tif", {}, (64, 64, 64)),
        (Image.new("RGBA", (2, 1), (1, 2, 3, 255)), "a.png", {}, (1, 2, 3)),
        (Image.new("RGBA", (2, 1), (0, 0, 255, 51)), "a.png", {}, (204, 204, 255)),
        (Image.new("LA", (2, 1), (0, 0)), "a.png", {}, (255, 255, 255)),
        (Image.new("CMYK", (2, 1), (255, 0, 0, 0)), "a.tif", {}, (0, 255, 255)),
        (_palette(), "a.png", {}, (10, 20, 30)),
        (_palette(), "a.png", {"transparency": 1}, (255, 255, 255)),
        (Image.new("RGB", (2, 1), (4, 5, 6)), "图 片.BMP", {}, (4, 5, 6)),
    ],
)
def test_every_mode_becomes_rgb(arrays, echo, image, name, options, color):
    image.save(name, **options)
    assert (arrays(echo, name, *LEVELS)["y"][0, :, 0, 0] * 255).round().tolist() == list(color)


def test_exif_rotation_is_applied(arrays, echo):
    exif = Image.Exif()
    exif[0x0112] = 6  # shown turned a quarter clockwise, which puts the left pixel on top
    Image.fromarray(np.array([[0, 255]], np.uint8)).save("a.png", exif=exif)
    assert arrays(echo, "a.png", *LEVELS)["y"][0, 0].tolist() == [[0], [1]]


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize(
    ("orientation", "upright"),
    [
        (1, [[1, 2, 3], [4, 5, 6]]),
        (2, [[3, 2, 1], [6, 5, 4]]),
        (3, [[6, 5, 4], [3, 2, 1]]),
        (4, [[4, 5, 6], [1, 2, 3]]),
        (5, [[1, 4], [2, 5], [3, 6]]),
        (6, [[4, 1], [5, 2], [6, 3]]),
        (7, [[6, 3], [5, 2], [4, 1]]),
        (8, [[3, 6], [2, 5], [1, 4]]),
    ],
)
def test_each_orientation_is_applied_once(arrays, echo, name, orientation, upright):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.array([[1, 2, 3], [4, 5, 6]], np.uint8)).save(name, exif=exif)
    assert (arrays(echo, name, *LEVELS)["y"][0, 0] * 255).round().tolist() == upright


def _exif_with_resolution(kind, value):
    """Orientation 6, an XResolution of this TIFF type, and a unit of inches."""
    tags = [(0x0112, 3, 1, b"\6"), (0x011A, kind, len(value), value), (0x0128, 3, 1, b"\2")]
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
@pytest.mark.parametrize(("kind", "value"), [(2, b"72\0"), (2, b"0\0"), (2, b"\0"), (7, b"H")])
def test_a_tag_of_an_odd_type_does_not_matter(arrays, echo, name, kind, value):
    image = Image.new("L", (32, 16), 255)
    image.paste(0, (0, 0, 16, 16))
    image.save(name, exif=_exif_with_resolution(kind, value))
    got = arrays(echo, name, *LEVELS)["y"][0, 0]
    assert got.round().tolist() == [[0] * 16] * 16 + [[1] * 16] * 16


@pytest.mark.parametrize("name", ["a.png", "a.webp"])
@pytest.mark.parametrize("exif", [b"Exif\0\0not a TIFF header", b"Exif\0\0II*\0"])
def test_unreadable_exif_data_leaves_an_image_as_it_is(arrays, echo, name, exif):
    Image.new("L", (4, 2)).save(name, exif=exif)
    assert arrays(echo, name, *LEVELS)["y"].shape == (1, 3, 2, 4)


def test_images_that_would_lose_data_are_refused(oarlock, echo):
    Image.new("F", (2, 2), 0.5).save("float.tif")
    err = oarlock("run", echo, "float.tif", *LEVELS, status=1).err
    assert "float.tif: its pixels are fractions" in err


@pytest.mark.parametrize("method", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("size", [(7, 5), (61, 90), (1, 1), (15, 22), (30, 200)])
def test_resizing_matches_opencv_without_calling_it(monkeypatch, method, dtype, size):
    cv2 = pytest.importorskip("cv2")
    monkeypatch.setitem(sys.modules, "cv2", None)
    pixels = np.random.default_rng(0).integers(0, 256, (30, 44, 3)).astype(dtype)
    wanted = cv2.resize(pixels, size[::-1], interpolation=getattr(cv2, f"INTER_{method.upper()}"))
    tolerance = 0.01
    # Which way these round depends on the vendor's library that OpenCV was built with.
    if dtype is np.uint8 and (method == "cubic" or platform.machine() not in ("x86_64", "AMD64")):
        tolerance = int(method != "nearest")
    got = resample.resize(pixels, size, method)
    assert got.dtype == dtype
    np.testing.assert_allclose(got.astype(float), wanted, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("entries", "source", "prepared"),
    [
        (["ResizeImage: {size: [160, 80]}"], (50, 50), (80, 160)),
        (["ResizeImage: {size: 9, backend: pil, interpolation: bicubic}"], (50, 20), (9, 9)),
        (["ResizeImage: {resize_short: 20}"], (75, 50), (20, 30)),
        (["ResizeImage: {resize_short: 20}", "CropImage: {size: 16}"], (75, 50), (16, 16)),
        (["DetLabelEncode: null", "DetResizeForTest: {resize_long: 96}"], (200, 110), (64, 96)),
        (["DetResizeForTest: null", "KeepKeys: {keep_keys: [image]}"], (100, 40), (32, 96)),
        (["DetResizeForTest: {limit_side_len: 64}"], (100, 32), (64, 192)),
        (["DetResizeForTest: {image_shape: [32, 64]}"], (10, 10), (32, 64)),
        (["DetResizeForTest: {}"], (5, 3), (32, 32)),
        (["RecResizeImg: {image_shape: [3, 48, 320]}"], (30, 24), (48, 320)),
        (["RecResizeImg: {image_shape: [3, 48, 320]}"], (250, 24), (48, 500)),
        (["RecResizeImg: {image_shape: [3, 48, 320]}"], (900, 4), (48, 3200)),
        (["ClsResizeImg: {image_shape: [3, 48, 192]}"], (250, 24), (48, 192)),
        (["ResizeTableImage: {max_len: 40}", "PaddingTableImage: {size: 40}"], (80, 9), (40, 40)),
    ],
)
def test_sizes_follow_inference_yml(arrays, tmp_path, entries, source, prepared):
    model = toys.echo(tmp_path / "m", paddlex(*entries, "ToCHWImage: null"))
    assert arrays(model, toys.image("a.png", source))["y"].shape == (1, 3, *prepared)


def test_the_crop_is_central(arrays, tmp_path):
    model = toys.echo(tmp_path / "m", paddlex("CropImage: {size: [2, 1]}", "ToCHWImage:"))
    Image.fromarray(np.arange(15, dtype=np.uint8).reshape(3, 5)).save("a.png")
    assert arrays(model, "a.png")["y"][0, 0].tolist() == [[6, 7]]


def peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("between", [(), (steps.Normalize((0.0,), (1.0,)),)])
@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2)])
def test_a_thin_image_costs_no_more_than_its_crop(axes, between):
    line = np.zeros((1, 1920, 3), np.uint8)
    line[:, 960:] = 255
    configuration = Configuration(
        (steps.ResizeToFit(short=256), *between, steps.CropCenter((224, 224)))
    )
    frame, peak = peak_bytes(lambda: configuration.preprocess(line.transpose(axes)))
    assert peak < 20 * 224 * 224 * 3 * 4
    # The ramp between the two middle pixels is 256 wide, and the crop leaves 16 on each side.
    ramp = np.round((np.arange(16, 240) + 0.5) / 256 * 255)
    np.testing.assert_array_equal(frame.pixels.transpose(axes)[..., 0], np.tile(ramp, (224, 1)))


@pytest.mark.parametrize("method", [*resample.OPENCV_METHODS, *resample.PILLOW_METHODS])
# No pixel of these falls midway between two, where rounding picks Pillow's nearest.
@pytest.mark.parametrize("size", [(3, 41), (51, 7), (1, 9)])
def test_a_crop_made_alone_matches_the_crop_of_the_whole(monkeypatch, method, size):
    cv2 = pytest.importorskip("cv2")
    monkeypatch.setattr(steps, "_MOST_BEFORE_A_CROP", 0)
    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    height, width = (round(n * 64 / min(size)) for n in size)
    if method in resample.PILLOW_METHODS:
        resized = Image.fromarray(pixels).resize((width, height), resample.PILLOW_METHODS[method])
    else:
        flag = getattr(cv2, f"INTER_{method.upper()}")
        resized = cv2.resize(pixels, (width, height), interpolation=flag)
    wanted = np.asarray(resized)[(height - 56) // 2 :, (width - 48) // 2 :][:56, :48]
    configuration = Configuration(
        (steps.ResizeToFit(short=64, method=method), steps.CropCenter((56, 48)))
    )
    # One level, as the libraries work in fixed point.
    np.testing.assert_allclose(
        configuration.preprocess(pixels).pixels.astype(int), wanted, rtol=0, atol=1
    )


@pytest.mark.parametrize("method", ["nearest", "linear"])
@pytest.mark.parametrize(("source", "size"), [((1, 50_000), (64, 64)), ((64, 64), (50_000, 1))])
def test_resizing_makes_nothing_far_larger_than_both_ends(method, source, size):
    pixels = np.full((*source, 3), 7, np.float32)
    resample.resize(pixels, (2, 2), method)  # which loads the kernel
    resized, peak = peak_bytes(lambda: resample.resize(pixels, size, method))
    assert peak < 20 * max(pixels.nbytes, resized.nbytes)
    np.testing.assert_allclose(resized, np.full((*size, 3), 7), rtol=1e-6)


def test_a_thin_image_that_no_crop_tames_is_refused(oarlock, tmp_path):
    model = toys.echo(tmp_path / "m", paddlex("ResizeImage: {resize_short: 256}", "ToCHWImage:"))
    images = toys.image("thin.png", (1920, 1)), toys.image("square.png", (4, 4))
    outcome = oarlock("run", model, *images, "--engine", "reference", status=1)
    assert "thin.png: an image of 1 by 1920 would grow to 256 by 491520" in outcome.err
    assert "float32[1, 3, 256, 256]" in outcome.out


def test_a_line_is_padded_after_it_is_normalized(arrays, tmp_path):
    yml = paddlex("DecodeImage: {img_mode: BGR}", "RecResizeImg: {image_shape: [3, 2, 4]}")
    line = arrays(toys.echo(tmp_path / "m", yml), toys.image("a.png", (6, 6)))["y"]
    assert line[0, :, 0].tolist() == [[-1, -1, 0, 0], [-1, -1, 0, 0], [1, 1, 0, 0]]


NORMALIZING = paddlex(
    "DecodeImage: {img_mode: BGR, channel_first: false}",
    "NormalizeImage: {scale: 1./255., mean: [0.1, 0.2, 0.5], std: [0.5, 0.1, 0.25], order: hwc}",
    "ToCHWImage: null",
)


@pytest.mark.parametrize(
    ("options", "pixel"),
    [
        ([], [-0.2, -2, 2]),
        (["--rgb"], [1.8, -2, -2]),
        (["--mean", "0.5"], [-1, -5, 2]),
        (["--mean", "5,10,55", "--std", "5"], [-1, -2, 40]),
    ],
)
def test_options_override_the_file(arrays, tmp_path, options, pixel):
    got = arrays(toys.echo(tmp_path / "m", NORMALIZING), toys.image("a.png"), *options)["y"]
    np.testing.assert_allclose(got[0, :, 0, 0], pixel, rtol=1e-6)


@pytest.mark.parametrize(
    "saved",
    [
        NORMALIZING.encode("utf-8-sig"),
        NORMALIZING.encode("utf-16"),
        NORMALIZING.replace("\n", "\r\n").encode("utf-8-sig"),
        NORMALIZING.replace("  - ", "        -   ").replace("  tr", "    tr").encode(),
    ],
)
def test_a_file_saved_again_by_an_editor_reads_the_same(arrays, echo, saved):
    (echo / "inference.yml").write_bytes(saved)
    got = arrays(echo, toys.image("a.png"))["y"]
    np.testing.assert_allclose(got[0, :, 0, 0], [-0.2, -2, 2], rtol=1e-6)


@pytest.mark.parametrize(
    ("dims", "options", "shape"),
    [
        ([-1, 3, 4, 5], ["--bgr"], (1, 3, 4, 5)),
        ([-1, 3, -1, -1], ["--size", "2,7"], (1, 3, 2, 7)),
        ([-1, 1, -1, -1], ["--size", "3"], (1, 1, 3, 3)),
        ([-1, 4, 5, 3], ["--mean", "0.5"], (1, 4, 5, 3)),
    ],
)
def test_without_a_file_the_declared_dims_set_the_layout(arrays, tmp_path, dims, options, shape):
    model = toys.echo(tmp_path / "m", dims=dims)
    assert arrays(model, toys.image("a.png"), *options)["y"].shape == shape


@pytest.mark.parametrize(
    ("yml", "options", "message"),
    [
        (None, [], "Give --size, --mean"),
        (None, ["--size", "160x80"], "--size is height, then width"),
        (None, ["--mean", "127.5"], "give both --mean and --std"),
        (None, ["--std", "0"], "--std cannot be 0"),
        (None, ["--std", "1,2"], "--std takes one number or three"),
        (paddlex("Sharpen: {}"), [], "inference.yml: the preprocessing step Sharpen is not"),
        (paddlex("ResizeImage: {size: 8, jitter: 2}"), [], "ResizeImage jitter: '2' is not"),
        (paddlex("ResizeImage: {size: 8, interpolation: random}"), [], "'random' is not"),
        (paddlex("ResizeImage: {size: [8]}"), [], "size should be 2 sizes, got ['8']"),
        (paddlex("ResizeImage: {size: 1000000}"), [], "past the limit"),
        (paddlex("NormalizeImage: {scale: \"open('x', 'w')\"}"), [], "should be a number"),
        (paddlex("CropImage: {size: 99}"), [], "cannot crop"),
        ("Preprocess:\n- type: EvalAffine", [], "step EvalAffine is not supported"),
        ("PreProcess: !!python/object/apply:os.mkdir [x]", [], "should hold settings"),
        ("PreProcess: [", [], "not valid YAML"),
        pytest.param("[" * 500, [], "past the limit", id="deep"),
    ],
)
def test_what_is_not_understood_is_named(oarlock, tmp_path, yml, options, message):
    model = toys.echo(tmp_path / "m", yml, dims=[-1, 3, 80, 160])
    assert message in oarlock("run", model, toys.image("a.png"), *options, status=1).err
    assert not (tmp_path / "x").exists()
