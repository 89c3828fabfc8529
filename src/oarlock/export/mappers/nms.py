"""Non-maximum suppression: by ONNX's op where it agrees with Paddle, and by a loop where not."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.ops.control import Loop
from oarlock.core.ops.indexing import GatherElements, GatherNd, NonZero, ScatterElements
from oarlock.core.ops.nms import MatrixDecay, Nms, NmsByOperand
from oarlock.core.ops.polygons import PolygonNms
from oarlock.core.ops.reduction import ArgReduce, TopK
from oarlock.core.ops.slicing import Pad
from oarlock.core.types import FLOAT32, INT64, TensorType
from oarlock.export.builder import OnnxBuilder
from oarlock.export.polygons import polygon_overlap
from oarlock.export.registry import maps

_OUT = -math.inf  # the score of what is no candidate


class _Ranked(NamedTuple):
    """The candidates, best first, in a row for each image and class. No row is empty."""

    scores: Value
    members: Value
    boxes: Value


def _extended(g: OnnxBuilder, x: Value, axis: int, amount: int | Value, fill: float) -> Value:
    amounts = [amount if i == x.rank + axis else 0 for i in range(2 * x.rank)]
    return g.emit(Pad(), x, g.ints(amounts), g.constant(fill, x.dtype))


def _count(g: OnnxBuilder, scores: Value) -> Value:
    return g.reduce("sum", g.cast(g.apply("greater", scores, _OUT), INT64), [-1])


def _best(g: OnnxBuilder, scores: Value, limit: int | None) -> list[Value]:
    """The best of each row: as many as the fullest row has, at least 1 and at most `limit`."""
    most = g.reduce("max", _count(g, scores))
    count = g.apply("max", most if limit is None else g.apply("min", most, limit), 1)
    values, places = g.emit_all(TopK(1), scores, g.ints(count))
    return [g.apply("min", values, _OUT) if limit == 0 else values, places]


def _ranked(op: Nms | MatrixDecay, g: OnnxBuilder, boxes: Value, scores: Value) -> _Ranked:
    eligible = g.apply("greater", scores, op.score_threshold)
    if isinstance(op, Nms) and op.background >= 0:
        classes = g.unsqueeze(g.arange(g.dim(scores, 1)), [1])
        eligible = g.apply("and", eligible, g.apply("not_equal", classes, op.background))
    scores = _extended(g, g.where(eligible, scores, _OUT), 2, 1, _OUT)
    boxes, count = _extended(g, boxes, 2, 1, 0), g.dim(scores, 2)
    values, members = _best(g, g.reshape(scores, [-1, count]), op.candidates)
    held = g.narrow(g.shape(boxes), 0, 0, 2)
    firsts = g.reshape(g.mul(g.arange(g.reduce("prod", held)), count), held)
    firsts = g.reshape(g.expand(firsts, g.narrow(g.shape(scores), 0, 0, 2)), [-1, 1])
    boxes = g.reshape(boxes, [-1, op.coordinates if isinstance(op, Nms) else 4])
    return _Ranked(values, members, g.gather(boxes, g.add(firsts, members)))


def _ends(g: OnnxBuilder, boxes: Value) -> tuple[Value, Value]:
    return g.narrow(boxes, -1, 0, 2), g.narrow(boxes, -1, 2, 4)


def _overlap(g: OnnxBuilder, a: Value, b: Value, pixel_offset: bool) -> Value:
    def area(low: Value, high: Value) -> Value:
        sides = g.where(g.apply("less", high, low), 0, g.add(g.sub(high, low), pixel_offset))
        return g.reduce("prod", sides, [-1])

    (a_low, a_high), (b_low, b_high) = _ends(g, a), _ends(g, b)
    apart = g.apply("or", g.apply("greater", b_low, a_high), g.apply("less", b_high, a_low))
    sides = g.sub(g.apply("min", a_high, b_high), g.apply("max", a_low, b_low))
    shared = g.reduce("prod", g.add(sides, pixel_offset), [-1])
    union = g.sub(g.add(area(a_low, a_high), area(b_low, b_high)), shared)
    return g.where(g.reduce("any", apart, [-1]), 0, g.div(shared, union))


def _by_onnx(op: Nms, threshold: float, g: OnnxBuilder, ranked: _Ranked) -> Value:
    """The scores, with those of the fallen struck out."""
    stretch = g.constant([0, 0, op.pixel_offset, op.pixel_offset], ranked.boxes.dtype)
    width = g.dim(ranked.scores, 1)
    picks = g.onnx(
        "NonMaxSuppression",
        g.add(ranked.boxes, stretch),
        g.unsqueeze(ranked.scores, [1]),
        width if op.survivors is None else g.ints([op.survivors]),
        g.constant([min(threshold, 1)], FLOAT32),
        g.constant([_OUT], FLOAT32),
        dims=(None, 3),
        result=INT64,
    )
    row, rank = (g.gather(picks, g.constant(column, INT64), 1) for column in (0, 2))
    places, scores = g.add(g.mul(row, width), rank), g.flatten(ranked.scores)
    blank = g.full(g.shape(scores), _OUT, scores.dtype)
    kept = g.emit(ScatterElements(0), blank, places, g.gather(scores, places))
    return g.reshape(kept, g.shape(ranked.scores))


def _by_looping(
    op: Nms, threshold: float, g: OnnxBuilder, ranked: _Ranked, pending: Value
) -> Value:
    """As `_by_onnx`, for the candidates that are `pending`. Each pass keeps one in each row."""
    scores, ranks = ranked.scores, g.arange(g.dim(ranked.scores, 1))
    blank = g.full(g.shape(scores), _OUT, scores.dtype)
    tolerated = g.full([g.dim(scores, 0), 1], threshold, scores.dtype)
    initial = [g.constant(0, INT64), pending, blank, blank, tolerated]
    types = [TensorType(x.dtype, (None,) * x.rank) for x in initial]
    carried = [Value(kind) for kind in types]
    with g.region(carried) as body:
        passes, waiting, kept, worst, tolerated = carried
        first = g.emit(ArgReduce("max", 1, keepdims=True), g.cast(waiting, FLOAT32))
        chosen = g.apply("and", waiting, g.apply("equal", ranks, first))
        place = g.expand(g.unsqueeze(first, [2]), [op.coordinates])
        box = g.emit(GatherElements(1), ranked.boxes, place)
        if isinstance(op, PolygonNms):
            overlap = polygon_overlap(g, box, ranked.boxes, op.corners)
        else:
            overlap = _overlap(g, box, ranked.boxes, op.pixel_offset)
        worst = g.apply("max", worst, g.where(g.apply("is_nan", overlap), math.inf, overlap))
        if op.eta < 1:
            shrunk = g.mul(tolerated, op.eta)
            tolerated = g.where(g.apply("greater", tolerated, 0.5), shrunk, tolerated)
        waiting = g.apply("xor", waiting, chosen)
        waiting = g.apply("and", waiting, g.apply("less_equal", worst, tolerated))
        passes, going = g.add(passes, 1), g.reduce("any", waiting)
        if op.survivors is not None:
            going = g.apply("and", going, g.apply("less", passes, op.survivors))
        body.outputs = [going, passes, waiting, g.where(chosen, scores, kept), worst, tolerated]
    return g.emit_regions(Loop(), [g.reduce("any", pending), *initial], [body], types)[2]


def _suppressed(op: Nms, g: OnnxBuilder, ranked: _Ranked) -> Value:
    threshold = op.threshold
    if threshold is None:
        return ranked.scores
    pending = g.apply("greater", ranked.scores, _OUT)
    if isinstance(op, PolygonNms) or (op.eta < 1 and threshold > 0.5):
        return _by_looping(op, threshold, g, ranked, pending)
    # The two differ on empty and inverted boxes, and on thin ones less than a pixel apart.
    # Where there are none of those, the loop makes no pass.
    low, high = _ends(g, ranked.boxes)
    thinnest = max(1 / max(threshold, 1e-9) - 1, 0) if op.pixel_offset else 0
    odd = g.reduce("any", g.apply("less_equal", g.sub(high, low), thinnest), [2])
    odd = g.reduce("any", g.apply("and", odd, pending), [1], keepdims=True)
    looped = _by_looping(op, threshold, g, ranked, g.apply("and", odd, pending))
    return g.where(odd, looped, _by_onnx(op, threshold, g, ranked))


@maps(Nms, PolygonNms, since=11)
def nms(op: Nms, g: OnnxBuilder, boxes: Value, scores: Value) -> list[Value]:
    ranked, (images, classes, count) = (
        _ranked(op, g, boxes, scores),
        (g.dim(scores, i) for i in range(3)),
    )
    width = g.dim(ranked.scores, 1)
    values, places = _best(g, g.reshape(_suppressed(op, g, ranked), [images, -1]), op.survivors)
    counts = _count(g, values)
    if op.order != "score":
        keys = places
        if op.order == "class_then_box":
            members = g.emit(GatherElements(1), g.reshape(ranked.members, [images, -1]), places)
            keys = g.add(g.mul(g.div(places, width), count), members)
        _, order = g.emit_all(TopK(1, largest=False), keys, g.dim(keys, 1))
        values, places = (g.emit(GatherElements(1), x, order) for x in (values, places))

    found = g.emit(NonZero(), g.apply("greater", values, _OUT))
    image, place = g.gather(found, g.constant(0, INT64), 1), g.emit(GatherNd(), places, found)
    label, overall = g.div(place, width), g.add(g.mul(image, g.mul(classes, width)), place)
    member = g.gather(g.flatten(ranked.members), overall)
    leading = [g.cast(label, scores.dtype), g.gather(g.flatten(ranked.scores), overall)]
    box = g.gather(g.reshape(ranked.boxes, [-1, op.coordinates]), overall)
    rows = g.concat([*(g.unsqueeze(column, [1]) for column in leading), box], 1)
    return [rows, g.concat([g.unsqueeze(x, [1]) for x in (image, label, member)], 1), counts]


@maps(MatrixDecay, since=11)
def matrix_decay(op: MatrixDecay, g: OnnxBuilder, boxes: Value, scores: Value) -> Value:
    ranked = _ranked(op, g, boxes, scores)
    counts, width = g.apply("max", _count(g, ranked.scores), 1), g.dim(ranked.scores, 1)

    def decayed(row: Value) -> list[Value]:
        count = g.ints(g.gather(counts, row))
        score, box = (
            g.narrow(g.gather(x, row), 0, 0, count) for x in (ranked.scores, ranked.boxes)
        )
        overlap = _overlap(g, g.unsqueeze(box, [1]), box, op.pixel_offset)
        ranks = g.arange(count)
        better = g.apply("less", g.unsqueeze(ranks, [1]), ranks)
        overlap = g.where(g.apply("and", better, g.apply("greater", overlap, 0)), overlap, 0)
        worst = g.unsqueeze(g.reduce("max", overlap, [0]), [1])
        if op.sigma is None:
            factors = g.div(g.sub(1, overlap), g.sub(1, worst))
        else:
            gap = g.sub(g.mul(worst, worst), g.mul(overlap, overlap))
            factors = g.apply("exp", g.mul(gap, op.sigma))
        decay = g.reduce("min", g.where(g.apply("less", factors, 1), factors, 1), [0])
        return [_extended(g, g.mul(score, decay), 0, g.sub(width, count), _OUT)]

    (values,) = g.repeat(g.dim(counts, 0), [], decayed, gathers=1)
    blank = g.full([g.dim(values, 0), g.add(g.dim(scores, 2), 1)], _OUT, scores.dtype)
    placed = g.emit(ScatterElements(1), blank, ranked.members, values)
    return g.reshape(g.narrow(placed, 1, 0, -1), g.shape(scores), zero_copies=False)


@maps(NmsByOperand, since=11)
def nms_by_operand(
    op: NmsByOperand, g: OnnxBuilder, boxes: Value, scores: Value, threshold: Value
) -> Value:
    """It comes only from ONNX's own op, whose classes share their boxes."""
    lowest = g.constant([-np.inf], FLOAT32)
    operands = g.squeeze(boxes, [1]), scores, g.dim(scores, 2), g.reshape(threshold, [1]), lowest
    return g.onnx("NonMaxSuppression", *operands, result=INT64)
