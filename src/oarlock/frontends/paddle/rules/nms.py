"""Every kind of non-maximum suppression."""

from __future__ import annotations

import math
from dataclasses import replace

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import GatherElements
from oarlock.core.ops.nms import MatrixDecay, Nms
from oarlock.core.ops.polygons import PolygonNms
from oarlock.core.types import INT32, INT64
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import positions
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.layout import of_rank
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle import boxes as geometry
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

_POLYGON_COORDINATES = (8, 16, 24, 32)


def _limit(op: PaddleOp, name: str) -> int | None:
    limit: int = op.attr(name)
    return None if limit < 0 else limit


def _counts_or_lod(
    op: PaddleOp, g: Builder, rows: Value, index: Value, counts: Value
) -> tuple[LodValue, LodValue, Value]:
    """Programs that predate the output of counts tell images apart by LoD."""
    lod = () if op.output_names(2) else (geometry.offsets_from(g, counts),)
    return LodValue(rows, lod), LodValue(g.cast(index, INT32), lod), g.cast(counts, INT32)


def _box_index(g: Builder, picks: Value, *weights: int | Value) -> Value:
    return g.reduce("sum", g.mul(picks, g.ints(weights)), [1], keepdims=True)


def _uncrossed(g: Builder, suppress: PolygonNms, polygons: Value, scores: Value) -> Value:
    """Where a polygon's sides cross, Paddle's overlap is no ratio of areas."""
    competes = g.apply("greater", scores, suppress.score_threshold)
    crossed = g.apply("and", geometry.sides_cross(g, polygons, suppress.corners), competes)
    message = "NMS over a polygon whose sides cross is not supported"
    return require(g, polygons, g.apply("not", crossed), message)


