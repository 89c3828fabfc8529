"""Split 3-D pooling and resizing into two 2-D ops: one on each slice, then one along the depth."""

from __future__ import annotations

from dataclasses import replace

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.op import Op
from oarlock.core.ops.pool import Pool
from oarlock.core.ops.resize import Resize
from oarlock.core.types import FLOAT32
from oarlock.passes.rewrite import Rewriter, rewrite


def split_volumes(graph: Graph) -> None:
    rewrite(graph, _in_two_steps)


def _in_two_steps(node: Node, g: Rewriter) -> Value | None:
    op = node.op
    if not isinstance(op, Pool | Resize) or type(op) not in (Pool, Resize):
        return None
    x = node.inputs[0]
    if x.dtype != FLOAT32 or len(x.type.dims or ()) != 5:
        return None
    if isinstance(op, Pool):
        flat = replace(
            op, window=op.window[1:], strides=op.strides[1:], pads=op.pads and op.pads[1:]
        )
        deep = replace(
            op,
            window=(op.window[0], 1),
            strides=(op.strides[0], 1),
            pads=op.pads and (op.pads[0], (0, 0)),
        )
        return _along_depth(g, deep, _each_slice(g, flat, x))
    target = g.flatten(node.inputs[1])
    is_scaled = target.dtype.kind == "f"
    # With other scales, a step that keeps its sizes would be skipped though it moves the pixels.
    if is_scaled and (target.constant is None or (target.constant % 1).any()):
        return None
    slices = _each_slice(g, op, x, g.narrow(target, 0, 1))
    area = g.constant([1]) if is_scaled else g.mul(g.dim(slices, 3), g.dim(slices, 4))
    wanted = g.concat([g.narrow(target, 0, 0, 1), g.cast(area, target.dtype)], 0)
    return _along_depth(g, op, slices, wanted)


def _each_slice(g: Rewriter, op: Op, x: Value, *others: Value) -> Value:
    images, channels, depth, height, width = (g.dim(x, axis) for axis in range(5))
    shape = [g.mul(images, depth), channels, height, width]
    y = g.emit(op, g.reshape(g.move_axis(x, 2, 1), shape, zero_copies=False), *others)
    shape = [images, depth, channels, g.dim(y, 2), g.dim(y, 3)]
    return g.move_axis(g.reshape(y, shape, zero_copies=False), 1, 2)


def _along_depth(g: Rewriter, op: Op, x: Value, *others: Value) -> Value:
    images, channels, depth, height, width = (g.dim(x, axis) for axis in range(5))
    shape = [images, channels, depth, g.mul(height, width)]
    y = g.emit(op, g.reshape(x, shape, zero_copies=False), *others)
    return g.reshape(y, [images, channels, g.dim(y, 2), height, width], zero_copies=False)
