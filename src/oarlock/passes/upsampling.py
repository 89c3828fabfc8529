"""Move a pointwise convolution ahead of the upsampling that feeds it.

Resizing mixes pixels and a pointwise convolution mixes channels, so they commute. Feature pyramids
convolve a concat of upsampled and full-size parts: each part gets its slice of the weights.
"""

from __future__ import annotations

from functools import reduce

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.graph import Graph, Node, Value, constant
from oarlock.core.op import Op
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.resize import Resize
from oarlock.core.ops.slicing import Concat
from oarlock.core.types import Array, TensorType, differ, show
from oarlock.errors import OperandError
from oarlock.passes.rewrite import Rewriter, rewrite

_POINTWISE = Conv((1, 1), ((0, 0), (0, 0)), (1, 1))
_CHANNELS_FOR_A_PART = 16  # enlarged channels that pay for one more pass over the result


@frozen
class ExpectSize(Op):
    """(x, other) → x. It keeps a concat's check on sizes, where a sum would broadcast."""

    def infer(self, x: TensorType, other: TensorType) -> TensorType:
        sizes = [(image.shape[0], *image.shape[2:]) for image in (x, other)]
        if any(map(differ, *sizes)):
            raise OperandError(f"cannot join images of the sizes {' and '.join(map(show, sizes))}")
        return TensorType(x.dtype, x.dims)

    def compute(self, x: Array, other: Array) -> Array:
        return x


def convolve_before_upsampling(graph: Graph) -> None:
    rewrite(graph, _distribute)


def _upsampling(value: Value) -> Node | None:
    """The `Resize` that upsampled `value`, if any. One to a dynamic size is taken to upsample."""
    resize = value.producer
    if resize is None or not isinstance(resize.op, Resize):
        return None
    target = resize.inputs[1]
    if target.dtype.kind == "f" and target.constant is not None and target.constant.prod() < 2:
        return None
    return resize


def _distribute(node: Node, g: Rewriter) -> Value | None:
    if node.op != _POINTWISE or (weight := node.inputs[1].constant) is None:
        return None
    x, _, *bias = node.inputs
    joined = x.producer and x.producer.op == Concat(1)
    parts = x.producer.inputs if x.producer and joined else [x]
    widths = [part.shape[1] or 0 for part in parts]
    resizes = list(map(_upsampling, parts))
    enlarged = sum(width for width, resize in zip(widths, resizes) if resize)
    if weight.shape[2:] != (1, 1) or 0 in widths or enlarged < _CHANNELS_FOR_A_PART * len(parts):
        return None
    shares = map(constant, np.split(weight, np.cumsum(widths)[:-1], axis=1))
    terms: list[Value] = []
    for resize, part, share in sorted(zip(resizes, parts, shares), key=lambda term: not term[0]):
        if resize:
            term = g.emit(resize.op, g.emit(node.op, resize.inputs[0], share), resize.inputs[1])
            terms.append(g.emit(ExpectSize(), term, terms[0]) if terms else term)
        else:
            terms.append(g.emit(node.op, g.emit(ExpectSize(), part, terms[0]), share))
    total = reduce(g.add, terms)
    return g.add(total, g.unsqueeze(bias[0], [1, 2])) if bias else total
