"""`oarlock convert -o FILE.pdmodel` and `Model.save`."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from model import handmade
from oarlock import load
from oarlock.errors import UnsupportedError
from oarlock.formats.schema import message_class
from oarlock.writers.pdmodel.forms import FORMS
from pipeline.toys import SHAPES

IMAGE = {"x": np.random.default_rng(0).uniform(-1, 1, (2, 3, 40, 48)).astype(np.float32)}


def ops_of(path):
    return message_class("Program").FromString(Path(path).read_bytes()).blocks[0].ops


def test_the_folder_holds_the_model_and_its_yaml(oarlock):
    told = oarlock("convert", SHAPES, "-o", "out/inference.pdmodel").out
    assert "\nverified: " in told
    names = sorted(path.name for path in Path("out").iterdir())
    assert names == ["inference.pdiparams", "inference.pdmodel", "inference.yml"]
    assert "red triangle" in oarlock("run", "out", SHAPES / "sample.png").out


def test_attributes_have_the_widths_that_paddle_2_defines(tmp_path):
    load(SHAPES).save(tmp_path / "m.pdmodel")
    conv = next(op for op in ops_of(tmp_path / "m.pdmodel") if op.type == "conv2d")
    widths = {attr.name: attr.type for attr in conv.attrs}
    # From Paddle's framework.proto: 0 is INT, 2 STRING and 3 INTS.
    expected = {"groups": 0, "data_format": 2, "strides": 3, "paddings": 3, "dilations": 3}
    assert expected.items() <= widths.items()


def test_shapes_outputs_and_names_apply(oarlock):
    inner = next(op for op in load(SHAPES)._program.block.operations if op.type == "conv2d")
    flags = "--input-shape", "x=1,3,32,32", "--outputs", inner.writes()[0], "--output-names", "maps"
    oarlock("convert", SHAPES, "-o", "m.pdmodel", *flags)
    model = load("m.pdmodel")
    assert model.inputs[0].dims == (1, 3, 32, 32)
    assert [port.name for port in model.outputs] == ["maps"]
    assert [op.type for op in ops_of("m.pdmodel")] == ["feed", "conv2d", "fetch"]
    assert len(model.run(IMAGE)[0]) == 2  # No size is built in.


def test_the_weights_of_the_source_are_not_replaced(oarlock):
    shutil.copytree(SHAPES, "own")
    before = Path("own/inference.pdiparams").read_bytes()
    inner = next(op for op in load(SHAPES)._program.block.operations if op.type == "conv2d")
    flags = "--outputs", inner.writes()[0]
    error = oarlock("convert", "own", "-o", "own/inference.pdmodel", *flags, status=1).err
    assert "inference.pdiparams is an input" in error
    assert Path("own/inference.pdiparams").read_bytes() == before
    assert not Path("own/inference.pdmodel").exists()


def test_a_wrong_translation_leaves_the_earlier_files(oarlock, monkeypatch):
    oarlock("convert", SHAPES, "-o", "out/m.pdmodel")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    monkeypatch.setitem(FORMS, "softmax", lambda op, d: d.op("sigmoid", X=op.operand("x")))
    assert "disagrees" in oarlock("convert", SHAPES, "-o", "out/m.pdmodel", status=1).err
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


@pytest.mark.parametrize("flags", [["--fp16"], ["--opset", "17"], ["--strict-opset"]])
def test_options_for_onnx_are_refused(oarlock, flags):
    assert flags[0] in oarlock("convert", SHAPES, "-o", "m.pdmodel", *flags, status=1).err


def test_the_suffix_picks_the_format(tmp_path):
    load(SHAPES).save(tmp_path / "m.onnx")
    with pytest.raises(UnsupportedError, match="ONNX model"):
        load(tmp_path / "m.onnx").save(tmp_path / "m.pdmodel")


def test_paddlesegs_file_names_the_new_ones(oarlock):
    shutil.copytree(SHAPES, "seg")
    Path("seg/inference.yml").unlink()
    text = (
        "\ufeff# Ours\r\nDeploy: {model: a.json, params: , transforms: []}\r\nOld:\r\n  model: 1e3"
    )
    Path("seg/deploy.yaml").write_bytes(text.encode())
    oarlock("convert", "seg", "-o", "out/it's.pdmodel")
    assert Path("out/deploy.yaml").read_bytes() == (
        b"# Ours\nDeploy: {model: 'it''s.pdmodel', params: 'it''s.pdiparams', transforms: []}\n"
        b"Old:\n  model: 1e3\n"
    )


def test_a_concat_never_starts_with_a_weight(tmp_path):
    """Paddle 2.6 crashes on that while it optimizes."""
    ops = [handmade.op("concat", {"X": "w x"}, {"Out": "y"}, axis=0)]
    weights = {"w": np.ones((2, 3), np.float32)}
    load(*handmade.files({"x": ("float32", (-1, 3))}, ops, "y", weights)).save(
        tmp_path / "m.pdmodel"
    )
    assert [op.type for op in ops_of(tmp_path / "m.pdmodel")] == [
        "feed",
        "assign",
        "concat",
        "fetch",
    ]
