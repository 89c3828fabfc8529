"""unquantize.py SOURCE TARGET: take the roundings out of a quantized model that Oarlock exported.

What is left is the float network, with batch norms folded, as a peer's quantizer wants it.
"""

import sys
from collections.abc import Iterable

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization import quant_pre_process

# The export nudges a value past a tie and clips it, before it rounds it.
NUDGE = np.float32(1 + 2.0**-23)


def unquantize(graph: onnx.GraphProto) -> None:
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    producers = {name: node for node in graph.node for name in node.output}

    def value_of(name: str) -> np.ndarray:
        if name in constants:
            return constants[name]
        node = producers[name]  # The export leaves long lists of steps to be computed.
        return ReferenceEvaluator(node).run(None, {i: value_of(i) for i in node.input})[0]

    def before_rounding(name: str) -> str:
        if producers[name].op_type != "QuantizeLinear":
            raise SystemExit(f"{name} does not come straight from a QuantizeLinear")
        name = producers[name].input[0]
        for op_type in ("Min", "Max", "Mul"):
            node = producers.get(name)
            if node is None or node.op_type != op_type or node.input[1] not in constants:
                continue
            if op_type != "Mul" or np.all(constants[node.input[1]] == NUDGE):
                name = node.input[0]
        return name

    for node in graph.node:
        if node.op_type != "DequantizeLinear":
            continue
        if node.input[0] in constants:
            weights = numpy_helper.from_array(_dequantized(node, map(value_of, node.input)))
            plain = onnx.helper.make_node("Constant", [], node.output, value=weights)
        else:
            plain = onnx.helper.make_node("Identity", [before_rounding(node.input[0])], node.output)
        node.CopyFrom(plain)
    _remove_unused(graph)


def _dequantized(node: onnx.NodeProto, operands: Iterable[np.ndarray]) -> np.ndarray:
    whole, step, zero = (operand.astype(np.float32) for operand in operands)
    axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 1)
    shape = [-1 if index == axis % whole.ndim else 1 for index in range(whole.ndim)]
    return (whole - zero.reshape(shape)) * step.reshape(shape)


def _remove_unused(graph: onnx.GraphProto) -> None:
    needed = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed.update(graph.node[index].input)


if __name__ == "__main__":
    source, target = sys.argv[1:]
    model = onnx.load(source)
    unquantize(model.graph)
    onnx.save(model, target)
    quant_pre_process(target, target, skip_symbolic_shape=True)
