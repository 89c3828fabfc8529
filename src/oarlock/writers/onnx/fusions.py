"""Fuses nodes into ONNX's larger ops, and splits patterns that runtimes fuse wrongly."""

from __future__ import annotations

import numpy as np

from oarlock.core.graph import Graph, Node, Value, constant
from oarlock.core.types import FLOAT32, Array, TensorType
from oarlock.passes.rewrite import count_uses
from oarlock.writers.onnx.builder import OnnxOp
from oarlock.writers.onnx.proto import element_type


def fuse(graph: Graph) -> None:
    """Each fusion rewrites the later node of a pair, and leaves the earlier one dead."""
    uses = count_uses(graph)
    for node in graph.walk():
        if node.op.name not in ("Add", "Mul"):
            continue
        for x, other in (node.inputs, node.inputs[::-1]):
            source = x.producer
            if source and uses[x] == 1 and other.constant is not None:
                _ = _into_gemm(node, source, other) or _into_layer_norm(node, source, other)


def widen_lone_weights(graph: Graph) -> None:
    """Writes weight-only quantization of a MatMul as Cast and Mul, not DequantizeLinear.

    Given that op, ONNX Runtime quantizes the activations too, which the model never asked for.
    """
    lone = set()
    for node in graph.walk():
        if node.op.name in ("MatMul", "Gemm"):
            data, matrix = (x.producer and x.producer.op.name for x in node.inputs[:2])
            if matrix == "DequantizeLinear" != data:
                lone.add(node.inputs[1].producer)
    for part in (graph, *(region for node in graph.walk() for region in node.regions)):
        nodes, part.nodes = part.nodes, []
        for node in nodes:
            if node in lone:
                part.nodes += _as_cast_and_mul(node)
            part.nodes.append(node)


def _as_cast_and_mul(node: Node) -> list[Node]:
    """Turns the node into a Mul, and returns the Cast that goes before it."""
    assert isinstance(node.op, OnnxOp)
    integers, step = node.inputs[:2]
    if integers.constant is None or step.constant is None:
        return []
    axis = dict(node.op.attributes).get("axis", integers.rank - 1)
    cast = Node(OnnxOp("Cast", (("to", element_type(FLOAT32)),)), [integers], [])
    cast.outputs.append(Value(TensorType(FLOAT32, integers.shape), producer=cast))
    steps = step.constant.reshape(-1, *[1] * (integers.rank - 1 - axis))
    node.op, node.inputs = OnnxOp("Mul"), [cast.output, constant(steps, step.name)]
    return [cast]


def _as_trailing(array: Array, dims: tuple[int, ...], rank: int) -> Array | None:
    """`array` in the shape `dims`, if it varies along no other axes of a tensor of that rank."""
    extra = max(array.ndim - len(dims), 0)
    if array.ndim > rank or array.shape[:extra] != (1,) * extra:
        return None
    trailing = array.reshape(array.shape[extra:])
    return (
        np.broadcast_to(trailing, dims)
        if np.broadcast_shapes(trailing.shape, dims) == dims
        else None
    )


def _into_gemm(node: Node, matmul: Node, bias: Value) -> bool:
    if (node.op.name, matmul.op.name) != ("Add", "MatMul") or bias.dtype != FLOAT32:
        return False
    if any(len(x.type.dims or ()) != 2 for x in matmul.inputs):
        return False
    if bias.shape not in ((), (1,), matmul.inputs[1].shape[1:]):
        return False
    node.op, node.inputs = OnnxOp("Gemm"), [*matmul.inputs, bias]
    return True


def _into_layer_norm(node: Node, norm: Node, operand: Value) -> bool:
    if norm.op.name != "LayerNormalization" or len(norm.inputs) > 2:
        return False
    x, scale = norm.inputs
    if scale.constant is None or operand.constant is None:
        return False
    array = _as_trailing(operand.constant, scale.constant.shape, x.rank)
    if array is None:
        return False
    if node.op.name == "Mul":
        node.inputs = [x, constant(scale.constant * array, operand.name)]
    else:
        node.inputs = [x, scale, constant(array, operand.name)]
    node.op = norm.op
    return True
