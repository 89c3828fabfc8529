"""Interpolation."""

from __future__ import annotations

from typing import Literal

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.resize import Resize
from oarlock.core.types import FLOAT32, INT64
from oarlock.errors import UnsupportedError
from oarlock.frontends.common.layout import spatial_sizes
from oarlock.frontends.paddle.layout import as_nchw, from_nchw
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

_MODES = {
    "nearest": "nearest",
    "linear": "linear",
    "bilinear": "linear",
    "trilinear": "linear",
    "bicubic": "cubic",
}


def _scales(op: PaddleOp, g: Builder, axes: int) -> Value | None:
    listed = np.atleast_1d(np.array(op.attr("scale", ()), float))
    if not op.is_pir or op.predates(3, 3) or not (listed * 64 % 1).any():
        listed = listed.astype(FLOAT32)  # From 3.3 Paddle multiplies in float64, which may matter.
    if given := op.optional("scale_tensor", "scale"):
        return g.expand(g.cast(g.flatten(given), FLOAT32), [axes])
    return g.expand(g.constant(listed), [axes]) if (listed > 0).any() else None


def _target(op: PaddleOp, g: Builder, x: Value) -> Value:
    """Sizes or scales, by Paddle's order of precedence."""
    axes = x.rank - 2
    pieces, sizes, scales = op.inputs("size_tensor"), op.optional("out_size"), _scales(op, g, axes)
    first_generation = not op.is_pir and not op.type.endswith("_v2")
    if pieces:
        return g.ints(pieces)
    if sizes:
        if scales and not first_generation:
            raise UnsupportedError("a scale together with OutSize is not supported")
        return g.ints(sizes)
    if scales is None:
        return g.ints([op.attr(name) for name in ("out_d", "out_h", "out_w")[-axes:]])
    if not first_generation or (scales.constant is not None and not (scales.constant % 1).any()):
        return scales
    # These ops use the scale only to find the size, and then sample by the ratio of the sizes.
    return g.cast(g.mul(g.cast(spatial_sizes(g, x), FLOAT32), scales), INT64)


@lowers(
    *(f"{method}_interp{generation}" for method in _MODES for generation in ("", "_v2")),
    pir=[f"{method}_interp(x, out_size, size_tensor, scale_tensor)" for method in _MODES],
    ignores=["align_mode", "out_d", "out_h", "out_w"],
)
def interpolate(op: PaddleOp, g: Builder) -> Value:
    x = as_nchw(op, g, op.input("x"))
    mode = op.choice("interp_method", _MODES, op.type.partition("_")[0])
    centered = op.choice("align_mode", {0: True, 1: False}, 1) if mode == "linear" else False
    mapping: Literal["asymmetric", "half_pixel", "align_corners"] = "asymmetric"
    if op.attr("align_corners", True):
        mapping = "align_corners"
    elif centered or mode == "cubic":
        mapping = "half_pixel"
    return from_nchw(op, g, g.emit(Resize(mode, mapping), x, _target(op, g, x)))
