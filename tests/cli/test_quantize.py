import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from model import handmade
from pipeline.toys import SHAPES
from quantizer.test_in_memory import without_legacy_form


@pytest.fixture
def images(tmp_path):
    """The example's image, turned by several angles."""
    folder, sample = tmp_path / "images", Image.open(SHAPES / "sample.png")
    folder.mkdir()
    for angle in range(0, 360, 10):
        sample.rotate(angle, fillcolor=sample.getpixel((0, 0))).save(folder / f"{angle}.png")
    return folder


def best_class(oarlock, model):
    return oarlock("run", model, SHAPES / "sample.png", "--json").records[0]["classes"][0]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_a_folder_of_images_gives_a_folder_that_runs_as_the_source_does(oarlock, images):
    outcome = oarlock("quantize", SHAPES, images, "-o", "small")
    assert outcome.err == ""
    assert "share of classes that differ: 0 on 9 samples set aside (0.01 allowed)" in outcome.out
    assert re.search(r"in float +int8 would be no faster: conv2d", outcome.out)
    written, source = contents("small"), contents(SHAPES)
    assert written.keys() == {"inference.pdmodel", "inference.pdiparams", "inference.yml"}
    assert written["inference.yml"] == source["inference.yml"]
    assert len(written["inference.pdiparams"]) < 0.4 * len(source["inference.pdiparams"])
    got, expected = best_class(oarlock, "small"), best_class(oarlock, SHAPES)
    assert got == expected | {"score": pytest.approx(expected["score"], abs=0.01)}


def test_the_report_claims_no_more_than_nine_samples_show(oarlock, images):
    out = oarlock("quantize", SHAPES, images, "-o", "small").out
    assert "36, with 36 distinct" in out
    assert "they show only a share under 0.28 on inputs like them" in out  # 1 - 0.05^(1/9)
    assert re.search(r"in probabilities: 0\.0\d+ \(0\.02 allowed\)", out)
    assert re.search(
        r"perturbed +change in probabilities: 0\.0\d+ on 32 copies \(0\.05 allowed", out
    )


def test_onnx_from_either_kind_of_source(oarlock, images):
    oarlock("convert", SHAPES, "-o", "float/model.onnx")
    shutil.copy(SHAPES / "inference.yml", "float")
    for source in (SHAPES, "float/model.onnx"):
        oarlock("quantize", source, images, "-o", "small/model.ONNX", "--all-layers")
        shutil.copy(SHAPES / "inference.yml", "small")
        assert (
            Path("small/model.ONNX").stat().st_size < 0.4 * Path("float/model.onnx").stat().st_size
        )
        assert best_class(oarlock, "small/model.ONNX")["id"] == best_class(oarlock, SHAPES)["id"]
    refusal = oarlock("quantize", "float/model.onnx", images, "-o", "folder", status=1)
    assert "give -o FILE.onnx" in refusal.err


def test_the_json_and_the_page_tell_the_same(oarlock, images):
    shutil.copytree(SHAPES, "a&b")
    flags = "--json", "--html", "pages/report.html", "--task", " Classes"
    report = json.loads(oarlock("quantize", "a&b", images, "-o", "small", *flags).out)
    page = Path("pages/report.html").read_text("utf-8")
    assert (report["task"], report["calibration_samples"], report["test_samples"]) == (
        "classes",
        27,
        9,
    )
    assert report["int8_bytes"] < report["float_bytes"] and report["int8_ms"] > 0
    assert "<h1>a&amp;b in int8</h1>" in page
    weighed = [layer for layer in report["layers"] if layer["harm"] is not None]
    assert page.count("<rect") == len(weighed) > 1
    assert all(f"{layer['name']}: {layer['harm']:.3g}" in page for layer in weighed)


def test_one_sample_is_enough_for_all_layers_with_a_warning(oarlock):
    outcome = oarlock("quantize", SHAPES, SHAPES / "sample.png", "-o", "small", "--all-layers")
    assert "warning: 1 sample is too few" in outcome.err
    assert "5 of 5 layers" in outcome.out and "not checked" in outcome.out