@lowers(
    "multiclass_nms",
    "multiclass_nms2",
    "multiclass_nms3",
    pir="multiclass_nms3(bboxes, scores, rois_num)",
    outputs=["Out", "Index", "NmsRoisNum"],
)
def multiclass_nms(op: PaddleOp, g: Builder) -> tuple[LodValue | Value, ...]:
    boxes, scores = op.tensor("bboxes"), of_rank(op.input("scores"), 2, 3)
    rois_num = op.optional("rois_num")
    suppress = Nms(
        op.attr("nms_threshold", 0.3),
        op.attr("nms_eta", 1),
        not op.attr("normalized", True),
        op.attr("score_threshold"),
        op.attr("background_label", 0),
        _limit(op, "nms_top_k"),
        _limit(op, "keep_top_k"),
        "class_then_score",
    )
    if scores.rank == 3:
        shared, declared = g.unsqueeze(boxes.value, [1]), op.declared_dims("bboxes")
        if declared and declared[-1] in _POLYGON_COORDINATES:
            suppress = PolygonNms(**vars(suppress), corners=declared[-1] // 2)
            shared = _uncrossed(g, suppress, shared, scores)
        rows, picks, counts = g.emit_all(suppress, shared, scores)
        index = _box_index(g, picks, g.dim(scores, 2), 0, 1)
    else:  # The images' rows are packed, and each row has a box for each class.
        owns = g.unsqueeze(geometry.membership(g, *geometry.row_images(g, boxes, rois_num)), [1])
        rows, picks, counts = g.emit_all(
            replace(suppress, order="class_then_box"),
            g.unsqueeze(g.transpose(boxes.value, [1, 0, 2]), [0]),
            g.where(owns, g.transpose(scores, [1, 0]), -math.inf),
        )
        index = _box_index(g, picks, 0, 1, g.dim(scores, 1))
    if op.output_names(1) or op.output_names(2):
        return _counts_or_lod(op, g, rows, index, counts)
    # With no Index, finding nothing is told by the result [[-1]], whose LoD is [0, 1].
    empty = g.cast(g.apply("equal", g.dim(rows, 0), 0), INT64)
    found = g.sub(1, empty)
    marked = g.pad(g.flatten(rows), {0: (0, empty)}, fill=-1)
    counts = g.add(g.narrow(counts, 0, 0, g.add(g.mul(g.shape(counts), found), empty)), empty)
    rows = g.reshape(marked, [-1, g.add(g.mul(found, 2 + suppress.coordinates), empty)])
    return (LodValue(rows, (geometry.offsets_from(g, counts),)),)


@lowers(
    "matrix_nms",
    pir="matrix_nms(bboxes, scores)",
    outputs=["Out", "Index", "RoisNum"],
    ignores=["gaussian_sigma"],
)
def matrix_nms(op: PaddleOp, g: Builder) -> tuple[LodValue | Value, ...]:
    boxes, scores = g.unsqueeze(op.input("bboxes"), [1]), op.input("scores")
    decay = MatrixDecay(
        op.attr("gaussian_sigma", 2) if op.attr("use_gaussian", False) else None,
        not op.attr("normalized", True),
        op.attr("score_threshold"),
        _limit(op, "nms_top_k"),
    )
    choose = Nms(
        threshold=None,
        score_threshold=op.attr("post_threshold", 0),
        background=op.attr("background_label", 0),
        survivors=_limit(op, "keep_top_k"),
    )
    rows, picks, counts = g.emit_all(choose, boxes, g.emit(decay, boxes, scores))
    return _counts_or_lod(op, g, rows, _box_index(g, picks, g.dim(scores, 2), 0, 1), counts)


@lowers("nms", pir="nms(boxes)", outputs=["KeepBoxesIdxs"])
def ranked_nms(op: PaddleOp, g: Builder) -> Value:
    """The boxes come best first."""
    boxes = of_rank(op.input("boxes"), 2)
    ranks = positions(g, g.dim(boxes, 0), boxes.dtype)
    # Here a box with no area overlaps nothing, so each is set apart as a point of its own.
    low, high = geometry.halves(g, boxes)
    solid = g.reduce("all", g.apply("greater", high, low), [1], keepdims=True)
    boxes = g.where(solid, boxes, g.unsqueeze(ranks, [1]))
    suppress = Nms(op.attr(("iou_threshold", "threshold"), 1))
    scores = g.unsqueeze(g.apply("neg", ranks), [0, 1])
    _, picks, _ = g.emit_all(suppress, g.unsqueeze(boxes, [0, 1]), scores)
    return g.gather(picks, g.constant(2, INT64), 1)


@lowers("retinanet_detection_output")
def retinanet_detection_output(op: PaddleOp, g: Builder) -> LodValue:
    deltas, scores, anchors = op.inputs("bboxes"), op.inputs("scores"), op.inputs("anchors")
    if not 0 < len(deltas) == len(scores) == len(anchors):
        raise ModelError("expected boxes, scores and anchors for each level")
    classes, levels = g.dim(scores[0], 2), []
    for level, (delta, score, anchor) in enumerate(zip(deltas, scores, anchors), 1):
        values, places = geometry.best(g, g.reshape(score, [0, -1]), _limit(op, "nms_top_k"))
        floor = op.attr("score_threshold") if level < len(scores) else 0
        values = g.where(g.apply("greater", values, floor), values, -math.inf)
        members = g.div(places, classes)
        chosen = g.emit(GatherElements(1), delta, g.expand(g.unsqueeze(members, [2]), [4]))
        boxes = geometry.decoded(g, g.gather(g.reshape(anchor, [-1, 4]), members), chosen, True)
        levels.append((boxes, values, g.apply("mod", places, classes)))
    boxes, values, labels = (g.concat(parts, 1) for parts in zip(*levels))
    info = g.unsqueeze(op.input("im_info"), [1])
    boxes = g.div(boxes, g.narrow(info, 2, 2, 3))
    boxes = geometry.clipped(g, boxes, geometry.original_shape(g, info), True)
    by_class = g.where(geometry.membership(g, labels, classes), g.unsqueeze(values, [1]), -math.inf)
    suppress = Nms(
        op.attr("nms_threshold"), op.attr("nms_eta", 1), True, survivors=_limit(op, "keep_top_k")
    )
    rows, _, counts = g.emit_all(suppress, g.unsqueeze(boxes, [1]), by_class)
    from_one = g.add(rows, g.constant([1, 0, 0, 0, 0, 0], rows.dtype))
    return LodValue(from_one, (geometry.offsets_from(g, counts),))
