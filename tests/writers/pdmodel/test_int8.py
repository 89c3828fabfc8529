"""Int8 files as Paddle Lite reads them.

Its converter deletes each pair and each weight's dequantize_linear. A convolution that then has
both scales runs in int8; any other layer gets its weight by the first scale alone.
"""

import numpy as np
import pytest

import oarlock
from frontends.onnx.models import noise
from model.handmade import files, op
from oarlock.formats.read import read_model
from quantizer.test_quantize import (
    LAYERS,
    conv,
    error,
    integer_layers,
    paddle,
    samples,
    uneven_layer,
)

pytestmark = pytest.mark.filterwarnings("ignore:.* too few")
WEIGHT_SLOTS = {"Filter": "Input", "Y": "X"}


def as_lite_reads(path):
    """The number of convolutions that run in int8, after a check of all that Lite relies on."""
    program = read_model(path)
    ops, weights = program.block.operations, program.weights
    producers = {name: operation for operation in ops for name in operation.writes()}

    def reverse_of(operation, slot):
        source = producers.get(next(iter(operation.inputs.get(slot, ())), None))
        return source if source and source.type == "dequantize_linear" else None

    def readers(operation):
        return [other for other in ops if set(other.reads()) & set(operation.writes())]

    count = 0
    for operation in ops:
        if operation.type == "quantize_linear":
            (reverse,) = readers(operation)
            assert reverse.inputs["Scale"] == operation.inputs["Scale"]
        for weight_slot, x_slot in WEIGHT_SLOTS.items():
            if (source := reverse_of(operation, weight_slot)) is None:
                continue
            integers, scales = (weights[source.inputs[slot][0]] for slot in ("X", "Scale"))
            assert integers.dtype == np.int8
            if weight_slot == "Filter" and reverse_of(operation, x_slot):
                count += 1
                terms = integers.reshape(len(integers), -1, 2).astype(int)
                assert integers.shape[1] % 32 == 0 and np.abs(terms.sum(2)).max() <= 128
                assert [other.type for other in readers(readers(operation)[0])] == ["assign"]
            else:
                assert len(set(scales)) == 1
                assert [other.type for other in readers(operation)] == ["elementwise_mul"]
    return count


@pytest.mark.parametrize("name", [name for name in LAYERS if name != "3-D"])
def test_a_layer_that_lite_has_no_sound_kernel_for_applies_its_scales_after(name, tmp_path):
    model, inputs = uneven_layer(name)
    model.quantize(inputs[:20], all_layers=True).save(tmp_path / "m.pdmodel")
    assert as_lite_reads(tmp_path) == 0
    loaded = oarlock.load(tmp_path)
    assert integer_layers(loaded) == 1
    assert error(loaded, model, inputs[20:]) < 0.015


def test_a_pointwise_convolution_runs_in_int8_and_its_bias_undoes_the_zero_point(tmp_path):
    model = paddle((-1, 32, 3, 3), [conv()], w=noise(8, 32, 1, 1))
    inputs = samples(24, 2, 32, 3, 3, change=lambda x: np.maximum(np.tanh(x), 0))
    model.quantize(inputs[:20], all_layers=True).save(tmp_path / "m.pdmodel")
    assert as_lite_reads(tmp_path) == 1
    loaded = oarlock.load(tmp_path)
    for engine in ("reference", "native"):
        assert error(loaded.compile(engine), model, inputs[20:]) < 0.015
    exported = loaded.to_onnx().graph  # The shift is a zero point again.
    (quantize,) = (node for node in exported.node if node.op_type == "QuantizeLinear")
    (zero,) = (x for x in exported.initializer if x.name == quantize.input[2])
    assert np.frombuffer(zero.raw_data, np.int8) < -32


def test_a_file_with_two_scales_and_two_shifts_converts_to_that_form(tmp_path):
    """Oarlock has written this form, which aborts Lite's converter."""

    def linear(op_type, x, y, scale, zero, axis):
        return op(op_type, {"X": x, "Scale": scale, "ZeroPoint": zero}, {"Y": y}, quant_axis=axis)

    ops = [
        op("scale", {"X": "x"}, {"Out": "a"}, bias=-100.0),
        linear("quantize_linear", "a", "b", "s1", "z1", -1),
        linear("dequantize_linear", "b", "c", "s2", "z2", -1),
        op("scale", {"X": "c"}, {"Out": "d"}, bias=100.0),
        linear("dequantize_linear", "w", "e", "s3", "z3", 1),
        op("matmul_v2", {"X": "d", "Y": "e"}, {"Out": "y"}),
    ]
    weights = {name: np.float32([127]) for name in ("s1", "s2")}
    weights |= {name: np.float32([0]) for name in ("z1", "z2")}
    weights |= {"s3": np.float32([127, 254]), "z3": np.float32([0, 0])}
    weights["w"] = np.int8([[1, 2], [3, -4]])
    source = files({"x": ("float32", (-1, 2))}, ops, "y", weights, inner="a b c d e")
    oarlock.load(*source).save(tmp_path / "m.pdmodel")
    assert as_lite_reads(tmp_path) == 0
    (got,) = oarlock.load(tmp_path).run({"x": np.float32([[10.2, 300]])})
    np.testing.assert_allclose(got, [[10 + 227 * 3, 2 * (20 - 227 * 4)]], rtol=1e-6)
