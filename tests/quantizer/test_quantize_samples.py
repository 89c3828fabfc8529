"""What the quantizer makes of samples that are narrow, blank or repeated."""

import io
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import oarlock
from frontends.onnx import models
from model import handmade
from oarlock.errors import InputError
from oarlock.model.model import quantized
from oarlock.model.quantizing import numbered
from oarlock.quantizer.driver import QuantizeSettings
from pipeline.toys import SHAPES
from quantizer.drawn_shapes import LABELS, drawn, fed, fresh, rotations
from quantizer.test_quantize import (
    error,
    integer_layers,
    noise,
    one_product,
    paddle,
    product,
    samples,
)

pytestmark = pytest.mark.filterwarnings("ignore:.* too few")
RELEASED = Path(__file__).parent / "released"


@pytest.fixture(scope="module")
def shapes():
    return oarlock.load(SHAPES)


def by_min_max(model, inputs, test_inputs, folder):
    """The first output, after ONNX Runtime's quantizer has taken each tensor's extremes."""
    tools = pytest.importorskip("onnxruntime.quantization")
    remaining = iter(inputs)

    class Reader(tools.CalibrationDataReader):
        def get_next(self):
            return next(remaining, None)

    onnx.save(model.to_onnx(), folder / "float.onnx")
    tools.quantize_static(folder / "float.onnx", folder / "int8.onnx", Reader(), per_channel=True)
    return models.runtime_results(onnx.load(folder / "int8.onnx"), test_inputs)[0]


NARROW = {
    "rotations of one image": rotations,
    "red squares": lambda: drawn(["red square"], 40),
    "green crosses": lambda: drawn(["green cross"], 40),
    "blue circles": lambda: drawn(["blue circle"], 40),
    "gray": lambda: [image.convert("L").convert("RGB") for image in drawn(LABELS, 40)],
    "two images": lambda: drawn(["red circle"], 2) * 20,
}


@pytest.mark.parametrize("name", NARROW)
def test_narrow_samples_leave_room_for_other_images(shapes, name, tmp_path):
    inputs, (images, classes) = fed(NARROW[name]()), fresh()
    small = shapes.quantize(inputs)
    (got,), (expected,) = small.run(images), shapes.run(images)
    assert integer_layers(small) == 4
    assert np.mean(got.argmax(1) != expected.argmax(1)) < 0.01
    assert np.mean(got.argmax(1) == classes) > 0.98
    plain = by_min_max(shapes, inputs, images, tmp_path)
    assert np.abs(got - expected).mean() < np.abs(plain - expected).mean()


def test_all_layers_leave_room_too(shapes):
    images, classes = fresh()
    (got,) = shapes.quantize(fed(rotations()), all_layers=True).run(images)
    assert np.mean(got.argmax(1) == classes) > 0.98


def test_features_that_the_samples_never_show_keep_their_range(tmp_path):
    """No images, so nothing is perturbed. Half of the features are nearly silent in the samples."""
    ops = [handmade.op("relu", {"X": "x"}, {"Out": "a"}), product("a", "w", "y")]
    model = paddle((-1, 64), ops, w=noise(64, 32))
    loudness = np.repeat(np.float32([1, 0.01]), 32)
    inputs, others = samples(40, 16, 64, change=lambda x: x * loudness), {"x": noise(256, 64)}
    expected = np.maximum(others["x"], 0) @ noise(64, 32)
    ours, plain = (
        np.linalg.norm(y - expected) / np.linalg.norm(expected)
        for y in (
            model.quantize(inputs).run(others)[0],
            by_min_max(model, inputs, others, tmp_path),
        )
    )
    assert ours < min(plain, 0.02)


def noisy(image, seed):
    levels = np.asarray(image) + np.random.default_rng(seed).normal(0, 2, np.shape(image))
    return Image.fromarray(levels.clip(0, 255).astype("uint8"))


def compressed(image, quality):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return Image.open(file)


def blank(level):
    return Image.new("RGB", (96, 96), (level, level, 255 - level))


