"""Run-time zero points and weights of few bits, in every vector shape and between guard pages."""

import numpy as np
import pytest

from engines.native.agreement import agree, kernels, noise
from oarlock.core.ops.block_matmul import BlockMatMul
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.dynamic_quantize import QuantizeTensor
from oarlock.core.ops.integer import CenteredProduct
from oarlock.core.ops.matmul import MatMul
from oarlock.core.ops.quantize import Dequantize
from oarlock.core.ops.recurrent import Lstm
from properties.budgets import SMALL_BUDGETS

pytestmark = pytest.mark.usefixtures("guard_pages", "every_vector_shape")


def any_bytes(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape).astype("uint8")


def all_native(build, shapes, **options):
    samples = [[noise(*shape) + 0.4] for shape in shapes]
    engine = agree(build, *samples, threads=2, **options)
    assert not any("NumPy" in kernel for kernel in kernels(engine, samples[0]))


@pytest.mark.parametrize(
    ("layer", "weight", "zero"),
    [
        (MatMul(), (18, 37), any_bytes(37)),
        (MatMul(), (18, 5), np.uint8(128)),
        (Conv((1, 1), ((1, 1), (1, 1)), (1, 1)), (20, 18, 3, 3), np.uint8(128)),
        (Conv((2, 1), ((0, 2), (1, 0)), (1, 2), 3), (9, 6, 2, 3), any_bytes(9, 1, 1, 1)),
        (Conv((1, 1), ((2, 2), (2, 2)), (1, 1), 18), (18, 1, 5, 5), np.uint8(3)),
    ],
)
def test_integer_sums_are_exact(layer, weight, zero):
    def build(g, x):
        integers, _, own_zero = g.emit_all(QuantizeTensor(), x)
        operands = integers, g.constant(any_bytes(*weight)), own_zero, g.constant(zero)
        return g.emit(CenteredProduct(layer), *operands)

    all_native(build, [(1, 18, 5, 18), (3, 18, 40, 18), (2, 18, 3, 18)])


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(("bits", "block", "columns"), [(4, 32, 101), (8, 16, 3), (2, 128, 48)])
def test_weights_of_few_bits(set_budgets, bits, block, columns, is_large):
    set_budgets(**(SMALL_BUDGETS if is_large else {}))
    blocks = -(-300 // block)
    weights = any_bytes(columns, blocks, block * bits // 8), *noise(2, columns, blocks)

    def build(g, x):
        return g.apply("relu", g.emit(BlockMatMul(bits, 300), x, *map(g.constant, weights)))

    all_native(build, [(1, 1, 300), (2, 19, 300), (1, 130, 300)])


@pytest.mark.parametrize(("dtype", "zero", "axis"), [("int8", 0, 1), ("uint8", 131, None)])
def test_an_lstm_reads_its_weights_as_bytes(dtype, zero, axis):
    def build(g, gates):
        scale = g.constant(np.abs(noise(4 * 21)) / 900 if axis else 0.002, "float32")
        integers = g.constant(any_bytes(21, 4 * 21).view(dtype))
        weights, first = (
            g.emit(Dequantize(axis, 1, zero), integers, scale),
            g.constant(noise(3, 21)),
        )
        return g.emit_all(Lstm(), gates, g.ints([0, 4, 5, 9]), weights, first, first)[0]

    engine = agree(build, [noise(9, 4 * 21)])
    assert "byte_lstm" in engine.profile([noise(9, 4 * 21)])[-1].name
