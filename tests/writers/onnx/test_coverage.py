"""Every core op reaches ONNX."""

import importlib
import pkgutil
from dataclasses import is_dataclass

import oarlock.core.ops
from oarlock.core.op import Op
from oarlock.writers.onnx.registry import mappers

# Custom is NumPy code, runtimes have no complex tensors, and only engines make the others.
UNMAPPED = {"Custom", "AsComplex", "AsReal", "Fused", "IntegerConv", "IntegerMatMul"}
UNMAPPED |= {"QuantizeRows", "QuantizeImages", "Rescale", "CoarseGelu"}
UNMAPPED |= {"GreedyCtc", "RunningSoftmax", "TensorRange", "Hadamard"}
# Only checkpoints have these, and they are not exported.
UNMAPPED |= {"Widen", "Linear", "FullAttention", "CachedAttention", "Reserve"}


def test_every_core_op_has_a_mapper():
    package, ops = oarlock.core.ops, set()
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        members = vars(importlib.import_module(found.name)).values()
        ops |= {m for m in members if isinstance(m, type) and issubclass(m, Op) and is_dataclass(m)}
    concrete = {op for op in ops if not ops.intersection(op.__subclasses__())}
    assert {op.__name__ for op in concrete - set(mappers())} == UNMAPPED
