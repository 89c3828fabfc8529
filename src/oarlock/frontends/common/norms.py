"""Batch, layer, instance, group, RMS and local response normalization.

Statistics are computed in float32 or wider, since the square of a float16 overflows from 256 up.
`precision` is the least that an op asks for, as ONNX's `stash_type` does. Results have x's dtype.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.pool import Pool
from oarlock.core.ops.reduction import LayerNorm
from oarlock.core.types import FLOAT32, DType, check_dtypes
from oarlock.frontends.common.layout import per_channel, spatial_sizes


def _widened(g: Builder, x: Value, precision: DType = FLOAT32) -> Value:
    return g.cast(x, np.result_type(check_dtypes(x.type, kinds="f"), FLOAT32, precision))


def moments(
    g: Builder, x: Value, axes: Sequence[int], precision: DType = FLOAT32
) -> tuple[Value, Value]:
    """The mean and the biased variance over `axes`, which are kept with size 1."""
    x = _widened(g, x, precision)
    mean = g.reduce("mean", x, axes, keepdims=True)
    centered = g.sub(x, mean)
    return mean, g.reduce("mean", g.mul(centered, centered), axes, keepdims=True)


def batch_statistics(g: Builder, x: Value, axis: int) -> tuple[Value, Value]:
    """The mean and variance of each channel, as batch norm takes them in training mode."""
    mean, variance = moments(g, x, [other for other in range(x.rank) if other != axis])
    return g.flatten(mean), g.flatten(variance)


def channel_affine(
    g: Builder, x: Value, axis: int, scale: Value | None, bias: Value | None
) -> Value:
    """x * scale + bias, with one scale and one bias for each channel on `axis`."""
    for given, combine in (scale, g.mul), (bias, g.add):
        if given:
            x = combine(x, per_channel(g, g.cast(given, x.dtype), x, axis))
    return x


def batch_norm(
    g: Builder,
    x: Value,
    axis: int | None,
    statistics: tuple[Value, Value],
    scale: Value | None,
    bias: Value | None,
    epsilon: float,
) -> Value:
    """One multiply and one add. Without a channel `axis`, the parameters broadcast as they are."""
    mean, variance = statistics
    scale, bias = (given and g.cast(given, variance.dtype) for given in (scale, bias))
    factor = g.div(scale or 1, g.apply("sqrt", g.add(variance, epsilon)))
    shift = g.sub(bias or 0, g.mul(mean, factor))
    if axis is None:
        return g.add(g.mul(x, factor), shift)
    return channel_affine(g, x, axis, factor, shift)


def layer_norm(
    g: Builder, x: Value, axis: int, epsilon: float, precision: DType = FLOAT32
) -> Value:
    """Zero mean and unit variance over `axis` and all later axes, with no scale or bias."""
    return g.cast(g.emit(LayerNorm(axis, epsilon), _widened(g, x, precision)), x.dtype)


def instance_norm(
    g: Builder, x: Value, scale: Value | None, bias: Value | None, epsilon: float
) -> Value:
    # Without spatial axes, each element is its own mean.
    y = layer_norm(g, x, 2, epsilon) if x.rank > 2 else g.sub(x, x)
    return channel_affine(g, y, 1, scale, bias)


def group_norm(
    g: Builder,
    x: Value,
    groups: int,
    scale: Value | None,
    bias: Value | None,
    epsilon: float,
    precision: DType = FLOAT32,
    scales_groups: bool = False,
) -> Value:
    """With `scales_groups`, there is a scale and a bias for each group, not for each channel."""
    grouped = g.reshape(x, [0, groups, g.div(g.dim(x, 1), groups), spatial_sizes(g, x)])
    y = layer_norm(g, grouped, 2, epsilon, precision)
    if scales_groups:
        return g.reshape(channel_affine(g, y, 1, scale, bias), g.shape(x))
    return channel_affine(g, g.reshape(y, g.shape(x)), 1, scale, bias)


def rms_norm(
    g: Builder, x: Value, axis: int, scale: Value | None, epsilon: float, precision: DType = FLOAT32
) -> Value:
    """Over `axis` and all later axes. The result has the dtype of `scale`, if there is one."""
    wide = _widened(g, x, precision)
    power = g.reduce("mean", g.mul(wide, wide), range(axis, x.rank), keepdims=True)
    y = g.cast(g.div(wide, g.apply("sqrt", g.add(power, epsilon))), (scale or x).dtype)
    return g.mul(y, scale) if scale else y


def local_response_norm(
    g: Builder, x: Value, size: int, alpha: float, beta: float, bias: float
) -> Value:
    """x / (bias + alpha * m) ** beta, where m is the mean square over `size` nearby channels."""
    wide = _widened(g, x)
    squares = g.reshape(g.mul(wide, wide), [0, 1, g.dim(x, 1), -1])
    squares = g.pad(squares, {2: ((size - 1) // 2, size // 2)})
    means = g.emit(Pool("avg", (size, 1), (1, 1), ((0, 0), (0, 0))), squares)
    energy = g.add(g.mul(g.reshape(means, g.shape(x)), alpha), bias)
    return g.cast(g.mul(wide, g.apply("pow", energy, -beta)), x.dtype)
