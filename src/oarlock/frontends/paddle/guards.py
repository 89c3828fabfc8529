"""Run-time checks of Paddle variables: that they were written, and that assertions held."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.errors import UnsupportedError
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle.scope import Scope

# A variable that each of the model's assertions passes through, so that none is dead code.
ASSERTED = "@asserted"


def readable(g: Builder, name: str, tensor: LodValue) -> LodValue:
    """A variable as an ordinary op's operand: a tensor, checked at run time to be written."""
    if tensor.value.type.is_list:
        raise UnsupportedError(f"{name} is a tensor array, where only a tensor is supported")
    if tensor.written is None:
        return tensor
    message = f"{name} has no value: the branch or loop that would write it did not run"
    return tensor._replace(value=require(g, tensor.value, tensor.written, message), written=None)


def after_assertions(g: Builder, scope: Scope, tensor: LodValue) -> LodValue:
    """`tensor`, made to depend on every assertion so far."""
    asserted = scope.variable(ASSERTED)
    assert asserted is not None
    return tensor._replace(value=require(g, tensor.value, asserted.value, "an assertion failed"))
