"""ONNX Runtime's own ops and dynamic quantization, node by node, with it as the oracle."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import oarlock
from frontends.onnx.models import assert_gives, noise, runtime_results
from oarlock.frontends.onnx.contrib import CONTRIB_OPS, MICROSOFT
from oarlock.frontends.onnx.registry import onnx_rules
from releases import is_older

pytestmark = pytest.mark.skipif(is_older("onnxruntime", (1, 24)), reason="the oracle is too old")

F, I32, I64 = np.float32, np.int32, np.int64
ENGINES = ("reference", "native", "onnxruntime")


def bytes_of(*shape, dtype="uint8", seed=0):
    """Signed weights have 7 bits, since the oracle's sums can saturate without VNNI."""
    low, high = (0, 256) if dtype == "uint8" else (-64, 64)
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def case(op, *inputs, outputs=1, fed=1, tolerance=2e-5, **attributes):
    """The first `fed` inputs are given in the run, and the first of all has free sizes."""
    return pytest.param(op, inputs, outputs, fed, tolerance, attributes, id=op)


def model_of(op, inputs, outputs, fed, attributes):
    names = ["" if x is None else f"x{n}" for n, x in enumerate(inputs)]
    results = [f"y{n}" for n in range(outputs)] if isinstance(outputs, int) else outputs
    domain = "com.microsoft" * (MICROSOFT + op in CONTRIB_OPS)
    given = [(name, np.asarray(x)) for name, x in zip(names, inputs) if name]
    ports = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape if n else [None] * x.ndim
        )
        for n, (name, x) in enumerate(given[:fed])
    ]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, domain=domain, **attributes)],
        "one",
        ports,
        [onnx.ValueInfoProto(name=name) for name in results if name],
        [numpy_helper.from_array(x, name) for name, x in given[fed:]],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8), dict(given[:fed])


def quantized(*shape, dtype="uint8", seed=0):
    return bytes_of(*shape, dtype=dtype, seed=seed), F(0.03 + seed / 99), np.array(20, dtype)


def scales(*shape):
    return np.abs(noise(*shape, seed=7)) / 200 + F(0.002)


X, IMAGE, GAIN, SHIFT = noise(2, 5, 32), noise(2, 4, 7, 9), noise(32, seed=1), noise(32, seed=2)
OUT = F(0.05), np.uint8(100)
MASK, PAST = I32([[1] * 5, [1, 1, 1, 0, 0]]), noise(2, 2, 4, 3, 8, seed=4)
QKV = noise(32, 96, seed=5) / 6, noise(96, seed=6)
KEYS, VALUES = noise(2, 7, 32, seed=8), noise(2, 7, 32, seed=9)
TURNS = np.cos(noise(20, 8)), np.sin(noise(20, 8))
WORDS, TABLES = I32([[3, 0, 8, 8, 1], [2, 2, 7, 4, 5]]), [noise(n, 32, seed=n) for n in (9, 6, 2)]
BYTE_TABLES = [bytes_of(*shape, seed=shape[0]) for shape in ((9, 32), (6, 32), (2, 32), [32], [32])]
WIDE, GROUPS = noise(2, 5, 64), {"num_heads": 4, "kv_num_heads": 2}
CACHE = noise(2, 2, 6, 16, seed=3), noise(2, 2, 6, 16, seed=4)

