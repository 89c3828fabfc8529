"""Files that ONNX Runtime's quantizers and optimizer write, beside its own results."""

import numpy as np
import onnx
import pytest

import oarlock
from frontends.onnx.models import assert_agrees, load, noise, parse, runtime_results
from oarlock.analysis.timing import profile
from oarlock.engines.onnxruntime import import_runtime
from releases import is_older

needs_tools = pytest.mark.skipif(is_older("onnxruntime", (1, 24)), reason="the tools are too old")

NETWORK = """(float[n,3,h,w] x) => (float[n,10] y) <int64[3] rows = {0, 24, -1}> {
    a = Conv<pads=[1,1,1,1]>(x, stem, bias)  b = Relu(a)
    c = Conv<pads=[1,1,1,1], group=24, strides=[2,2]>(b, depthwise)  d = Sigmoid(c)  e = Mul(c, d)
    f = Conv<pads=[1,1,1,1]>(e, dense)  g = Add(e, f)  i = GlobalAveragePool(g)  j = Flatten(i)
    k = MatMul(j, wide)  l = LeakyRelu(k)  y = Gemm<transB=1>(l, head, shift) }"""
SHAPES = {"stem": (24, 3, 3, 3), "bias": (24,), "depthwise": (24, 1, 3, 3), "dense": (24, 24, 3, 3)}
SHAPES |= {"wide": (24, 40), "head": (10, 40), "shift": (10,)}


class Samples:
    def __init__(self):
        self.left = iter({"x": noise(1, 3, 16, 16, seed=seed)} for seed in range(4))

    def get_next(self):
        return next(self.left, None)


def dynamic(**options):
    return lambda tools, *paths: tools.quantize_dynamic(*paths, reduce_range=True, **options)


def unsigned(tools, *paths):
    tools.quantize_dynamic(*paths, weight_type=tools.QuantType.QUInt8)


def static(tools, *paths):
    form, kind = tools.QuantFormat.QOperator, tools.QuantType.QUInt8
    tools.quantize_static(*paths, Samples(), form, activation_type=kind, reduce_range=True)


def with_own_quantize_ops(tools, *paths):
    options = {"UseQDQContribOps": True}
    tools.quantize_static(*paths, Samples(), reduce_range=True, extra_options=options)


def optimized(tools, source, target):
    options = (runtime := import_runtime()).SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = target
    runtime.InferenceSession(source, options)


@needs_tools
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("write", "made"),
    [
        (dynamic(), "ConvInteger"),
        (dynamic(per_channel=True), "MatMulInteger"),
        (unsigned, "ConvInteger"),
        (static, "QGemm"),
        (with_own_quantize_ops, "QuantizeLinear"),
        (optimized, "FusedConv"),
    ],
)
def test_a_written_file_agrees_and_runs_on_kernels(tmp_path, write, made):
    tools = pytest.importorskip("onnxruntime.quantization")
    source, target = str(tmp_path / "float.onnx"), str(tmp_path / "written.onnx")
    weights = {name: noise(*shape, seed=len(name)) / 5 for name, shape in SHAPES.items()}
    onnx.save(parse(NETWORK, **weights), source)
    write(tools, source, target)
    written, predictor = onnx.load(target), oarlock.load(target).compile()
    assert made in {node.op_type for node in written.graph.node}
    for shape in (1, 3, 16, 16), (2, 3, 21, 34), (1, 3, 9, 50):
        feed = {"x": noise(*shape)}
        (got,), (expected,) = predictor.run(feed), runtime_results(written, feed)
        assert np.linalg.norm(got - expected) < 0.01 * np.linalg.norm(expected)
    assert [step for step in profile(predictor, feed) if "numpy" in step.kernel.lower()] == []


def test_layer_norm_is_read_before_its_opset():
    graph = "(float[2,5] x) => (float[2,5] y) { y = LayerNormalization(x, scale, bias) }"
    assert_agrees(parse(graph, 11, scale=noise(5), bias=noise(5, seed=1)), {"x": noise(2, 5)})


def test_a_filled_weight_is_packed():
    graph = """(float[1,128,5,5] x) => (float[1,128,3,3] y) <int64[4] s = {128,128,3,3}>
        { w = ConstantOfShape<value=float[1] {0.5}>(s)  y = Conv(x, w) }"""
    predictor, feed = load(graph).compile(), {"x": np.ones((1, 128, 5, 5), "float32")}
    np.testing.assert_allclose(predictor.run(feed)[0], 128 * 9 / 2, rtol=1e-5)
    assert [step for step in profile(predictor, feed) if "numpy" in step.kernel.lower()] == []


def test_a_model_with_no_standard_op_is_not_called_damaged():
    model = parse("(float[2] x) => (float[2] y) { y = ai.onnx.ml.Binarizer(x) }")
    model.opset_import[0].CopyFrom(onnx.helper.make_opsetid("ai.onnx.ml", 1))
    with pytest.raises(oarlock.OarlockError, match=r"ai\.onnx\.ml\.Binarizer"):
        oarlock.load(model.SerializeToString())


@pytest.mark.parametrize("op", ["Sin", "Cos"])
def test_sines_of_any_size_are_right(op):
    sizes = np.float32(10) ** np.linspace(-30, 37.5, 4001, dtype="float32")
    x = np.concatenate([sizes * noise(4001), noise(999) * 4, np.float32([0, np.inf, np.nan])])
    predictor = load(f"(float[n] x) => (float[n] y) {{ y = {op}(x) }}").compile()
    with np.errstate(invalid="ignore"):
        expected = getattr(np, op.lower())(x.astype("float64"))
    np.testing.assert_allclose(predictor.run({"x": x})[0], expected, rtol=4e-7, atol=1e-12)
    assert [step.kernel for step in profile(predictor, {"x": x})] == ["elementwise"]
