"""Reductions and rankings, on the operands that runtimes find awkward."""

import numpy as np
import pytest

from oarlock.core.ops.reduction import ArgReduce, CumSum, LayerNorm, Softmax, TopK
from writers.onnx.graphs import agree, normal

LARGE = np.array([[2**60 + 1, 2**60, 3, 2**32 + 5, -(2**60) - 1, 2**31, -7, 1] * 4] * 2)


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("axes", [[0], [1], [0, 1]])
@pytest.mark.parametrize("kind", ["max", "min"])
def test_large_integers_stay_exact(kind, axes, opset):
    agree(lambda g, x: g.reduce(kind, x, axes), LARGE[:, :12], opset=opset)
    agree(lambda g, x: g.reduce(kind, x, axes), np.abs(LARGE[:, 2:4]).repeat(9, 1), opset=opset)


@pytest.mark.parametrize("kind", ["sum", "prod"])
def test_totals_are_exact_up_to_the_documented_size(kind):
    agree(lambda g, x: g.reduce(kind, x), np.int64([2**25 + 1, 2**26 + 3, 3]))


@pytest.mark.parametrize("op", [ArgReduce("max", 1), ArgReduce("min", 1), CumSum(1)])
def test_large_integers_keep_their_order(op):
    agree(lambda g, x: g.emit(op, x), LARGE[:, ::-1].copy())


@pytest.mark.parametrize("kind", ["sum", "prod", "all", "any"])
@pytest.mark.parametrize("axes", [[0], [1]])
def test_nothing_to_reduce(kind, axes):
    x = np.zeros((0, 3), "bool" if kind in ("all", "any") else "float32")
    agree(lambda g, x: g.reduce(kind, x, axes), x)


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("k", [0, 1, 7, 40])
def test_ties_keep_their_order(k, largest):
    x = np.round(normal(3, 40))
    agree(lambda g, x: g.emit_all(TopK(1, largest), x, g.ints([k])), x)


@pytest.mark.parametrize("opset", [7, 17])
@pytest.mark.parametrize("op", [Softmax(0), Softmax(1, log=True), LayerNorm(1, 1e-5)])
def test_an_axis_in_the_middle(op, opset):
    agree(lambda g, x: g.emit(op, x), normal(2, 3, 4), opset=opset, static=True)


def test_a_layer_norm_far_from_zero():
    x = normal(2, 64) + 1000
    agree(lambda g, x: g.emit(LayerNorm(1, 1e-5), x), x, static=True, tolerance=1e-3)


def test_an_empty_batch_can_be_flattened():
    def build(g, x):
        return g.reshape(g.gather(g.constant(normal(5, 2, 3)), x), [0, -1])

    agree(build, np.zeros(0, "int64"))
