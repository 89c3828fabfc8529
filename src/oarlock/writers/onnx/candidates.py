"""Ranks the boxes that compete in NMS."""

from __future__ import annotations

import math
from typing import NamedTuple

from oarlock.core.graph import Value
from oarlock.core.ops.nms import MatrixDecay, Nms
from oarlock.core.ops.reduction import TopK
from oarlock.core.ops.slicing import Pad
from oarlock.core.types import INT64
from oarlock.writers.onnx.builder import OnnxBuilder

OUT = -math.inf  # the score of what is no candidate


class Ranked(NamedTuple):
    """The candidates, best first, in a row for each image and class. No row is empty."""

    scores: Value
    members: Value
    boxes: Value


def extended(g: OnnxBuilder, x: Value, axis: int, amount: int | Value, fill: float) -> Value:
    amounts = [amount if i == x.rank + axis else 0 for i in range(2 * x.rank)]
    return g.emit(Pad(), x, g.ints(amounts), g.constant(fill, x.dtype))


def count_in(g: OnnxBuilder, scores: Value) -> Value:
    return g.reduce("sum", g.cast(g.apply("greater", scores, OUT), INT64), [-1])


def best(g: OnnxBuilder, scores: Value, limit: int | None) -> list[Value]:
    """The top-scoring boxes of each row: at least 1 and at most `limit`.

    With static shapes K is a constant, which accelerators need. With dynamic shapes it is the
    largest number of boxes that any row has above the threshold, which is faster.
    """
    is_fixed = g.portable and scores.type.size is not None
    most = g.dim(scores, 1) if is_fixed else g.reduce("max", count_in(g, scores))
    count = g.apply("max", most if limit is None else g.apply("min", most, limit), 1)
    values, places = g.emit_all(TopK(1), scores, g.ints(count))
    return [g.apply("min", values, OUT) if limit == 0 else values, places]


def ranked(op: Nms | MatrixDecay, g: OnnxBuilder, boxes: Value, scores: Value) -> Ranked:
    eligible, limit = g.apply("greater", scores, op.score_threshold), op.candidates
    if isinstance(op, Nms) and op.background >= 0:
        classes = g.unsqueeze(g.arange(g.dim(scores, 1)), [1])
        eligible = g.apply("and", eligible, g.apply("not_equal", classes, op.background))
    if isinstance(op, Nms) and op.threshold is None and op.survivors is not None:
        limit = (
            op.survivors if limit is None else min(limit, op.survivors)
        )  # since nothing is suppressed
    scores = extended(g, g.where(eligible, scores, OUT), 2, 1, OUT)
    boxes, count = extended(g, boxes, 2, 1, 0), g.dim(scores, 2)
    values, members = best(g, g.reshape(scores, [-1, count]), limit)
    held = g.narrow(g.shape(boxes), 0, 0, 2)
    firsts = g.reshape(g.mul(g.arange(g.reduce("prod", held)), count), held)
    firsts = g.reshape(g.expand(firsts, g.narrow(g.shape(scores), 0, 0, 2)), [-1, 1])
    boxes = g.reshape(boxes, [-1, op.coordinates if isinstance(op, Nms) else 4])
    return Ranked(values, members, g.gather(boxes, g.add(firsts, members)))
