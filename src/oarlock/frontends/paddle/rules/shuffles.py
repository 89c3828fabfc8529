"""Ops that move elements between channels, pixels and frames."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import FLOAT32, INT64, check_axis
from oarlock.frontends.common.layout import of_rank, spatial_sizes
from oarlock.frontends.paddle.layout import as_nchw, from_nchw
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


def _image(op: PaddleOp, g: Builder) -> Value:
    return as_nchw(op, g, of_rank(op.input("x"), 4))


def _factor(op: PaddleOp, *names: str) -> int:
    factor: int = op.attr(names, 1)
    if factor < 1:
        raise op.unsupported(names[0], factor)
    return factor


@lowers("pixel_shuffle", pir="pixel_shuffle(x)")
def pixel_shuffle(op: PaddleOp, g: Builder) -> Value:
    x, n = _image(op, g), _factor(op, "upscale_factor")
    space, channels = spatial_sizes(g, x), g.div(g.dim(x, 1), n * n)
    blocks = g.transpose(g.reshape(x, [0, channels, n, n, space]), [0, 1, 4, 2, 5, 3])
    return from_nchw(op, g, g.reshape(blocks, [0, 0, g.mul(space, n)]))


@lowers("pixel_unshuffle", pir="pixel_unshuffle(x)")
def pixel_unshuffle(op: PaddleOp, g: Builder) -> Value:
    x, n = _image(op, g), _factor(op, "downscale_factor")
    height, width = (g.div(g.dim(x, axis), n) for axis in (2, 3))
    blocks = g.transpose(g.reshape(x, [0, 0, height, n, width, n]), [0, 1, 3, 5, 2, 4])
    return from_nchw(op, g, g.reshape(blocks, [0, g.mul(g.dim(x, 1), n * n), height, width]))


@lowers("shuffle_channel", "channel_shuffle", pir=["shuffle_channel(x)", "channel_shuffle(x)"])
def channel_shuffle(op: PaddleOp, g: Builder) -> Value:
    x, groups = _image(op, g), _factor(op, "groups", "group")
    grouped = g.reshape(x, [0, groups, g.div(g.dim(x, 1), groups), spatial_sizes(g, x)])
    return from_nchw(op, g, g.reshape(g.move_axis(grouped, 1, 2), g.shape(x)))


@lowers("temporal_shift", pir="temporal_shift(x)")
def temporal_shift(op: PaddleOp, g: Builder) -> Value:
    """Some channels come from the frame before, as many from the frame after."""
    x, ratio = _image(op, g), op.attr("shift_ratio", 0.25)
    clips = g.reshape(x, [-1, _factor(op, "seg_num"), g.narrow(g.shape(x), 0, 1)])
    channels = g.cast(g.dim(x, 1), FLOAT32)
    first, second = (g.cast(g.mul(channels, share), INT64) for share in (ratio, 2 * ratio))
    delayed = g.narrow(g.pad(g.narrow(clips, 2, 0, first), {1: (1, 0)}), 1, 0, -1)
    advanced = g.narrow(g.pad(g.narrow(clips, 2, first, second), {1: (0, 1)}), 1, 1)
    shifted = g.concat([delayed, advanced, g.narrow(clips, 2, second)], 2)
    return from_nchw(op, g, g.reshape(shifted, g.shape(x)))


@lowers("maxout", pir="maxout(x)")
def maxout(op: PaddleOp, g: Builder) -> Value:
    x, groups = op.input("x"), _factor(op, "groups")
    axis = check_axis(op.attr("axis", 1), x.rank)
    rest = g.narrow(g.shape(x), 0, axis + 1)
    grouped = g.reshape(x, [*[0] * axis, g.div(g.dim(x, axis), groups), groups, rest])
    return g.reduce("max", grouped, [axis + 1])
