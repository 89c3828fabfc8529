"""Joins mapped nodes into the larger ONNX ops that runtimes have kernels for."""

from __future__ import annotations

import numpy as np

from oarlock.core.graph import Graph, Node, Value, constant
from oarlock.core.types import FLOAT32, Array
from oarlock.export.builder import OnnxOp
from oarlock.passes.rewrite import count_uses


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


def _into_gemm(node: Node, product: Node, bias: Value) -> bool:
    if (node.op.name, product.op.name) != ("Add", "MatMul") or bias.dtype != FLOAT32:
        return False
    if any(len(x.type.dims or ()) != 2 for x in product.inputs):
        return False
    if bias.shape not in ((), (1,), product.inputs[1].shape[1:]):
        return False
    node.op, node.inputs = OnnxOp("Gemm"), [*product.inputs, bias]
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
