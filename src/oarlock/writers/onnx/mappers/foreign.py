"""Nodes of the user's own domain, whose kernels the user gives to the runtime."""

from __future__ import annotations

from oarlock.core.frozen import frozen
from oarlock.core.graph import Value
from oarlock.core.op import Op
from oarlock.core.types import TensorType
from oarlock.writers.onnx.builder import OnnxBuilder, OnnxOp
from oarlock.writers.onnx.registry import maps


@frozen
class Foreign(Op):
    """A custom op. Only its result types are known, so it cannot run here."""

    node: OnnxOp
    results: tuple[TensorType, ...]
    deterministic = False

    def infer(self, *operands: TensorType) -> tuple[TensorType, ...]:
        return tuple(TensorType(result.dtype, result.dims) for result in self.results)


@maps(Foreign)
def foreign(op: Foreign, g: OnnxBuilder, *operands: Value) -> list[Value]:
    return g.node(op.node, operands, op.infer())
