"""Traces a branch's condition back through negations, casts and reshapes."""

from __future__ import annotations

from oarlock.core.graph import Value
from oarlock.core.ops.elementwise import Cast, Elementwise
from oarlock.core.ops.shape import Reshape
from oarlock.core.types import BOOL


def literal(condition: Value) -> tuple[Value, bool]:
    """The value that `condition` tests, and False if the condition is its negation."""
    sense = True
    while (node := condition.producer) is not None:
        if node.op == Elementwise("not") and condition.dtype == BOOL:
            sense = not sense
        elif isinstance(node.op, Cast):
            if BOOL not in (condition.dtype, node.inputs[0].dtype):
                break
        elif not isinstance(node.op, Reshape):
            break
        condition = node.inputs[0]
    return condition, sense
