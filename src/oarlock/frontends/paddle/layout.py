"""Paddle's data layouts and paddings. The core's spatial ops all take NCHW."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.conv import Pads
from oarlock.errors import ModelError
from oarlock.frontends.paddle.op import PaddleOp

_IS_NHWC = dict.fromkeys(("NCHW", "NCDHW", "NCL", "NCW", "NC", "ANYLAYOUT", ""), False) | (
    dict.fromkeys(("NHWC", "NDHWC", "NLC", "NWC"), True)
)


def channel_axis(op: PaddleOp) -> int:
    """1 for NCHW, or -1 for NHWC."""
    layout = op.attr(("data_format", "data_layout"), "NCHW")
    if str(layout).upper() not in _IS_NHWC:
        raise op.unsupported("data_format", layout)
    return -1 if _IS_NHWC[layout.upper()] else 1


def as_nchw(op: PaddleOp, g: Builder, x: Value) -> Value:
    return g.move_axis(x, channel_axis(op), 1)


def from_nchw(op: PaddleOp, g: Builder, y: Value) -> Value:
    return g.move_axis(y, 1, channel_axis(op))


def pairs(paddings: Sequence[int], axes: int) -> Pads:
    """From one amount for each axis, or two."""
    if len(paddings) == axes:
        return tuple(zip(paddings, paddings))
    if len(paddings) != 2 * axes:
        raise ModelError(f"expected {axes} or {2 * axes} paddings, got {list(paddings)}")
    return tuple(zip(paddings[::2], paddings[1::2]))


def window_pads(op: PaddleOp, axes: int) -> Pads | None:
    """None is SAME padding."""
    explicit = pairs(op.attr("paddings", [0] * axes), axes)
    meanings = {"EXPLICIT": explicit, "": explicit, "VALID": ((0, 0),) * axes, "SAME": None}
    pads: Pads | None = op.choice("padding_algorithm", meanings, "EXPLICIT")
    return pads


def counted(op: PaddleOp, name: str, count: int) -> list[int]:
    """An attribute that lists `count` whole numbers."""
    numbers = op.static_ints(name)
    if len(numbers) != count:
        raise ModelError(f"expected {count} numbers in {name}, got {numbers}")
    return numbers
