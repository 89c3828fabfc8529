"""What `oarlock convert` offers for other runtimes: --before-nms, --verify-on and custom nodes."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import oarlock as package
from model import handmade
from oarlock.errors import UnsupportedError
from oarlock.model import peers
from pipeline.toys import SHAPES, save_model, scale

NMS = {
    "score_threshold": 0.25,
    "nms_threshold": 0.5,
    "nms_top_k": 7,
    "keep_top_k": 3,
    "background_label": -1,
}
FEED = {"corners": np.ones((1, 5, 4), np.float32), "logits": np.ones((1, 2, 5), np.float32)}


def detector(folder, heads=1):
    ops = [scale("corners", "b", 2.0), scale("logits", "s", 3.0)]
    ops += [("multiclass_nms", {"BBoxes": "b", "Scores": "s"}, "found", NMS)] * heads
    ops += [("elementwise_mul", {"X": "found", "Y": "zoom"}, "b", {"axis": -1})]  # a name reused
    inputs = {"corners": [-1, 5, 4], "logits": [-1, 2, 5], "zoom": [1]}
    return save_model(folder, inputs, ops, {"b": [-1, -1, -1]})


@pytest.mark.parametrize("name", ["m.onnx", "out/m.pdmodel"])
def test_before_nms_ends_at_boxes_and_scores(oarlock, tmp_path, name):
    said = oarlock("convert", detector(tmp_path / "d"), "-o", name, "--before-nms").out
    assert "output 1 is [?, 5, 4]: boxes, as [image, box, (x1, y1, x2, y2)]" in said
    assert "output 2 is [?, 2, 5]: scores, as [image, class, box]" in said
    assert "multiclass_nms: score_threshold=0.25, nms_threshold=0.5, nms_top_k=7" in said
    assert "nothing reads now: zoom" in said
    model = package.load(name)
    assert [info.name for info in model.outputs] == ["boxes", "scores"]
    boxes, scores = model.compile(engine="reference").run(FEED)
    assert (set(boxes.flat), set(scores.flat)) == ({2}, {3})


def test_before_nms_of_an_onnx_file(oarlock):
    text = """<ir_version: 8, opset_import: ["": 17]>
        g (float[1, 5, 4] corners, float[1, 2, 5] logits) => (int64[N, 3] y)
        <int64[1] most = {9}, float[1] overlap = {0.5}>
        { b = Neg(corners) s = Neg(logits) y = NonMaxSuppression(b, s, most, overlap) }"""
    onnx.save(onnx.parser.parse_model(text), "source.onnx")
    said = oarlock("convert", "source.onnx", "-o", "m.onnx", "--before-nms").out
    assert "max_output_boxes_per_class=9, iou_threshold=0.5" in said
    assert [node.op_type for node in onnx.load("m.onnx").graph.node] == ["Neg", "Neg"]


def test_before_nms_refuses_what_is_unclear(oarlock, tmp_path):
    def refusal(model, *flags):
        return oarlock("convert", model, "-o", "m.onnx", "--before-nms", *flags, status=1).err

    assert "has no multiclass_nms" in refusal(SHAPES)
    assert "has 2 NMS ops" in refusal(detector(tmp_path / "two", heads=2))
    assert "give one" in refusal(detector(tmp_path / "one"), "--outputs", "s")
    oarlock("convert", tmp_path / "one", "-o", "whole.onnx", "--no-verify")
    assert "already ranked" in refusal("whole.onnx")
    assert not Path("m.onnx").exists()


def test_verifies_on_opencv(oarlock):
    pytest.importorskip("cv2")
    flags = ["--input-shape", "1,3,64,64", "--verify-on", "OpenCV"]
    said = oarlock("convert", SHAPES, "-o", "out/m.onnx", *flags).out
    assert "\nverified on OpenCV: largest relative error" in said
    assert os.listdir("out") == ["m.onnx"]


@pytest.fixture
def false_opencv(tmp_path, monkeypatch):
    """Gives the runtime's process a cv2 whose `forward` has this body."""

    def install(body):
        folder = tmp_path / "false"
        folder.mkdir()
        (folder / "cv2.py").write_text(
            "import os, numpy\n"
            "class dnn:\n"
            "    def readNetFromONNX(path): return dnn\n"
            "    def setInput(x, name): dnn.x = x\n"
            f"    def forward(names): {body}\n"
        )
        known = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(folder), *filter(None, known)]))
        monkeypatch.setattr(peers.Peer, "is_installed", True)

    return install


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("return [dnn.x * 2.01]", "on OpenCV, the converted model disagrees"),
        ("return []", "OpenCV gave 0 of 1 outputs"),
        ("raise ValueError('no such layer')", "OpenCV: no such layer"),
        ("os._exit(9)", "OpenCV crashed, with the exit status 9"),
    ],
)
def test_a_failing_runtime_leaves_no_file(oarlock, tmp_path, false_opencv, body, complaint):
    false_opencv(body)
    model = save_model(tmp_path / "double", {"x": [9]}, [scale("x", "y", 2.0)], {"y": [9]})
    outcome = oarlock("convert", model, "-o", "out/m.onnx", "--verify-on", "opencv", status=1)
    assert complaint in " ".join(outcome.err.split())
    assert os.listdir("out") == []


