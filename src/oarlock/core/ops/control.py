"""Branches, loops and run-time checks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.core.frozen import frozen
from oarlock.core.op import Op, RegionOp, RegionRunner
from oarlock.core.types import Array, TensorType, check_dtypes, show
from oarlock.errors import OperandError


def truth(condition: Array) -> bool:
    if condition.size != 1:
        raise OperandError(f"a condition has one element, got shape {show(condition.shape)}")
    return bool(condition.item())


@frozen
class If(RegionOp):
    """(condition) with the regions then and else, which take no inputs."""

    def run(self, regions: Sequence[RegionRunner], operands: Sequence[Any]) -> Sequence[Any]:
        return regions[0 if truth(operands[0]) else 1](())


@frozen
class Loop(RegionOp):
    """(condition, *carried) → final carried. The body maps carried to (condition, *carried)."""

    def run(self, regions: Sequence[RegionRunner], operands: Sequence[Any]) -> Sequence[Any]:
        while truth(operands[0]):
            operands = regions[0](operands[1:])
        return operands[1:]


@frozen
class Require(Op):
    """(x, holds) → x, or an error with `message` unless every element of `holds` is true."""

    message: str

    def infer(self, x: TensorType, holds: TensorType) -> TensorType:
        check_dtypes(holds, kinds="b")
        return TensorType(x.dtype, x.dims)

    def compute(self, x: Array, holds: Array) -> Array:
        if not holds.all():
            raise OperandError(self.message)
        return x
