"""Rewrite `Linear` layers as int8 ones, with no samples.

A large transformer has a few channels far above the rest, which would take all of a row's range.
So activations and weights are both rotated first, which spreads each channel over its block.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from oarlock.core import pages
from oarlock.core.graph import Graph, Node, Value, constant
from oarlock.core.ops.bfloat16 import widened
from oarlock.core.ops.dynamic_quantize import QuantizeRows, Rescale
from oarlock.core.ops.integer import IntegerMatMul
from oarlock.core.ops.linear import HADAMARD_SIZE, Hadamard, Linear
from oarlock.core.types import FLOAT32, Array
from oarlock.passes.dynamic_quantization import MOST_TERMS, Int8Format, rounded_filters
from oarlock.passes.rewrite import Rewriter, rewrite

_PART = 1 << 16  # weights that are rounded at a time, so that they stay in cache


def quantize_rotated(graph: Graph, format: Int8Format) -> None:
    weights: dict[Value, list[Value]] = {}
    inputs: dict[tuple[Graph, Value], list[Value]] = {}

    def quantize(node: Node, g: Rewriter) -> Value | None:
        if not isinstance(node.op, Linear) or node.op.is_sensitive:
            return None
        x, weight = node.inputs
        if weight.constant is None or len(signs := _signs(weight.shape[1])) > MOST_TERMS:
            return None
        if weight not in weights:
            weights[weight] = list(map(constant, _rounded(weight.constant, format.limits_pairs)))
        if (g.graph, x) not in inputs:
            rotated, gains = g.emit(Hadamard(), x, constant(signs)), constant(np.abs(signs))
            inputs[g.graph, x] = g.emit_all(QuantizeRows(format.activations, 1), rotated, gains)
        (integers, *row_range), (whole, *by_filter) = inputs[g.graph, x], weights[weight]
        return g.emit(Rescale(), g.emit(IntegerMatMul(), integers, whole), *row_range, *by_filter)

    rewrite(graph, quantize)


@cache
def _signs(depth: int) -> Array:
    """Without them, what a block's channels have in common would all land on the first."""
    draws = np.random.RandomState(0).randint(2, size=depth + -depth % HADAMARD_SIZE)
    return np.asarray(2 * draws - 1, FLOAT32)


def _rounded(weight: Array, limits_pairs: bool) -> list[Array]:
    """The rotated weight in int8 as [term, column], and each column's total and step."""
    signs = _signs(weight.shape[1])
    whole = pages.transient((len(weight), len(signs)), np.dtype("int8"))
    totals, steps = np.empty(len(weight), FLOAT32), np.empty(len(weight), FLOAT32)
    count = max(_PART // len(signs), 1)
    with np.errstate(all="ignore"):  # A weight that is not finite gives its column such a step.
        for part in (slice(start, start + count) for start in range(0, len(weight), count)):
            rotated = Hadamard().compute(widened(weight[part]), signs)[None, :, :, None]
            integers, (totals[part],), (steps[part],) = rounded_filters(rotated, limits_pairs)
            whole[part] = integers[0, :, :, 0]
    pages.release(weight)
    return [whole.T, totals, steps / HADAMARD_SIZE]
