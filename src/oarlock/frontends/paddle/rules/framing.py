"""Cutting a signal into overlapping frames, and adding them up again."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import ScatterNd
from oarlock.frontends.common.axes import positions, sizes, swap_last
from oarlock.frontends.common.checks import require
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


def _places(g: Builder, count: Value, hop: int, width: int | Value) -> Value:
    """[count, width]: where each sample of each frame lies in the signal."""
    return g.add(g.unsqueeze(g.mul(positions(g, count), hop), [1]), positions(g, width))


@lowers("frame", pir="frame(x)")
def frame(op: PaddleOp, g: Builder) -> Value:
    x, width, hop = op.input("x"), op.attr("frame_length"), op.attr("hop_length")
    axis = op.choice("axis", {0: 0, -1: -1}, -1)
    spare = g.sub(g.dim(x, axis), width)
    spare = require(g, spare, g.apply("greater_equal", spare, 0), "a frame outlasts the signal")
    places = _places(g, g.add(g.div(spare, hop), 1), hop, width)
    return g.gather(x, swap_last(g, places) if axis else places, axis)


@lowers("overlap_add", pir="overlap_add(x)")
def overlap_add(op: PaddleOp, g: Builder) -> Value:
    x, hop, axis = op.input("x"), op.attr("hop_length"), op.choice("axis", {0: 0, -1: -1}, -1)
    frames = g.transpose(x, [-1, -2, *range(x.rank - 2)]) if axis else x
    count, width = g.dim(frames, 0), g.dim(frames, 1)
    total = g.add(g.mul(g.sub(count, 1), hop), width)
    silence = g.full([total, sizes(g, frames, range(2, x.rank))], 0, x.dtype)
    places = g.unsqueeze(_places(g, count, hop, width), [-1])
    return g.move_axis(g.emit(ScatterNd("add"), silence, places, frames), 0, axis)