ONE = "the 40 samples hold only one that is not blank or a duplicate"
IMAGE = rotations()[0]


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([IMAGE] * 40, ONE),
        ([noisy(IMAGE, seed) for seed in range(40)], ONE),
        ([compressed(IMAGE, 60 + n) for n in range(40)], ONE),
        ([IMAGE.point(lambda level, n=n: level - n // 2) for n in range(40)], ONE),
        ([IMAGE] + [blank(6 * n) for n in range(39)], ONE),
        ([blank(6 * n) for n in range(40)], "every sample is blank"),
        ([noisy(blank(128), seed) for seed in range(40)], "every sample is blank"),
    ],
    ids=["copies", "noisy", "JPEG", "darker", "one among blanks", "blank", "noisy blank"],
)
def test_images_that_show_nothing_new_are_refused(shapes, images, message):
    with pytest.raises(InputError, match=message):
        shapes.quantize(fed(images))


def test_arrays_that_show_nothing_new_are_refused():
    nearly = samples(40, 4, 32, change=lambda x: noise(4, 32) + x / 1000)
    for inputs in (nearly, samples(40, 4, 32, change=np.zeros_like)):
        with pytest.raises(InputError, match=ONE):
            one_product(noise(32, 32)).quantize(inputs)


def distinct(model, inputs):
    return quantized(model, numbered(inputs), QuantizeSettings(all_layers=True))[1].distinct_samples


def test_small_differences_that_matter_are_not_taken_for_duplicates(shapes):
    specks = [blank(250) for _ in range(8)]
    for number, image in enumerate(specks):
        image.paste((0, 0, 0), (9 * number, 30, 9 * number + 3, 33))
    assert distinct(shapes, fed(specks)) == 8
    model = one_product(noise(512, 8))
    assert distinct(model, [{"x": row[None]} for row in np.eye(512, dtype="float32")[:40]]) == 40
    far = np.float32([1e6] + [0] * 511)
    assert distinct(model, samples(40, 1, 512, change=lambda x: x + far)) == 40


def test_duplicates_are_not_counted_and_never_on_both_sides(shapes):
    inputs = fed(drawn(LABELS, 8) * 5 + [blank(0)])
    _, report = quantized(shapes, numbered(inputs), QuantizeSettings())
    assert (report.given_samples, report.distinct_samples) == (41, 8)
    # Two of the eight are set aside, and their other eight copies dropped.
    assert (report.test_samples, report.calibration_samples) == (2, 31)
    assert "33 of the 41 samples are blank or duplicates. 8 samples are too" in report.warnings[0]


def test_the_callers_arrays_are_not_perturbed(shapes):
    inputs = fed(rotations())
    shapes.quantize(inputs)
    np.testing.assert_array_equal([x["x"] for x in inputs], [x["x"] for x in fed(rotations())])


def test_probabilities_are_guarded_where_no_class_changes():
    """Class 0 always wins. The others hang on small differences between large inputs."""
    weight = noise(64, 8) / 16
    weight[:, 0] = 0
    graph = """(float[n, 64] x) => (float[n, 8] y) {
        scores = MatMul(x, w)
        bounded = Tanh(scores)
        led = Add(bounded, lead)
        y = Softmax(led)
    }"""
    weight -= weight.mean(axis=0)  # so that what all inputs share cancels, but only in float
    model = models.load(graph, w=weight, lead=np.float32([1.1] + [0] * 7))
    inputs = samples(40, 4, 64, change=lambda x: x + 100 * x[:, :1])
    with pytest.raises(InputError, match=r"keeps the change in probabilities within 0\.02"):
        model.quantize(inputs)


def test_a_layer_that_fails_only_on_perturbed_samples_is_noticed():
    """Its input is the difference of two channels, a thousandfold. The samples are nearly gray."""
    graph = """(float[n, 3, 8, 8] x) => (float[n, 8] y) {
        tint = Conv(x, difference)
        flat = Flatten(tint)
        y = MatMul(flat, w)
    }"""
    difference = np.float32([1000, -1000, 0]).reshape(1, 3, 1, 1)
    model = models.load(graph, difference=difference, w=noise(64, 8))
    inputs = samples(40, 1, 3, 8, 8, change=lambda x: x[:, 2:] + x / 1000)
    with pytest.raises(InputError, match=r"relative error on perturbed samples within 0\.15"):
        model.quantize(inputs)


@pytest.mark.parametrize("source", ["paddle", "onnx"])
def test_an_input_far_from_zero_is_shifted(source):
    weight = noise(32, 8)
    model = one_product(weight - weight.mean(axis=0))
    given = oarlock.load(model.to_onnx().SerializeToString()) if source == "onnx" else model
    inputs = samples(8, 64, 32, change=lambda x: x + 50)
    assert error(given.quantize(inputs[:6], all_layers=True), model, inputs[6:]) < 0.03


@pytest.mark.parametrize("name", ["shapes-int8", "shapes-int8.onnx"])
def test_models_that_a_release_quantized_still_run(shapes, name):
    small, (images, classes) = oarlock.load(RELEASED / name), fresh()
    (got,), (expected,) = small.run(images), shapes.run(images)
    assert integer_layers(small) == 5
    assert np.mean(got.argmax(1) == classes) > 0.98
    assert np.abs(got - expected).sum(axis=1).mean() < 0.02
