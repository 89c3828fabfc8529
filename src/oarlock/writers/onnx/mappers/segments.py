"""Ops on packed sequences."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.ops.indexing import GatherElements, NonZero, ScatterElements
from oarlock.core.ops.reduction import ArgReduce, CumSum
from oarlock.core.ops.segments import SegmentIds, SegmentReduce
from oarlock.core.ops.slicing import END
from oarlock.core.ops.viterbi import Viterbi
from oarlock.core.types import INT64
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.padding import Padding
from oarlock.writers.onnx.registry import maps


@maps(SegmentIds, since=11)
def segment_ids(op: SegmentIds, g: OnnxBuilder, offsets: Value) -> Value:
    """Mark the first row of each sequence that has one, and count the marks so far."""
    starts = g.narrow(offsets, 0, 0, -1)
    filled = g.flatten(g.emit(NonZero(), g.apply("less", starts, g.narrow(offsets, 0, 1))))
    rows = g.gather(offsets, g.ints([-1]))
    blank, ones = g.full(g.add(rows, 1), 0, INT64), g.full(g.shape(filled), 1, INT64)
    marks = g.emit(ScatterElements(0), blank, g.gather(starts, filled), ones)
    return g.gather(filled, g.sub(g.narrow(g.emit(CumSum(0), marks), 0, 0, -1), 1))


@maps(SegmentReduce, since=11)
def segment_reduce(op: SegmentReduce, g: OnnxBuilder, x: Value, offsets: Value) -> Value:
    layout = Padding(g, offsets)
    if op.kind == "sum":
        return g.reduce("sum", layout.pad(x), [0])
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    filled = g.unsqueeze(g.apply("greater", layout.lengths, 0), range(1, x.rank))
    return g.where(filled, g.reduce("max", layout.pad(x, lowest), [0]), 0)


@maps(Viterbi, since=11)
def viterbi(
    op: Viterbi,
    g: OnnxBuilder,
    emissions: Value,
    offsets: Value,
    transitions: Value,
    start: Value,
    stop: Value,
) -> tuple[Value, Value]:
    layout = Padding(g, offsets)
    padded, same_tag = layout.pad(emissions), g.arange(g.dim(transitions, 0))

    def advance(step: Value, best: Value) -> Sequence[Value]:
        options = g.add(g.unsqueeze(best, [2]), transitions)
        reached = g.add(g.reduce("max", options, [1]), g.gather(padded, step))
        # The first step, and those past a sequence's end, leave every tag where it is.
        moves = g.apply("and", layout.going(step), g.apply("greater", step, 0))
        came_from = g.where(moves, g.emit(ArgReduce("max", 1), options), same_tag)
        return g.where(moves, reached, best), came_from

    first = g.add(g.gather(padded, g.constant(0, INT64)), start)
    best, came_from = g.repeat(layout.steps, [first], advance, gathers=1)
    best = g.add(best, stop)

    def retrace(step: Value, tags: Value) -> Sequence[Value]:
        return g.emit(GatherElements(1), g.gather(came_from, g.sub(-1, step)), tags), tags

    last = g.emit(ArgReduce("max", 1, keepdims=True), best)
    _, backwards = g.repeat(layout.steps, [last], retrace, gathers=1)
    path = g.flatten(layout.pack(g.slice(backwards, [0], [-1], [-END], [-1])))
    return path, g.where(g.apply("greater", layout.lengths, 0), g.reduce("max", best, [1]), 0)
