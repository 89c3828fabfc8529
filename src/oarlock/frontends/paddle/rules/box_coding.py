"""Between boxes and what a network predicts about them."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.frontends.common.layout import cell_coordinates, of_rank
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle import boxes as geometry
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


@lowers(
    "box_coder",
    pir="box_coder(prior_box, prior_box_var, target_box)",
    outputs=["OutputBox"],
    ignores=["axis", "variance"],
)
def box_coder(op: PaddleOp, g: Builder) -> LodValue:
    priors, target = of_rank(op.input("prior_box"), 2), op.tensor("target_box")
    offset = not op.attr("box_normalized", True)
    variance = op.optional("prior_box_var")
    variance = variance or g.constant(op.attr("variance", ()) or [1] * 4, priors.dtype)
    kinds = {"encode_center_size": True, "decode_center_size": False}
    if op.choice("code_type", kinds, "encode_center_size"):
        center, size = geometry.center_and_size(g, priors, offset)
        low, high = geometry.halves(g, g.unsqueeze(of_rank(target.value, 2), [1]))
        shift = g.div(g.sub(g.mul(g.add(low, high), 0.5), center), size)
        stretch = g.apply("log", g.apply("abs", g.div(g.add(g.sub(high, low), offset), size)))
        return LodValue(g.div(g.concat([shift, stretch], 2), variance), target.lod)
    lod = target.lod
    if op.choice("axis", {0: False, 1: True}, 0):
        lod = op.tensor("prior_box").lod
        priors, variance = g.unsqueeze(priors, [1]), g.unsqueeze(variance, [-2])
    deltas = g.mul(variance, of_rank(target.value, 3))
    return LodValue(geometry.decoded(g, priors, deltas, offset), lod)


@lowers("box_clip")
def box_clip(op: PaddleOp, g: Builder) -> LodValue:
    boxes = op.tensor("input")
    images, _ = geometry.row_images(g, boxes, None)
    shapes = g.gather(geometry.original_shape(g, op.input("im_info")), images)
    per_row = g.div(g.reduce("prod", g.narrow(g.shape(boxes.value), 0, 1)), 4)
    rows = g.reshape(boxes.value, [0, per_row, 4])
    inside = geometry.clipped(g, rows, g.unsqueeze(shapes, [1]), pixel_offset=True)
    return LodValue(g.reshape(inside, g.shape(boxes.value)), boxes.lod)


@lowers("iou_similarity")
def iou_similarity(op: PaddleOp, g: Builder) -> LodValue:
    rows, offset = op.tensor("x"), not op.attr("box_normalized", True)
    x, y = geometry.halves(g, g.unsqueeze(rows.value, [1])), geometry.halves(g, op.input("y"))
    sides = g.add(g.sub(g.apply("min", x[1], y[1]), g.apply("max", x[0], y[0])), offset)
    shared = g.reduce("prod", g.apply("max", sides, 0), [-1])
    areas = (g.reduce("prod", g.add(g.sub(high, low), offset), [-1]) for low, high in (x, y))
    return LodValue(g.div(shared, g.add(g.sub(g.add(*areas), shared), 1e-10)), rows.lod)


@lowers("polygon_box_transform")
def polygon_box_transform(op: PaddleOp, g: Builder) -> Value:
    x = of_rank(op.input("input"), 4)
    space = [g.dim(x, 2), g.dim(x, 3)]
    pixels = g.mul(g.move_axis(cell_coordinates(g, space, x.dtype), 2, 0), 4)
    return g.reshape(g.sub(pixels, g.reshape(x, [-1, 2, *space])), g.shape(x))


@lowers(
    "yolo_box",
    pir="yolo_box(x, img_size)",
    outputs=["Boxes", "Scores"],
    ignores=["iou_aware_factor"],
)
def yolo_box(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    x, classes = of_rank(op.input("x"), 4), op.attr("class_num")
    anchors = g.reshape(g.constant(op.attr("anchors"), x.dtype), [-1, 1, 1, 2])
    count, space = len(op.attr("anchors")) // 2, [g.dim(x, 2), g.dim(x, 3)]
    aware = op.attr("iou_aware", False)
    fields = g.reshape(g.narrow(x, 1, count) if aware else x, [0, count, 5 + classes, *space])
    fields = g.move_axis(fields, 2, -1)

    confidence = g.apply("sigmoid", g.narrow(fields, -1, 4, 5))
    if aware:
        share = op.attr("iou_aware_factor", 0.5)
        overlap = g.apply("sigmoid", g.unsqueeze(g.narrow(x, 1, 0, count), [-1]))
        confidence = g.mul(g.apply("pow", confidence, 1 - share), g.apply("pow", overlap, share))
    scores = g.mul(confidence, g.apply("sigmoid", g.narrow(fields, -1, 5)))

    image = g.cast(g.gather(op.input("img_size"), g.ints([1, 0]), 1), x.dtype)
    image, cells = g.unsqueeze(image, [1, 2, 3]), g.cast(g.ints(space[::-1]), x.dtype)
    shift, stretch = geometry.halves(g, fields)
    scale = op.attr("scale_x_y", 1)
    shift = g.sub(g.mul(g.apply("sigmoid", shift), scale), (scale - 1) / 2)
    center = g.div(g.mul(g.add(cell_coordinates(g, space, x.dtype), shift), image), cells)
    size = g.mul(g.mul(g.apply("exp", stretch), anchors), image)
    reach = g.div(size, g.mul(cells, 2 * op.attr("downsample_ratio", 32)))
    low, high = g.sub(center, reach), g.add(center, reach)
    if op.attr("clip_bbox", True):
        low, high = g.apply("max", low, 0), g.apply("min", high, g.sub(image, 1))

    doubtful = g.apply("less", confidence, op.attr("conf_thresh", 0.01))
    boxes, scores = g.where(doubtful, 0, g.concat([low, high], -1)), g.where(doubtful, 0, scores)
    return g.reshape(boxes, [0, -1, 4]), g.reshape(scores, [0, -1, classes])
