"""Random graphs give the same results on the native engine, the reference engine and ONNX.

Set PROPERTY_SEEDS to a range such as 100:2000 for a longer search.
"""

import os
import random

import numpy as np
import pytest

from oarlock.core.liveness import prune
from oarlock.core.ops.shape import Reshape
from oarlock.engines import Options, create_engine
from oarlock.engines.native.base.target import VECTOR_SHAPES
from oarlock.errors import OperandError
from properties import layers
from properties.budgets import SMALL_BUDGETS, use_budgets
from properties.draft import CHANNELS, SIZES, Draft
from properties.guards import HAS_GUARDS, guard_native_engine, guarded_copy

SEEDS = range(*map(int, os.environ.get("PROPERTY_SEEDS", "0:30").split(":")))
TOLERANCE = 1e-4  # of the largest magnitude, or of 1


def image_network(d):
    axes = d.pick(1, 2, 2, 2, 2, 2, 2, 3)
    shape = (
        d.pick(1, 1, 2, 3),
        d.pick(*CHANNELS),
        *d.picks(axes, *SIZES[: 7 if axes > 2 else None]),
    )
    free = d.pick((), (0,), (0, 2, 3, 4), range(5))
    return d.grow(d.input(shape, free), layers.IMAGE_LAYERS, d.pick(1, 3, 4, 6))


def tensor_network(d):
    shape = (*d.picks(d.pick(0, 1, 2, 2, 3), *SIZES[:10]), d.pick(*CHANNELS))
    free = d.pick((), (0,), range(len(shape) - 1), range(len(shape)))
    return d.grow(d.input(shape, free), layers.TENSOR_LAYERS, d.pick(1, 3, 4, 6))


def drafted(network, seed):
    d = Draft(seed)
    values = network(d)
    d.graph.outputs = [values[-1], *d.pick([], [], [d.pick(*values)])]
    prune(d.graph)
    return d


@pytest.fixture
def check(monkeypatch):
    def check(engine_name, network, seed, alter=lambda d, inputs: inputs, small_budgets=False):
        settings = random.Random(f"{network.__name__} {seed}")
        threads, at_end = settings.randint(1, 3), settings.random() < 0.75
        # No name leaves the choice to the host.
        monkeypatch.setenv("OARLOCK_VECTORS", settings.choice(["", "", "", *VECTOR_SHAPES]))
        if HAS_GUARDS:
            guard_native_engine(monkeypatch, at_end, separate=settings.random() < 0.6)
        if small_budgets:
            chosen = {name: n for name, n in SMALL_BUDGETS.items() if settings.random() < 0.7}
            use_budgets(monkeypatch, **chosen)
        d = drafted(network, seed)
        print(d.graph)
        reshapes = any(isinstance(node.op, Reshape) for node in d.graph.nodes)
        reference = create_engine("reference", d.graph, Options())
        engine = create_engine(engine_name, d.graph, Options(threads))
        for number, sample in enumerate(d.samples()):
            inputs = alter(d, sample)
            if engine_name == "onnxruntime" and reshapes and not inputs[0].size:
                continue  # ONNX defines no size for -1 when the others multiply to 0.
            print("inputs", [x.shape for x in inputs], flush=True)
            try:
                expected = reference.run(inputs)
            except OperandError:
                assert number, "the example always suits its graph"
                continue
            given = [guarded_copy(x, at_end) if HAS_GUARDS else x.copy() for x in inputs]
            for got, wanted in zip(engine.run(given), expected, strict=True):
                assert_agrees(got, wanted)
            for x, original in zip(given, inputs):
                np.testing.assert_array_equal(x, original, "an input was modified")
        assert not [each for each in engine.plannings() if "cannot be traced" in each.reason]

    return check


def assert_agrees(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(got, expected, rtol=0, atol=TOLERANCE * largest)


@pytest.mark.parametrize("engine", ["native", "onnxruntime"])
@pytest.mark.parametrize("network", [image_network, tensor_network])
@pytest.mark.parametrize("seed", SEEDS)
def test_engines_agree(check, engine, network, seed):
    check(engine, network, seed)


@pytest.mark.parametrize("network", [image_network, tensor_network])
@pytest.mark.parametrize("seed", SEEDS)
def test_budgets_change_no_result(check, network, seed):
    check("native", network, seed + 1_000_000, small_budgets=True)


def with_nan_and_infinity(d, inputs):
    x = inputs[0].copy()
    for special in d.pick([np.nan], [np.inf], [-np.inf], [np.nan, np.inf, -np.inf]) * bool(x.size):
        x.flat[d.random.randrange(x.size)] = special
    return [x, *inputs[1:]]


@pytest.mark.parametrize("seed", SEEDS)
def test_nan_and_infinity_go_where_the_reference_puts_them(check, seed):
    choices = [layers.activation, layers.arithmetic, layers.pool, layers.reduce, layers.softmax]
    choices += [layers.layer_norm, layers.dense, layers.conv, layers.resize, layers.concat]

    def one_layer(d):
        layer = choices[seed % len(choices)]
        # Winograd's method, used from 16 channels up, spreads a NaN over its whole tile.
        most = 15 if layer in (layers.conv, layers.concat) else max(CHANNELS)
        channels = d.pick(*(n for n in CHANNELS if n <= most))
        x = d.input((d.pick(1, 2), channels, *d.picks(2, *SIZES[2:10])), (0, 2, 3))
        return d.grow(x, [layer], 1)

    check("native", one_layer, seed, with_nan_and_infinity)
