"""Puts int8 layers into a Paddle 2.6 program, in PaddleSlim's linear form."""

from __future__ import annotations

from dataclasses import replace

from oarlock.core.ops.matmul import MatMul
from oarlock.core.types import FLOAT32, Array
from oarlock.formats.program import Operation, Program
from oarlock.pdmodel.draft import Draft
from oarlock.pdmodel.forms.quantised import linear
from oarlock.quantiser.layers import Layer, Operand
from oarlock.quantiser.ranges import Rounding
from oarlock.quantiser.weights import Int8Layer, Plan

_CONVOLUTIONS = (
    *("conv2d", "depthwise_conv2d", "conv3d"),
    *("conv2d_transpose", "depthwise_conv2d_transpose", "conv3d_transpose"),
)
# The slots of each op's input, weight and result.
_SLOTS = {
    **dict.fromkeys(_CONVOLUTIONS, ("Input", "Filter", "Output")),
    **dict.fromkeys(("matmul", "matmul_v2", "mul"), ("X", "Y", "Out")),
    "fc": ("Input", "W", "Out"),
}
_TIES_TO_EVEN = 0


def has_int8_form(operation: Operation, program: Program) -> bool:
    if operation.type not in _SLOTS:
        return False
    if operation.type in _CONVOLUTIONS:
        return True
    x, weight = (_rank(program, operation.inputs[slot][0]) for slot in _SLOTS[operation.type][:2])
    is_turned = operation.attrs.get("trans_x") or operation.attrs.get("transpose_X")
    return x >= 2 and weight == 2 and not is_turned


def _rank(program: Program, name: str) -> int:
    return len(program.block.variables[name].dims or ())


def with_int8(program: Program, plan: Plan) -> Program:
    """Each layer of the plan has the name of an op that `has_int8_form`."""
    writer = _Writer(program)
    layers = {layer.name: layer for layer in plan}
    for operation in program.block.operations:
        if layer := layers.get(operation.describe()):
            writer.write(operation, layer, plan[layer])
        else:
            writer.d.root.operations.append(operation)
    return replace(program, block=writer.d.root, weights=writer.d.weights)


class _Writer:
    def __init__(self, program: Program) -> None:
        self.d = Draft(name for block in program.block.nested() for name in block.variables)
        self.d.root.variables.update(program.block.variables)
        self.d.weights.update(program.weights)
        self._program = program
        self._rounded: dict[tuple[Operand, int], str] = {}

    def write(self, operation: Operation, layer: Layer, int8: Int8Layer) -> None:
        d, attrs = self.d, operation.attrs
        x_slot, weight_slot, result_slot = _SLOTS[operation.type]
        is_last = attrs.get("data_format") in ("NHWC", "NDHWC") or isinstance(layer.op, MatMul)
        axis = layer.operand.value.rank - 1 if is_last else 1
        if (layer.operand, axis) not in self._rounded:
            x = self._flattened(operation.inputs[x_slot][0], layer)
            self._rounded[layer.operand, axis] = self._round(x, axis, int8.rounding)
        x = self._rounded[layer.operand, axis]
        integers = d.weight(int8.integers, f"{operation.inputs[weight_slot][0]}.int8")
        weight = linear(d, "dequantize_linear", integers, int8.bounds, layer.filter_axis)
        if operation.type == "fc":  # Paddle's own packs its weights, which must be stored ones.
            y = d.op("mul", {"x_num_col_dims": axis}, FLOAT32, X=x, Y=weight)
        else:
            y = d.variable(f"{operation.outputs[result_slot][0]}.int8")
            # The layer's weight is the matrix as it is multiplied.
            unturned = {name: False for name in ("trans_y", "transpose_Y") if name in attrs}
            inputs = operation.inputs | {x_slot: (x,), weight_slot: (weight,)}
            d.root.operations.append(
                Operation(operation.type, inputs, {result_slot: (y,)}, attrs | unturned)
            )
        y = self._by_channel("elementwise_add", y, int8.correction * attrs.get("alpha", 1), axis)
        if operation.type == "fc":
            y = self._finish_fc(operation, y)
        d.give(y, operation.outputs[result_slot][0])

    def _flattened(self, x: str, layer: Layer) -> str:
        """`mul` and `fc` join the axes that they sum over."""
        rank = layer.operand.value.rank
        if not isinstance(layer.op, MatMul) or _rank(self._program, x) == rank:
            return x
        return self.d.op(
            "reshape2", {"shape": [0] * (rank - 1) + [len(layer.weight)]}, FLOAT32, X=x
        )

    def _finish_fc(self, operation: Operation, y: str) -> str:
        d = self.d
        for bias in operation.inputs.get("Bias", ()):
            flat = d.op("reshape2", {"shape": [-1]}, FLOAT32, X=bias)
            y = d.op("elementwise_add", None, FLOAT32, X=y, Y=flat)
        return d.op("relu", None, FLOAT32, X=y) if operation.attrs.get("activation_type") else y

    def _round(self, x: str, axis: int, rounding: Rounding) -> str:
        if rounding.has_gain:
            x = self._by_channel("elementwise_mul", x, rounding.gain, axis)
        if rounding.has_offset:
            x = self._by_channel("elementwise_add", x, rounding.offset, axis)
        # Paddle reads no zero point. `passes/zero_points.py` finds it again in these two shifts.
        shift, bound = rounding.zero_point * rounding.step, FLOAT32.type(rounding.bound)[...]
        x = linear(
            self.d, "quantize_linear", self._shifted(x, shift), bound, round_type=_TIES_TO_EVEN
        )
        return self._shifted(linear(self.d, "dequantize_linear", x, bound), -shift)

    def _shifted(self, x: str, amount: float) -> str:
        return self.d.op("scale", {"bias": amount}, FLOAT32, X=x) if amount else x

    def _by_channel(self, op_type: str, x: str, numbers: Array, axis: int) -> str:
        return self.d.op(op_type, {"axis": axis}, FLOAT32, X=x, Y=self.d.weight(numbers))
