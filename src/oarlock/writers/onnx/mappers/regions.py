"""Pooling over boxes."""

from __future__ import annotations

from oarlock.core.graph import Value
from oarlock.core.ops.regions import RoiAlign, RoiAlignMax, RoiMaxPool
from oarlock.core.types import INT64
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.registry import maps


@maps(RoiAlign, RoiAlignMax, since=10)
def roi_align(op: RoiAlign, g: OnnxBuilder, x: Value, boxes: Value, images: Value) -> Value:
    mode = "half_pixel" if op.aligned else "output_half_pixel"
    return g.onnx(
        "RoiAlign",
        x,
        g.reshape(boxes, [0, 4]),  # OpenVINO must see the 4 before the run.
        g.cast(images, INT64),
        coordinate_transformation_mode=mode if op.aligned or g.opset >= 16 else None,
        mode="max" if isinstance(op, RoiAlignMax) else None,
        output_height=op.sizes[0],
        output_width=op.sizes[1],
        sampling_ratio=op.samples,
        spatial_scale=float(op.scale),
    )


@maps(RoiMaxPool)
def roi_max_pool(op: RoiMaxPool, g: OnnxBuilder, x: Value, boxes: Value, images: Value) -> Value:
    rois = g.concat([g.unsqueeze(g.cast(images, boxes.dtype), [1]), boxes], 1)
    return g.onnx("MaxRoiPool", x, rois, pooled_shape=op.sizes, spatial_scale=float(op.scale))
