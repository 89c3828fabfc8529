"""Insert explicit dequantize and quantize ops around ops with integer weights or operands."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.errors import ModelError, UnsupportedError
from oarlock.formats.program import LITE_KERNEL, Operation, Program
from oarlock.frontends.paddle.rewrite.fusions import CONVOLUTIONS
from oarlock.frontends.paddle.rewrite.kernels import has_int8_kernel, kernel_alias
from oarlock.frontends.paddle.rewrite.op_sequence import OpSequence

# The slots of a layer's input and of its weights.
_LAYERS = dict.fromkeys(CONVOLUTIONS, ("Input", "Filter")) | {
    "fc": ("Input", "W"),
    **dict.fromkeys(("mul", "matmul", "matmul_v2"), ("X", "Y")),
}
_INT8_CARRIERS = ("calib", "layout", "io_copy", "dequantize_log")
_DEQUANTIZERS = ("fake_dequantize_max_abs", "fake_channel_wise_dequantize_max_abs")
_SCALE_SUFFIX = "_quant_scale"


def is_packed(operation: Operation) -> bool:
    return operation.type in _DEQUANTIZERS or "quantize_weight_bits" in operation.attrs


def unpack_weights(program: Program) -> list[Operation]:
    """Weight-only quantization: ops that turn each such weight back into floats, under its name.

    The step sizes are in an attribute named after the weight, on just one of the ops that read it.
    """
    unpacking = {}
    for operation in program.block.walk():
        if "quantize_weight_bits" not in operation.attrs:
            continue
        for attribute, steps in operation.attrs.items():
            name = attribute.removesuffix(_SCALE_SUFFIX)
            if name != attribute and name in program.weights:
                by_rows = program.weights[name].ndim == 1 or operation.type in CONVOLUTIONS
                unpacking[name] = _widening(name, steps, 0 if by_rows else 1)
    return list(unpacking.values())


def widen_operands(ops: OpSequence) -> None:
    """An int8 kernel is equivalent to the float op on dequantized operands."""
    head = ops.head
    is_int8, is_flagged = has_int8_kernel(head), ops.take("enable_int8", False)
    if is_flagged and LITE_KERNEL not in head.attrs:
        raise UnsupportedError("int8 ops inside an accelerator's subgraph are not supported")
    if head.type not in _LAYERS:
        if is_int8 and not head.type.startswith(_INT8_CARRIERS):
            raise UnsupportedError("its int8 kernel is not supported")
        return
    if not (is_int8 or is_flagged):
        return
    data_slot, weight_slot = _LAYERS[head.type]
    if is_int8:
        steps = _steps(head, data_slot, "input_scale")
        ops.prepare(data_slot, _widening(ops.operand(data_slot), steps, None))
    if head.type == "sparse_conv2d":  # Its rule widens the filter, once that is unpacked.
        return
    weight = ops.program.weights.get(ops.operand(weight_slot).partition("/target_trans")[0])
    if is_int8 or (weight is not None and weight.dtype == np.int8):
        steps, axis = _steps(head, weight_slot, "weight_scale"), _output_axis(head)
        ops.prepare(weight_slot, _widening(ops.operand(weight_slot), steps, axis))


def narrow_result(ops: OpSequence) -> None:
    head = ops.head
    # The kernels spell this as int8_out, int8out or int8_int8_out.
    if has_int8_kernel(head) and kernel_alias(head).replace("_", "") in ("int8out", "int8int8out"):
        slot = "Output" if head.type in CONVOLUTIONS else "Out"
        attrs = _conversion("fp32_to_int8", _steps(head, slot, "output_scale"), None)
        ops.then("calib", attrs, slot="Input")


def _output_axis(layer: Operation) -> int:
    """The axis of a layer's weights that runs over its output channels."""
    if layer.type in CONVOLUTIONS:
        is_transposed = layer.type.endswith("transpose") and layer.attrs.get("groups", 1) == 1
        return 1 if is_transposed else 0
    is_matmul = layer.type.startswith("matmul")
    return (
        -2 if is_matmul and (layer.attrs.get("transpose_Y") or layer.attrs.get("trans_y")) else -1
    )


def _steps(layer: Operation, slot: str, old_name: str) -> Any:
    for name in (f"{slot}0_scale", old_name):
        if name in layer.attrs:
            return layer.attrs[name]
    raise ModelError(f"attribute {slot}0_scale is missing")


def _widening(name: str, steps: Any, axis: int | None) -> Operation:
    return Operation(
        "calib", {"Input": (name,)}, {"Out": (name,)}, _conversion("int8_to_fp32", steps, axis)
    )


def _conversion(alias: str, steps: Any, axis: int | None) -> dict[str, Any]:
    listed = steps if isinstance(steps, list) else [steps]
    if not listed or not all(isinstance(step, float) for step in listed):
        raise ModelError(f"expected quantization scales, got {str(steps)[:80]}")
    attrs: dict[str, Any] = {LITE_KERNEL: f"calib/{alias}/1/2/1"}
    if len(set(listed)) == 1:
        return attrs | {"scale": listed[0]}
    if axis is None:
        raise ModelError(f"expected one scale for a layer's input or output, got {len(listed)}")
    return attrs | {"scale": listed, "axis": axis}


class FrozenWeights:
    """PaddleSlim's older form: a layer works on whole numbers, and an op after it rescales.

    Such a layer's weights become int8, whether the file has them so or as floats.
    """

    def __init__(self, program: Program) -> None:
        self._rescaled = {
            name
            for operation in program.block.walk()
            if operation.type in _DEQUANTIZERS
            for name in operation.inputs.get("X", ())
        }

    def __call__(self, ops: OpSequence) -> None:
        head, weights = ops.head, ops.program.weights
        results = (name for names in head.outputs.values() for name in names)
        if head.type not in _LAYERS or self._rescaled.isdisjoint(results):
            return
        slot = _LAYERS[head.type][1]
        name = ops.operand(slot)
        if name not in weights or weights[name].dtype not in (np.float32, np.int8):
            return
        with np.errstate(invalid="ignore"):
            narrowed = weights[name].astype(np.int8)
        if np.array_equal(narrowed, weights[name]):
            weights[f"{name}/int8"] = narrowed
            ops.prepare(slot, _widening(f"{name}/int8", 1.0, None))
