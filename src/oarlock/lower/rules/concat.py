"""Joining tensors along an axis."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import check_axis
from oarlock.errors import ModelError
from oarlock.lower.op import PaddleOp
from oarlock.lower.registry import lowers
from oarlock.lower.scope import Tensor


@lowers("concat", pir="concat(x, axis)")
def concat(op: PaddleOp, g: Builder) -> Tensor:
    parts = op.tensors("x")
    if not parts:
        raise ModelError("input x is missing")
    return _join(g, parts, op.number("AxisTensor", "axis", default=0))


def _join(g: Builder, parts: Sequence[Tensor], axis: int) -> Tensor:
    # Paddle skips an empty input, whatever its other sizes.
    values = [part.value for part in parts if part.value.type.size != 0]
    joined = g.concat(values or [part.value for part in parts], axis)
    if len(parts) == 1 or check_axis(axis, joined.rank):
        return parts[0]._replace(value=joined)
    if len({len(part.lod) for part in parts}) > 1:
        return Tensor(joined)
    levels = zip(*(part.lod for part in parts))
    return Tensor(joined, tuple(_append_offsets(g, level) for level in levels))


def _append_offsets(g: Builder, parts: Sequence[Value]) -> Value:
    pieces = [parts[0]]
    total = g.narrow(parts[0], 0, -1)
    for offsets in parts[1:]:
        pieces.append(g.add(g.narrow(offsets, 0, 1), total))
        total = g.add(total, g.narrow(offsets, 0, -1))
    return g.concat(pieces, 0)
