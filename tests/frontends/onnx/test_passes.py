"""What converters take apart is found again, and quantized layers reach the integer kernels."""

import numpy as np
import pytest

import oarlock
from frontends.onnx.models import assert_agrees, assert_gives, noise, parse, runtime_results
from oarlock.engines.native.base.host import current_target
from oarlock.engines.native.optimize import optimized
from oarlock.model.model import graph_of

NUMBERS = {"half": 0.5, "one": 1, "two": 2, "three": 3, "six": 6, "zero": 0, "tiny": 1e-5}
NUMBERS |= {"root": 2**0.5, "inverse_root": 0.5**0.5, "sixth": 1 / 6}
GATE = "a = Div(x, root) b = Erf(a) c = Add(b, one)"
RAMP = "a = Add(x, three) c = Clip(a, zero, six)"
NORM = """m = ReduceMean<axes=[{}]>(x) c = Sub(x, m) s = {} v = ReduceMean<axes=[-1]>(s)
    e = Add(v, tiny) d = Sqrt(e) y = Div(c, d)"""


def ops_of(model):
    return [node.op.name for node in graph_of(oarlock.load(model.SerializeToString())).walk()]


@pytest.mark.parametrize(
    ("nodes", "found"),
    [
        (f"{GATE} d = Mul(x, c) y = Mul(d, half)", "gelu"),
        (f"{GATE} d = Mul(half, x) y = Mul(c, d)", "gelu"),
        (f"{GATE} d = Div(c, two) y = Mul(x, d)", "gelu"),
        (
            "a = Mul(x, inverse_root) b = Erf(a) c = Add(one, b) d = Mul(x, c) y = Mul(d, half)",
            "gelu",
        ),
        (f"{RAMP} d = Mul(x, c) y = Div(d, six)", "hard_swish"),
        (f"{RAMP} d = Mul(c, sixth) y = Mul(d, x)", "hard_swish"),
        ("c = HardSigmoid<alpha=0.1666667, beta=0.5>(x) y = Mul(x, c)", "hard_swish"),
        ("a = Max(x, zero) y = Min(a, six)", "clip"),
        (NORM.format(-1, "Pow(c, two)"), "layer_norm"),
        (NORM.format(1, "Mul(c, c)"), "layer_norm"),
        # Near misses.
        (f"{GATE} d = Mul(x, c) y = Mul(d, sixth)", None),
        (f"{GATE} d = Mul(a, c) y = Mul(d, half)", None),
        ("a = Div(x, two) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)", None),
        (f"{RAMP} d = Mul(a, c) y = Div(d, six)", None),
        ("c = HardSigmoid(x) y = Mul(x, c)", None),
        (NORM.format(0, "Pow(c, two)"), None),
        (NORM.format(-1, "Abs(c)"), None),
    ],
)
def test_idioms(nodes, found):
    weights = {name: np.float32(number) for name, number in NUMBERS.items()}
    model = parse(f"(float[n,k] x) => (float[n,k] y) {{ {nodes} }}", 13, **weights)
    assert_agrees(model, {"x": 3 * noise(5, 9)})
    if found:
        assert ops_of(model) == [found]
    else:
        assert not {"gelu", "hard_swish", "layer_norm"}.intersection(ops_of(model))


def quantized_layers(dtype, zero_point, weight_zero_point):
    """Every scale is a power of two, so float32 holds each sum exactly, whoever works it out."""
    random = np.random.default_rng(0)

    def weight(*shape):
        return (random.integers(-9, 10, shape) + weight_zero_point).astype(dtype)

    return parse(
        """(float[n,8,h,w] x) => (float[n,k] y) {
            q = QuantizeLinear(x, step, zero)
            d = DequantizeLinear(q, step, zero)
            w = DequantizeLinear<axis=0>(filters, steps, zeros)
            b = DequantizeLinear(bias, step)
            c = Conv<pads=[1,1,1,1]>(d, w, b)
            r = Relu(c)
            p = MaxPool<kernel_shape=[6,5]>(r)
            f = Flatten(p)
            q2 = QuantizeLinear(f, coarse, zero)
            d2 = DequantizeLinear(q2, coarse, zero)
            m = DequantizeLinear<axis=0>(matrix, steps, zeros)
            y = Gemm<transB=1>(d2, m)
        }""",
        step=np.float32(1 / 32),
        coarse=np.float32(1 / 2),
        steps=np.array([1 / 4, 1 / 8] * 8, "float32"),
        zero=np.array(zero_point, dtype),
        zeros=np.full(16, weight_zero_point, dtype),
        filters=weight(16, 8, 3, 3),
        matrix=weight(16, 16),
        bias=random.integers(-99, 99, 16).astype("int32"),
    )


@pytest.mark.parametrize("twins", ["", "vnni", "amx"])
@pytest.mark.parametrize(
    "points", [("int8", 0, 0), ("int8", -37, 5), ("uint8", 101, 128), ("uint8", 0, 20)]
)
def test_zero_points_reach_the_integer_kernels(points, twins, monkeypatch):
    monkeypatch.setenv("OARLOCK_TWINS", twins)
    model, inputs = quantized_layers(*points), {"x": 2 * noise(3, 8, 6, 5)}
    engines = ("reference", "native")
    assert_gives(model, inputs, runtime_results(model, inputs), 0, engines)
    graph = optimized(graph_of(oarlock.load(model.SerializeToString())), current_target())
    names = [node.op.name.split("+")[0] for node in graph.walk()]
    assert {"integer_conv", "integer_mat_mul"} <= set(names)
    assert not {"conv", "mat_mul"}.intersection(names)


def test_a_converted_model_keeps_its_zero_points():
    model, inputs = quantized_layers("uint8", 101, 128), {"x": 2 * noise(3, 8, 6, 5)}
    converted = oarlock.load(model.SerializeToString()).to_onnx()
    assert [node.op_type for node in converted.graph.node].count("QuantizeLinear") == 2
    assert np.array_equal(runtime_results(converted, inputs), runtime_results(model, inputs))
