"""The device's number formats and layouts. Every expected value is worked out by hand."""

import numpy as np
import pytest

from oarlock.engines.zynqmp import numerics
from oarlock.engines.zynqmp.elements import ConcatElement
from oarlock.engines.zynqmp.tensor import DeviceTensor


def stored(values):
    return DeviceTensor.store(np.array(values, np.float32))


@pytest.mark.parametrize(
    ("value", "half"),
    [
        (0.3, 1228 / 4096),
        (-0.3, -1228 / 4096),
        (1.0009, 1),
        (0.5, 0.5),
        (65535, 65504),
        (65536, np.inf),
        (-65536, -np.inf),
        (3.9 * 2**-24, 3 * 2**-24),
        (0.9 * 2**-24, 0),
    ],
)
def test_the_hosts_tables_round_toward_zero(value, half):
    assert float(numerics.half_toward_zero(value)) == half


def test_the_hosts_bit_shift_rounds_ties_away_from_zero():
    tie = 1 + 2**-11
    rounded = numerics.half_ties_away([tie, -tie, 1 + 2**-12, 1 / 9])
    assert rounded.tolist() == [1 + 2**-10, -1 - 2**-10, 1, 1820 / 16384]


def test_an_image_is_stored_as_nhwc_with_padded_rows():
    image = np.arange(1, 13).reshape(1, 3, 2, 2)
    tensor = stored(image)
    assert tensor.memory.dtype == np.float16
    assert tensor.memory.tolist() == [1, 5, 9, 2, 6, 10, *[0] * 10, 3, 7, 11, 4, 8, 12, *[0] * 10]
    assert tensor.shape == (1, 3, 2, 2)
    assert np.array_equal(tensor.load(), image)


@pytest.mark.parametrize(
    ("shape", "size"),
    [((1, 4, 3, 4), 3 * 16), ((1, 17, 2, 1), 2 * 32), ((2, 3, 5, 7), 10 * 32), ((2, 3, 5), 30)],
)
def test_only_rows_of_rank_four_are_padded(shape, size):
    assert stored(np.ones(shape)).memory.shape == (size,)


def test_the_scale_pair_describes_the_stored_values():
    assert stored([[3, -254]]).scale == (2, 0.5)
    assert stored([[2032.4]]).scale == (16, 1 / 16)  # float16 holds 2032


def test_activations_are_quantized_by_their_scale():
    assert stored([[-254, 1, 0.9, -5]]).quantized().tolist() == [[-127, 1, 0, -3]]
    assert stored([[0, 0]]).quantized().tolist() == [[0, 0]]


def test_a_filters_range_is_at_least_a_quarter_of_its_blocks():
    filters = numerics.quantize_filters(np.array([[2, 1], [-1, 0.5], [0.2, -0.25], [0, 0]], "f4"))
    assert filters.weights.dtype == np.int8
    assert filters.weights.tolist() == [[127, 64], [-127, 64], [51, -64], [0, 0]]
    assert filters.multiplier.tolist() == [1, 0.5, 0.25, 0.25]
    assert filters.step == pytest.approx([2 / 127] * 4)


def test_large_filters_are_quantized_block_by_block():
    assert [numerics.filters_per_block(size) for size in (27, 4608, 32769)] == [2048, 112, 0]
    weights = np.ones((113, 4608), np.float32)
    weights[0] = 8
    filters = numerics.quantize_filters(weights)
    assert filters.weights[[0, 111, 112], 0].tolist() == [127, 64, 127]
    assert filters.step[[0, 111, 112]] * 127 == pytest.approx([8, 8, 1])


@pytest.mark.parametrize(
    ("first", "second", "axis", "memory"),
    [
        ([[1, 2]], [[3, 254]], 0, [1, 2, 3, 254]),
        ([[1], [2]], [[3], [254]], 1, [1, 3, 2, 254]),
        ([[[1], [2]]], [[[3, 4], [5, 254]]], 2, [1, 3, 4, 2, 5, 254]),
        ([[[[1], [2]]]], [[[[3], [4]], [[5], [254]]]], 1, [1, 3, 5, 2, 4, 254]),
    ],
)
def test_concat_is_dense_and_keeps_the_largest_scale(first, second, axis, memory):
    joined = ConcatElement(axis, (False, False)).run(stored(first), stored(second))
    assert joined.memory.tolist() == memory
    assert joined.scale == (2, 0.5)
    assert not joined.padded


def test_concat_inherits_its_scale_and_does_not_measure_it():
    wide = DeviceTensor.store(np.ones((1, 2), np.float32), step=np.float32(4))
    assert ConcatElement(1, (False, False)).run(stored([[1, 2]]), wide).scale == (4, 0.25)
