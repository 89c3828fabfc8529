"""Float16 for the weights and the heavy arithmetic of a mapped graph.

Half precision starts at convolutions, MatMuls and embedding look-ups, and lasts while nothing
joins it that was computed in float32. So coordinates, counters and whatever crosses the edge of a
graph, a branch or a loop keep their precision.
"""

from __future__ import annotations

import numpy as np

from oarlock.core.graph import Graph, Node, Value, constant
from oarlock.core.types import FLOAT32, Array, DType, TensorType
from oarlock.writers.onnx.builder import OnnxOp
from oarlock.writers.onnx.proto import element_type
from oarlock.writers.onnx.signatures import signature
from oarlock.writers.onnx.tidy import SMALL_CONSTANT

FLOAT16: DType = np.dtype("float16")

_HEAVY = frozenset(("Conv", "ConvTranspose", "GRU", "Gemm", "LSTM", "MatMul", "RNN"))
# These leave the range of float16 on ordinary data, or lose too much in it.
_DELICATE = (
    "CumSum DequantizeLinear Exp GridSample Log Pow QuantizeLinear Range Reciprocal ReduceL2 "
    "ReduceMean ReduceProd ReduceSum RoiAlign ScatterElements ScatterND"
)


def to_half(graph: Graph, opset: int) -> None:
    """Converts the graph in place. It leaves dead and repeated casts, for `tidy` to remove."""
    _Halver(opset).convert(graph)


class _Halver:
    def __init__(self, opset: int) -> None:
        self._opset = opset
        self._halves: dict[Value, Value] = {}

    def convert(self, graph: Graph) -> None:
        nodes, graph.nodes = graph.nodes, []
        for node in nodes:
            for region in node.regions:
                self.convert(region)
            operands, results = self._places(node)
            if not self._suits(node, [node.inputs[index] for index in operands]):
                graph.nodes.append(node)
                continue
            for index in operands:
                node.inputs[index] = self._half_of(node.inputs[index], graph)
            graph.nodes.append(node)
            for index in results:
                wide = node.outputs[index]
                half = Value(TensorType(FLOAT16, wide.type.dims), wide.name, node)
                node.outputs[index] = self._halves[wide] = half
                graph.nodes.append(_cast(half, wide))

    def _places(self, node: Node) -> tuple[list[int], list[int]]:
        """Which operands and results would change to float16."""
        schema = signature(node.op.name, self._opset)
        if not schema or node.regions or any(x.type.is_list for x in node.inputs + node.outputs):
            return [], []
        variable = schema.input(0) if schema.inputs else ""
        if FLOAT16 not in schema.dtypes.get(variable, ()):
            return [], []
        return (
            [
                i
                for i, x in enumerate(node.inputs)
                if (schema.input(i), x.dtype) == (variable, FLOAT32)
            ],
            [i for i in range(len(node.outputs)) if schema.output(i) == variable],
        )

    def _suits(self, node: Node, operands: list[Value]) -> bool:
        arrays = [x.constant for x in operands if x.constant is not None]
        computed = [x for x in operands if x.constant is None]
        op_type = node.op.name
        if not operands or op_type in _DELICATE.split() or not all(map(_fits, arrays)):
            return False
        if any(x.producer and x.producer.op.name == "DequantizeLinear" for x in computed):
            return False  # Runtimes look for that pair, to run it in integers.
        if op_type in _HEAVY or (op_type == "Gather" and arrays and _is_table(arrays[0])):
            return True
        return bool(computed) and all(x in self._halves for x in computed)

    def _half_of(self, x: Value, graph: Graph) -> Value:
        if x.constant is not None and x not in self._halves:
            self._halves[x] = constant(x.constant.astype(FLOAT16), x.name)
        if x in self._halves:
            return self._halves[x]
        graph.nodes.append(_cast(x, Value(TensorType(FLOAT16, x.type.dims))))
        return graph.nodes[-1].output


def _cast(source: Value, result: Value) -> Node:
    cast = Node(OnnxOp("Cast", (("to", element_type(result.dtype)),)), [source], [result])
    result.producer = cast
    return cast


def _is_table(array: Array) -> bool:
    return array.ndim == 2 and array.size > SMALL_CONSTANT


def _fits(array: Array) -> bool:
    """Whether float16 can hold the array: not a mask of -1e9, say, or an epsilon of 1e-12."""
    largest = float(np.abs(array[np.isfinite(array)]).max(initial=0))
    limits = np.finfo(FLOAT16)
    return largest == 0 or float(limits.smallest_normal) <= largest <= float(limits.max)
