"""Bilinear reads of a channels-last image at places that come with the run."""

from __future__ import annotations

import math

from oarlock.core.ops.sampling import GridSample
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.jit import Kernel
from oarlock.engines.native.codegen.terms import Pointer, Term
from oarlock.engines.native.kernels.sampling import blend
from oarlock.engines.native.kernels.sink import Cursor, Sink, SinkSpec
from oarlock.engines.native.kernels.windows import outside_pixel
from oarlock.engines.native.plan.launches import Arguments, Launches, Work
from oarlock.engines.native.plan.sizes import ceil_div
from oarlock.engines.native.plan.views import View


def grid_sample(p: Launches, op: GridSample, x: View, grid: View, sink: Sink) -> None:
    """`grid` is [image, y, x, 2]. The padding is zeros or the border."""
    arguments: Arguments = [x, *x.strides[:3], *x.shape[1:], outside_pixel(x, 0)]
    arguments += [grid, *grid.strides, *grid.shape[:3], *sink.arguments()]
    kernel = _grid_sample(p.target, op.padding == "border", op.align_corners, sink.spec(2))
    work = Work(math.prod(grid.shape[:3]), 24 + 4 * ceil_div(x.shape[3], p.target.lanes), pixels=1)
    p.add("grid sample", kernel, arguments, work, sink.out, [grid, *sink.views], 3)


@Kernel
def _grid_sample(k: Code, border: bool, align_corners: bool, spec: SinkSpec) -> None:
    source, (image_stride, row_stride, pixel_stride) = k.pointer(), k.sizes(3)
    (height, width, channels), outside = k.sizes(3), k.pointer()
    grid, grid_strides, shape, sink = k.pointer(), k.sizes(4), k.sizes(3), Cursor(k, spec)
    for (image, y), low, high in k.spans(shape):
        start, line = source + image * image_stride, sink.at([image, y])
        for x in k.range(low, high):
            pair = grid + image * grid_strides[0] + y * grid_strides[1] + x * grid_strides[2]
            columns, x_shares = _taps(pair.get(), width, border, align_corners)
            rows, y_shares = _taps((pair + grid_strides[3]).get(), height, border, align_corners)
            corners = [
                [
                    (row.within(height) & column.within(width)).select(
                        (start + row * row_stride + column * pixel_stride).address, outside.address
                    )
                    for column in columns
                ]
                for row in rows
            ]
            place = line.at_pixel(2, x)
            for lane, mask in k.vectors(channels):
                seen = [[(Pointer(c, "float") + lane).load(mask) for c in row] for row in corners]
                place.store(lane, blend([blend(row, x_shares) for row in seen], y_shares), mask)


def _taps(
    coordinate: Term, size: Term, border: bool, align_corners: bool
) -> tuple[list[Term], list[Term]]:
    """Two neighbouring indices, which may lie outside the axis, and their shares."""
    length = size.convert("sitofp", "float")
    span, margin = (length - 1, 0.0) if align_corners else (length, 0.5)
    place = (coordinate + 1).rounded_product(span * 0.5) - margin
    place = place.at_least(0).at_most(length - 1) if border else place.at_least(-1).at_most(length)
    below = place.intrinsic("floor")
    index = below.truncated("i64")  # From a NaN it is any number, but the shares are NaN too.
    return [index, index + 1], [(below + 1 - place).splat(), (place - below).splat()]
