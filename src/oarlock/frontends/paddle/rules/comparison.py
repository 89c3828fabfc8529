"""Comparisons and logical ops."""

from __future__ import annotations

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import BOOL, INT32
from oarlock.errors import ModelError
from oarlock.frontends.common.checks import require
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

_ORDERINGS = {
    "less_than": "less",
    "less_equal": "less_equal",
    "greater_than": "greater",
    "greater_equal": "greater_equal",
}
_CONNECTIVES = ("logical_and", "logical_or", "logical_xor")
# Paddle takes floats this close to be equal.
_NEARLY, _NEARLY_FROM_3_1 = 1e-8, 1e-15


def _operands(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    """X and Y in one dtype, the one of lower rank placed at `axis`."""
    x, y, axis = op.input("x"), op.input("y"), op.attr("axis", -1)
    if x.dtype != y.dtype:
        floats = [v.dtype for v in (x, y) if v.dtype.kind in "fc"]
        dtype = floats[0] if len(floats) == 1 else np.promote_types(x.dtype, y.dtype)
        x, y = g.cast(x, dtype), g.cast(y, dtype)
    if op.attr("drops_column", False):
        x, y = _without_column(g, x, y)
    if axis == -1 or x.rank == y.rank:
        return x, y
    rank, least = max(x.rank, y.rank), min(x.rank, y.rank)
    if not 0 <= axis <= rank - least:
        raise ModelError(f"axis {axis} does not align {x.type} with {y.type}")
    after = range(least, rank - axis)
    return (x, g.unsqueeze(y, after)) if x.rank > y.rank else (g.unsqueeze(x, after), y)


def _without_column(g: Builder, x: Value, y: Value) -> tuple[Value, Value]:
    """Lite 2.7 gives [N] where X is [N, 1]."""
    if x.rank == 2 and x.shape[1] == 1:
        return g.flatten(x), g.flatten(y)
    if x.rank == 2:
        message = "Lite 2.7 would drop this width of 1, but the model does not declare it"
        x = require(g, x, g.apply("not_equal", g.dim(x, 1), 1), message)
    return x, y


@lowers(*_ORDERINGS, pir=[f"{name}(x, y)" for name in _ORDERINGS], ignores=["force_cpu"])
def ordering(op: PaddleOp, g: Builder) -> Value:
    operands = (g.cast(v, INT32) if v.dtype == BOOL else v for v in _operands(op, g))
    return g.apply(_ORDERINGS[op.type], *operands)


@lowers("equal", "not_equal", pir=["equal(x, y)", "not_equal(x, y)"], ignores=["force_cpu"])
def equality(op: PaddleOp, g: Builder) -> Value:
    x, y = _operands(op, g)
    if x.dtype.kind != "f" or x.dtype.itemsize < 4:
        return g.apply(op.type, x, y)
    nearly = _NEARLY_FROM_3_1 if (op.version or ()) >= (3, 1) else _NEARLY
    equal = g.apply("less", g.apply("abs", g.sub(x, y)), nearly)
    if not op.predates(2):  # Paddle 1 subtracts infinities too, and finds them unequal.
        equal = g.apply("or", equal, g.apply("equal", x, y))
    return equal if op.type == "equal" else g.apply("not", equal)


@lowers(*_CONNECTIVES, pir=[f"{name}(x, y)" for name in _CONNECTIVES])
def connective(op: PaddleOp, g: Builder) -> Value:
    x, y = (g.cast(op.input(slot), BOOL) for slot in "xy")
    return g.apply(op.type.removeprefix("logical_"), x, y)


@lowers("logical_not", pir="logical_not(x)")
def negation(op: PaddleOp, g: Builder) -> Value:
    return g.apply("not", g.cast(op.input("x"), BOOL))


@lowers("is_empty", pir="is_empty(x)")
def is_empty(op: PaddleOp, g: Builder) -> Value:
    empty = g.reduce("any", g.apply("equal", g.shape(op.input("x")), 0))
    return op.as_written(empty)
