"""Ops that make, cut, join and rearrange tensors."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from oarlock.core.types import INT32, INT64, TensorType
from oarlock.formats.program import code_of
from oarlock.writers.pdmodel.draft import Draft, NoLegacyForm
from oarlock.writers.pdmodel.parts import sizes_of
from oarlock.writers.pdmodel.whole import Form, PendingOp, write_into_new, write_whole

_SUCCESSORS = {"flatten": "flatten2", "squeeze": "squeeze2", "unsqueeze": "unsqueeze2"}


def _copy(op: PendingOp, d: Draft) -> None:
    """Lite's moves between devices and storage orders, and fluid's helper for gradients."""
    source = next(op.inputs[slot] for slot in ("x", "input", "inputarray") if slot in op.inputs)
    op.type, op.inputs, op.attrs = "assign", {"x": source}, {}
    op.outputs = {"": next(iter(op.outputs.values()))}


def _successor(op: PendingOp, d: Draft) -> None:
    op.type = _SUCCESSORS[op.type]


def _fill(op: PendingOp, d: Draft) -> None:
    if not op.is_pir:
        return
    known = d.contents(op.operand("value")) if "value" in op.inputs else op.attrs.get("value")
    op.set(dtype=code_of(op.dtype))
    if known is None:
        op.inputs["value"] = [d.cast(op.operand("value"), op.dtype)]
    elif (
        op.type != "fill_any_like"
    ):  # The attribute `value` is float32; the text keeps every digit.
        op.inputs.pop("value", None)
        number = np.asarray(known).item()
        whole = op.dtype.kind in "biu" and math.isfinite(number)
        op.set(value=number, str_value=repr(min(int(number), 2**63 - 1) if whole else number))


def _spelled_out(op: PendingOp, d: Draft) -> str:
    if op.result is None or op.result.constant is None:
        raise NoLegacyForm("its values are not known")
    return d.constant(op.result.constant)


def _shape(op: PendingOp, d: Draft) -> str | None:
    return sizes_of(d, op.operand("input")) if op.dtype == INT64 else None


def _stack(op: PendingOp, d: Draft) -> str | None:
    if not op.is_pir or op.dtype.kind != "i" or len(d.types[op.operand("x")].dims or ()) > 1:
        return None
    parts = op.inputs["x"]
    result = write_into_new(op, d)
    if all(d.types[part].size == 1 for part in parts):
        d.pieces[result] = parts
    return result


def _slice(op: PendingOp, d: Draft) -> str | None:
    x = op.operand("input")
    if op.is_pir:
        known = all(d.contents(op.operand(slot)) is not None for slot in ("starts", "ends"))
        op.set(infer_flags=[1 if known else -1] * len(op.attrs["axes"]))
    if x not in d.int32_copies or op.result is None:
        return None
    narrow = replace(op, inputs=op.inputs | {"input": [d.int32_copies[x]]})
    narrow_result = write_into_new(narrow, d, TensorType(INT32, op.result.dims))
    result = d.cast(narrow_result, op.dtype)
    d.int32_copies[result] = narrow_result
    return result


def _bounds(op: PendingOp, d: Draft, name: str) -> list[int] | None:
    """The values of an attribute, or of the operands that override it, if they are constant."""
    for slot in (name, f"{name}tensor", f"{name}tensorlist"):
        if slot in op.inputs:
            known = [d.contents(part) for part in op.inputs[slot]]
            numbers = [n for array in known if array is not None for n in array.ravel().tolist()]
            return None if any(array is None for array in known) else numbers
    return list(op.attrs.get(name, ()))


def _strided_slice(op: PendingOp, d: Draft) -> str | None:
    """Releases differ on where a backward slice ends, so it becomes a forward one of a flip."""
    if op.is_pir:
        op.set(infer_flags=[-1] * len(op.attrs["axes"]))
    starts, ends, steps = (_bounds(op, d, name) for name in ("starts", "ends", "strides"))
    if steps is not None and min(steps, default=1) > 0:
        return None
    is_current = (2, 5) <= op.release < (3,)
    if starts is None or ends is None or steps is None:
        if not is_current:
            _warn_backward(op, d)
        return None
    if is_current and any(step < 0 and end < -1 for step, end in zip(steps, ends)):
        return None  # However far the end lies, these releases stop short of the first element.
    backward = [index for index, step in enumerate(steps) if step < 0]
    for index in backward:
        reaches_first = ends[index] == -1 and op.release < (3,)
        ends[index] = 2**31 - 1 if reaches_first else -1 - ends[index]
        starts[index], steps[index] = -1 - starts[index], -steps[index]
    axes = [op.attrs["axes"][index] for index in backward]
    flipped = d.op("flip", {"axis": axes}, X=op.operand("input"))
    op.inputs = {"input": [flipped]}
    op.set(starts=starts, ends=ends, strides=steps)
    return None


def _warn_backward(op: PendingOp, d: Draft) -> None:
    difference = "a backward slice that ends at -1, or before the first element"
    d.notices[f"Paddle 2.6's {op.type} differs from the source's release on {difference}"] = None


def _set_value(op: PendingOp, d: Draft) -> None:
    op.set(dtype=code_of(op.dtype))
    for name in [name for name in op.attrs if name.endswith("values") and name != "values"]:
        if listed := op.take(name):
            op.set(values=listed)
    if "valuetensor" in op.inputs:
        op.inputs["valuetensor"] = [d.cast(op.operand("valuetensor"), op.dtype)]
    steps, ends = _bounds(op, d, "steps"), _bounds(op, d, "ends")
    if op.is_pir and (steps is None or min(steps, default=1) < 0) and (ends is None or -1 in ends):
        _warn_backward(op, d)


def _index_put(op: PendingOp, d: Draft) -> str:
    """Paddle 2.6's kernel is right only in place."""
    result = d.op("assign", X=op.operand("x"))
    op.inputs["x"], op.outputs = [result], {"": [result]}
    write_whole(op, d)
    return d.op("assign", X=result)


