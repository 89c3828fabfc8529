"""Ops on the sliding windows of an image."""

from __future__ import annotations

import numpy as np

from oarlock import limits
from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.conv import ConvTranspose, Pads
from oarlock.core.ops.pool import Pool
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import positions
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.layout import of_rank, spatial_sizes
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle.layout import counted
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


def _steps(op: PaddleOp, name: str) -> tuple[int, ...]:
    numbers = counted(op, name, 2)
    if min(numbers) < 1:
        raise op.unsupported(name, numbers)
    return tuple(numbers)


def _pads(op: PaddleOp) -> Pads:
    top, left, bottom, right = counted(op, "paddings", 4)
    return (top, bottom), (left, right)


def _windows(
    g: Builder, x: Value, window: tuple[int, ...], strides: tuple[int, ...], gaps: tuple[int, ...]
) -> Value:
    """[n, c, h, w] → [n, c, taps down, windows down, taps across, windows across]."""
    for axis in (1, 0):
        room = g.sub(g.dim(x, 2 + axis), (window[axis] - 1) * gaps[axis] + 1)
        fits = g.apply("greater_equal", room, 0)
        room = require(g, room, fits, "the input is smaller than the window")
        starts = g.mul(positions(g, g.add(g.div(room, strides[axis]), 1)), strides[axis])
        taps = g.unsqueeze(g.mul(positions(g, window[axis]), gaps[axis]), [1])
        x = g.gather(x, g.add(taps, starts), 2 + axis)
    return x


def _padded_image(op: PaddleOp, g: Builder) -> Value:
    return g.pad(of_rank(op.input("x"), 4), dict(enumerate(_pads(op), 2)))


@lowers("unfold", pir="unfold(x)")
def unfold(op: PaddleOp, g: Builder) -> Value:
    x, window = _padded_image(op, g), _steps(op, "kernel_sizes")
    seen = _windows(g, x, window, _steps(op, "strides"), _steps(op, "dilations"))
    depth = g.mul(g.dim(x, 1), window[0] * window[1])
    return g.reshape(g.move_axis(seen, 4, 3), [0, depth, -1])


@lowers("im2sequence", pir="im2sequence(x, y)", ignores=["out_stride"])
def image_to_sequence(op: PaddleOp, g: Builder) -> LodValue:
    x, window = _padded_image(op, g), _steps(op, "kernels")
    seen = g.transpose(_windows(g, x, window, _steps(op, "strides"), (1, 1)), [0, 3, 5, 1, 2, 4])
    length = g.mul(g.dim(seen, 1), g.dim(seen, 2))
    offsets = g.mul(positions(g, g.add(g.dim(x, 0), 1)), length)
    return LodValue(g.reshape(seen, [-1, g.mul(g.dim(x, 1), window[0] * window[1])]), (offsets,))


@lowers("fold", pir="fold(x)")
def fold(op: PaddleOp, g: Builder) -> Value:
    """A transposed convolution whose filter sends each channel to one place in the window."""
    x, pads = of_rank(op.input("x"), 3), _pads(op)
    names = ("output_sizes", "kernel_sizes", "strides", "dilations")
    sizes, window, strides, gaps = (_steps(op, name) for name in names)
    rooms = [n + sum(p) - (k - 1) * d - 1 for n, p, k, d in zip(sizes, pads, window, gaps)]
    steps, leftover = zip(*map(divmod, rooms, strides))
    if min(rooms) < 0:
        raise ModelError(f"the window {list(window)} does not fit in {list(sizes)}")
    taps = window[0] * window[1]
    limits.TENSOR_BYTES.check(taps * taps * x.dtype.itemsize, "the window of fold")
    channels = g.div(g.dim(x, 1), taps)
    columns = g.reshape(x, [g.mul(g.dim(x, 0), channels), taps, *(n + 1 for n in steps)])
    placing = g.constant(np.eye(taps, dtype=x.dtype).reshape(taps, 1, *window))
    y = g.emit(ConvTranspose(strides, pads, gaps, leftover), columns, placing)
    return g.reshape(y, [g.dim(x, 0), channels, *sizes])


@lowers("correlation", pir="correlation(input1, input2)")
def correlation(op: PaddleOp, g: Builder) -> Value:
    """For each displacement, the mean product of a patch of one image with that of the other."""
    op.choice("corr_type_multiply", {1: None}, 1)
    pad, size, reach = op.attr("pad_size"), op.attr("kernel_size"), op.attr("max_displacement")
    stride, gap = op.attr("stride1"), op.attr("stride2")
    if min(stride, gap, size) < 1 or size % 2 == 0 or reach < 0:
        raise op.unsupported("kernel_size, stride1, stride2", (size, stride, gap))
    shifts = range(-(reach // gap) * gap, reach + 1, gap)
    limits.OPS.check(4 * len(shifts) ** 2, "the displacements of a correlation")
    rim = dict.fromkeys((2, 3), (pad, pad))
    first, second = (g.pad(of_rank(op.input(f"input{n}"), 4), rim) for n in (1, 2))
    ends = g.sub(spatial_sizes(g, first), reach)

    def shifted(x: Value, down: int, across: int) -> Value:
        shift = g.ints([down, across])
        return g.slice(x, [2, 3], g.add(shift, reach), g.add(shift, ends))

    still = shifted(first, 0, 0)
    products = (g.mul(still, shifted(second, down, across)) for down in shifts for across in shifts)
    means = g.concat([g.reduce("mean", product, [1], keepdims=True) for product in products], 1)
    return g.emit(Pool("avg", (size, size), (stride, stride), ((0, 0), (0, 0))), means)
