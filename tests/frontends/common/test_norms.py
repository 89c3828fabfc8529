"""Norm statistics are computed in float32 or wider, whichever format the model came in."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import oarlock
from frontends.onnx.models import assert_gives, load, noise, parse, runtime_results
from frontends.paddle.flow.programs import Writer
from oarlock.formats.program import Block, Operation, Port, Program, Variable

ENGINES = ["reference", "native"]
# The largest float16 is 65,504, so every square overflows. By hand, the mean is 0 and the mean
# square is (2 * 300² + 2 * 2100²) / 4 = 1500².
LARGE = np.float16([300, -300, 2100, -2100])
NORMALIZED = np.float16([0.2, -0.2, 1.4, -1.4])


def onnx_rms(dtype, attributes=""):
    body = f"y = RMSNormalization{attributes}(x, scale)"
    return f"({dtype}[n, 4] x) => ({dtype}[n, 4] y) {{ {body} }}"


def test_onnx_rms_norm_of_large_float16():
    model = parse(onnx_rms("float16"), 23, scale=np.float16([1, 2, 1, 0.5]))
    by_hand = np.float16([[0.2, -0.4, 1.4, -0.7]])
    assert_gives(model, {"x": LARGE[None]}, [by_hand], tolerance=0)
    inputs = {"x": np.float16(noise(5, 4) * 3000)}
    assert_gives(model, inputs, ReferenceEvaluator(model).run(None, inputs), tolerance=1e-3)
    assert_gives(model, inputs, runtime_results(model, inputs), tolerance=1e-3)


@pytest.mark.parametrize(
    "call",
    [
        "RMSNormalization<axis = 1, stash_type = 11>(x, scale)",
        "GroupNormalization<num_groups = 1, stash_type = 11>(x, ones, zeros)",
    ],
)
def test_a_stash_type_of_double_holds_squares_beyond_float32(call):
    weights = {"scale": np.float32([1]), "ones": np.ones(4, "f"), "zeros": np.zeros(4, "f")}
    model = parse(f"(float[1, 4, 1] x) => (float[1, 4, 1] y) {{ y = {call} }}", 23, **weights)
    x = LARGE.astype("float32").reshape(1, 4, 1) * 2.0**80
    assert_gives(model, {"x": x}, [np.float32([[[0.2], [-0.2], [1.4], [-1.4]]])], tolerance=1e-6)


def test_a_stash_type_must_be_a_float():
    graph = onnx_rms("float", f"<stash_type = {onnx.TensorProto.INT32}>")
    with pytest.raises(oarlock.OarlockError, match="stash_type=6"):
        load(graph, 23, scale=np.ones(4, "f"))


@pytest.mark.parametrize("engine", ENGINES)
def test_paddle_rms_norm_of_large_float16(engine):
    x, y = (Variable(name, "tensor", LARGE.dtype, (4,)) for name in "xy")
    op = Operation("rms_norm", {"0": ("x",)}, {"0": ("y",)}, {"normalized_shape": [4]})
    block = Block(variables={"x": x, "y": y}, operations=[op])
    program = Program("json", "pir", (3, 3, 1), block, [Port("x", x)], [Port("y", y)], {})
    (got,) = oarlock.Model(program).compile(engine).run({"x": LARGE})
    np.testing.assert_array_equal(got, NORMALIZED, strict=True)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("op_type", "shape", "attrs"),
    [
        ("layer_norm", (1, 4), {}),
        ("instance_norm", (1, 1, 2, 2), {}),
        ("group_norm", (1, 2, 2, 1), {"groups": 1}),
        ("batch_norm", (4, 1), {"trainable_statistics": True}),
        # Each window of 7 holds all four channels, and alpha times their sum is the mean.
        ("lrn", (1, 4, 1, 1), {"n": 7, "alpha": 0.25, "beta": 0.5, "k": 0.0}),
    ],
)
def test_other_paddle_norms_of_large_float16(engine, op_type, shape, attrs):
    w = Writer((2, 6, 2))
    inputs = {"X": w.input("x", shape, "float16")}
    if op_type == "batch_norm":
        inputs |= {"Mean": w.weight([0]), "Variance": w.weight([1])}
    (got,) = w.runner(engine, w.op(op_type, inputs, **attrs))(x=LARGE.reshape(shape))
    assert got.dtype == np.float16
    np.testing.assert_allclose(got.ravel(), NORMALIZED, rtol=2**-10)  # one float16 step
