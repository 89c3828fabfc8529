"""Writes int8 layers into a Paddle 2.6 program, in PaddleSlim's QDQ form."""

from __future__ import annotations

from dataclasses import replace

from oarlock.core.ops.conv import Conv
from oarlock.core.ops.matmul import MatMul
from oarlock.core.types import FLOAT32, Array
from oarlock.formats.program import Operation, Program
from oarlock.passes.qdq import InputQuantization, Int8Layer, Int8Layers
from oarlock.passes.weighted_layers import Operand, WeightedLayer
from oarlock.passes.zero_points import effect_of_shift
from oarlock.writers.pdmodel.draft import Draft
from oarlock.writers.pdmodel.forms.quantized import linear, pair
from oarlock.writers.pdmodel.workarounds.int8 import is_right_on_x86, rescaled, unscaled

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
_NHWC = ("NHWC", "NDHWC")
_Input = tuple[Operand, InputQuantization]


def has_int8_form(operation: Operation, program: Program) -> bool:
    if operation.type not in _SLOTS:
        return False
    if operation.type in _CONVOLUTIONS:
        return True
    x, weight = (_rank(program, operation.inputs[slot][0]) for slot in _SLOTS[operation.type][:2])
    is_transposed = operation.attrs.get("trans_x") or operation.attrs.get("transpose_X")
    return x >= 2 and weight == 2 and not is_transposed


def _rank(program: Program, name: str) -> int:
    return len(program.block.variables[name].dims or ())


def with_int8_ops(program: Program, int8_layers: Int8Layers) -> Program:
    """Each of the layers must be named after an op that `has_int8_form`."""
    writer = _ProgramWriter(program)
    layers = {layer.name: layer for layer in int8_layers}
    for operation in program.block.operations:
        if layer := layers.get(operation.describe()):
            writer.write(operation, layer, int8_layers[layer])
        else:
            writer.d.root.operations.append(operation)
    return replace(program, block=writer.d.root, weights=writer.d.weights)


class _ProgramWriter:
    def __init__(self, program: Program) -> None:
        self.d = Draft(name for block in program.block.nested() for name in block.variables)
        self.d.root.variables.update(program.block.variables)
        self.d.weights.update(program.weights)
        self._program = program
        self._pairs: dict[_Input, str] = {}  # each QDQ pair's result, shifted by its zero point
        self._unshifted: dict[_Input, str] = {}

    def write(self, operation: Operation, layer: WeightedLayer, int8: Int8Layer) -> None:
        """Paddle ignores zero points, so each is written as a shift (see `passes/zero_points.py`).

        Lite uses an int8 kernel only where the QDQ pair feeds the layer directly. There the
        layer reads the shifted input, and its bias undoes the shift.
        """
        d, attrs, operand = self.d, operation.attrs, layer.operand
        x_slot, weight_slot, result_slot = _SLOTS[operation.type]
        is_dense = isinstance(layer.op, MatMul)
        axis = operand.value.rank - 1 if is_dense or attrs.get("data_format") in _NHWC else 1
        if (key := (operand, int8.quantization)) not in self._pairs:
            x = self._flattened(operation.inputs[x_slot][0], layer)
            self._pairs[key] = self._qdq_pair(x, axis, int8.quantization)
        alpha, shift = attrs.get("alpha", 1), _shift(int8.quantization)
        bounds, bias = int8.bounds * FLOAT32.type(abs(alpha)), int8.correction * alpha
        integers = -int8.integers if alpha < 0 else int8.integers
        is_plain = axis == 1 and _suits_lite(layer, integers)
        if is_plain or is_dense:
            x, bias = self._pairs[key], bias - effect_of_shift(shift, integers, bounds)
        else:
            if key not in self._unshifted:
                self._unshifted[key] = self._shifted(self._pairs[key], -shift)
            x = self._unshifted[key]
        stored = d.weight(integers, f"{operation.inputs[weight_slot][0]}.int8")
        op_type = "matmul_v2" if is_dense else operation.type
        scales_after = not is_plain and "3d" not in op_type  # Lite has no 3-D convolutions.
        if scales_after:
            weight = unscaled(d, stored, len(bounds), layer.filter_axis, op_type)
        else:
            weight = linear(d, "dequantize_linear", stored, bounds, layer.filter_axis)
        if is_dense:  # The stored weight is already transposed, if the op asked for that.
            y = d.op(op_type, None, FLOAT32, X=x, Y=weight)
        else:
            y = d.variable(f"{operation.outputs[result_slot][0]}.int8")
            inputs = operation.inputs | {x_slot: (x,), weight_slot: (weight,)}
            d.root.operations.append(Operation(op_type, inputs, {result_slot: (y,)}, attrs))
        if scales_after:
            y = rescaled(d, y, bounds, op_type, attrs.get("groups", 1))
        y = self._by_channel("elementwise_add", y, bias, axis)
        if is_plain:  # Lite would fuse in the activation that follows, and on x86 drop most.
            y = d.op("assign", None, FLOAT32, X=y)
        if operation.type == "fc":
            y = self._finish_fc(operation, y)
        d.give(y, operation.outputs[result_slot][0])

    def _flattened(self, x: str, layer: WeightedLayer) -> str:
        """`mul` and `fc` flatten the axes that they sum over."""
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

    def _qdq_pair(self, x: str, axis: int, quantization: InputQuantization) -> str:
        if quantization.has_gain:
            x = self._by_channel("elementwise_mul", x, quantization.gain, axis)
        if quantization.has_offset:
            x = self._by_channel("elementwise_add", x, quantization.offset, axis)
        if shift := _shift(quantization):
            x = self._shifted(x, shift)
        return pair(self.d, x, quantization.bound)

    def _shifted(self, x: str, amount: float) -> str:
        if not amount:  # Lite would remove a scale op that does nothing.
            return self.d.op("assign", None, FLOAT32, X=x)
        return self.d.op("scale", {"bias": amount}, FLOAT32, X=x)

    def _by_channel(self, op_type: str, x: str, numbers: Array, axis: int) -> str:
        weight = self.d.weight(numbers.astype(FLOAT32))
        return self.d.op(op_type, {"axis": axis}, FLOAT32, X=x, Y=weight)


def _shift(quantization: InputQuantization) -> float:
    return float(FLOAT32.type(quantization.zero_point * quantization.step))


def _suits_lite(layer: WeightedLayer, integers: Array) -> bool:
    """Whether it is a convolution that may have a shifted input, and that Lite gets right."""
    if not isinstance(layer.op, Conv) or integers.ndim != 4 or layer.reads_padding:
        return False
    return is_right_on_x86(integers, layer.op.groups)
