"""The kernels that keep small ops out of NumPy, on the edges of their definitions."""

import itertools

import numpy as np
import pytest

from engines.native.agreement import agree, kernels, native, noise
from oarlock.core.ops.arange import Range
from oarlock.core.ops.indexing import GatherElements, GatherNd
from oarlock.core.ops.nms import MatrixDecay, Nms
from oarlock.core.ops.pool import AdaptivePool, Pool
from oarlock.core.ops.reduction import CumSum
from oarlock.core.ops.resample import Resample
from oarlock.core.ops.resize import Resize
from oarlock.core.ops.segments import SegmentIds
from oarlock.core.ops.shape import Squeeze
from oarlock.core.ops.slicing import Pad
from oarlock.core.ops.viterbi import Viterbi
from oarlock.errors import OperandError

pytestmark = pytest.mark.usefixtures("guard_pages")
ODD_FLOATS = [0, -0.0, 1, -1, 0.5, -2, 3, -7.25, 1e-42, 3e38, -1e20, 1e-9, np.inf, -np.inf, np.nan]


def all_native(build, *samples, **options):
    engine = agree(build, *samples, **options)
    assert not any("NumPy" in kernel for kernel in kernels(engine, samples[0]))
    return engine


def pairs(values, dtype):
    return list(np.array(list(itertools.product(values, values)), dtype).T.copy())


@pytest.mark.usefixtures("every_vector_shape")
@pytest.mark.parametrize(
    ("name", "oracle"), [("pow", np.power), ("fmod", np.fmod), ("mod", np.mod)]
)
def test_powers_and_remainders_round_as_float64_does(name, oracle):
    random = np.random.default_rng(0)
    wide = [
        (random.normal(size=900) * 10.0 ** random.integers(-n, n, 900)).astype("f") for n in (30, 2)
    ]
    for x, y in (pairs(ODD_FLOATS, "f"), wide, [np.abs(wide[0]), wide[1]]):
        (got,) = native(lambda g, a, b: g.apply(name, a, b), [x, y]).run([x, y])
        with np.errstate(all="ignore"):
            wanted = oracle(x.astype(float), y.astype(float)).astype("f")
        np.testing.assert_allclose(got, wanted, rtol=1.2e-7 * (name == "pow"), atol=2e-45)
        assert (np.signbit(got) == np.signbit(wanted))[~np.isnan(wanted)].all()


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("name", ["div", "floor_div", "mod", "fmod"])
def test_integer_division(name, dtype):
    extremes = np.iinfo(dtype)
    x, y = pairs([1, -1, 2, -3, 7, -8, extremes.min, extremes.max], dtype)
    engine = all_native(lambda g, a, b: g.apply(name, a, b), [x, y], [x[:0, None][:, 0], y[:1] * 0])
    with pytest.raises(OperandError, match="integer division by zero"):
        engine.run([x, y - 7])


def test_float64_keeps_its_digits():
    def build(g, x, y):
        ratio = g.div(g.sub(g.mul(x, y), 1e-13), g.apply("sqrt", g.apply("abs", y)))
        return g.where(g.apply("less", x, y), ratio, g.apply("floor", x)), g.cast(ratio, "float32")

    x, y = (noise(5, 9, seed=seed).astype(float) / 3 for seed in (1, 2))
    all_native(build, [x, y], tolerance=0)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_ranges_of_each_run(dtype, plannings):
    bounds = [(2, 30, 3), (0, 17, 1), (9, -40, -7), (5, 5, 1), (5, 2, 1), (-3, 100, 2)]
    bounds += [(0.1, 2.9, 0.1)] * dtype.startswith("f")
    samples = [[np.array(bound, dtype) for bound in each] for each in bounds]
    engine = all_native(lambda g, *given: g.emit(Range(), *given), *samples, tolerance=0)
    assert len(plannings) <= 6
    with pytest.raises(OperandError, match="a range cannot have step 0"):
        engine.run([np.array(bound, dtype) for bound in (1, 5, 0)])


def test_a_range_that_counts_a_size_in_floats_is_traced(plannings):
    def build(g, x):
        end = g.add(g.cast(g.scalar(g.dim(x, 0)), "float32"), 1)
        return g.add(x, g.emit(Range(), g.constant(1, "f"), end, g.constant(1, "f")))

    agree(build, *([noise(n)] for n in range(20, 40)))
    assert len(plannings) == 2


def test_pads_that_are_reordered_as_pytorch_does_are_traced(plannings):
    def build(g, x):
        raw = g.ints([0, g.dim(x, 1), 0, 0])
        flipped = g.slice(g.reshape(raw, [-1, 2]), [0], [-1], [-99], [-1])
        pads = g.reshape(g.transpose(flipped, [1, 0]), [-1])
        return g.emit(Pad(), x, pads, g.constant(0, "f"))

    agree(build, *([noise(2, n)] for n in range(100, 110)))
    assert len(plannings) == 2


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_running_sums(axis):
    def build(g, x):
        return g.emit(CumSum(axis), g.transpose(x, [2, 0, 1]))

    all_native(build, [noise(3, 5, 19)], [noise(1, 1, 1)], [noise(0, 2, 3)], tolerance=0)


