"""Ops that sample an image at computed coordinates."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.sampling import GridSample
from oarlock.frontends.common.deformable import deformable_convolution
from oarlock.frontends.common.layout import cell_coordinates, of_rank, padded
from oarlock.frontends.paddle.layout import counted
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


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
    return deformable_convolution(g, conv, groups, x, offset, mask, weight, *op.inputs("bias"))
