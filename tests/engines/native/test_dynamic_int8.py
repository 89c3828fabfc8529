"""`precision="int8"` on whole networks: what a result depends on, and what stays in float."""

import math
import re

import numpy as np
import pytest

from engines.native.agreement import agree, conv, kernels, native, noise
from engines.native.processors import cross_compile
from oarlock.core.ops.dynamic_quantize import CoarseGelu
from oarlock.engines.native.base.host import current_target
from oarlock.engines.native.optimize import optimized
from writers.onnx.graphs import graph_of

WIDTH = 128
IMAGES = noise(3, WIDTH, 11, 13)


@pytest.fixture(autouse=True)
def any_processor(monkeypatch):
    """Whether a layer is faster in int8 must not decide these tests."""
    monkeypatch.setattr("oarlock.engines.native.selection.dynamic_quantize._WORTHWHILE", math.inf)


def dense(g, x, rows, columns, seed=0):
    return g.matmul(x, g.constant(noise(rows, columns, seed=seed) / np.float32(rows**0.5)))


def network(g, x):
    y = g.apply("gelu", conv(g, x, WIDTH, WIDTH, 3))
    y = g.add(conv(g, y, WIDTH, WIDTH), x)
    return dense(g, dense(g, g.move_axis(y, 1, -1), WIDTH, WIDTH), WIDTH, 10)


def in_int8(build, x, threads=1):
    engine = native(build, [x], threads, "int8")
    return lambda x: engine.run([x])[0].copy()


def integer_weights(build, x):
    """The shapes of the weights that were quantized."""
    graph = optimized(graph_of(build, [x], static=True), current_target(), "int8")
    constants = (value.constant for node in graph.walk() for value in node.inputs)
    return [w.shape for w in constants if w is not None and w.dtype == np.int8]


@pytest.mark.usefixtures("every_vector_shape", "guard_pages")
def test_a_network_stays_near_its_float_results():
    engine = agree(network, [IMAGES], [noise(1, WIDTH, 5, 40)], tolerance=0.03, precision="int8")
    assert not [name for name in kernels(engine, [IMAGES]) if name.startswith("NumPy")]
    assert integer_weights(network, IMAGES) == [
        (WIDTH, WIDTH, 3, 3),
        (WIDTH, WIDTH, 1, 1),
        (WIDTH, WIDTH),
    ]


def test_a_result_depends_on_its_own_input_alone():
    run, batch = in_int8(network, IMAGES), IMAGES * np.float32([1, 1000, 0.001]).reshape(3, 1, 1, 1)
    alone = np.concatenate([run(image[None]) for image in batch])
    run(noise(2, WIDTH, 30, 7) * 1e6)
    np.testing.assert_array_equal(run(batch), alone)
    for threads in 2, 3:
        np.testing.assert_array_equal(in_int8(network, batch, threads)(batch), alone)


@pytest.mark.parametrize("bad", [np.nan, -np.nan, np.inf, -np.inf])
def test_what_is_not_finite_shows_in_its_own_image_only(bad):
    run, batch = in_int8(network, IMAGES), IMAGES.copy()
    batch[1, 77, 5, 5] = bad
    got = run(batch)
    assert not np.isfinite(got[1, 5, 5]).any()
    np.testing.assert_array_equal(got[[0, 2]], run(IMAGES)[[0, 2]])


@pytest.mark.parametrize("size", [0, 1e-38, 1e30])
def test_extreme_ranges(size):
    def build(g, x):
        return dense(g, dense(g, x, WIDTH, WIDTH), WIDTH, 10)

    x = noise(9, WIDTH)
    wanted = x @ noise(WIDTH, WIDTH) @ noise(WIDTH, 10) / WIDTH * size
    got = in_int8(build, x)(x * np.float32(size))
    np.testing.assert_allclose(got, wanted, rtol=0, atol=0.1 * size + 1e-30)


def test_unequal_channels_are_equalized():
    """Unequalized, the small channels would have under one step each, and be lost."""
    sizes = np.where(np.arange(WIDTH) % 16, 1, 300).astype(np.float32)
    x, weight = noise(50, WIDTH) * sizes, noise(WIDTH, WIDTH) / sizes[:, None]

    def build(g, x):
        return dense(g, g.apply("relu", g.matmul(x, g.constant(weight))), WIDTH, 10)

    wanted = np.maximum(x @ weight, 0) @ noise(WIDTH, 10) / WIDTH**0.5
    assert 1e-3 < np.linalg.norm(in_int8(build, x)(x) - wanted) / np.linalg.norm(wanted) < 0.1


def test_a_stem_a_depthwise_layer_and_a_small_head_stay_in_float():
    def build(g, x):
        y = g.apply("relu", conv(g, g.apply("relu", conv(g, x, 3, 32, 3)), 32, WIDTH, 3))
        y = g.apply("relu", conv(g, y, WIDTH, WIDTH, 3, groups=WIDTH))
        return conv(g, g.apply("relu", conv(g, y, WIDTH, 96)), 96, 80)

    assert integer_weights(build, noise(1, 3, 9, 9)) == [(96, WIDTH, 1, 1)]


def test_a_vocabularys_head_is_quantized():
    assert integer_weights(lambda g, x: dense(g, x, WIDTH, 4096), noise(5, WIDTH)) == [
        (WIDTH, 4096)
    ]


def test_a_weight_that_is_not_finite_stays_in_float():
    weight = noise(WIDTH, 4096)
    weight[3, 7] = np.inf
    agree(lambda g, x: g.matmul(x, g.constant(weight)), [noise(5, WIDTH)], precision="int8")


def test_a_layer_that_would_be_no_faster_stays_in_float(monkeypatch):
    monkeypatch.setattr("oarlock.engines.native.selection.dynamic_quantize._WORTHWHILE", 0)
    agree(network, [IMAGES], precision="int8")


def test_layers_that_read_one_tensor_quantize_it_once():
    def build(g, x):
        first, second = (g.apply("tanh", dense(g, x, WIDTH, WIDTH, seed)) for seed in (1, 2))
        return dense(g, g.mul(first, second), WIDTH, 10)

    x = [noise(2, 20, WIDTH)]
    engine = agree(build, x, tolerance=0.03, precision="int8")
    assert " ".join(kernels(engine, x)).count("quantize") == 1


def test_the_coarse_gelu_is_as_near_as_it_says():
    x = np.linspace(-30, 30, 6001, dtype=np.float32)
    exact = [v * (1 + math.erf(v / 2**0.5)) / 2 for v in x.tolist()]
    (got,) = native(lambda g, x: g.emit(CoarseGelu(), x), [x]).run([x])
    np.testing.assert_allclose(got, exact, rtol=0, atol=0.0012)


@pytest.mark.parametrize(
    ("cpu", "wanted"),
    [
        ("sapphirerapids", "tdpbusd"),
        ("alderlake", "vpdpbusd"),
        ("znver3", "vpmaddubsw"),
        ("neoverse-v1", "sdot"),
        ("cortex-a72", "smlal"),
    ],
)
def test_it_compiles_to_the_fastest_instruction_of(cpu, wanted, monkeypatch):
    assembly = cross_compile(monkeypatch, cpu)
    native(network, [IMAGES], precision="int8").run([IMAGES])
    assert re.search(rf"\b{wanted}\b", "".join(assembly.values()))
