"""Attention and `Linear` against float64 formulas, in every vector shape, between guard pages."""

import os

import ml_dtypes
import numpy as np
import pytest

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.attention import FullAttention
from oarlock.core.ops.kv_cache import CachedAttention
from oarlock.core.ops.linear import Linear
from oarlock.core.types import BFLOAT16, TensorType
from oarlock.engines import Options, create_engine
from oarlock.engines.native.base import memory
from oarlock.errors import OperandError
from properties.guards import HAS_GUARDS, guard_native_engine, guarded_copy

pytestmark = pytest.mark.filterwarnings("ignore:this processor has no fast bfloat16")
# A precision, the instructions to emulate, and their vector shape.
SETUPS = [
    *(("float32", "", shape) for shape in ("", "avx512", "avx2", "sse", "neon")),
    *(("bfloat16", *each) for each in (("", ""), ("avx512-bf16", "avx512"), ("arm-bf16", "neon"))),
    *(
        ("int8", *each)
        for each in (("", ""), ("amx", "avx512"), ("pmaddwd", "avx2"), ("arm-dot", "neon"))
    ),
]
ERRORS = {"float32": 2e-6, "bfloat16": 0.015, "int8": 0.02}
ROUNDS = range(*map(int, os.environ.get("PROPERTY_SEEDS", "0:1").split(":")))


@pytest.fixture(params=[(*each, n) for each in SETUPS for n in ROUNDS], ids=str)
def check(request, monkeypatch):
    precision, emulated, shape, seed = request.param
    monkeypatch.setenv("OARLOCK_TWINS", emulated)
    monkeypatch.setenv("OARLOCK_VECTORS", shape)
    random = np.random.default_rng([seed, request.param_index])
    at_end = bool(random.integers(3))
    if HAS_GUARDS:
        guard_native_engine(monkeypatch, at_end, separate=True)

    def check(op, samples, weights=()):
        """Each sample is inputs, and the result that is expected."""
        engines = (
            create_engine(name, graph_of(op, samples[0][0], weights), options)
            for name, options in (("native", Options(3, None, precision)), ("reference", Options()))
        )
        for engine in engines:
            for inputs, wanted in samples:
                (got,) = engine.run([guarded_copy(x, at_end) if HAS_GUARDS else x for x in inputs])
                assert np.linalg.norm(got - wanted) < ERRORS[precision] * np.linalg.norm(wanted)
            assert not [each for each in engine.plannings() if "cannot be traced" in each.reason]

    check.random = random
    return check


def graph_of(op, inputs, weights=()):
    g = Builder()
    g.graph.inputs = [Value(TensorType(x.dtype, (None, *x.shape[1:]))) for x in inputs]
    g.graph.outputs = [g.emit(op, *g.graph.inputs, *map(g.constant, weights))]
    return g.graph


def attended(queries, keys, values, is_seen=True):
    scores = np.einsum("qhd,khd->hqk", queries.astype(float), keys) / queries.shape[2] ** 0.5
    powers = np.exp(scores - scores.max(axis=2, keepdims=True)) * is_seen
    return np.einsum("hqk,khd->qhd", powers / powers.sum(axis=2, keepdims=True), values)


def test_full_attention(check):
    heads, size = check.random.integers(1, 4), check.random.choice([4, 7, 16, 22, 72])
    drawn = [check.random.standard_normal((3, n, heads, size), "f") for n in (97, 1, 211, 64)]
    check(FullAttention(), [(list(each), attended(*each)) for each in drawn])


def test_cached_attention(check):
    random, samples = check.random, []
    kv_heads, group = random.integers(1, 4), random.choice([1, 2, 3, 5, 8])
    size = random.choice([2, 16, 20, 64, 136])
    for entries, rows in (150, 7), (1, 1), (64, 64):
        owners, lasts = (
            random.integers(rows > 7 or 2, size=entries),
            random.integers(entries, size=rows),
        )
        earlier = (np.flatnonzero(owners[:n] == owners[n]) for n in range(entries))
        previous = np.array([each[-1] if len(each) else -1 for each in earlier])
        queries = random.standard_normal((rows, kv_heads * group, size), "f")
        cache = random.standard_normal((entries, 2, kv_heads, size), "f")
        is_seen = (owners == owners[lasts, None]) & (np.arange(entries) <= lasts[:, None])
        wanted = attended(queries, *cache.repeat(group, axis=2).swapaxes(0, 1), is_seen)
        samples.append(([queries, cache, previous, lasts], wanted))
    check(CachedAttention(), samples)


def test_linear_keeps_its_accuracy_beside_outliers(check):
    random = check.random
    depth, columns = random.choice([64, 70, 200, 576]), random.choice([5, 64, 131])
    weight = random.standard_normal((columns, depth)).astype(ml_dtypes.bfloat16)
    drawn = [random.standard_normal((rows, depth), "f") for rows in (13, 1, 70)]
    for x in drawn:
        x[:, 3] *= 40
    samples = [([x], x @ weight.astype(float).T) for x in drawn]
    check(Linear(), samples, [weight.view(BFLOAT16)])


@pytest.mark.parametrize("engine", ["native", "reference"])
@pytest.mark.parametrize(
    ("previous", "last"), [([-1, 1], 1), ([1, 0], 1), ([-1, -2], 1), ([-1, 0], 2), ([-1, 0], -1)]
)
def test_a_link_that_does_not_lead_back_is_an_error(engine, previous, last):
    inputs = [
        np.ones((1, 1, 4), "f"),
        np.ones((2, 2, 1, 4), "f"),
        np.array(previous),
        np.array([last]),
    ]
    with pytest.raises(OperandError, match="is out of range for"):
        create_engine(engine, graph_of(CachedAttention(), inputs), Options()).run(inputs)


@pytest.mark.parametrize(("precision", "width"), [("float32", 2), ("int8", 1)])
def test_packed_weights_are_no_wider_than_asked(monkeypatch, precision, width):
    taken, zeros = [], memory.WeightStore.zeros
    graph = graph_of(Linear(), [np.ones((1, 512), "f")], [np.zeros((384, 512), BFLOAT16)])
    create_engine("native", graph, Options(precision=precision))  # The self-tests pack too.
    monkeypatch.setattr(
        memory.WeightStore, "zeros", lambda *given: taken.append(zeros(*given)) or taken[-1]
    )
    create_engine("native", graph, Options(precision=precision))
    assert 1 <= sum(each.nbytes for each in taken) / (384 * 512 * width) < 1.2


@pytest.mark.parametrize(("precision", "emulated"), [("float32", ""), ("int8", "amx")])
def test_full_attention_never_holds_a_heads_scores(monkeypatch, precision, emulated):
    monkeypatch.setenv("OARLOCK_TWINS", emulated)
    inputs = [np.ones((4096, 2, 32), "f")] * 3
    engine = create_engine("native", graph_of(FullAttention(), inputs), Options(2, None, precision))
    np.testing.assert_allclose(engine.run(inputs)[0], 1, rtol=0.01)
    assert engine._idle_arenas[0]._size < 4096 * 4096 * 4 / 4
