"""Convolutions, plain and transposed."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.conv import Conv, ConvTranspose, same_padding
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import within
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.layout import spatial_sizes
from oarlock.frontends.paddle.layout import as_nchw, from_nchw, window_pads
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


def _dilations(op: PaddleOp, axes: int) -> tuple[int, ...]:
    given = tuple(op.attr("dilations", [1] * axes))
    # Paddle drops the dilation when the padding is SAME.
    return (1,) * axes if window_pads(op, axes) is None else given


def _bias(op: PaddleOp, g: Builder) -> list[Value]:
    return [g.flatten(bias) for bias in op.inputs("bias")]


@lowers(
    "conv2d",
    "depthwise_conv2d",
    "conv3d",
    pir=[f"{name}(input, filter)" for name in ("conv2d", "depthwise_conv2d", "conv3d")]
    + [f"depthwise_conv{n}d_bias(input, filter, bias)" for n in (2, 3)],
    ignores=["is_test"],
)
def conv(op: PaddleOp, g: Builder) -> Value:
    x, strides = as_nchw(op, g, op.input("input")), tuple(op.attr("strides"))
    axes = len(strides)
    window = Conv(strides, window_pads(op, axes), _dilations(op, axes), op.attr("groups", 1))
    return from_nchw(op, g, g.emit(window, x, op.input("filter"), *_bias(op, g)))


@lowers(
    "conv2d_transpose",
    "depthwise_conv2d_transpose",
    "conv3d_transpose",
    pir=[
        "conv2d_transpose(input, filter, output_size)",
        "depthwise_conv2d_transpose(input, filter, output_size)",
        "conv3d_transpose(input, filter)",
    ],
    ignores=["is_test"],
)
def conv_transpose(op: PaddleOp, g: Builder) -> Value:
    x, weight = as_nchw(op, g, op.input("input")), op.input("filter")
    strides = tuple(op.attr("strides"))
    axes = len(strides)
    if x.rank != axes + 2 or weight.rank != axes + 2 or min(strides, default=0) < 1:
        raise ModelError(f"strides {list(strides)} do not fit {x.type} and {weight.type}")
    pads, dilations = window_pads(op, axes), _dilations(op, axes)
    extra = tuple(op.attr("output_padding", ())) or (0,) * axes
    wanted = op.ints("output_size", default=[])
    sized = wanted.type.size != 0
    if sized:  # The largest size that Paddle allows, cut down below.
        extra = tuple(stride - 1 for stride in strides)
    if pads is None and max(strides) == 1 and None not in weight.shape:
        pads = tuple(same_padding(1, taps or 0, 1) for taps in weight.shape[2:])
    spread = ConvTranspose(
        strides, pads or ((0, 0),) * axes, dilations, extra, op.attr("groups", 1)
    )
    y = g.emit(spread, x, weight, *_bias(op, g))
    space = range(2, axes + 2)
    if pads is None:
        size, stride = spatial_sizes(g, x), g.ints(strides)
        covered = g.mul(g.div(g.sub(size, 1), stride), stride)
        total = g.apply("max", g.sub(g.add(covered, spatial_sizes(g, weight)), size), 0)
        before = g.div(total, 2)
        y = g.slice(y, space, before, g.sub(spatial_sizes(g, y), g.sub(total, before)))
    if sized:
        excess = g.sub(spatial_sizes(g, y), wanted)
        reachable = within(g, excess, 0, g.ints(strides))
        wanted = require(g, wanted, reachable, "output_size is out of the strides' reach")
        y = g.slice(y, space, [0] * axes, wanted)
    return from_nchw(op, g, y)
