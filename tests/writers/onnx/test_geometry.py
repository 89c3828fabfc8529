"""Windows, resampling and slices, over seeded draws of their settings."""

import random

import numpy as np
import pytest

from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.pool import AdaptivePool, Pool
from oarlock.core.ops.resize import Resize
from oarlock.core.ops.slicing import END, Pad, SetSlice, Slice
from oarlock.core.types import TensorType
from oarlock.engines import Options
from oarlock.engines.onnxruntime import OrtSession
from oarlock.errors import OperandError
from writers.onnx.graphs import agree, export, normal, op_types

DRAWS = 100


def draws(test):
    """Runs the test on many draws. Those that the core op refuses do not count."""

    def sweep():
        done = seed = 0
        while done < DRAWS:
            r, seed = random.Random(seed), seed + 1
            case = test(r)
            if case is None:
                continue
            op, x, *rest = case
            try:
                op.infer(*(TensorType.of(np.asarray(a)) for a in (x, *rest)))
            except OperandError:
                continue
            fed = [x, *rest] if r.random() < 0.3 else [x]
            settings = {"opset": r.choice([7, 11, 13, 19]), "static": r.random() < 0.5}

            def build(g, *given, op=op, rest=rest):
                return g.emit(op, *given, *map(g.constant, rest[len(given) - 1 :]))

            try:
                agree(build, *fed, **settings)
            except Exception as error:
                raise AssertionError(
                    f"{op} on {x.shape}, {rest}, {len(fed)} fed, {settings}"
                ) from error
            done += 1

    return sweep


def some(r, count, low, high):
    return tuple(r.randint(low, high) for _ in range(count))


def padding(r, axes):
    return tuple(
        some(r, 2, 0, 2) if r.random() < 0.4 else (r.randint(0, 1),) * 2 for _ in range(axes)
    )


@draws
def test_pool(r):
    axes = r.choice([1, 2, 2, 3])
    pads = None if r.random() < 0.25 else padding(r, axes)
    window, strides = some(r, axes, 1, 4), some(r, axes, 1, 3)
    op = Pool(r.choice(["max", "avg"]), window, strides, pads, r.random() < 0.5, r.random() < 0.5)
    return op, normal(2, r.choice([3, 16]), *some(r, axes, 1, 9))


@draws
def test_adaptive_pool(r):
    axes = r.choice([1, 2, 2, 3])
    return AdaptivePool(r.choice(["max", "avg"]), some(r, axes, 1, 5)), normal(
        2, 3, *some(r, axes, 1, 12)
    )


@draws
def test_resize(r):
    mode = r.choice(["nearest", "linear", "cubic"])
    axes = 2 if mode == "cubic" else r.choice([1, 2, 2, 3])
    op = Resize(mode, r.choice(["asymmetric", "half_pixel", "align_corners"]))
    scales = [r.choice([0.3, 0.5, 0.7, 1, 1.05, 1.5, 2, 2, 3, 7]) for _ in range(axes)]
    target = np.float32(scales) if r.random() < 0.5 else np.int64(some(r, axes, 1, 21))
    return op, normal(2, r.choice([3, 16]), *some(r, axes, 1, 14)), target


@draws
def test_conv(r):
    axes, groups = r.choice([1, 2, 2, 3]), r.randint(1, 2)
    pads = None if r.random() < 0.5 else padding(r, axes)
    op = Conv(some(r, axes, 1, 3), pads, some(r, axes, 1, r.randint(1, 2)), groups)
    return (
        op,
        normal(2, 2 * groups, *some(r, axes, 1, 9)),
        normal(4, 2, *some(r, axes, 1, 3)),
        normal(4),
    )


@draws
def test_conv_transpose(r):
    axes, groups = r.choice([1, 2, 2, 3]), r.randint(1, 2)
    op = ConvTranspose(
        some(r, axes, 1, 3), padding(r, axes), some(r, axes, 1, 2), some(r, axes, 0, 2), groups
    )
    weight = normal(4, 2, *some(r, axes, 1, 3))
    return op, normal(2, 4, *some(r, axes, 1, 5)), weight, normal(2 * groups)


@draws
def test_pad(r):
    rank = r.randint(1, 3)
    op = Pad(r.choice(["constant", "reflect", "edge", "wrap"]))
    return (
        op,
        normal(*some(r, rank, 3, 5)),
        np.int64(some(r, 2 * rank, r.choice([0, -1]), 4)),
        normal(1),
    )


def bounds(r, count):
    places = [-END, -9, -5, -2, -1, 0, 1, 3, 4, 9, 2**31 - 1, END]
    steps = [r.choice([-2, -1, 1, 1, 3]) for _ in range(count)]
    return (
        np.int64(r.choices(places, k=count)),
        np.int64(r.choices(places, k=count)),
        np.int64(steps),
    )


@draws
def test_slice(r):
    axes = tuple(r.sample(range(3), r.randint(1, 2)))
    return Slice(axes), normal(4, 5, 3), *bounds(r, len(axes))


@draws
def test_set_slice(r):
    axes = tuple(r.sample(range(3), r.randint(1, 3)))
    x, cut = normal(4, 5, 3), bounds(r, len(axes))
    shape = [r.choice([1, n]) for n in Slice(axes).compute(x, *cut).shape[r.randint(0, 3) :]]
    return SetSlice(axes), x, normal(*shape, seed=1), *cut


@pytest.mark.parametrize("mapping", ["asymmetric", "align_corners"])
def test_nearest_rounds_as_paddle_does_at_every_size(mapping):
    op, r = Resize("nearest", mapping), random.Random(0)
    model = export(lambda g, x, size: g.emit(op, x, size), [normal(1, 1, 1), np.int64([1])]).model
    session = OrtSession(model.SerializeToString(), Options(threads=1))
    for _ in range(1000):
        size, count = (r.randint(1, 60) * r.choice([1, 7, 41]) for _ in range(2))
        arrays = [np.arange(size, dtype="float32")[None, None], np.int64([count])]
        np.testing.assert_array_equal(session.run(arrays)[0], op.compute(*arrays))


@pytest.mark.parametrize(
    ("op", "target", "expected"),
    [
        (Pool("max", (3, 3), (2, 2), ((0, 0), (0, 0)), ceil_mode=True), None, "MaxPool"),
        (Pool("avg", (3, 3), (2, 2), ((1, 1), (1, 1)), exclusive=False), None, "AveragePool"),
        (Pool("max", (3, 3), (2, 2), None), None, "MaxPool"),
        (AdaptivePool("avg", (1, 1)), None, "GlobalAveragePool"),
        (Resize("nearest", "asymmetric"), np.float32([2, 2]), "Resize"),
        (Resize("linear", "half_pixel"), np.float32([1.5, 4]), "Resize"),
    ],
)
def test_a_common_setting_is_one_node_at_any_size(op, target, expected):
    operands = [] if target is None else [target]
    exported = agree(lambda g, x: g.emit(op, x, *map(g.constant, operands)), normal(1, 2, 8, 9))
    assert op_types(exported) == [expected]
