"""Anchors, box coding, proposals and regions of interest."""

import numpy as np
import paddle

from recording.boxes import boxes, changed, distinct
from recording.inputs import ROWS, f32, given, i32, weight
from recording.table import case, op, raw

PIR = paddle.__version__.startswith("3.")

FEATURES, IMAGE = f32(1, 1, (2, 3), (3, 2)), f32(1, 1, (18, 20), (24, 15))
VARIANCES = [0.1, 0.15, 0.2, 0.25]
LOD = [[[3, 0, 2]], [[1, 2, 1]]]
COUNTS = given([3, 0, 2], [1, 2, 1], dtype="int32")
INFO = given([[30, 25, 1.3], [28, 33, 0.8], [20, 20, 2]])


def vision():
    return paddle.vision.ops


case(
    "prior_box",
    lambda x, image: [
        vision().prior_box(
            x, image, [4.0, 7.0], [9.0, 12.0], [2.0, 1.0, 0.5, 3.0], VARIANCES, True, True
        ),
        vision().prior_box(
            x,
            image,
            [4.0],
            [9.0],
            [2.0],
            steps=[6.0, 5.0],
            offset=0.3,
            min_max_aspect_ratios_order=True,
        ),
        vision().prior_box(x, image, [5.0]),
    ],
    FEATURES,
    IMAGE,
)
for name, changes in (
    ("plain", {}),
    ("flat", {"flatten_to_2d": True, "clip": True, "step_w": 7.0, "step_h": 4.0}),
):
    raw(
        f"density_prior_box_{name}",
        "density_prior_box",
        {"Input": FEATURES, "Image": IMAGE},
        "Boxes Variances",
        on="1.8 2.6",
        densities=[2, 3],
        fixed_sizes=[4.0, 9.0],
        fixed_ratios=[1.0, 2.0],
        variances=VARIANCES,
        offset=0.4,
        **changes,
    )
raw(
    "anchor_generator",
    "anchor_generator",
    {"Input": FEATURES},
    "Anchors Variances",
    anchor_sizes=[32.0, 50.0],
    aspect_ratios=[0.5, 1.0, 2.0],
    stride=[16.0, 12.0],
    variances=VARIANCES,
    offset=0.4,
)
case(
    "anchor_generator_pir",
    lambda x: paddle._C_ops.anchor_generator(x, [24.0], [0.7, 1.5], VARIANCES, [8.0, 8.0], 0.5),
    f32(1, 1, 2, 3),
    on="3.3",
)
case(
    "box_coder",
    lambda priors, variances, targets, deltas: [
        [
            vision().box_coder(priors, variance, targets, box_normalized=normalized),
            vision().box_coder(priors, variance, deltas, "decode_center_size", normalized),
            vision().box_coder(
                priors, variance, deltas.transpose([1, 0, 2]), "decode_center_size", normalized, 1
            ),
        ]
        for variance, normalized in ((variances, True), (VARIANCES, False))
    ],
    boxes((3, 2)),
    f32((3, 2), 4, low=0.1, high=0.5),
    boxes((2, 4)),
    f32((2, 1), (3, 2), 4),
)
raw(
    "box_coder_no_variance",
    "box_coder",
    {"PriorBox": boxes(3), "TargetBox": boxes(ROWS, lod=LOD)},
    "OutputBox",
    on="1.8",
)
raw(
    "box_clip",
    "box_clip",
    {"Input": boxes(ROWS, 2, extent=30, lod=LOD[1:]), "ImInfo": INFO},
    "Output",
    on="1.8 2.6",
)
raw(
    "iou_similarity",
    "iou_similarity",
    {"X": boxes(ROWS, lod=LOD), "Y": boxes(4)},
    box_normalized=False,
)
raw(
    "polygon_box_transform", "polygon_box_transform", {"Input": f32((1, 2), 4, 2, (3, 4))}, "Output"
)
case(
    "yolo_box",
    lambda x, size: [
        vision().yolo_box(x[:, 2:], size, [10, 13, 33, 23], 2, 0.3, 16),
        vision().yolo_box(x, size, [10, 13, 33, 23], 2, 0.4, 8, False, None, 1.2, True, 0.3),
    ],
    f32((2, 1), 16, (3, 2), (2, 4)),
    i32((2, 1), 2, low=30, high=70),
)

PROPOSAL_INPUTS = (
    distinct((3, 1), 3, 4, 3),
    changed(
        f32((3, 1), 12, 4, 3), lambda d: d - 20 * (np.arange(len(d)) == 1)[:, None, None, None]
    ),
    given([[30, 25, 1.3], [28, 33, 0.8], [20, 20, 2]], [[32, 32, 1]]),
    boxes(4, 3, 3),
    f32(4, 3, 3, 4, low=0.2, high=0.5),
)


def proposals(scores, deltas, info, *anchors):
    settings = (
        (20, 6, 0.4, 3.0, 1.0, False),
        (-1, 50, 0.7, 2.0, 0.8, True),
        (50, 3, 0.0, 2.0, 1.0, True),
    )
    return [
        vision().generate_proposals(scores, deltas, info[:, :2], *anchors, *setting, True)
        for setting in settings
    ]


case("proposals", proposals, *PROPOSAL_INPUTS)
for release, extra in (("1.8", "RpnRoisLod:int64"), ("2.6", "RpnRoisNum:int32")):
    raw(
        f"proposals_early_{release}",
        "generate_proposals",
        dict(zip(("Scores", "BboxDeltas", "ImInfo", "Anchors", "Variances"), PROPOSAL_INPUTS)),
        f"RpnRois RpnRoiProbs {extra}",
        on=release,
        pre_nms_topN=25,
        post_nms_topN=8,
        nms_thresh=0.4,
        min_size=4.0,
        eta=1.0,
    )
