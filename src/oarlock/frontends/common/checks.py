"""Checks that can only be made during the run."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.control import Require
from oarlock.errors import UnsupportedError
from oarlock.frontends.paddle.scope import LodValue, Scope

# A variable that each of the model's assertions passes through, so that none is dead code.
ASSERTED = "@asserted"


def require(g: Builder, x: Value, holds: Value, message: str) -> Value:
    """`x`, once every element of `holds` has proved true."""
    if holds.constant is not None and holds.constant.all():
        return x
    return g.emit(Require(message), x, holds)


def readable(g: Builder, name: str, tensor: LodValue) -> LodValue:
    """A variable as an operand of an ordinary op, which can only take a tensor that is there."""
    if tensor.value.type.is_list:
        raise UnsupportedError(f"{name} is a tensor array, where only a tensor is supported")
    if tensor.written is None:
        return tensor
    message = f"{name} has no value: the branch or loop that would write it did not run"
    return tensor._replace(value=require(g, tensor.value, tensor.written, message), written=None)


def after_assertions(g: Builder, scope: Scope, tensor: LodValue) -> LodValue:
    """`tensor`, once every assertion so far has been checked."""
    asserted = scope.variable(ASSERTED)
    assert asserted is not None
    return tensor._replace(value=require(g, tensor.value, asserted.value, "an assertion failed"))
