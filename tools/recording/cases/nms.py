"""Non-maximum suppression."""

from dataclasses import replace

import numpy as np
import paddle

from recording.boxes import boxes, changed, distinct, polygons
from recording.inputs import ROWS, f32, given
from recording.table import case, op, raw

PIR = paddle.__version__.startswith("3.")


def without_middle(scores):
    return scores * np.array([1, 0, 1])[: len(scores), None, None]


def nms3(boxes, scores, counts=None, **changes):
    attrs = {"score_threshold": 0.2, "nms_top_k": -1, "keep_top_k": -1, "nms_threshold": 0.3}
    attrs = {**attrs, "normalized": True, "nms_eta": 1.0, "background_label": -1, **changes}
    if PIR:
        return paddle._C_ops.multiclass_nms3(boxes, scores, counts, *attrs.values())
    slots = {"BBoxes": boxes, "Scores": scores, **({} if counts is None else {"RoisNum": counts})}
    return op("multiclass_nms3", slots, "Out Index:int32 NmsRoisNum:int32", **attrs)


def variants(*operands):
    return [
        nms3(*operands),
        nms3(*operands, nms_top_k=9, background_label=1),
        nms3(*operands, keep_top_k=11, normalized=False),
        nms3(*operands, nms_top_k=14, keep_top_k=20, nms_threshold=0.7, nms_eta=0.8),
        nms3(*operands, score_threshold=2.0),
    ]


def irregular(corners):
    """Whole coordinates make boxes that are empty, inverted, or just apart."""
    return np.round(corners - [0, 0, 1, 1]) * 0.75


BOXES = boxes((3, 1), (30, 12), extent=8)
TIED = changed(
    f32((3, 1), 3, (30, 12), low=0, high=1), lambda s: without_middle(np.round(s * 8) / 8)
)
APART = changed(distinct((3, 1), 3, (30, 12)), without_middle)

case("multiclass", variants, BOXES, TIED)
case(
    "multiclass_irregular",
    variants,
    changed(boxes(2, 40, extent=3, largest=3), irregular),
    distinct(2, 2, 40),
)
case(
    "multiclass_crowded",
    lambda *a: [
        nms3(*a, keep_top_k=40, nms_threshold=0.05),
        nms3(*a, nms_top_k=200, keep_top_k=150),
    ],
    boxes(1, 300),
    distinct(1, 2, 300),
)
case(
    "multiclass_packed",
    variants,
    boxes((24, 5), 3, extent=8),
    changed(f32((24, 5), 3, low=0, high=1), lambda s: np.round(s * 8) / 8),
    given([14, 0, 10], [5], dtype="int32"),
)


def upright(corners):
    """Whole coordinates make upright sides that coincide, and rectangles with no area."""
    return np.round(corners)[..., [0, 1, 2, 1, 2, 3, 0, 3]]


case("multiclass_quadrilaterals", variants, polygons((3, 1), (30, 12), corners=4), TIED)
case("multiclass_octagons", variants, polygons(1, 20, corners=8), distinct(1, 2, 20))
case(
    "multiclass_upright_polygons",
    lambda corners, scores: [nms3(corners, scores, nms_threshold=t) for t in (0.0, 0.21, 0.45)],
    replace(f32(2, 30, 8), draw=changed(boxes(2, 30, extent=4, largest=3), upright).draw),
    distinct(2, 2, 30),
)


def early(boxes, scores):
    slots, limits = {"BBoxes": boxes, "Scores": scores}, {"nms_top_k": 12, "keep_top_k": 10}
    return [
        op(op_type, slots, outputs, score_threshold=threshold, **limits)
        for op_type, outputs in (("multiclass_nms", "Out"), ("multiclass_nms2", "Out Index:int32"))
        for threshold in (0.2, 2.0)
    ]


LOD = [[[9, 1, 6]], [[4]]]
case("multiclass_early", early, BOXES, TIED, on="1.8 2.6")
case(
    "multiclass_early_packed", early, boxes(ROWS, 3, lod=LOD), distinct(ROWS, 3, lod=LOD), on="1.8"
)


def matrix(boxes, scores, **changes):
    attrs = {"score_threshold": 0.2, "post_threshold": 0.15, "nms_top_k": -1, "keep_top_k": -1}
    return paddle.vision.ops.matrix_nms(boxes, scores, **{**attrs, **changes}, return_index=True)


def by_place(rows, counts, index):
    """Paddle leaves the order of equal scores to its C++ library."""
    order = paddle.argsort(index[:, 0].astype("float32") * 8 + rows[:, 0])
    return paddle.gather(rows, order), counts


case(
    "matrix",
    lambda *a: [
        matrix(*a),
        matrix(*a, nms_top_k=9, keep_top_k=12, background_label=-1, normalized=False),
        matrix(*a, use_gaussian=True, gaussian_sigma=1.5, background_label=2, keep_top_k=25),
        matrix(*a, score_threshold=2.0),
    ],
    BOXES,
    APART,
)
case(
    "matrix_ties",
    lambda boxes, s: by_place(
        *matrix(boxes, paddle.concat([s, s], 1), nms_top_k=6, keep_top_k=8, background_label=-1)
    ),
    BOXES,
    APART,
)
case(
    "ranked",
    lambda boxes, scores: [
        paddle.vision.ops.nms(boxes, 0.25),
        paddle.vision.ops.nms(boxes, 0.4, scores),
    ],
    boxes((30, 7), extent=8),
    distinct((30, 7)),
)
case(
    "ranked_irregular",
    lambda b: paddle.vision.ops.nms(b, 0.25),
    changed(boxes(40, extent=3, largest=3), irregular),
)
raw(
    "retinanet",
    "retinanet_detection_output",
    {
        "BBoxes": [f32((2, 1), n, 4, low=-0.5, high=0.5) for n in (12, 5)],
        "Scores": [distinct((2, 1), n, 3) for n in (12, 5)],
        "Anchors": [boxes(n) for n in (12, 5)],
        "ImInfo": given([[30, 25, 1.3], [28, 33, 0.8]], [[32, 32, 1]]),
    },
    on="1.8 2.6",
    score_threshold=0.7,
    nms_top_k=13,
    keep_top_k=15,
    nms_threshold=0.6,
    nms_eta=0.9,
)
