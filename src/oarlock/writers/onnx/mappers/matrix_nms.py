"""Matrix NMS, a block of boxes at a time, so that the whole IoU matrix is never in memory."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.graph import Value
from oarlock.core.ops.indexing import ScatterElements
from oarlock.core.ops.nms import MatrixDecay
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.candidates import OUT, count_in, extended, ranked
from oarlock.writers.onnx.growing import with_dynamic_axes
from oarlock.writers.onnx.registry import maps

_BLOCK = 64  # boxes; their overlaps with some thousand others stay in the cache


@maps(MatrixDecay, since=11)
def matrix_decay(op: MatrixDecay, g: OnnxBuilder, boxes: Value, scores: Value) -> Value:
    rows = ranked(op, g, boxes, scores)
    counts, width = count_in(g, rows.scores), g.dim(rows.scores, 1)

    def decayed(row: Value) -> list[Value]:
        count = g.ints(g.gather(counts, row))
        score, box = (g.narrow(g.gather(x, row), 0, 0, count) for x in (rows.scores, rows.boxes))
        lowered = g.mul(score, _decay(op, g, box))
        return [extended(g, lowered, 0, g.sub(width, count), OUT)]

    (values,) = g.repeat(g.dim(counts, 0), [], decayed, gathers=1)
    blank = g.full([g.dim(values, 0), g.add(g.dim(scores, 2), 1)], OUT, scores.dtype)
    placed = g.emit(ScatterElements(1), blank, rows.members, values)
    return g.reshape(g.narrow(placed, 1, 0, -1), g.shape(scores), zero_copies=False)


def _decay(op: MatrixDecay, g: OnnxBuilder, boxes: Value) -> Value:
    """The decay factors [n] of the boxes [n, 4], which are sorted by descending score."""
    count, columns = g.dim(boxes, 0), _columns(g, boxes, op.pixel_offset)

    def advance(step: Value, worst: Value, decay: Value) -> Sequence[Value]:
        start = g.mul(g.ints(step), _BLOCK)
        end = g.apply("min", g.add(start, _BLOCK), count)
        block = [g.unsqueeze(g.narrow(x, 0, start, end), [1]) for x in columns]
        others = [g.narrow(x, 0, 0, end) for x in columns]
        overlap = _overlap_with_better(g, block, others, op.pixel_offset)
        worst = g.concat([worst, g.reduce("max", overlap, [1])], 0)
        return worst, g.concat([decay, _least_factor(op, g, overlap, worst)], 0)

    nothing = with_dynamic_axes(g, g.constant([], boxes.dtype), (None,))
    return g.repeat(g.div(g.add(count, _BLOCK - 1), _BLOCK), [nothing, nothing], advance)[1]


def _columns(g: OnnxBuilder, boxes: Value, pixel_offset: bool) -> list[Value]:
    """Left, top, right, bottom, area and rank."""
    left, top, right, bottom = (g.gather(boxes, g.constant(n), 1) for n in range(4))
    width, height = (
        g.where(g.apply("less", high, low), 0, g.add(g.sub(high, low), pixel_offset))
        for low, high in ((left, right), (top, bottom))
    )
    return [left, top, right, bottom, g.mul(width, height), g.arange(g.dim(boxes, 0))]


def _overlap_with_better(
    g: OnnxBuilder, block: Sequence[Value], others: Sequence[Value], pixel_offset: bool
) -> Value:
    """The IoU [block, others], with 0 unless the other box has the higher score."""
    (*own, own_area, own_rank), (*other, other_area, other_rank) = block, others
    counts, sides = g.apply("less", other_rank, own_rank), []
    for low, high in ((0, 2), (1, 3)):
        counts = g.apply("and", counts, g.apply("less_equal", other[low], own[high]))
        counts = g.apply("and", counts, g.apply("greater_equal", other[high], own[low]))
        side = g.sub(g.apply("min", own[high], other[high]), g.apply("max", own[low], other[low]))
        sides.append(g.add(side, 1) if pixel_offset else side)
    shared = g.mul(*sides)
    overlap = g.div(shared, g.sub(g.add(own_area, other_area), shared))
    return g.where(g.apply("and", counts, g.apply("greater", overlap, 0)), overlap, 0)


def _least_factor(op: MatrixDecay, g: OnnxBuilder, overlap: Value, worst: Value) -> Value:
    """The smallest decay factor, ignoring NaN. Exp is monotonic, so it follows the minimum."""
    if op.sigma is None:
        factors, ceiling = g.div(g.sub(1, overlap), g.sub(1, worst)), 1.0
    else:
        gap = g.sub(g.mul(worst, worst), g.mul(overlap, overlap))
        factors, ceiling = g.mul(gap, op.sigma), 0.0
    least = g.reduce("min", g.where(g.apply("less", factors, ceiling), factors, ceiling), [1])
    return least if op.sigma is None else g.apply("exp", least)
