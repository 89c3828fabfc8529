"""Pattern matching for GELU, hard-swish, layer norm and clip, which converters decompose."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.ops.reduction import LayerNorm, Reduce
from oarlock.core.types import FLOAT32
from oarlock.passes.identities import lone_number
from oarlock.passes.rewrite import Rewriter, rewrite

_MAX_FACTORS = 8  # that are looked into, numbers among them


def restore_idioms(graph: Graph) -> None:
    rewrite(graph, _restored)


def _restored(node: Node, g: Rewriter) -> Value | None:
    if not isinstance(node.op, Elementwise) or node.output.dtype != FLOAT32:
        return None
    if node.output.type.dims is None:
        return None
    if node.op.function in ("max", "min"):
        return _clip(node.op.function, *node.inputs, g=g)
    if node.op.function in ("mul", "div"):
        return _gated(node.output, g) or _layer_norm(node, g)
    return None


def _is_near(found: float | None, wanted: float) -> bool:
    """Converters write constants with few digits, or in float16."""
    return found is not None and (
        math.isclose(found, wanted, rel_tol=2e-6) or found == float(np.float16(wanted))
    )


def _operands(value: Value, function: str) -> list[Value] | None:
    source = value.producer
    is_that = source and isinstance(source.op, Elementwise) and source.op.function == function
    return source.inputs if source and is_that else None


def _parameters(value: Value) -> tuple[float, ...]:
    source = value.producer
    return source.op.parameters if source and isinstance(source.op, Elementwise) else ()


def _plus(value: Value) -> tuple[Value, float] | None:
    """`value` as a tensor plus a number."""
    terms = _operands(value, "add") or []
    for x, y in zip(terms, terms[::-1]):
        if (number := lone_number(y, x)) is not None:
            return x, number
    return None


def _factors(value: Value, stop: Value | None = None) -> Iterator[tuple[float, list[Value]]]:
    """Yields `value` as a coefficient times a list of tensors, expanding one multiply at a time."""
    coefficient, closed, waiting = 1.0, [], [value]
    for _ in range(_MAX_FACTORS):
        if not waiting:
            return
        factor = waiting.pop()
        pair, quotient = _operands(factor, "mul"), _operands(factor, "div")
        if factor is stop:
            closed.append(factor)
        elif pair and (number := lone_number(pair[1], pair[0])) is not None:
            coefficient, waiting = coefficient * number, [*waiting, pair[0]]
        elif pair and (number := lone_number(pair[0], pair[1])) is not None:
            coefficient, waiting = coefficient * number, [*waiting, pair[1]]
        elif quotient and (number := lone_number(quotient[1], quotient[0])):
            coefficient, waiting = coefficient / number, [*waiting, quotient[0]]
        elif pair:
            waiting += pair
        else:
            closed.append(factor)
        yield coefficient, closed + waiting


def _gate(value: Value) -> tuple[str, Value, float] | None:
    """(function, x, c), such that c * x * value is that function of x."""
    if inner := _operands(value, "hard_sigmoid"):
        slope, offset = _parameters(value)
        return ("hard_swish", inner[0], 1) if _is_near(slope, 1 / 6) and offset == 0.5 else None
    if (inner := _operands(value, "clip")) and _parameters(value) == (0, 6):
        shifted = _plus(inner[0])
        return ("hard_swish", shifted[0], 1 / 6) if shifted and shifted[1] == 3 else None
    raised = _plus(value)
    if raised and raised[1] == 1 and (inner := _operands(raised[0], "erf")):
        scale, (x, *others) = next(_factors(inner[0]))
        is_gelu = _is_near(scale, math.sqrt(0.5)) or _is_near(scale and 1 / scale, math.sqrt(2))
        return ("gelu", x, 0.5) if is_gelu and not others else None
    return None


def _gated(value: Value, g: Rewriter) -> Value | None:
    """GELU and hard-swish: x times a gate, in whatever order they were multiplied."""
    gates = (_gate(factor) for _, factors in _factors(value) for factor in factors)
    if (gate := next(filter(None, gates), None)) is None:
        return None
    function, x, wanted = gate
    for coefficient, factors in _factors(value, stop=x):
        others = [factor for factor in factors if factor is not x]
        is_pair = len(factors) == 2 and len(others) == 1 and _gate(others[0]) == gate
        if is_pair and _is_near(coefficient, wanted):
            return g.apply(function, x)
    return None


def _mean_of(value: Value) -> tuple[Value, int] | None:
    """(x, axis), if this is x's mean over that axis and all later ones, with those axes kept."""
    source = value.producer
    if source is None or not isinstance(source.op, Reduce):
        return None
    x, first = source.inputs[0], min(source.op.axes)
    return (x, first) if source.op == Reduce("mean", tuple(range(first, x.rank)), True) else None


def _layer_norm(node: Node, g: Rewriter) -> Value | None:
    """(x - mean) / sqrt(mean((x - mean)²) + epsilon)"""
    centered, deviation = node.inputs
    terms, root = _operands(centered, "sub"), _operands(deviation, "sqrt")
    if node.op != Elementwise("div") or not terms or not root or not (shifted := _plus(root[0])):
        return None
    mean, variance = _mean_of(terms[1]), _mean_of(shifted[0])
    if not mean or not variance or mean != (terms[0], variance[1]):
        return None
    power = _operands(variance[0], "pow")
    is_square = _operands(variance[0], "mul") == [centered, centered] or (
        power and power[0] is centered and lone_number(power[1], centered) == 2
    )
    return g.emit(LayerNorm(mean[1], shifted[1]), terms[0]) if is_square else None


def _clip(function: str, x: Value, bound: Value, *, g: Rewriter) -> Value | None:
    number = lone_number(bound, x)
    if number is None or math.isnan(number):
        return None
    low, high = (number, math.inf) if function == "max" else (-math.inf, number)
    inner = _operands(x, "clip")
    if inner and function == "min" and _parameters(x)[1] == math.inf:
        x, low = inner[0], _parameters(x)[0]
    return g.apply("clip", x, parameters=(low, high))