case(
    "distribute",
    lambda rois, counts: [
        vision().distribute_fpn_proposals(rois, 2, 5, 4, 16, offset, counts)
        for offset in (False, True)
    ],
    boxes((12, 2), largest=40),
    given([7, 1, 4], [2], dtype="int32"),
)
raw(
    "distribute_by_lod",
    "distribute_fpn_proposals",
    {"FpnRois": boxes(ROWS, largest=50, lod=[[[17, 15]]])},
    "MultiFpnRois*3 RestoreIndex:int32",
    on="1.8",
    min_level=3,
    max_level=5,
    refer_level=4,
    refer_scale=16,
)
LEVELS = ([[[3, 2]]], [[[2, 4]]])
raw(
    "collect_by_lod",
    "collect_fpn_proposals",
    {
        "MultiLevelRois": [boxes(ROWS, lod=lod) for lod in LEVELS],
        "MultiLevelScores": [distinct(ROWS, 1, lod=lod) for lod in LEVELS],
    },
    "FpnRois",
    on="1.8",
    post_nms_topN=7,
)


def collect(*operands):
    rois, scores, counts = (list(operands[i : i + 2]) for i in (0, 2, 4))
    if PIR:
        return paddle._C_ops.collect_fpn_proposals(rois, scores, counts, 7)
    slots = {"MultiLevelRois": rois, "MultiLevelScores": scores, "MultiLevelRoIsNum": counts}
    return op("collect_fpn_proposals", slots, "FpnRois RoisNum:int32", post_nms_topN=7)


case(
    "collect",
    collect,
    boxes(5),
    boxes(6),
    distinct(5, 1),
    distinct(6, 1),
    given([3, 2], dtype="int32"),
    given([2, 4], dtype="int32"),
)

MAPS = f32(3, 2, (8, 6), (7, 9))
ROIS = changed(boxes((5, 4), largest=16), lambda corners: corners - 5)
case(
    "roi_align",
    lambda *a: [
        vision().roi_align(*a, (2, 3), 0.5, samples, aligned)
        for samples in (-1, 2)
        for aligned in (True, False)
    ],
    MAPS,
    ROIS,
    COUNTS,
)
case(
    "roi_align_small",
    lambda *a: [vision().roi_align(*a, 2, 0.25, -1, aligned) for aligned in (True, False)],
    MAPS,
    boxes((5, 4), largest=3),
    COUNTS,
)
case(
    "roi_align_none",
    lambda *a: vision().roi_align(*a, 2),
    f32(1, 2, 4, 4),
    boxes((0, 1)),
    given([0], [1], dtype="int32"),
)
case("roi_pool", lambda *a: vision().roi_pool(*a, (2, 3), 0.5), MAPS, ROIS, COUNTS)
case(
    "psroi_pool",
    lambda *a: vision().psroi_pool(*a, (2, 3), 0.5),
    f32(3, 12, 6, 7),
    ROIS,
    COUNTS,
    on="3.3",
)
raw(
    "psroi_pool_legacy",
    "psroi_pool",
    {"X": f32(3, 12, 6, 7), "ROIs": ROIS, "RoisNum": COUNTS},
    output_channels=3,
    pooled_height=2,
    pooled_width=2,
    spatial_scale=0.3,
)
for op_type, outputs in (("roi_align", "Out"), ("roi_pool", "Out -Argmax:int64")):
    raw(
        f"{op_type}_by_lod",
        op_type,
        {"X": MAPS, "ROIs": boxes(ROWS, lod=LOD)},
        outputs,
        on="1.8",
        pooled_height=3,
        pooled_width=2,
        spatial_scale=0.3,
    )
QUADS = [[1, 2, 11, 1, 12, 8, 2, 9], [-4, 3, 6, 3, 6, 9, -4, 9], [5, 1, 9, 4, 6, 15, 2, 12]]
raw(
    "roi_perspective_transform",
    "roi_perspective_transform",
    {"X": f32(2, 2, 7, 8), "ROIs": given(QUADS, lod=[[[1, 2]]])},
    "Out Mask:int32 TransformMatrix -Out2InIdx:int32 -Out2InWeights",
    on="1.8",
    transformed_height=4,
    transformed_width=6,
    spatial_scale=0.5,
)


def two_stages(features, classes, shifts, scores, deltas, info, *anchors):
    """Faster R-CNN as fluid wrote it, where nothing but LoD tells the images apart."""
    layers = paddle.fluid.layers
    rois, _ = layers.generate_proposals(scores, deltas, info, *anchors, 20, 5)[:2]
    pooled = layers.flatten(layers.roi_align(features, rois, 2, 2, 0.25))
    chances = layers.softmax(layers.mul(pooled, classes))
    moves = layers.reshape(layers.mul(pooled, shifts), [-1, 3, 4])
    moved = layers.box_coder(rois, VARIANCES, moves, "decode_center_size", False, axis=1)
    return layers.multiclass_nms(layers.box_clip(moved, info), chances, 0.1, -1, 6, 0.5, False)


case(
    "roi_align_in_two_stages",
    two_stages,
    f32((3, 1), 2, 8, 8),
    weight(f32(8, 3)),
    weight(f32(8, 12)),
    PROPOSAL_INPUTS[0],
    f32((3, 1), 12, 4, 3),
    *PROPOSAL_INPUTS[2:],
    on="1.8",
)
