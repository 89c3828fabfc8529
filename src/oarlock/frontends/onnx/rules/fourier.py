"""The discrete Fourier transform. The last axis holds a real part, and maybe an imaginary one."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.fourier import Dft
from oarlock.frontends.common.axes import counted_axes, flipped
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.layout import padded
from oarlock.frontends.onnx.flow import FlowBuilder
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx


@lowers_onnx("DFT")
def dft(node: NodeReader, g: FlowBuilder) -> list[Value]:
    x, wanted = node.input(), node.ints(g, "dft_length", 1)
    is_inverse, is_onesided = bool(node.attr("inverse")), bool(node.attr("onesided"))
    pairs = padded(g, x, {x.rank - 1: (0, g.sub(2, g.dim(x, -1)))})

    def transform(axis: int) -> list[Value]:
        size = g.dim(x, axis)
        if is_inverse and is_onesided:
            count = wanted or g.mul(g.sub(size, 1), 2)
            signal = _mirrored(g, _fitted(g, pairs, axis, _half(g, count)), axis, count)
        else:
            count, signal = wanted or size, _fitted(g, pairs, axis, wanted)
        y = g.emit(Dft(axis, is_inverse, divides=is_inverse), signal)
        if is_inverse:
            return [g.narrow(y, -1, 0, 1) if is_onesided else y]
        return [g.narrow(y, axis, 0, _half(g, count)) if is_onesided else y]

    axis = counted_axes(g, node.ints(g, "axis", 2) or g.ints([-2]), x.rank)
    axis = require(g, axis, g.apply("less", axis, x.rank - 1), "the last axis holds no signal")
    return g.choose(axis, range(x.rank - 1), transform)


def _half(g: Builder, count: Value) -> Value:
    return g.add(g.div(count, 2), 1)


def _fitted(g: Builder, x: Value, axis: int, count: Value | None) -> Value:
    """Cut to that many elements, or filled up with zeros."""
    return padded(g, x, {axis: (0, g.sub(count, g.dim(x, axis)))}) if count else x


def _mirrored(g: Builder, half: Value, axis: int, count: Value) -> Value:
    """The whole spectrum of a real signal, from its first half."""
    inner = g.narrow(half, axis, 1, g.div(g.add(count, 1), 2))
    conjugates = g.mul(flipped(g, inner, [axis]), g.constant([1, -1], half.dtype))
    return g.concat([half, conjugates], axis)
