"""The discrete Fourier transform. The last axis holds a real part, and maybe an imaginary one."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.fourier import Dft
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import counted_axes, flipped, positions
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.layout import of_rank
from oarlock.frontends.onnx.flow import FlowBuilder
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx


@lowers_onnx("DFT")
def dft(node: NodeReader, g: FlowBuilder) -> list[Value]:
    x, wanted = node.input(), node.ints(g, "dft_length", 1)
    is_inverse, is_onesided = bool(node.attr("inverse")), bool(node.attr("onesided"))
    pairs = _as_pairs(g, x)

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


@lowers_onnx("STFT")
def short_time(node: NodeReader, g: Builder) -> Value:
    signal, step, window = of_rank(node.input(), 2, 3), g.ints(node.input(1)), node.optional(2)
    # PyTorch leaves out the last axis of a real signal, and runtimes take that.
    signal = g.unsqueeze(signal, [2] * (signal.rank == 2))
    if (size := node.ints(g, "frame_length", 3) or (window and g.dim(window, 0))) is None:
        raise ModelError("it needs a window or a frame length")
    room = g.sub(g.dim(signal, 1), size)
    fits = g.apply("and", g.apply("greater_equal", room, 0), g.apply("greater", step, 0))
    step = require(g, step, fits, "the signal is shorter than a frame, or the step is not positive")
    starts = g.mul(positions(g, g.add(g.div(room, step), 1)), step)
    frames = g.gather(signal, g.add(g.unsqueeze(starts, [1]), positions(g, size)), 1)
    frames = g.mul(frames, g.unsqueeze(window, [1])) if window else frames
    spectra = g.emit(Dft(2), _as_pairs(g, frames))
    return g.narrow(spectra, 2, 0, _half(g, size)) if node.attr("onesided") else spectra


def _as_pairs(g: Builder, x: Value) -> Value:
    return g.pad(x, {x.rank - 1: (0, g.sub(2, g.dim(x, -1)))})


def _half(g: Builder, count: Value) -> Value:
    return g.add(g.div(count, 2), 1)


def _fitted(g: Builder, x: Value, axis: int, count: Value | None) -> Value:
    """Cut to that many elements, or filled up with zeros."""
    return g.pad(x, {axis: (0, g.sub(count, g.dim(x, axis)))}) if count else x


def _mirrored(g: Builder, half: Value, axis: int, count: Value) -> Value:
    """The whole spectrum of a real signal, from its first half."""
    inner = g.narrow(half, axis, 1, g.div(g.add(count, 1), 2))
    conjugates = g.mul(flipped(g, inner, [axis]), g.constant([1, -1], half.dtype))
    return g.concat([half, conjugates], axis)
