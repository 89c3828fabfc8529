"""Ops that read an image at places that the network chooses."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.sampling import GridSample
from oarlock.errors import ModelError
from oarlock.frontends.common.checks import require
from oarlock.frontends.paddle.layout import (
    cell_coordinates,
    counted,
    of_rank,
    padded,
    spatial_sizes,
)
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


def sample_pixels(g: Builder, x: Value, places: Value) -> Value:
    """Bilinear samples at (x, y) in pixels, with zeros all around."""
    return g.emit(GridSample("linear", "zeros", align_corners=False, in_pixels=True), x, places)


@lowers("grid_sampler", pir="grid_sample(x, grid)")
def grid_sample(op: PaddleOp, g: Builder) -> Value:
    nearest = "nearest_away" if op.predates(3, 3) else "nearest"
    mode = op.choice("mode", {"bilinear": "linear", "nearest": nearest}, "bilinear")
    paddings = {name: name for name in ("zeros", "border", "reflection")}
    padding = op.choice("padding_mode", paddings, "zeros")
    sample = GridSample(mode, padding, bool(op.attr("align_corners", True)))
    return g.emit(sample, op.input("x"), op.input("grid"))


@lowers("affine_grid", pir="affine_grid(theta, output_shape)")
def affine_grid(op: PaddleOp, g: Builder) -> Value:
    theta, shape = of_rank(op.input("theta"), 3), op.ints("output_shape")
    declared = op.declared()
    rank = shape.type.size or (len(declared.dims) if declared and declared.dims else 4)
    sizes = [g.narrow(shape, 0, axis, axis + 1) for axis in range(2, rank)]
    cells, counts = (
        cell_coordinates(g, sizes, theta.dtype),
        g.cast(g.ints(sizes[::-1]), theta.dtype),
    )
    if op.attr("align_corners", True):
        fractions = g.div(cells, g.apply("max", g.sub(counts, 1), 1))
    else:
        fractions = g.div(g.add(cells, 0.5), counts)
    points = g.reshape(g.sub(g.mul(fractions, 2), 1), [-1, rank - 2])
    moved = g.matmul(padded(g, points, {1: (0, 1)}, fill=1), g.transpose(theta, [0, 2, 1]))
    return g.reshape(moved, [0, *sizes, rank - 2])


@lowers(
    "deformable_conv",
    "deformable_conv_v1",
    pir="deformable_conv(input, offset, filter, mask)",
    ignores=["im2col_step"],
)
def deformable_conv(op: PaddleOp, g: Builder) -> Value:
    x, offset, weight = (of_rank(op.input(slot), 4) for slot in ("input", "offset", "filter"))
    strides, pads, dilations = (counted(op, n, 2) for n in ("strides", "paddings", "dilations"))
    conv = Conv(tuple(strides), tuple(zip(pads, pads)), tuple(dilations), op.attr("groups", 1))
    groups, mask = op.attr("deformable_groups", 1), op.optional("mask")
    return deformed(g, conv, groups, x, offset, mask, weight, *op.inputs("bias"))


def deformed(
    g: Builder,
    conv: Conv,
    groups: int,
    x: Value,
    offset: Value,
    mask: Value | None,
    weight: Value,
    *bias: Value,
) -> Value:
    """Samples what each tap of the window sees, then mixes that with a pointwise convolution."""
    strides, dilations, padding = list(conv.strides), list(conv.dilations), conv.pads or ()
    pads = [before for before, _ in padding]
    if min(groups, *strides) < 1:
        raise ModelError(f"strides {strides} and deformable_groups {groups} must be positive")
    window, space = spatial_sizes(g, weight), spatial_sizes(g, offset)
    extent = g.add(g.mul(g.sub(window, 1), g.ints(dilations)), 1)
    room = g.sub(g.add(spatial_sizes(g, x), g.ints(list(map(sum, padding)))), extent)
    fits = g.apply("equal", g.add(g.div(room, g.ints(strides)), 1), space)
    offset = require(g, offset, fits, "the offsets do not have the size of the output")

    def lattice(like: Value, steps: list[int]) -> Value:
        cells = cell_coordinates(g, [g.dim(like, 2), g.dim(like, 3)], x.dtype)
        return g.reshape(g.mul(cells, g.constant(steps[::-1], x.dtype)), [-1, 2])

    taps, pixels = g.reduce("prod", window), g.reduce("prod", space)
    origins = g.sub(lattice(offset, strides), g.constant(pads[::-1], x.dtype))
    regular = g.add(g.unsqueeze(lattice(weight, dilations), [1]), origins)
    shifts = g.gather(g.reshape(offset, [-1, taps, 2, pixels]), g.ints([1, 0]), 2)
    grouped = g.reshape(x, [-1, g.div(g.dim(x, 1), groups), spatial_sizes(g, x)])
    seen = sample_pixels(g, grouped, g.add(regular, g.move_axis(shifts, 2, 3)))
    if mask:
        seen = g.mul(seen, g.reshape(mask, [-1, 1, taps, pixels]))
    columns = g.reshape(seen, [g.dim(x, 0), g.mul(g.dim(x, 1), taps), space])
    mix = Conv((1, 1), ((0, 0), (0, 0)), (1, 1), conv.groups)
    return g.emit(mix, columns, g.reshape(weight, [0, -1, 1, 1]), *bias)
