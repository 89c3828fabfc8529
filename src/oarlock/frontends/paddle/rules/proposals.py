"""Region proposals, and their routing between the levels of a feature pyramid."""

from __future__ import annotations

import math
from typing import Any

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import GatherElements, NonZero
from oarlock.core.ops.nms import Nms
from oarlock.core.types import INT32
from oarlock.errors import ModelError
from oarlock.frontends.common.layout import of_rank
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle import boxes as geometry
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

_MAX_GROWTH = math.log(1000 / 16)
_MAX_LEVELS = 64


def _limit(op: PaddleOp, name: str) -> int | None:
    limit: int = op.attr(name)
    return limit if limit > 0 else None


def _large_enough(op: PaddleOp, g: Builder, boxes: Value, image: Value, offset: bool) -> Value:
    center, size = geometry.center_and_size(g, boxes, offset)
    if op.names("im_info"):  # Sizes are then measured in the original image.
        low, high = geometry.halves(g, boxes)
        size = g.add(g.div(g.sub(high, low), g.narrow(image, 2, 2, 3)), 1)
    passes = g.apply("greater_equal", size, max(op.attr("min_size"), 1))
    if offset:
        inside = g.apply("less_equal", center, g.gather(image, g.ints([1, 0]), 2))
        passes = g.apply("and", passes, inside)
    return g.reduce("all", passes, [2])


@lowers(
    "generate_proposals",
    "generate_proposals_v2",
    pir="generate_proposals(scores, bbox_deltas, im_shape, anchors, variances)",
    outputs=["RpnRois", "RpnRoiProbs", "RpnRoisNum", "RpnRoisLod"],
    ignores=["eta", "post_nms_top_n"],
)
def generate_proposals(op: PaddleOp, g: Builder) -> tuple[Any, ...]:
    offset = bool(op.attr("pixel_offset", True))
    image = g.unsqueeze(op.input("im_shape", "im_info"), [1])
    scores = g.reshape(g.transpose(op.input("scores"), [0, 2, 3, 1]), [0, -1])
    deltas = g.reshape(g.transpose(op.input("bbox_deltas"), [0, 2, 3, 1]), [0, -1, 4])
    scores, places = geometry.best(g, scores, _limit(op, "pre_nms_top_n"))
    deltas = g.emit(GatherElements(1), deltas, g.expand(g.unsqueeze(places, [2]), [4]))
    anchors, variances = (
        g.gather(g.reshape(op.input(slot), [-1, 4]), places) for slot in ("anchors", "variances")
    )
    boxes = geometry.decoded(g, anchors, g.mul(variances, deltas), offset, _MAX_GROWTH)
    boxes = geometry.clipped(g, boxes, image, offset)
    usable = _large_enough(op, g, boxes, image, offset)

    scores = g.where(usable, scores, -math.inf)
    if not op.predates(2):  # An image with no usable box gets one of zeros, with the score 0.
        spare = g.where(g.reduce("any", usable, [1], True), g.constant(-math.inf, boxes.dtype), 0)
        scores, boxes = g.concat([scores, spare], 1), g.pad(boxes, {1: (0, 1)})
    suppress = Nms(None)
    if (threshold := op.attr("nms_thresh")) > 0:
        suppress = Nms(threshold, op.attr("eta", 1), offset, survivors=_limit(op, "post_nms_top_n"))
    rows, _, counts = g.emit_all(suppress, g.unsqueeze(boxes, [1]), g.unsqueeze(scores, [1]))

    offsets = geometry.offsets_from(g, counts)
    lod = (offsets,) if op.names("im_info") or not op.output_names(2) else ()
    rois, probabilities = (
        LodValue(g.narrow(rows, 1, 2), lod),
        LodValue(g.narrow(rows, 1, 1, 2), lod),
    )
    return rois, probabilities, g.cast(counts, INT32), g.narrow(offsets, 0, 1)


@lowers(
    "distribute_fpn_proposals",
    pir="distribute_fpn_proposals(fpn_rois, rois_num)",
    outputs=["MultiFpnRois", "MultiLevelRoIsNum", "RestoreIndex"],
)
def distribute_fpn_proposals(op: PaddleOp, g: Builder) -> tuple[Any, ...]:
    rois, lowest, highest = op.tensor("fpn_rois"), op.attr("min_level"), op.attr("max_level")
    if not 0 <= highest - lowest < _MAX_LEVELS:
        raise ModelError(f"cannot route boxes to the levels {lowest} to {highest}")
    images, batch = geometry.row_images(g, rois, op.optional("rois_num"))
    low, high = geometry.halves(g, of_rank(rois.value, 2))
    sides = g.add(g.sub(high, low), bool(op.attr("pixel_offset", True)))
    area = g.reduce("prod", g.where(g.apply("less", high, low), 0, sides), [1])
    ratio = g.add(g.div(g.apply("sqrt", area), op.attr("refer_scale")), 1e-6)
    # Comparing with powers of two is free of the rounding of a logarithm.
    steps = [2.0 ** min(n - op.attr("refer_level"), 200) for n in range(lowest + 1, highest + 1)]
    reached = g.apply("greater_equal", g.unsqueeze(ratio, [1]), g.constant(steps, ratio.dtype))
    levels = g.reduce("sum", g.cast(reached, INT32), [1])

    members = [
        g.flatten(g.emit(NonZero(), g.apply("equal", levels, level)))
        for level in range(highest - lowest + 1)
    ]
    counts = [geometry.tally(g, g.gather(images, rows), batch) for rows in members]
    routed = [
        LodValue(g.gather(rois.value, rows), (geometry.offsets_from(g, count),))
        for rows, count in zip(members, counts)
    ]
    restore = g.unsqueeze(geometry.ascending(g, g.concat(members, 0)), [1])
    return routed, [g.cast(count, INT32) for count in counts], g.cast(restore, INT32)


@lowers(
    "collect_fpn_proposals",
    pir="collect_fpn_proposals(multi_level_rois, multi_level_scores, multi_level_rois_num)",
    outputs=["FpnRois", "RoisNum"],
)
def collect_fpn_proposals(op: PaddleOp, g: Builder) -> tuple[LodValue, Value]:
    rois, scores = op.inputs("multi_level_rois"), op.tensors("multi_level_scores")
    counts: list[Any] = op.inputs("multi_level_rois_num") or [None] * len(rois)
    if not 0 < len(rois) == len(scores) == len(counts):
        raise ModelError("expected boxes and scores for each level")
    owners = [geometry.row_images(g, *level) for level in zip(scores, counts)]
    joined = g.concat([g.flatten(level.value) for level in scores], 0)
    _, chosen = geometry.best(g, joined, op.attr("post_nms_top_n"))
    images = g.gather(g.concat([level for level, _ in owners], 0), chosen)
    boxes = g.gather(g.concat(rois, 0), g.gather(chosen, geometry.ascending(g, images)))
    kept = geometry.tally(g, images, owners[0][1])
    return LodValue(boxes, (geometry.offsets_from(g, kept),)), g.cast(kept, INT32)
