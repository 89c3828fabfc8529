"""A Paddle model that is quantized in memory has no file format until it is saved."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import oarlock
from frontends.onnx import models
from model import handmade
from model.handmade import op
from oarlock.analysis.compare.layers import CompareSettings, compare
from oarlock.analysis.describe import describe
from oarlock.errors import UnsupportedError
from oarlock.model.model import program_of
from pipeline.toys import SHAPES
from quantizer.drawn_shapes import fed, rotations
from quantizer.test_quantize import error, integer_layers, noise, paddle, product, samples

pytestmark = pytest.mark.filterwarnings("ignore:.* too few")
WEIGHT = noise(32, 8)


def without_legacy_form():
    """Paddle 2.6 has no pad_constant_like."""
    ops = [product("x", "w", "y"), op("pad_constant_like", {"X": "x", "Y": "y"}, {"Out": "z"})]
    return handmade.files({"x": ("float32", (-1, 32))}, ops, "y z", {"w": WEIGHT})


def test_an_op_that_paddle_2_lacks_stops_only_saving_as_pdmodel(tmp_path):
    small = oarlock.load(*without_legacy_form()).quantize(samples(32, 16, 32))
    small.save(tmp_path / "small.onnx")
    x = noise(64, 32)
    assert integer_layers(small) == integer_layers(oarlock.load(tmp_path / "small.onnx")) == 1
    for y, z in (
        small.run({"x": x}),
        pickle.loads(pickle.dumps(small)).run({"x": x}),
        models.runtime_results(onnx.load(tmp_path / "small.onnx"), {"x": x}),
    ):
        assert 0 < np.linalg.norm(y - x @ WEIGHT) < 0.03 * np.linalg.norm(x @ WEIGHT)
        np.testing.assert_array_equal(z, np.pad(y, [(0, 0), (0, 24)]))
    with pytest.raises(UnsupportedError, match=r"cannot be written as \.pdmodel"):
        small.save(tmp_path / "out" / "small.pdmodel")


def normalized_convolution(gamma, transposed=False):
    """Conv, bias, batch norm and ReLU, then a second conv."""
    window = {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1], "groups": 1}
    first = "conv2d_transpose" if transposed else "conv2d"
    norm = {"X": "c", "Scale": "gamma", "Bias": "beta", "Mean": "mean", "Variance": "variance"}
    ops = [
        op(first, {"Input": "x", "Filter": "w1"}, {"Output": "a"}, **window),
        op("elementwise_add", {"X": "a", "Y": "b"}, {"Out": "c"}, axis=1),
        op("batch_norm", norm, {"Y": "d"}, epsilon=1e-5),
        op("relu", {"X": "d"}, {"Out": "e"}),
        op("conv2d", {"Input": "e", "Filter": "w2"}, {"Output": "y"}, **window),
    ]
    weights = {name: noise(8, seed=seed) for seed, name in enumerate(["b", "mean"])}
    weights |= {"gamma": np.float32(gamma), "variance": np.full(8, 8, "float32")}
    weights["beta"] = np.float32([1, 2, 1, 2, 0, 1, 2, 1])
    return paddle((-1, 8, 4, 4), ops, w1=noise(8, 8, 1, 1), w2=noise(8, 8, 1, 1, seed=1), **weights)


GAMMA = [1, -1, 0, 1e-9, 0, -0.5, 1e-30, 2]


@pytest.mark.parametrize("transposed", [False, True])
def test_every_format_computes_the_same_after_a_norm_with_negative_and_dead_channels(
    transposed, tmp_path
):
    model, inputs = normalized_convolution(GAMMA, transposed), samples(24, 2, 8, 4, 4)
    small = model.quantize(inputs[:20], all_layers=True)
    assert 0 < error(small, model.compile("reference"), inputs[20:]) < 0.015
    for name in ("a.pdmodel", "b.onnx"):
        small.save(tmp_path / name)
        assert error(oarlock.load(tmp_path / name), small, inputs[20:]) < 0.001
    assert error(small.compile("onnxruntime"), small, inputs[20:]) < 0.001


def test_onnx_has_the_norm_in_the_convolution_and_a_bias_that_fits_int32():
    small = normalized_convolution(GAMMA).quantize(samples(20, 2, 8, 4, 4), all_layers=True)
    graph = small.to_onnx().graph
    stored = {x.name: numpy_helper.to_array(x).astype(float) for x in graph.initializer}
    producers = {node.output[0]: node for node in graph.node}
    (relu,) = (node for node in graph.node if node.op_type == "Relu")
    conv = producers[relu.input[0]]
    assert conv.op_type == "Conv"
    x, weight, bias = conv.input
    wholes = stored[bias] / stored[producers[x].input[1]] / stored[producers[weight].input[1]]
    assert np.abs(wholes).max() < 2**31
    np.testing.assert_allclose(wholes, np.rint(wholes), atol=0.01, rtol=1e-6)


def test_layers_that_share_a_weight_keep_their_own_ranges(tmp_path):
    ops = [product("x", "w", "a"), op("scale", {"X": "a"}, {"Out": "c"}, scale=50.0)]
    model = paddle((-1, 32), [*ops, product("c", "w", "y")], w=noise(32, 32))
    inputs = samples(24, 16, 32)
    model.quantize(inputs[:20], all_layers=True).save(tmp_path / "m.pdmodel")
    assert integer_layers(oarlock.load(tmp_path)) == 2
    assert error(oarlock.load(tmp_path), model, inputs[20:]) < 0.03


def test_a_layer_with_no_int8_form_in_paddle_is_saved_in_float_with_a_warning(tmp_path):
    ops = [product("x", "w", "a", trans_x=True), product("a", "v", "y")]
    model = paddle((32, -1), ops, w=noise(32, 32), v=noise(32, 8, seed=1))
    inputs = samples(24, 32, 16)
    small = model.quantize(inputs[:20], all_layers=True)
    assert integer_layers(small) == 2
    with pytest.warns(UserWarning, match=r"1 of the 2 int8 layers, such as matmul_v2 \(a\)"):
        small.save(tmp_path / "m.pdmodel")
    assert integer_layers(oarlock.load(tmp_path)) == 1
    assert error(oarlock.load(tmp_path), model, inputs[20:]) < 0.03


def test_a_pdmodel_that_would_hold_no_int8_layer_is_refused(tmp_path):
    model = paddle((32, -1), [product("x", "w", "y", trans_x=True)], w=WEIGHT)
    with pytest.raises(UnsupportedError, match="no int8 form of any"):
        model.quantize(samples(4, 32, 16), all_layers=True).save(tmp_path / "m.pdmodel")


def test_it_keeps_its_outputs_and_side_files_and_outlives_its_source(tmp_path):
    shutil.copytree(SHAPES, tmp_path / "m")
    inputs = fed(rotations())
    small = oarlock.load(tmp_path / "m", outputs=["pool2d_57"]).quantize(inputs, all_layers=True)
    (tmp_path / "m" / "inference.pdiparams").write_bytes(b"")
    shutil.rmtree(tmp_path / "m")
    copy = pickle.loads(pickle.dumps(small))
    assert error(copy, small, inputs[:2]) == 0
    copy.save(tmp_path / "out" / "inference.pdmodel")
    saved = oarlock.load(tmp_path / "out")
    assert [x.name for x in saved.outputs] == [x.name for x in copy.outputs] == ["pool2d_57"]
    assert integer_layers(saved) == integer_layers(copy) == 4
    assert program_of(saved).side_files == {
        "inference.yml": (SHAPES / "inference.yml").read_bytes()
    }


def test_it_can_be_inspected_and_compared():
    inputs = samples(20, 2, 8, 4, 4)
    small = normalized_convolution(GAMMA).quantize(inputs, all_layers=True)
    found = describe(program_of(small), {"x": (2, 8, 4, 4)})
    assert found.problem is None and found.outputs[0].dims == (2, 8, 4, 4)
    comparison = compare(small, inputs[:1], CompareSettings("native", tolerance=0.01))
    assert comparison.first_wrong is None and comparison.layers[-1].name == "y"


def test_a_pickle_of_version_3_opens():
    """It holds `without_legacy_form` in int8. Never write it again with later code."""
    small = pickle.loads((Path(__file__).parents[1] / "model" / "version_3.pickle").read_bytes())
    x = noise(64, 32)
    assert integer_layers(small) == 1
    assert (
        0 < np.linalg.norm(small.run({"x": x})[0] - x @ WEIGHT) < 0.03 * np.linalg.norm(x @ WEIGHT)
    )
