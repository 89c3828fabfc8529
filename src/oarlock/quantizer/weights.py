"""Rounds a layer's weights, and works out the bias that makes up for both roundings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from oarlock.core.ops.matmul import MatMul
from oarlock.core.ops.quantize import aligned
from oarlock.core.types import FLOAT32, FLOAT64, Array
from oarlock.quantizer.feedback import round_filters
from oarlock.quantizer.layers import WeightedLayer
from oarlock.quantizer.ranges import LEVELS, Rounding
from oarlock.quantizer.statistics import Statistics

_SIDE = 12  # places beyond a window's extent that stand in for a large image
_SMALLEST_BOUND = 1e-20
_LARGEST_BIAS = 2**24  # in steps of the integer sum


@dataclass(frozen=True, eq=False)
class Int8Layer:
    rounding: Rounding  # of its input
    integers: Array  # in the weight's shape
    bounds: Array  # what `LEVELS` stands for, at each place of the layer's `filter_axis`
    correction: Array  # to add to each channel of its result


Plan = Mapping[WeightedLayer, Int8Layer]


def round_layer(layer: WeightedLayer, rounding: Rounding, seen: Statistics) -> Int8Layer:
    """Some runtimes add the bias to the integer sum, so it is made a whole number that fits."""
    rows, bias = seen.typical.rows, layer.bias
    wanted = _mean_result(layer, layer.weight, rows, seen.shape)
    weight = layer.weight / layer.by_input_channel(rounding.gain)
    least = (np.abs(bias) + np.abs(wanted)) / rounding.step / _LARGEST_BIAS * LEVELS
    bounds = np.maximum(_bounds(layer.grouped(weight)).ravel(), np.maximum(least, _SMALLEST_BOUND))
    # A transposed convolution's groups share their scales.
    bounds = bounds.reshape(-1, weight.shape[layer.filter_axis]).max(axis=0).astype(FLOAT32)
    steps = bounds.astype(FLOAT64) / LEVELS
    weight_steps = aligned(steps, weight.ndim, layer.filter_axis)
    integers = np.empty(weight.shape, np.int8)
    layer.grouped(integers)[...] = round_filters(
        layer.grouped(weight / weight_steps),
        rounding.rounded(seen.possible_rows),
        rounding.spread * rounding.gain,
    )
    got = _mean_result(layer, integers * weight_steps, rounding.rounded(rows), seen.shape)
    sum_steps = np.resize(steps, len(wanted)) * rounding.step
    whole_bias = np.rint((bias + wanted - got) / sum_steps) * sum_steps
    return Int8Layer(rounding, integers, bounds, (whole_bias - bias).astype(FLOAT32))


def _bounds(filters: Array) -> Array:
    """For each filter, its largest weight or sum of two neighbors.

    Without VNNI, ONNX Runtime, OpenVINO and oneDNN add the products of neighboring channels in 16
    bits, which overflow unless the two weights together stay within 128.
    """
    groups, count, channels, _ = filters.shape
    terms = filters.swapaxes(2, 3).reshape(groups, count, -1)
    largest = np.abs(terms).max(axis=2)
    if channels == 1 < groups:
        return np.asarray(largest)
    # Runtimes fill up an odd number of channels in different ways.
    pairs = (terms[..., :-1] + terms[..., 1:])[..., :: 1 if channels % 2 else 2]
    return np.asarray(np.maximum(largest, np.abs(pairs).max(axis=2, initial=0)))


def _mean_result(layer: WeightedLayer, weight: Array, rows: Array, shape: tuple[int, ...]) -> Array:
    """For each channel, where every place of an input of about this shape holds the mean row."""
    mean, op = rows.mean(axis=0, dtype=FLOAT64), layer.op
    weight = weight.astype(FLOAT64, copy=False)
    if isinstance(op, MatMul):
        return np.asarray(mean @ weight)
    extents = ((taps - 1) * gap + 1 for taps, gap in zip(weight.shape[2:], op.dilations))
    spare = _SIDE if layer.reads_padding else 0
    sides = [min(size, extent + spare) for size, extent in zip(shape[2:], extents)]
    image = np.broadcast_to(aligned(mean, len(shape), 1), (1, len(mean), *sides))
    result = op.compute(image, weight)[0]
    return np.asarray(result.reshape(len(result), -1).mean(axis=1))