def test_gathers_by_elements_and_by_tuples():
    def build(g, x, indices):
        return g.emit(GatherElements(1), x, indices), g.emit(
            GatherNd(), x, g.reshape(indices, [-1, 2])
        )

    indices = np.random.default_rng(0).integers(-4, 4, (3, 6, 2))
    engine = all_native(build, [noise(4, 5, 7), indices], threads=2)
    with pytest.raises(OperandError, match="index -6 is out of range for"):
        engine.run([noise(4, 5, 7), np.where(indices == 1, -6, indices)])


def test_a_rank_that_depends_on_the_sizes_needs_no_numpy():
    def build(g, x):
        return g.expand(g.emit(Squeeze(None), x), [1])

    all_native(build, [noise(1, 4, 3)], [noise(1, 1, 1)], [noise(2, 4, 3)])


@pytest.mark.usefixtures("every_vector_shape")
@pytest.mark.parametrize("tags", [1, 5, 21])
def test_viterbi_with_ties_and_empty_sequences(tags):
    def build(g, x, offsets):
        weights = (g.constant(np.round(noise(*n))) for n in [(tags, tags), (tags,), (tags,)])
        return *g.emit_all(Viterbi(), x, offsets, *weights), g.emit(SegmentIds(), offsets)

    batches = [np.cumsum([0, *lengths]) for lengths in [(4, 0, 1, 9), (0, 0), (), (30,)]]
    samples = ([np.round(noise(offsets[-1], tags)), offsets] for offsets in batches)
    engine = all_native(build, *samples, threads=2)
    for offsets, message in [([0, 9, 2, 5], "never decrease"), ([0, 2, 4], "there are 5 rows")]:
        with pytest.raises(OperandError, match=message):
            engine.run([noise(5, tags), np.array(offsets)])


def candidates(images, classes, count):
    corners = np.abs(noise(images, 1, count, 2))
    boxes = np.concatenate([corners, corners + np.abs(noise(images, 1, count, 2, seed=1))], -1)
    return [boxes, np.round(noise(images, classes, count), 1)]


@pytest.mark.parametrize("order", ["score", "class_then_score", "class_then_box"])
@pytest.mark.parametrize("threshold", [None, 0.2, 0.7])
@pytest.mark.parametrize(("best", "most"), [(None, None), (5, None), (None, 7), (0, 3)])
def test_nms_needs_no_planning_for_each_number_of_boxes(order, threshold, best, most):
    op = Nms(threshold, 0.9, False, -0.3, 1, best, most, order)
    sizes = [(2, 3, 40), (3, 4, 19), (1, 1, 1), (2, 3, 0), (0, 3, 5)]
    all_native(
        lambda g, *given: g.emit_all(op, *given), *(candidates(*n) for n in sizes), tolerance=0
    )


@pytest.mark.parametrize("sigma", [None, 2.0])
@pytest.mark.parametrize("best", [None, 6])
def test_matrix_decay(sigma, best):
    samples = (candidates(*n) for n in [(2, 3, 40), (1, 1, 1), (1, 2, 19)])
    all_native(
        lambda g, *given: g.emit(MatrixDecay(sigma, False, 0, best), *given), *samples, threads=2
    )


ONNX_MAPPINGS = ["asymmetric", "tf_half_pixel_for_nn", "align_corners", "half_pixel"]
ONNX_MAPPINGS += ["pytorch_half_pixel", "half_pixel_symmetric"]
ROUNDINGS = ["floor", "ceil", "simple", "round_prefer_floor", "round_prefer_ceil"]
RESIZES = [
    *(
        Resize(mode, to)
        for mode in ("nearest", "linear", "cubic")
        for to in ONNX_MAPPINGS[:4]
        if "tf" not in to
    ),
    *(Resample("nearest", to, rounding) for to in ONNX_MAPPINGS for rounding in ROUNDINGS),
    *(Resample("linear", to) for to in ONNX_MAPPINGS),
    Resample("cubic", "half_pixel", cubic=-0.5, exclude_outside=True),
]


@pytest.mark.parametrize("op", RESIZES, ids=repr)
def test_resizing_picks_the_same_pixels_as_the_reference(op):
    sizes = [(7, 21), (20, 6), (49, 14), (10, 1), (1, 5), (333, 1000), (26, 39)]
    samples = ([noise(1, 2, size), np.array([count])] for size, count in sizes)
    all_native(lambda g, *given: g.emit(op, *given), *samples)
    scaled = ([noise(1, 2, 30), np.float32([scale])] for scale in (0.6, 1.7, 3, 1 / 3))
    all_native(lambda g, *given: g.emit(op, *given), *scaled)


@pytest.mark.parametrize(
    "op", [Pool("avg", (3, 20), (2, 3), ((1, 1), (4, 2)), True, False), AdaptivePool("max", (3, 7))]
)
def test_pooling_windows(op):
    all_native(lambda g, x: g.emit(op, x), *([noise(1, 3, n, 2 * n + 9)] for n in range(5, 12)))
