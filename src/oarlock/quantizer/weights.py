"""Quantizes a layer's weights per filter, and corrects its bias for the mean error."""

from __future__ import annotations

import numpy as np

from oarlock.core.ops.matmul import MatMul
from oarlock.core.ops.quantize import aligned
from oarlock.core.types import FLOAT32, FLOAT64, Array
from oarlock.passes.qdq import LARGEST_BIAS, LEVELS, SMALLEST_BOUND, InputQuantization, Int8Layer
from oarlock.passes.weighted_layers import WeightedLayer
from oarlock.quantizer.error_feedback import round_filters
from oarlock.quantizer.statistics import Statistics

_SIDE = 12  # pixels beyond a window's extent, enough to represent a large image


def quantize_layer(
    layer: WeightedLayer, quantization: InputQuantization, seen: Statistics, spread: Array
) -> Int8Layer:
    """The bias becomes a whole number of the accumulator's steps, as int32 runtimes need."""
    rows, bias = seen.typical.rows, layer.bias
    wanted = _mean_result(layer, layer.weight, rows, seen.shape)
    weight = layer.weight / layer.by_input_channel(quantization.gain)
    least = (np.abs(bias) + np.abs(wanted)) / quantization.step / LARGEST_BIAS * LEVELS
    bounds = np.maximum(_bounds(layer.grouped(weight)).ravel(), np.maximum(least, SMALLEST_BOUND))
    # A transposed convolution's groups share their scales.
    bounds = bounds.reshape(-1, weight.shape[layer.filter_axis]).max(axis=0).astype(FLOAT32)
    steps = bounds.astype(FLOAT64) / LEVELS
    weight_steps = aligned(steps, weight.ndim, layer.filter_axis)
    integers = np.empty(weight.shape, np.int8)
    layer.grouped(integers)[...] = round_filters(
        layer.grouped(weight / weight_steps),
        quantization.applied(seen.possible_rows),
        spread,
    )
    got = _mean_result(layer, integers * weight_steps, quantization.applied(rows), seen.shape)
    sum_steps = np.resize(steps, len(wanted)) * quantization.step
    whole_bias = np.rint((bias + wanted - got) / sum_steps) * sum_steps
    return Int8Layer(quantization, integers, bounds, (whole_bias - bias).astype(FLOAT32))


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
    """Each output channel's mean, for an input of about this shape filled with the mean row."""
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
