"""Non-maximum suppression: by ONNX's op where it agrees with Paddle, and by a loop where not."""

from __future__ import annotations

import math

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.ops.control import Loop
from oarlock.core.ops.indexing import GatherElements, ScatterElements
from oarlock.core.ops.nms import Nms, NmsByOperand
from oarlock.core.ops.polygons import PolygonNms
from oarlock.core.ops.reduction import ArgReduce, TopK
from oarlock.core.types import FLOAT32, INT64, TensorType
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.candidates import OUT, Ranked, best, count_in, ranked
from oarlock.writers.onnx.polygons import polygon_overlap
from oarlock.writers.onnx.registry import maps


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


def _by_onnx(op: Nms, threshold: float, g: OnnxBuilder, rows: Ranked) -> Value:
    """The scores after ONNX's NonMaxSuppression, with OUT for each suppressed box."""
    stretch = g.constant([0, 0, op.pixel_offset, op.pixel_offset], rows.boxes.dtype)
    width = g.dim(rows.scores, 1)
    # OpenCV takes no negative threshold, so the op gets positive scores of the same order.
    merit = g.cast(g.sub(width, g.arange(width)), FLOAT32)
    merit = g.where(g.apply("greater", rows.scores, OUT), merit, -1)
    picks = g.onnx(
        "NonMaxSuppression",
        g.add(rows.boxes, stretch),
        g.unsqueeze(merit, [1]),
        width if op.survivors is None else g.ints([op.survivors]),
        g.constant([min(threshold, 1)], FLOAT32),
        g.constant([0], FLOAT32),
        dims=(None, 3),
        result=INT64,
    )
    row, rank = (g.gather(picks, g.constant(column, INT64), 1) for column in (0, 2))
    places, scores = g.add(g.mul(row, width), rank), g.flatten(rows.scores)
    blank = g.full(g.shape(scores), OUT, scores.dtype)
    kept = g.emit(ScatterElements(0), blank, places, g.gather(scores, places))
    return g.reshape(kept, g.shape(rows.scores))


def _by_looping(op: Nms, threshold: float, g: OnnxBuilder, rows: Ranked, pending: Value) -> Value:
    """As `_by_onnx`, for the candidates that are `pending`. Each pass keeps one in each row."""
    scores, ranks = rows.scores, g.arange(g.dim(rows.scores, 1))
    blank = g.full(g.shape(scores), OUT, scores.dtype)
    tolerated = g.full([g.dim(scores, 0), 1], threshold, scores.dtype)
    initial = [g.constant(0, INT64), pending, blank, blank, tolerated]
    types = [TensorType(x.dtype, (None,) * x.rank) for x in initial]
    carried = [Value(kind) for kind in types]
    with g.region(carried) as body:
        passes, waiting, kept, worst, tolerated = carried
        first = g.emit(ArgReduce("max", 1, keepdims=True), g.cast(waiting, FLOAT32))
        chosen = g.apply("and", waiting, g.apply("equal", ranks, first))
        place = g.expand(g.unsqueeze(first, [2]), [op.coordinates])
        box = g.emit(GatherElements(1), rows.boxes, place)
        if isinstance(op, PolygonNms):
            overlap = polygon_overlap(g, box, rows.boxes, op.corners)
        else:
            overlap = _overlap(g, box, rows.boxes, op.pixel_offset)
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


def _suppressed(op: Nms, g: OnnxBuilder, rows: Ranked) -> Value:
    threshold = op.threshold
    if threshold is None:
        return rows.scores
    pending = g.apply("greater", rows.scores, OUT)
    if isinstance(op, PolygonNms) or (op.eta < 1 and threshold > 0.5):
        return _by_looping(op, threshold, g, rows, pending)
    # The two differ on empty and inverted boxes, and on thin ones less than a pixel apart.
    # Where there are none of those, the loop makes no pass.
    low, high = _ends(g, rows.boxes)
    thinnest = max(1 / max(threshold, 1e-9) - 1, 0) if op.pixel_offset else 0
    odd = g.reduce("any", g.apply("less_equal", g.sub(high, low), thinnest), [2])
    odd = g.reduce("any", g.apply("and", odd, pending), [1], keepdims=True)
    looped = _by_looping(op, threshold, g, rows, g.apply("and", odd, pending))
    return g.where(odd, looped, _by_onnx(op, threshold, g, rows))


@maps(Nms, PolygonNms, since=11)
def nms(op: Nms, g: OnnxBuilder, boxes: Value, scores: Value) -> list[Value]:
    rows = ranked(op, g, boxes, scores)
    images, classes, count = (g.dim(scores, axis) for axis in range(3))
    width = g.dim(rows.scores, 1)
    values, places = best(g, g.reshape(_suppressed(op, g, rows), [images, -1]), op.survivors)
    counts, span = count_in(g, values), g.mul(classes, width)
    # Places among the candidates of all images, for the survivors and then for the rest.
    places = g.flatten(g.add(places, g.unsqueeze(g.mul(g.arange(images), span), [1])))
    if op.order != "score" or scores.shape[0] != 1:
        keys = g.arange(g.dim(places, 0)) if op.order == "score" else places
        if op.order == "class_then_box":
            keys = g.gather(g.flatten(rows.members), places)
            keys = g.add(g.mul(g.div(places, width), count), keys)
        beyond = g.mul(g.mul(images, classes), g.add(count, 1))
        keys = g.where(g.flatten(g.apply("greater", values, OUT)), keys, beyond)
        _, order = g.emit_all(TopK(0, largest=False), keys, g.dim(keys, 0))
        places = g.gather(places, order)
    places = g.narrow(places, 0, 0, g.reduce("sum", counts, keepdims=True))

    image, row = g.div(places, span), g.div(places, width)
    label, member = g.sub(row, g.mul(image, classes)), g.gather(g.flatten(rows.members), places)
    leading = [g.cast(label, scores.dtype), g.gather(g.flatten(rows.scores), places)]
    box = g.gather(g.reshape(rows.boxes, [-1, op.coordinates]), places)
    found = g.concat([*(g.unsqueeze(column, [1]) for column in leading), box], 1)
    return [found, g.concat([g.unsqueeze(x, [1]) for x in (image, label, member)], 1), counts]


@maps(NmsByOperand, since=11)
def nms_by_operand(
    op: NmsByOperand, g: OnnxBuilder, boxes: Value, scores: Value, threshold: Value
) -> Value:
    """This op comes only from ONNX's NonMaxSuppression, whose classes share their boxes."""
    lowest = g.constant([np.finfo(FLOAT32).min], FLOAT32)
    operands = g.squeeze(boxes, [1]), scores, g.dim(scores, 2), g.reshape(threshold, [1]), lowest
    return g.onnx("NonMaxSuppression", *operands, result=INT64)
