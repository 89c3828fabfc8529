"""Joining tensors along an axis."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import INT64, check_axis
from oarlock.errors import ModelError
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.regions.branch import choose
from oarlock.frontends.paddle.registry import lowers

_MISFIT = "the inputs cannot be joined along the axis given"


@lowers("concat", pir="concat(x, axis)")
def concat(op: PaddleOp, g: Builder) -> LodValue | None:
    parts = op.tensors("x")
    if not parts:
        raise ModelError("input x is missing")
    axis = op.scalar("AxisTensor", "axis", dtype=INT64, default=0)
    if axis.constant is not None:
        return join_tensors(g, parts, int(axis.constant))
    return _join_on_any_axis(g, parts, axis)


def _join_on_any_axis(g: Builder, parts: Sequence[LodValue], axis: Value) -> LodValue | None:
    """A branch for each axis along which the parts might fit."""
    rank = parts[0].value.rank
    axes = [n for n in range(rank) if _might_fit(parts, n)] or [0]
    axis = g.where(g.apply("less", axis, 0), g.add(axis, rank), axis)
    fits = g.reduce("any", g.apply("equal", axis, g.ints(axes)))
    axis = require(g, axis, fits, _MISFIT)

    def among(first: int, *others: int) -> LodValue | None:
        if not others:
            return join_tensors(g, parts, first)
        is_first = g.apply("equal", axis, first)
        return choose(g, is_first, lambda: among(first), lambda: among(*others))

    if len(axes) == 1:
        joined = join_tensors(g, parts, axes[0])
        return joined._replace(value=require(g, joined.value, fits, _MISFIT))
    return among(*axes)


def _might_fit(parts: Sequence[LodValue], axis: int) -> bool:
    shapes = [part.value.shape for part in parts if part.value.type.size != 0]
    return all(len(set(sizes) - {None}) < 2 for n, sizes in enumerate(zip(*shapes)) if n != axis)


def join_tensors(g: Builder, parts: Sequence[LodValue], axis: int) -> LodValue:
    # Paddle skips an empty input, whatever its other sizes.
    values = [part.value for part in parts if part.value.type.size != 0]
    joined = g.concat(values or [part.value for part in parts], axis)
    if len(parts) == 1 or check_axis(axis, joined.rank):
        return parts[0]._replace(value=joined)
    if len({len(part.lod) for part in parts}) > 1:
        return LodValue(joined)
    levels = zip(*(part.lod for part in parts))
    return LodValue(joined, tuple(_append_offsets(g, level) for level in levels))


def _append_offsets(g: Builder, parts: Sequence[Value]) -> Value:
    pieces = [parts[0]]
    total = g.narrow(parts[0], 0, -1)
    for offsets in parts[1:]:
        pieces.append(g.add(g.narrow(offsets, 0, 1), total))
        total = g.add(total, g.narrow(offsets, 0, -1))
    return g.concat(pieces, 0)
