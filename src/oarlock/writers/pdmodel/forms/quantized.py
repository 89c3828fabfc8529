"""Lite's conversions between precisions, and Paddle 3's spelling of PaddleSlim's QDQ ops."""

from __future__ import annotations

import numpy as np

from oarlock.core.types import FLOAT32, Array
from oarlock.formats.program import LITE_KERNEL
from oarlock.frontends.paddle.op import spelling
from oarlock.writers.pdmodel.draft import Draft
from oarlock.writers.pdmodel.whole import Form, PendingOp

LEVELS = 127
_TIES_AWAY = 1


def linear(
    d: Draft, op_type: str, x: str, bound: Array, axis: int = -1, stem: str = "scale", **attrs: int
) -> str:
    """`quantize_linear` or `dequantize_linear`. `bound` is what the integer 127 stands for."""
    bound = np.asarray(bound, FLOAT32).reshape(-1)
    scale, zero = d.weight(bound, stem), d.weight(np.zeros_like(bound), "zero_point")
    return d.op(op_type, {"quant_axis": axis, **attrs}, FLOAT32, X=x, Scale=scale, ZeroPoint=zero)


def pair(d: Draft, x: str, bound: float) -> str:
    """A QDQ pair. Its ops share one scale variable, by which Lite recognizes them."""
    scale = d.weight(np.array([bound], FLOAT32), "scale")
    shared = {"Scale": scale, "ZeroPoint": d.weight(np.zeros(1, FLOAT32), "zero_point")}
    for op_type in ("quantize_linear", "dequantize_linear"):
        x = d.op(op_type, {"quant_axis": -1}, FLOAT32, X=x, **shared)
    return x


def _conversion(op: PendingOp, d: Draft) -> str:
    x, alias = op.operand("input"), op.attrs[spelling(LITE_KERNEL)].split("/")[1]
    if "int8" not in alias:
        return d.cast(x, op.dtype)
    step = np.asarray(op.attrs["scale"], FLOAT32)
    if alias.endswith("int8"):
        return linear(d, "quantize_linear", x, step * LEVELS, round_type=_TIES_AWAY)
    known = d.contents(x)
    axis = op.attrs["axis"] % len(d.dims(x)) if step.ndim else -1
    # Weights that are stored as integers only to save space go back to floats.
    is_only_packed = op.outputs["out"] == [x] or not (step != 1).any()
    if known is not None and (is_only_packed or known.dtype != np.int8):
        steps = step.reshape(-1, *[1] * (known.ndim - 1 - axis)) if step.ndim else step
        return d.weight(known.astype(FLOAT32) * steps)
    if known is not None:
        x = d.weight(known)
    return linear(d, "dequantize_linear", x, step * LEVELS, axis)


def _linear(op: PendingOp, d: Draft) -> None:
    if (most := op.take("qmax")) is not None:
        op.set(bit_length=most.bit_length() + 1)


FORMS: dict[str, Form] = {
    "calib calib_once calib_inplace": _conversion,
    "quantize_linear dequantize_linear": _linear,
}
