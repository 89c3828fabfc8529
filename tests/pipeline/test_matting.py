"""Matting models. Expected values are derived by hand from the steps' definitions."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oarlock import Pipeline
from pipeline import toys

pytestmark = pytest.mark.usefixtures("oarlock")  # for its empty folder


def described(steps, more=""):
    return f"Deploy: {{transforms: [{{type: LoadImages}}, {steps}, {{type: Normalize}}], {more}}}"


def red_matter(yml, yml_name="deploy.yaml"):
    """The alpha is the red level."""
    ops = [
        ("slice", {"Input": "img"}, "red", {"axes": [1], "starts": [0], "ends": [1]}),
        toys.scale("red", "alpha", 0.5, 0.5),
    ]
    outputs = {"alpha": [-1, 1, -1, -1]}
    return toys.save_model(Path("m"), {"img": toys.IMAGE}, ops, outputs, yml, yml_name)


@pytest.mark.parametrize(
    ("steps", "size"),
    [
        ("{type: LimitShort, max_short: 20}", (20, 35)),
        ("{type: LimitShort, max_short: 50}", (40, 70)),
        ("{type: LimitShort, min_short: 60}", (60, 105)),
        ("{type: LimitLong, max_long: 35}", (20, 35)),
        ("{type: ResizeByShort, short_size: 80}, {type: ResizeToIntMult}", (64, 128)),
        ("{type: ResizeToIntMult, mult_int: 64}", (64, 64)),
        ("{type: ResizeByLong, long_size: 14}", (8, 14)),
        ("{type: Resize, target_size: [30, 20], random_interp: false}", (20, 30)),
        ("{type: Padding, target_size: [50, 60]}", (60, 70)),
    ],
)
def test_each_step_is_undone(steps, size):
    model = red_matter(described(steps))
    ramp = np.add.outer(np.arange(40) * 2, np.arange(70) * 2).astype(np.uint8)
    image = np.dstack([ramp, 255 - ramp, ramp * 0])
    raw = Pipeline(model, raw=True, engine="reference")(image)["outputs"]["alpha"]
    assert np.shape(raw) == (1, 1, *size)
    record = Pipeline(model, engine="reference")(image)
    assert (record["mask"].mode, record["mask"].size) == ("L", (70, 40))
    # Linear resizing keeps a ramp, away from the edges and but for rounding.
    np.testing.assert_allclose(np.int64(record["mask"])[3:-3, 3:-3], ramp[3:-3, 3:-3], atol=1)
    assert record["foreground"] == pytest.approx(108 / 255, abs=1 / 255)


def test_the_matte_is_saved_and_the_drawing_is_a_cutout(oarlock):
    model = red_matter(described("{type: LimitShort, max_short: 512}"))
    image = toys.image("a.png", (4, 1), toys.BLUE, [((102, 9, 9), (0, 0, 1, 1))])
    assert "10.00% is foreground" in oarlock("run", model, image, "--draw", "drawn").out
    with Image.open("oarlock-masks/a.png") as matte, Image.open("drawn/a.png") as cutout:
        assert np.asarray(matte).tolist() == [[102, 0, 0, 0]]
        assert np.asarray(cutout)[0, :2].tolist() == [[102, 9, 9, 102], [0, 0, 255, 0]]


def test_a_model_of_one_size_gets_a_padded_image():
    model = red_matter(
        described("{type: LimitShort, max_short: 20}", "input_shape: [1, 3, 20, 20]")
    )
    image = Image.new("RGB", (80, 40), toys.RED)
    raw = Pipeline(model, raw=True, engine="reference")(image)["outputs"]["alpha"]
    assert np.array(raw)[0, 0].tolist() == [[1] * 20] * 10 + [[0.5] * 20] * 10
    assert Pipeline(model, engine="reference")(image)["foreground"] == 1


@pytest.mark.parametrize(
    ("yml", "name", "options", "foreground"),
    [
        (
            described("{type: LimitShort}", "input_shape: [null, 3, null, null]"),
            "deploy.yaml",
            {},
            1,
        ),
        (described("{type: LimitShort}"), "inference.yml", {}, 1),
        (described("{type: LoadImages, to_rgb: false}"), "deploy.yaml", {}, 0),
        (described("{type: ResizeToIntMult}"), "deploy.yaml", {"size": 3}, 1),
        ("Deploy: {transforms: [type: Normalize]}", "deploy.yaml", {"task": "matting"}, 1),
        (None, "", {"task": "matting", "mean": 0.5, "std": 0.5}, 1),
    ],
)
def test_other_ways_to_describe_it(yml, name, options, foreground):
    pipeline = Pipeline(red_matter(yml, name), engine="reference", **options)
    assert pipeline(toys.image("a.png"))["foreground"] == foreground


def test_a_model_that_needs_a_trimap_is_refused(oarlock):
    inputs = {"img": toys.IMAGE, "trimap": [-1, 1, -1, -1]}
    yml = described("{type: LimitLong, max_long: 3840}")
    model = toys.save_model(Path("m"), inputs, [], inputs, yml, "deploy.yaml")
    assert "takes img, trimap" in oarlock("run", model, toys.image("a.png"), status=1).err


@pytest.mark.parametrize(("ratio", "size"), [(2, (6, 12)), (0.75, (10, 8))])
def test_a_portrait_segmenter_pads_to_its_aspect_ratio(ratio, size):
    steps = f"{{type: PaddingByAspectRatio, aspect_ratio: {ratio}, im_padding_value: [0, 0, 9]}}"
    model = toys.echo(Path("m"), f"Deploy: {{transforms: [{steps}]}}", yml_name="deploy.yaml")
    image = toys.image("a.png", (8, 6))
    assert (
        np.shape(Pipeline(model, raw=True, engine="reference")(image)["outputs"]["y"])[2:] == size
    )
    assert [area["id"] for area in Pipeline(model, engine="reference")(image)["areas"]] == [0]
