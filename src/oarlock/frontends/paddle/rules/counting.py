"""Ranges and counters."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.arange import Range
from oarlock.core.types import INT64
from oarlock.frontends.common.axes import positions
from oarlock.frontends.common.checks import require
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


@lowers("range", pir="arange(start, end, step)")
def arange(op: PaddleOp, g: Builder) -> Value:
    dtype = op.dtype(default=op.input("start").dtype)
    start, end, step = (op.scalar(slot, dtype=dtype) for slot in ("start", "end", "step"))
    if (op.version or (1,)) < (3,):
        against = g.mul(g.apply("sign", g.sub(end, start)), step)
        leads_there = g.apply("not", g.apply("less", against, 0))
        step = require(g, step, leads_there, "the step of a range leads away from its end")
    return g.emit(Range(), start, end, step)


@lowers(pir="range_v2(start, end, step)")
def inclusive_range(op: PaddleOp, g: Builder) -> Value:
    start, end, step = (op.scalar(slot, dtype=op.dtype()) for slot in ("start", "end", "step"))
    count = g.add(g.cast(g.div(g.sub(end, start), step), INT64), 1)
    return g.add(start, g.mul(g.cast(positions(g, count), op.dtype()), step))


@lowers("increment", pir="increment(x)", any_rank=True)
def increment(op: PaddleOp, g: Builder) -> Value:
    return g.add(op.input("x"), op.attr(("step", "value"), 1.0))
