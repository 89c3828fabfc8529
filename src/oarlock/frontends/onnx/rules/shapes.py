"""Ops that read a shape, or lay the same elements out anew."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import ScatterElements
from oarlock.core.ops.reduction import CumSum
from oarlock.core.ops.shape import Expand, Squeeze, Tile
from oarlock.core.ops.slicing import END
from oarlock.core.types import INT64, check_axis, check_dtypes, product
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import counted_axes, drop_axes, extent, length
from oarlock.frontends.common.layout import of_rank
from oarlock.frontends.onnx.flow import FlowBuilder
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx


@lowers_onnx("Identity", any_rank=True)
def identity(node: NodeReader, g: Builder) -> Value:
    return node.any_inputs()[0]


@lowers_onnx("Shape", any_rank=True)
def shape(node: NodeReader, g: Builder) -> Value:
    dims, start, end = g.shape(node.input()), node.attr("start", 0), node.attr("end", END)
    return dims if (start, end) == (0, END) else g.narrow(dims, 0, start, end)


@lowers_onnx("Size", any_rank=True)
def size(node: NodeReader, g: Builder) -> Value:
    return g.reduce("prod", g.shape(node.input()))


@lowers_onnx("Reshape", any_rank=True)
def reshape(node: NodeReader, g: FlowBuilder) -> Value:
    x, dims = node.inputs()
    check_dtypes(dims.type, kinds="i")
    return g.shaped_by(g.reshape(x, dims, zero_copies=not node.attr("allowzero", 0)), dims)


@lowers_onnx("Flatten")
def flatten(node: NodeReader, g: Builder) -> Value:
    x, axis = node.input(), node.attr("axis")
    axis = axis if axis == x.rank else check_axis(axis, x.rank)
    if axis == 1 and (columns := product(x.shape[1:])):
        return g.reshape(x, [0, columns])
    return g.reshape(x, [extent(g, x, range(axis)), extent(g, x, range(axis, x.rank))], False)


@lowers_onnx("Squeeze")
def squeeze(node: NodeReader, g: FlowBuilder) -> Value:
    x, axes = node.input(), node.ints(g, "axes", 1)
    if axes and axes.type.size != 0:
        return drop_axes(g, x, axes)
    if x.type.dims is None:
        return g.emit(Squeeze(None), x)
    fewest = sum(size not in (1, None) for size in x.shape)
    return g.note_ranks(g.emit(Squeeze(None), x), range(fewest, fewest + x.shape.count(None) + 1))


@lowers_onnx("Unsqueeze")
def unsqueeze(node: NodeReader, g: Builder) -> Value:
    x, axes = node.input(), node.ints(g, "axes", 1) or node.input(1)
    if axes.constant is not None:
        return g.unsqueeze(x, axes.constant.tolist())
    rank = x.rank + length(axes)
    is_old = g.emit(
        ScatterElements(0), g.full([rank], 1, INT64), counted_axes(g, axes, rank), g.mul(axes, 0)
    )
    sources = g.mul(g.emit(CumSum(0), is_old), is_old)  # counted from 1, and 0 for a new axis
    return g.reshape(x, g.gather(g.ints([1, g.shape(x)]), sources), zero_copies=False)


@lowers_onnx("Transpose")
def transpose(node: NodeReader, g: Builder) -> Value:
    x = node.input()
    return g.transpose(x, node.attr("perm", range(x.rank)[::-1]))


@lowers_onnx("Expand")
def expand(node: NodeReader, g: Builder) -> Value:
    return g.emit(Expand(), *node.inputs())


@lowers_onnx("Tile")
def tile(node: NodeReader, g: Builder) -> Value:
    return g.emit(Tile(), *node.inputs())


@lowers_onnx("DepthToSpace", "SpaceToDepth")
def shuffle(node: NodeReader, g: Builder) -> Value:
    x, block = of_rank(node.input(), 4), node.attr("blocksize")
    if block < 1:
        raise ModelError(f"blocksize must be positive, got {block}")
    blocks_first = node.choice("mode", {"DCR": True, "CRD": False}, "DCR")
    # The axes of [n, channel, y, y in the block, x, x in the block], as the deep side has them.
    order = [0, 3, 5, 1, 2, 4] if blocks_first else [0, 1, 3, 5, 2, 4]
    count, channels, height, width = (g.dim(x, axis) for axis in range(4))
    if node.type == "SpaceToDepth":
        height, width = g.div(height, block), g.div(width, block)
        cut = g.reshape(x, [count, channels, height, block, width, block], zero_copies=False)
        deep = [count, g.mul(channels, block * block), height, width]
        return g.reshape(g.transpose(cut, order), deep, zero_copies=False)
    channels = g.div(channels, block * block)
    parts: list[int | Value] = [count, channels, height, block, width, block]
    cut = g.reshape(x, [parts[axis] for axis in order], zero_copies=False)
    wide = [count, channels, g.mul(height, block), g.mul(width, block)]
    return g.reshape(g.transpose(cut, list(map(order.index, range(6)))), wide, zero_copies=False)