CASES = [
    case("Gelu", X),
    case("BiasGelu", X, SHIFT),
    case("FastGelu", X, SHIFT),
    case("QuickGelu", X),
    case("FusedMatMul", X, KEYS, fed=2, alpha=0.5, transB=1),
    case("FusedMatMul", noise(4, 2, 5), noise(4, 2, 3), transBatchA=1, transBatchB=1, transA=1),
    case("FusedGemm", X[0], *QKV, activation="LeakyRelu", activation_alpha=0.3, beta=0.5),
    case("FusedConv", IMAGE, noise(3, 4, 3, 3), GAIN[:3], activation="Relu", pads=[1] * 4),
    case("FusedConv", IMAGE, noise(4, 4, 1, 1), GAIN[:4], IMAGE * 2, activation="Clip",
         activation_params=[-1.0, 2.0]),
    case("SkipLayerNormalization", X, X[::-1], GAIN, SHIFT, GAIN / 2, outputs=["y", "", "", "s"]),
    case("SkipSimplifiedLayerNormalization", X, X[::-1], GAIN, SHIFT, epsilon=0.01),
    case("SimplifiedLayerNormalization", X, GAIN),
    case("EmbedLayerNormalization", WORDS, WORDS % 2, *TABLES, GAIN, SHIFT, MASK, outputs=3, fed=2),
    case("EmbedLayerNormalization", WORDS, None, *TABLES[:2], None, GAIN, SHIFT, None, WORDS % 6,
         outputs=2),
    case("QEmbedLayerNormalization", WORDS, WORDS % 2, *BYTE_TABLES, MASK, *scales(5),
         *bytes_of(5), outputs=2, fed=2),
    case("RotaryEmbedding", WIDE, I64(WORDS), *TURNS),
    case("RotaryEmbedding", noise(2, 3, 5, 16), I64([4]), *TURNS, interleaved=1),
    case("RotaryEmbedding", WIDE, I64(WORDS), *TURNS, num_heads=2, rotary_embedding_dim=16),
    case("Attention", X, *QKV, MASK, num_heads=4),
    case("Attention", X, *QKV, I32([5, 2]), None, noise(1, 4, 5, 5), num_heads=4, scale=0.2),
    case("Attention", X, *QKV, None, PAST, outputs=2, num_heads=4, unidirectional=1),
    case("Attention", X, *QKV, I32(noise(2, 5, 5) > -1), num_heads=2,
         qkv_hidden_sizes=[40, 40, 16]),
    case("QAttention", bytes_of(2, 5, 32), bytes_of(32, 96, dtype="int8"), QKV[1], F(0.01),
         scales(96), MASK, np.uint8(120), np.zeros(96, "int8"), num_heads=4),
    case("MultiHeadAttention", X, KEYS, VALUES, QKV[1], I32([7, 3]), fed=3, num_heads=4),
    case("MultiHeadAttention", X, *PAST, QKV[1], num_heads=4),
    case("MultiHeadAttention", X, X[::-1], X * 2, None, None, noise(2, 1, 5, 8), *PAST, outputs=3,
         fed=3, num_heads=4, unidirectional=1),
    case("GroupQueryAttention", WIDE, X, X[::-1], None, None, I32([4, 4]), I32(5), outputs=3, fed=5,
         local_window_size=3, softcap=2.0, **GROUPS),
    case("GroupQueryAttention", WIDE[:, :1], X[:, :1], X[:, 1:2], *CACHE, I32([6, 3]), I32(7),
         *TURNS, outputs=3, fed=7, do_rotary=1, **GROUPS),
    case("GroupQueryAttention", noise(1, 2, 128), None, None, *(x[:1] for x in CACHE), I32([3]),
         I32(4), *TURNS, outputs=3, fed=5, do_rotary=1, rotary_interleaved=1, **GROUPS),
    case("QuantizeLinear", X, *OUT),
    case("DequantizeLinear", *quantized(3, 5)),
    # The oracle rounds in its own order, so an integer may be off by one.
    *(case(op, *quantized(3, 20), *quantized(20, seed=1), *OUT, tolerance=1)
      for op in ("QLinearAdd", "QLinearMul")),
    case("QLinearAdd", *quantized(9, dtype="int8"), *quantized(9, dtype="int8", seed=1), F(0.1),
         np.int8(-5), tolerance=1),
    case("QLinearSigmoid", *quantized(3, 20), F(1 / 256), np.uint8(0), tolerance=1),
    case("QLinearLeakyRelu", *quantized(3, 20), *OUT, alpha=0.4, tolerance=1),
    *(case("QLinearSoftmax", *quantized(2, 3, 4), F(1 / 256), np.uint8(0), axis=1, opset=opset,
           tolerance=1) for opset in (11, 13)),
    case("QLinearGlobalAveragePool", *quantized(2, 3, 4, 5), *OUT, tolerance=1),
    case("QLinearAveragePool", *quantized(2, 3, 6, 7), *OUT, kernel_shape=[3, 3], pads=[1] * 4,
         strides=[2, 1], tolerance=1),
    case("QLinearConcat", *OUT, *quantized(2, 3), *quantized(2, 4, seed=1), axis=-1, fed=3,
         tolerance=1),
    case("QLinearWhere", X > 0, *quantized(2, 5, 32), *quantized(32, seed=1), *OUT, tolerance=1),
    case("QGemm", *quantized(3, 40), bytes_of(9, 40, dtype="int8"), scales(9), np.zeros(9, "int8"),
         I32(noise(9) * 900), *OUT, transB=1, alpha=0.5, tolerance=1),
    case("QGemm", *quantized(40, 3), *quantized(40, 9, seed=1), transA=1),
    *(case("DynamicQuantizeLinear", x, outputs=3, tolerance=0)
      for x in (X, IMAGE, np.abs(X), -np.abs(GAIN), X * 0, noise(2, 3, 2, 3, 5))),
    *(case("MatMulInteger", *operands, fed=fed, tolerance=0) for fed in (1, 4) for operands in (
        (bytes_of(2, 5, 70), bytes_of(70, 19, dtype="int8"), np.uint8(9), np.int8(0)),
        (bytes_of(2, 5, 70), bytes_of(70, 19), np.uint8(200), bytes_of(19)),
    )),
    *(case("ConvInteger", bytes_of(2, 6, 7, 9), bytes_of(6, 6 // group, 3, 3), np.uint8(77),
           np.uint8(zero), tolerance=0, group=group, **geometry)
      for group, zero in ((1, 128), (2, 31), (6, 250))
      for geometry in ({"pads": [1, 0, 2, 1]}, {"auto_pad": "SAME_LOWER", "strides": [2, 2]})),
    case("DynamicQuantizeMatMul", X, bytes_of(32, 96, dtype="int8"), scales(96), None, QKV[1]),
    case("DynamicQuantizeMatMul", X, bytes_of(32, 96), scales(96), bytes_of(96)),
    case("MatMulIntegerToFloat", bytes_of(5, 32), bytes_of(32, 96), F(0.1), scales(96),
         np.uint8(3), bytes_of(96), QKV[1]),
    *(case("MatMulNBits", noise(*rows, 70), bytes_of(53, blocks, size * bits // 8),
           scales(53 * blocks), zeros, None, noise(53), K=70, N=53, bits=bits, block_size=size)
      for rows, bits, size, blocks, zeros in (
          ((2, 11), 4, 32, 3, None),
          ((1,), 4, 16, 5, bytes_of(53 * 3)),
          ((), 4, 128, 1, noise(53) + 8),
          ((3,), 8, 32, 3, bytes_of(53, 3)),
          ((9,), 2, 64, 2, None),
      )),
    *(case("GatherBlockQuantized", bytes_of(9, 96 * bits // 8), I64([[3, -1, 0], [8, 3, 5]]),
           scales(27).reshape(9, 3), zeros, fed=0, bits=bits, block_size=32)
      for bits, zeros in ((4, None), (4, bytes_of(9, 2, seed=1)), (8, bytes_of(9, 3, seed=1)))),
    # The oracle also rounds the hidden state to 8 bits in each step.
    *(case("DynamicQuantizeLSTM", noise(6, 2, 20), bytes_of(2, 20, 32, dtype="int8"),
           bytes_of(2, 8, 32, dtype="int8", seed=1), noise(2, 64), None, None, None, None,
           *(scales(*shape), np.zeros(shape, "int8")) * 2, outputs=3, hidden_size=8,
           direction="bidirectional", tolerance=5e-3) for shape in ((2,), (2, 32))),
]  # fmt: skip


@pytest.mark.parametrize(("op", "inputs", "outputs", "fed", "tolerance", "attributes"), CASES)
def test_a_node_agrees(op, inputs, outputs, fed, tolerance, attributes):
    model, feed = model_of(op, inputs, outputs, fed, attributes)
    expected = runtime_results(model, feed)
    if tolerance < 1:
        assert_gives(model, feed, expected, tolerance, ENGINES)
        return
    for engine in ENGINES:
        (got,) = oarlock.load(model.SerializeToString()).compile(engine).run(feed)
        assert (got.dtype, got.shape) == (expected[0].dtype, expected[0].shape)
        assert np.abs(got.astype(int) - expected[0]).max() <= 1


def test_each_has_a_rule_and_a_case():
    assert set(CONTRIB_OPS) <= set(onnx_rules())
    assert {name.removeprefix(MICROSOFT) for name in CONTRIB_OPS} <= {x.id for x in CASES}


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "words"),
    [
        ("Attention", (X, *QKV), {"num_heads": 4, "do_rotary": 1}, "do_rotary"),
        ("Attention", (X, *QKV, I32([5, 5, 0, 1])), {"num_heads": 4}, "starts and ends"),
        ("QLinearGlobalAveragePool", (*quantized(1, 2, 3), *OUT), {"channels_last": 1}, "_last"),
        ("FusedConv", (IMAGE, noise(3, 4, 3, 3)), {"activation": "Mystery"}, "Mystery"),
        ("MatMulNBits", (X, bytes_of(2, 1, 16), scales(2), None, I32([0] * 32)),
         {"K": 32, "N": 2, "block_size": 32}, "g_idx"),
        ("MatMulNBits", (X, bytes_of(2, 1, 16), scales(2)), {"K": 32, "N": 2**40, "block_size": 32},
         "no packed weight"),
        ("MatMulInteger", (bytes_of(3, 4), bytes_of(4, 1), None, bytes_of(5)), {}, "does not suit"),
    ],
)  # fmt: skip
def test_what_is_lacking_is_named(op, inputs, attributes, words):
    model, feed = model_of(op, inputs, 1, 1, attributes)
    with pytest.raises(oarlock.OarlockError, match=words):
        oarlock.load(model.SerializeToString()).run(feed)
