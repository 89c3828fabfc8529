"""Padding."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.slicing import Pad
from oarlock.frontends.common.layout import of_rank
from oarlock.frontends.paddle.layout import channel_axis, counted
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "edge": "edge",
    "replicate": "edge",
    "circular": "wrap",
}


def _fill(op: PaddleOp, x: Value) -> Value:
    return op.scalar("pad_value", "value", dtype=x.dtype, default=0)


@lowers("pad", pir="pad(x, pad_value)")
def pad(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    amounts = counted(op, "paddings", 2 * x.rank)
    return g.emit(Pad(), x, g.ints(amounts[::2] + amounts[1::2]), _fill(op, x))


@lowers("pad2d", "pad3d", pir="pad3d(x, paddings)")
def pad_space(op: PaddleOp, g: Builder) -> Value:
    """pad2d lists its axes first to last, and pad3d last to first."""
    befores = [0, 2] if op.type == "pad2d" else [4, 2, 0]
    x = of_rank(op.input("x"), len(befores) + 2)
    amounts = g.reshape(op.ints("paddings"), [2 * len(befores)])
    sides: list[int | Value] = []
    for side in (0, 1):
        space = g.gather(amounts, g.ints([place + side for place in befores]))
        sides += [0, 0, space] if channel_axis(op) == 1 else [0, space, 0]
    return g.emit(Pad(op.choice("mode", _MODES, "constant")), x, g.ints(sides), _fill(op, x))


@lowers("pad_constant_like")
def pad_like(op: PaddleOp, g: Builder) -> Value:
    y = op.input("y")
    missing = g.sub(g.shape(op.input("x")), g.shape(y))
    return g.emit(Pad(), y, g.ints([*[0] * y.rank, missing]), _fill(op, y))