def test_an_unreadable_image_is_left_out_with_a_warning(oarlock, images):
    (images / "broken.png").write_text("no image")
    outcome = oarlock("quantize", SHAPES, images, "-o", "small")
    assert re.search(r"warning: 1 of 37 samples were left out, such as \S*broken.png", outcome.err)


def test_a_failure_leaves_an_earlier_output_untouched(oarlock, images):
    oarlock("quantize", SHAPES, images, "-o", "small")
    before = contents("small")
    Path("broken.png").write_text("no image")
    Path("empty").mkdir()
    np.save("nan.npy", np.full((1, 3, 64, 64), np.nan, "float32"))
    for number in range(4):
        np.save(f"x{number}.npy", np.random.default_rng(number).random((1, 3, 64, 64), "float32"))
    for arguments, message in [
        ((SHAPES, "broken.png"), "no sample is usable. The first fault is broken.png"),
        ((SHAPES, "empty"), "found no images or arrays in empty"),
        ((SHAPES, "x*.npy", "nan.npy"), "nan.npy: input x holds NaN"),
        ((SHAPES, "x0.npy"), "skip the test with --all-layers."),
        ((SHAPES, images, "--max-error", "-1"), "--max-error must be a number"),
        ((SHAPES, images, "--html", "empty"), "--html needs a file of its own"),
        ((SHAPES, images, "--task", "text"), "does not suit the task 'text'"),
    ]:
        assert message in oarlock("quantize", *arguments, "-o", "small", status=1).err
    assert "already quantized" in oarlock("quantize", "small", images, "-o", "b", status=1).err
    assert contents("small") == before and not Path("b").exists()


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("model", "inference.pdiparams is an input"),
        ("small.nb", "end the name with a slash"),
        ("taken", "taken is a file"),
    ],
)
def test_outputs_that_are_refused(oarlock, images, output, message):
    shutil.copytree(SHAPES, "model")
    Path("taken").write_text("")
    assert message in oarlock("quantize", "model", images, "-o", output, status=1).err


def test_a_model_that_paddle_2_cannot_hold_is_refused_at_once_and_goes_to_onnx(oarlock):
    for suffix, data in zip(("pdmodel", "pdiparams"), without_legacy_form()):
        Path(f"m.{suffix}").write_bytes(data)
    Path("broken.npy").write_text("never read")
    err = oarlock("quantize", "m.pdmodel", "broken.npy", "-o", "small", status=1).err
    assert "pad_constant_like" in err and "-o FILE.onnx" in err
    np.save("x.npy", handmade.whole_numbers(1, 9, 32))
    outcome = oarlock("quantize", "m.pdmodel", "x.npy", "-o", "small.onnx", "--all-layers")
    assert "1 of 1 layers" in outcome.out


def test_a_ragged_model_as_onnx_takes_its_offsets(oarlock):
    ops = [
        handmade.op("mul", {"X": "x", "Y": "w"}, {"Out": "a"}),
        handmade.op("sequence_pool", {"X": "a"}, {"Out": "y"}, pooltype="SUM"),
    ]
    weight, x = handmade.whole_numbers(0, 32, 8), handmade.whole_numbers(1, 9, 32)
    program, weights = handmade.files(
        {"x": ("float32", (-1, 32), 1)}, ops, "y", {"w": weight}, inner="a"
    )
    Path("m.pdmodel").write_bytes(program)
    Path("m.pdiparams").write_bytes(weights)
    np.savez("x.npz", x=x, **{"x.lod": np.int64([0, 2, 9])})
    oarlock("quantize", "m.pdmodel", "x.npz", "-o", "small.onnx", "--all-layers")
    oarlock("run", "small.onnx", "x.npz", "-o", "y.npz")
    expected = np.add.reduceat(x @ weight, [0, 2])
    np.testing.assert_allclose(np.load("y.npz")["y"], expected, atol=0.03 * np.abs(expected).max())
