"""QDQ propagation: keep tensors in 8 bits across ops that only move or select elements.

A quantize op moves up through such an op, and a dequantize op moves down.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oarlock.core.graph import Node, Value
from oarlock.core.op import Op
from oarlock.core.ops.elementwise import FUNCTIONS, Elementwise
from oarlock.core.ops.integer import Saturate
from oarlock.core.ops.pool import Pool
from oarlock.core.ops.quantize import PAST_A_TIE, Dequantize
from oarlock.core.ops.resize import Resize
from oarlock.core.ops.shape import Reshape, ShapeOf, Squeeze, Transpose, Unsqueeze
from oarlock.core.ops.slicing import Concat, Slice
from oarlock.core.types import FLOAT32, FLOAT64
from oarlock.passes.rewrite import Rewriter

_MOVES = (Reshape, Squeeze, Unsqueeze, Transpose, Slice)
_LARGEST = 1e30  # scale or shift that float32 holds with room to spare
_RELU_BOUNDS = (0, np.inf)
_FARTHEST = 16  # ops that a quantize op may move past


class Scaling(NamedTuple):
    """A multiplication or a division by a positive number."""

    function: str
    number: float


def _only_chooses(op: Op) -> bool:
    """Whether the op only moves or selects elements, and so commutes with quantization."""
    if isinstance(op, Pool):  # A window that covers only padding would give another number.
        widest = max(max(pair) for pair in op.pads or [(0, 0)])
        steps_over = any(stride > size for stride, size in zip(op.strides, op.window))
        overshoots = op.ceil_mode and (widest > 0 or steps_over)
        return op.kind == "max" and widest < min(op.window) and not overshoots
    return isinstance(op, _MOVES) or (isinstance(op, Resize) and op.mode == "nearest")


def quantize_early(
    g: Rewriter, x: Value, scaling: Scaling, saturate: Saturate, distance: int = _FARTHEST
) -> Value:
    """Quantize x by `scaling` and `saturate`, as close as possible to the layer that made it."""
    source = g.sole_producer(x) if distance and saturate.dtype.itemsize == 1 else None
    if source and isinstance(source.op, Concat):
        parts = [quantize_early(g, part, scaling, saturate, distance - 1) for part in source.inputs]
        return g.emit(source.op, *parts)
    if source and _only_chooses(source.op):
        integers = quantize_early(g, source.inputs[0], scaling, saturate, distance - 1)
        return g.emit(source.op, integers, *source.inputs[1:])
    if source and isinstance(source.op, Elementwise) and source.op.function in ("relu", "clip"):
        saturate = _bounded(saturate, scaling, source.op.parameters or _RELU_BOUNDS)
        return quantize_early(g, source.inputs[0], scaling, saturate, distance - 1)
    if source and source.op == Elementwise("mul") and saturate.ties_to_even:
        factor = source.inputs[1].constant
        if factor is not None and factor.ndim == 0 and factor == PAST_A_TIE:
            away = Saturate(saturate.dtype, saturate.low, saturate.high, False, saturate.zero_point)
            return quantize_early(g, source.inputs[0], scaling, away, distance - 1)
    # After the test for ties, since that factor would pass for a gain and be lost in the scale.
    if source and (scaled := _without_relu(g, source)):
        return quantize_early(g, scaled, scaling, _bounded(saturate, scaling, _RELU_BOUNDS), 0)
    return g.emit(saturate, g.apply(scaling.function, x, scaling.number))


def _bounded(saturate: Saturate, scaling: Scaling, bounds: Sequence[float]) -> Saturate:
    """Fold a clip to `bounds` into the saturation, which is valid since quantizing is monotonic."""
    with np.errstate(over="ignore"):
        scale = FUNCTIONS[scaling.function].meaning
        scaled = scale(np.array(bounds, FLOAT32), np.float32(scaling.number))
    low, high = np.clip(scaled, saturate.low, saturate.high).tolist()
    return Saturate(saturate.dtype, low, high, saturate.ties_to_even, saturate.zero_point)


def _without_relu(g: Rewriter, product: Node) -> Value | None:
    """x * gains, from relu(x) * gains. Positive gains let the relu come after them."""
    if product.op != Elementwise("mul"):
        return None
    relu, gains = g.sole_producer(product.inputs[0]), product.inputs[1].constant
    if relu is None or relu.op != Elementwise("relu") or gains is None:
        return None
    if not (np.isfinite(gains) & (gains > 0)).all():
        return None
    return g.mul(relu.inputs[0], product.inputs[1])


def scale_once(node: Node, g: Rewriter) -> Value | None:
    """A rewrite rule: merge the scales and shifts before a `Saturate` into one of each."""
    if not isinstance(node.op, Saturate) or node.inputs[0].dtype != FLOAT32:
        return None
    x, chain = node.inputs[0], []
    while (source := g.sole_producer(x)) and isinstance(source.op, Elementwise):
        function, operands = source.op.function, source.inputs
        if function in ("add", "mul") and operands[0].constant is not None:
            operands = operands[::-1]
        if function not in ("add", "mul", "div") or (numbers := operands[1].constant) is None:
            break
        x = operands[0]
        chain.append((function, numbers))
    shifts = sum(function == "add" for function, _ in chain)
    if len(chain) - shifts < 2 or len({n.shape for _, n in chain if n.size != 1}) > 1:
        return None
    scale, shift = np.ones(()), np.zeros(())
    with np.errstate(all="ignore"):
        for function, numbers in reversed(chain):
            shift = FUNCTIONS[function].meaning(shift, numbers.astype(FLOAT64))
            if function != "add":
                scale = FUNCTIONS[function].meaning(scale, numbers.astype(FLOAT64))
    if not all((np.abs(part) < _LARGEST).all() for part in (scale, shift)):
        return None
    scaled = g.mul(x, g.constant(scale, FLOAT32))
    return g.emit(node.op, g.add(scaled, g.constant(shift, FLOAT32)) if shifts else scaled)


def dequantize_later(node: Node, g: Rewriter) -> Value | None:
    """A rewrite rule: move a `Dequantize` below the op that reads it."""
    op = node.op
    if isinstance(op, Concat):
        return _after_concat(node, g)
    source = node.inputs[0].producer if node.inputs else None
    if source is None or not isinstance(source.op, Dequantize):
        return None
    dequantize, (integers, bound) = source.op, source.inputs
    if isinstance(op, ShapeOf):
        return g.shape(integers)
    if isinstance(op, Transpose) and dequantize.axis is not None:
        axis = op.perm.index(dequantize.axis % integers.rank)
        moved = Dequantize(axis, dequantize.levels, dequantize.zero_point)
        return g.emit(moved, g.emit(op, integers), bound)
    keeps_order = bound.constant is not None and bool(
        (bound.constant / dequantize.levels > 0).all()
    )
    if dequantize.axis is not None or integers.dtype.itemsize > 1 or not _only_chooses(op):
        return None
    if isinstance(op, Pool) and not keeps_order:
        return None
    return g.emit(dequantize, g.emit(op, integers, *node.inputs[1:]), bound)


def _after_concat(node: Node, g: Rewriter) -> Value | None:
    """Move the parts' `Dequantize` ops below a concat, if they all have one scale."""
    sources, scales = [], set()
    for part in node.inputs:
        source = part.producer
        if source is None or not isinstance(source.op, Dequantize) or source.op.axis is not None:
            return None
        integers, bound = source.inputs
        sources.append(source)
        scales.add(
            (source.op, integers.dtype, bound if bound.constant is None else bound.constant.item())
        )
    if len(scales) != 1:
        return None
    joined = g.emit(node.op, *(source.inputs[0] for source in sources))
    return g.emit(sources[0].op, joined, sources[0].inputs[1])
