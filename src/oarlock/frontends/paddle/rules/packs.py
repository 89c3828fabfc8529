"""PIR's ops that pack values into a list and take them out again."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.errors import ModelError
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


@lowers(pir="builtin.combine()")
def combine(op: PaddleOp, g: Builder) -> list[LodValue]:
    return [op.tensor(slot) for slot in op.operation.inputs]


@lowers(pir="builtin.split(x)")
def unpack(op: PaddleOp, g: Builder) -> tuple[LodValue, ...]:
    return tuple(op.tensors("x"))


@lowers(pir="builtin.slice(x)")
def pick(op: PaddleOp, g: Builder) -> LodValue:
    members, index = op.tensors("x"), int(op.attr("index"))
    if not 0 <= index < len(members):
        raise ModelError(f"index {index} is outside a list of {len(members)}")
    return members[index]