def test_runtimes_that_cannot_verify_are_named(oarlock, monkeypatch):
    monkeypatch.setattr(peers.Peer, "is_installed", False)
    said = oarlock("convert", SHAPES, "-o", "m.onnx", "--verify-on", "openvino").out
    assert "not verified on OpenVINO: not run, because OpenVINO is not installed" in said
    assert "'tvm'" in oarlock("convert", SHAPES, "-o", "m.onnx", "--verify-on", "tvm", status=1).err
    outcome = oarlock("convert", SHAPES, "-o", "m.pdmodel", "--verify-on", "opencv", status=1)
    assert "OpenCV does not read .pdmodel" in outcome.err


@pytest.fixture
def mysterious(tmp_path):
    attributes = {"alpha": 0.5, "axes": [1, 2], "eager": True, "op_role": 0}
    ops = [("mystery", {"X": "x", "Y": "x"}, "m", attributes), scale("m", "y", 2.0)]
    return save_model(tmp_path / "mysterious", {"x": [-1]}, ops, {"y": [-1]})


@pytest.mark.parametrize(
    ("asked", "domain"),
    [("Mine", "Paddle"), ("com.example.Mine", "com.example"), ("example::Mine", "example")],
)
def test_a_custom_op_becomes_a_node_of_the_users_domain(oarlock, mysterious, asked, domain):
    flags = ["-m", mysterious, "-s", "m.onnx", "--custom_ops", {"mystery": asked}]
    assert "not verified: not run" in oarlock("paddle2onnx", *flags).out
    model = onnx.load("m.onnx")
    custom, doubling = model.graph.node
    assert (custom.domain, custom.op_type, list(custom.input)) == (domain, "Mine", ["x", "x"])
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in custom.attribute}
    assert attributes == {"alpha": 0.5, "axes": [1, 2], "eager": 1}
    assert doubling.input[0] == custom.output[0] == model.graph.value_info[0].name
    assert {entry.domain: entry.version for entry in model.opset_import} == {"": 9, domain: 1}
    with pytest.raises(UnsupportedError, match="mystery"):  # The rule was for that export.
        package.load(mysterious)


@pytest.mark.parametrize("asked", ["", "ai.onnx.Relu", "two words", 3])
def test_a_custom_node_needs_a_type(oarlock, mysterious, asked):
    flags = ["-m", mysterious, "-s", "m.onnx", "--custom_ops", {"mystery": asked}]
    assert "needs a node's type" in oarlock("paddle2onnx", *flags, status=1).err


def test_offsets_that_a_file_gains_are_announced(oarlock):
    softmax = handmade.op("sequence_softmax", {"X": "x"}, {"Out": "y"})
    program, _ = handmade.files({"x": ("float32", (-1, 1), 1)}, [softmax], "y")
    Path("ragged.pdmodel").write_bytes(program)
    said = oarlock("convert", "ragged.pdmodel", "-o", "m.onnx").err
    assert "extra input 'x.lod'" in said
    assert "extra output 'y.lod'" in said
    assert not oarlock("convert", SHAPES, "-o", "m.onnx").err
