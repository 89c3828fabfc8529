"""Ops that sample an image at computed coordinates."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.sampling import GridSample
from oarlock.frontends.common.deformable import deformable_convolution
from oarlock.frontends.common.layout import affine_grid, of_rank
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
def grid(op: PaddleOp, g: Builder) -> Value:
    theta, shape = of_rank(op.input("theta"), 3), op.ints("output_shape")
    declared = op.declared()
    rank = shape.type.size or (len(declared.dims) if declared and declared.dims else 4)
    sizes = [g.narrow(shape, 0, axis, axis + 1) for axis in range(2, rank)]
    return affine_grid(g, theta, sizes, op.attr("align_corners", True))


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
