"""Ops that read a shape, or give the same elements another one."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.graph import Value
from oarlock.core.ops.shape import (
    Expand,
    ExpectRank,
    Reshape,
    ShapeOf,
    Squeeze,
    Tile,
    Transpose,
    Unsqueeze,
)
from oarlock.core.types import INT64
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.registry import maps


@maps(ShapeOf)
def shape_of(op: ShapeOf, g: OnnxBuilder, x: Value) -> Value:
    return g.onnx("Shape", x)


@maps(ExpectRank)
def expect_rank(op: ExpectRank, g: OnnxBuilder, x: Value) -> Value:
    if x.type.dims is not None:
        return x
    # Reshaping the dims to `rank` of them fails the run for any other rank.
    return g.reshape(x, g.reshape(g.shape(x), [op.rank], zero_copies=False))


@maps(Reshape)
def reshape(op: Reshape, g: OnnxBuilder, x: Value, shape: Value) -> Value:
    sizes = shape.type.ints()
    if sizes and shape.constant is not None and -1 in sizes:
        # Runtimes cannot work out a -1 for an empty tensor, such as a batch of no boxes.
        solved = op.resolve(x.type.dims, sizes)[sizes.index(-1)]
        shape = g.ints([solved if n == -1 else n or 0 for n in sizes]) if solved else shape
    may_hold_zero = sizes is None or 0 in sizes or None in sizes
    # Where ONNX copies a size for a 0 that was meant, the result is empty or the run fails.
    literal = not op.zero_copies and may_hold_zero and (g.opset >= 14 or 0 in (sizes or ()))
    return g.onnx("Reshape", x, g.ints(shape), allowzero=1 if literal else None)


def _with_axes(g: OnnxBuilder, op_type: str, x: Value, axes: Sequence[int]) -> Value:
    if not axes:
        return x
    if min(axes) < 0:
        g.require(11)
    if g.opset < 13:
        return g.onnx(op_type, x, axes=sorted(axes))
    return g.onnx(op_type, x, g.ints(sorted(axes)))


@maps(Squeeze)
def squeeze(op: Squeeze, g: OnnxBuilder, x: Value) -> Value:
    return g.onnx("Squeeze", x) if op.axes is None else _with_axes(g, "Squeeze", x, op.axes)


@maps(Unsqueeze)
def unsqueeze(op: Unsqueeze, g: OnnxBuilder, x: Value) -> Value:
    if len(op.axes) > 1 and x.type.size:  # OpenCV 4 adds only one axis at a time.
        return g.onnx("Reshape", x, g.constant(op.infer(x.type).shape, INT64))
    return _with_axes(g, "Unsqueeze", x, op.axes)


@maps(Transpose)
def transpose(op: Transpose, g: OnnxBuilder, x: Value) -> Value:
    return g.onnx("Transpose", x, perm=op.perm) if op.perm else x


@maps(Expand, since=8)
def expand(op: Expand, g: OnnxBuilder, x: Value, shape: Value) -> Value:
    return x if shape.type.size == 0 else g.onnx("Expand", x, g.ints(shape))


@maps(Tile)
def tile(op: Tile, g: OnnxBuilder, x: Value, repeats: Value) -> Value:
    return g.onnx("Tile", x, g.ints(repeats)) if x.rank else x