def _pad_image(op: PendingOp, d: Draft) -> str:
    """`pad2d` has no kernel any more, so the image gets a depth of 1."""
    is_last = op.take("data_format", "NCHW") == "NHWC"
    depth = {"axes": [1 if is_last else 2]}
    mode = op.take("mode", "constant")
    op.type, op.inputs["x"] = "pad3d", [d.op("unsqueeze2", depth, X=op.operand("x"))]
    op.rename("pad_value", "value")
    op.set(
        mode="replicate" if mode == "edge" else mode, data_format="NDHWC" if is_last else "NCDHW"
    )
    top, bottom, left, right = op.take("paddings")
    op.set(paddings=[left, right, top, bottom, 0, 0])
    if "paddings" in op.inputs:
        top, bottom, left, right = d.sizes(d.elements(op.operand("paddings")))
        amounts = [left, right, top, bottom, d.constant([0, 0], INT32)]
        op.inputs["paddings"] = [d.op("concat", X=amounts)]
    return d.op("squeeze2", depth, X=write_into_new(op, d))


def _triangle(op: PendingOp, d: Draft) -> None:
    if op.is_pir:
        op.set(lower=op.source_type == "tril")


def _einsum(op: PendingOp, d: Draft) -> None:
    for slot in ("innercache", "xshape"):
        op.outputs[slot] = [d.variable(f"einsum.{slot}") for _ in op.inputs["operands"]]


FORMS: dict[str, Form] = {
    "io_copy io_copy_once layout layout_once rnn_memory_helper": _copy,
    " ".join(_SUCCESSORS): _successor,
    "fill_constant fill_any_like fill_constant_batch_size_like": _fill,
    "assign_value": _spelled_out,
    "shape": _shape,
    "stack": _stack,
    "slice": _slice,
    "strided_slice": _strided_slice,
    "set_value": _set_value,
    "index_put": _index_put,
    "pad2d": _pad_image,
    "tril_triu": _triangle,
    "einsum": _einsum,
}
