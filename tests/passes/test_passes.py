"""Each pass removes what it is meant to, and leaves the graph's meaning alone."""

import numpy as np
import pytest

from engines.native.agreement import conv, noise
from oarlock.core.interpreter import Interpreter
from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.ops.resize import Resize
from oarlock.core.ops.slicing import Pad
from oarlock.errors import OperandError
from oarlock.passes import simplify
from oarlock.passes.fusion import fuse
from oarlock.passes.upsampling import convolve_before_upsampling
from writers.onnx.graphs import graph_of

X = noise(2, 4, 6, 7)


def ops_after(rewrite, build, *arrays):
    graph = graph_of(build, arrays)
    expected = Interpreter(graph).run(arrays)
    rewrite(graph)
    for got, wanted in zip(Interpreter(graph).run(arrays), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)
    return [node.op.name for node in graph.nodes]


def affine(g, x, channels):
    return g.add(g.mul(x, g.constant(noise(channels, 1, 1) + 3)), g.constant(noise(channels, 1, 1)))


def test_a_batch_norm_joins_the_conv_before_it():
    transposed = ConvTranspose((2, 2), ((0, 0), (1, 0)), (1, 1), (0, 0), groups=2)

    def build(g, x):
        y = g.div(affine(g, conv(g, x, 4, 6, 3, groups=2), 6), 1.5)
        y = g.emit(transposed, g.apply("relu", y), g.constant(noise(6, 4, 3, 3)))
        return affine(g, y, 8)

    assert ops_after(simplify, build, X) == ["conv", "relu", "conv_transpose"]


@pytest.mark.parametrize(("size", "left"), [(1, []), (3, ["add"])])
def test_a_shift_joins_the_next_conv_only_if_that_does_not_pad(size, left):
    def build(g, x):
        y = affine(g, g.apply("relu", conv(g, x, 4, 6)), 6)
        return conv(g, y, 6, 4, size, groups=2)

    assert ops_after(simplify, build, X) == ["conv", "relu", *left, "conv"]


def test_a_result_with_two_users_is_not_scaled_in_place():
    def build(g, x):
        y = conv(g, x, 4, 4)
        return g.mul(y, 2), y

    assert ops_after(simplify, build, X) == ["conv", "mul"]


def test_a_constant_that_varies_along_the_image_is_not_folded():
    def build(g, x):
        return g.mul(conv(g, x, 4, 7), g.constant(noise(7)))

    assert ops_after(simplify, build, X) == ["conv", "mul"]


def test_a_scale_and_two_biases_join_a_matmul():
    def build(g, x):
        y = g.add(g.matmul(x, g.constant(noise(7, 5))), g.constant(noise(5)))
        return g.add(g.mul(y, 0.5), 2)

    assert ops_after(simplify, build, X) == ["mat_mul", "add"]


def test_constants_repeats_identities_and_dead_code_go():
    def build(g, x):
        large = g.reduce("sum", g.apply("exp", g.constant(noise(6000, 7))), [0])
        g.apply("tanh", x)
        back = g.transpose(g.transpose(g.mul(x, 1), [0, 2, 3, 1]), [0, 3, 1, 2])
        return g.mul(g.add(back, large), g.add(x, large))

    assert ops_after(simplify, build, X) == ["add", "mul"]


@pytest.mark.parametrize(("fill", "expected"), [(0, ["conv"]), (1, ["pad", "conv"])])
def test_only_zero_padding_joins_a_conv(fill, expected):
    def build(g, x):
        y = g.emit(Pad(), x, g.ints([0, 0, 1, 0, 0, 0, 2, 3]), g.constant(fill, "f"))
        return conv(g, y, 4, 4, 3)

    assert ops_after(simplify, build, X) == expected


def test_a_residual_and_its_activation_fuse_and_a_small_gate_does_not():
    def build(g, x):
        gate = g.apply("sigmoid", g.reduce("mean", x, [2, 3], True))
        y = conv(g, x, 4, 4, 3)
        return g.apply("relu", g.add(g.mul(g.mul(y, g.apply("tanh", y)), gate), x))

    def rewrite(graph):
        fuse(graph, lambda n: isinstance(n.op, Elementwise), lambda n: isinstance(n.op, Conv))

    assert ops_after(rewrite, build, X) == ["reduce_mean", "sigmoid", "conv+tanh+mul+mul+add+relu"]


def pyramid(g, coarse, fine):
    large = g.emit(Resize("linear", "half_pixel"), conv(g, coarse, 4, 32), g.constant([2, 2], "f"))
    return conv(g, g.concat([conv(g, fine, 4, 5), large], 1), 37, 3)


def test_a_pointwise_conv_moves_ahead_of_an_enlargement():
    ops = ops_after(convolve_before_upsampling, pyramid, X, noise(2, 4, 12, 14))
    assert "concat" not in ops
    assert ops[ops.index("resize") - 1] == "conv"


def test_parts_of_different_sizes_are_still_refused_after_that():
    arrays = [X, noise(2, 4, 1, 14)]
    graph = graph_of(pyramid, arrays)
    convolve_before_upsampling(graph)
    with pytest.raises(OperandError, match="cannot join"):
        Interpreter(graph).run(arrays)
