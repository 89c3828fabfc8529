"""Kernels that the random graphs do not reach, under every vector shape."""

import numpy as np
import pytest

from engines.native.agreement import agree, conv, kernels, native, noise
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.ops.nms import MatrixDecay, Nms
from oarlock.core.ops.recurrent import Gru, Lstm, SimpleRnn
from oarlock.core.ops.reduction import ArgReduce
from oarlock.core.ops.resize import Resize
from oarlock.core.ops.sampling import GridSample
from oarlock.core.ops.slicing import Pad
from oarlock.errors import OperandError

pytestmark = pytest.mark.usefixtures("every_vector_shape", "guard_pages")

SPECIAL = [0, -0.0, 1e-42, 1e-30, 88.5, 89, -87, -103, -200, 3e38, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize(
    ("function", "floor"),
    [
        ("exp", 2e-45),
        ("log", 1e-7),
        ("tanh", 0),
        ("erf", 0),
        ("sigmoid", 1e-38),
        ("gelu", 4e-7),
        ("expm1", 0),
        ("log1p", 0),
        ("softplus", 2e-45),
    ],
)
def test_vector_math_is_accurate_over_the_whole_range(function, floor):
    sizes = np.geomspace(1e-6, 80, 3000)
    x = np.concatenate([sizes, -sizes, SPECIAL]).astype(np.float32)
    (got,) = native(lambda g, x: g.apply(function, x), [x]).run([x])
    with np.errstate(all="ignore"):
        wanted = Elementwise(function).compute(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=floor + 2e-45)


def test_plain_arithmetic_rounds_each_step():
    x = [noise(999), noise(999, seed=1)]
    (got,) = native(lambda g, a, b: g.add(g.mul(a, b), a), x).run(x)
    np.testing.assert_array_equal(got, x[0] * x[1] + x[0])


@pytest.mark.parametrize(
    ("op", "blocks", "extra"),
    [
        (SimpleRnn(reverse=True, activation="relu"), 1, None),
        (Gru(update_keeps=False), 3, None),
        (Gru(reverse=True), 3, ()),
        (Lstm(), 4, None),
        (Lstm(reverse=True, candidate="identity"), 4, (3,)),
    ],
)
def test_recurrent_layers(op, blocks, extra):
    size = 21

    def build(g, gates, offsets, *states):
        weights = g.constant(noise(size, blocks * size) / 6)
        extras = [] if extra is None else [g.constant(noise(*extra, size))]
        return g.emit_all(op, gates, offsets, weights, *states, *extras)

    def sample(*lengths):
        states = [noise(len(lengths), size, seed=n) for n in range(1 + isinstance(op, Lstm))]
        return [noise(sum(lengths), blocks * size), np.cumsum([0, *lengths]), *states]

    ragged = sample(3, 0, 9, 1, 4, 4, 12, 2, 0, 7, 5, 1, 6)
    engine = agree(build, ragged, sample(5), sample(0, 0), sample(), threads=2)
    assert kernels(engine, ragged) == ["offsets", op.name]


@pytest.mark.parametrize(
    "op",
    [
        Nms(0.3, score_threshold=0.2, survivors=17, background=1),
        Nms(0.9, eta=0.8, pixel_offset=True, candidates=20, order="class_then_score"),
        Nms(0.0, survivors=0),
        MatrixDecay(None, False, 0.1, None),
        MatrixDecay(2.0, True, 0.0, 40),
    ],
)
def test_nms_with_ties_and_empty_boxes(op):
    def sample(images, count, by_box):
        draw = np.random.default_rng(count)
        corners = draw.integers(0, 12, (images, 1, count, 2))
        boxes = np.concatenate([corners, corners + draw.integers(-1, 8, corners.shape)], -1)
        scores = (draw.integers(-2, 9, (images, count, 3)) / 8).astype(np.float32).swapaxes(1, 2)
        return [boxes.astype(np.float32), scores if by_box else scores.copy()]

    tolerance = 1e-6 if getattr(op, "sigma", None) else 0  # only the Gaussian takes an exp
    samples = sample(2, 67, False), sample(1, 150, True), sample(2, 0, False)
    agree(lambda g, *operands: g.emit_all(op, *operands), *samples, tolerance=tolerance)


@pytest.mark.parametrize("classes", [3, 19, 70])
def test_arg_max_of_an_enlargement(classes):
    def build(g, x):
        small = conv(g, x, 4, classes)
        large = g.emit(Resize("linear", "half_pixel"), small, g.constant([3, 3], "f"))
        return large, g.emit(ArgReduce("max", 1), g.apply("floor", g.mul(small, 0.5)))

    agree(build, [noise(2, 4, 7, 9)])


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("kind", ["max", "min"])
def test_the_first_nan_or_best_wins(kind, axis):
    x = np.round(noise(37, 5) * 2)
    x.flat[[7, 9, 64, 69]] = np.nan

    def build(g, x):
        return [g.emit(ArgReduce(kind, axis), y) for y in (x, g.reshape(x, [37, 5]))]

    agree(build, [x])


def test_a_bad_index_is_reported_and_not_followed():
    arrays = [noise(5, 3), np.array([1, -5, 2**40, 7])]
    engine = native(lambda g, x, index: g.gather(x, index), arrays)
    with pytest.raises(OperandError, match=f"index {2**40} is out of range for 5"):
        engine.run(arrays)
    np.testing.assert_array_equal(engine.run([arrays[0], np.array([-1])])[0], arrays[0][4:])


@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_grid_sampling_inside_and_far_outside(padding, align_corners):
    def build(g, x, grid):
        return g.apply("relu", g.emit(GridSample("linear", padding, align_corners), x, grid))

    wild = noise(2, 5, 3, 2)
    wild.flat[:8] = [np.nan, 0, np.inf, 0.5, -1e30, 1, -1, 3e38]
    samples = [noise(2, 19, 6, 7), wild], [noise(1, 19, 1, 1), noise(1, 1, 9, 2)]
    assert "grid sample" in " ".join(kernels(agree(build, *samples), samples[0]))


def test_flushing_ends_with_the_kernel():
    def build(g, x):
        return [conv(g, x, 8, 8), conv(g, x, 8, 8, 3, groups=8), g.mul(x, 0.5)]

    x = [np.full((1, 8, 5, 5), 2.0**-130, np.float32)]
    halved = agree(build, x).run(x)[2]
    assert (halved.view(np.int32) == 1 << 18).all()  # 2^-131 is 2^18 times the least number
    assert ((x[0] / 2).view(np.int32) == 1 << 18).all()


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge"])
def test_padding_by_amounts_that_follow_the_size(mode):
    def build(g, x):
        before, after = g.sub(g.dim(x, 2), 7), g.sub(8, g.dim(x, 2))
        amounts = g.ints([0, 0, before, 0, 1, after])
        return g.apply("elu", g.emit(Pad(mode), x, amounts, g.constant(3, "f")), parameters=[0.5])

    samples = [[noise(2, 3, length)] for length in (7, 8, 5, 12, 6, 11, 9)]
    assert "NumPy" not in " ".join(kernels(agree(build, *samples), samples[0]))
