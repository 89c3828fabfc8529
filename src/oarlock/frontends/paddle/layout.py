"""Paddle's data layouts and paddings. The core's spatial ops all take channels first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from numpy.typing import DTypeLike

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.conv import Pads
from oarlock.core.ops.slicing import Pad
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import positions
from oarlock.frontends.paddle.op import PaddleOp

_CHANNELS_LAST = dict.fromkeys(("NCHW", "NCDHW", "NCL", "NCW", "NC", "ANYLAYOUT", ""), False) | (
    dict.fromkeys(("NHWC", "NDHWC", "NLC", "NWC"), True)
)


def channel_axis(op: PaddleOp) -> int:
    """1 or -1."""
    layout = op.attr(("data_format", "data_layout"), "NCHW")
    if str(layout).upper() not in _CHANNELS_LAST:
        raise op.unsupported("data_format", layout)
    return -1 if _CHANNELS_LAST[layout.upper()] else 1


def channels_first(op: PaddleOp, g: Builder, x: Value) -> Value:
    return g.move_axis(x, channel_axis(op), 1)


def own_layout(op: PaddleOp, g: Builder, y: Value) -> Value:
    return g.move_axis(y, 1, channel_axis(op))


def per_channel(g: Builder, values: Value, x: Value, axis: int) -> Value:
    """One value for each place on x's `axis`, shaped to broadcast against x."""
    return g.reshape(values, [-1, *[1] * (x.rank - 1 - axis % x.rank)])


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


def spatial_sizes(g: Builder, x: Value) -> Value:
    return g.narrow(g.shape(x), 0, 2)


def padded(
    g: Builder, x: Value, amounts: Mapping[int, Sequence[int | Value]], fill: float = 0
) -> Value:
    """`amounts` gives (before, after) for some of the axes."""
    sides = [amounts.get(axis, (0, 0))[side] for side in (0, 1) for axis in range(x.rank)]
    return g.emit(Pad(), x, g.ints(sides), g.constant(fill, x.dtype))


def of_rank(x: Value, *ranks: int) -> Value:
    if x.rank not in ranks:
        raise ModelError(f"expected rank {' or '.join(map(str, ranks))}, got {x.type}")
    return x


def counted(op: PaddleOp, name: str, count: int) -> list[int]:
    """An attribute that lists `count` whole numbers."""
    numbers = op.static_ints(name)
    if len(numbers) != count:
        raise ModelError(f"expected {count} numbers in {name}, got {numbers}")
    return numbers


def cell_coordinates(g: Builder, sizes: Sequence[int | Value], dtype: DTypeLike) -> Value:
    """[*sizes, axes]: where each cell is, last axis first, as in (x, y)."""
    rank = len(sizes)
    along = [
        g.unsqueeze(positions(g, size, dtype), [i for i in range(rank + 1) if i != axis])
        for axis, size in enumerate(sizes)
    ]
    return g.concat([g.expand(places, [*sizes, 1]) for places in reversed(along)], -1)
