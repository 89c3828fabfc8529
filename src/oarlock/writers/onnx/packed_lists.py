"""Rewrites lists of tensors as plain tensors, since few runtimes have ONNX's sequences."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Graph, Node, Value
from oarlock.core.liveness import prune
from oarlock.core.ops.control import Require
from oarlock.core.ops.lists import EmptyList, ListGet, ListJoin, ListLength, ListSet
from oarlock.core.ops.shape import Reshape
from oarlock.core.types import INT64, Shape, TensorType, check_axis


class _Packed(NamedTuple):
    elements: Value  # of all members, end to end
    offsets: Value  # [members + 1], into the elements
    shapes: Value  # [members, rank]; a scalar's is [1]


def pack_lists(graph: Graph) -> None:
    """Packs all lists or none, since a single ONNX sequence already excludes those runtimes."""
    listing = [node for node in graph.walk() if any(x.type.is_list for x in _ends(node))]
    is_port = any(x.type.is_list for x in (*graph.inputs, *graph.outputs))
    if listing and not is_port and all(map(_can_be_packed, listing)):
        _ListPacker().visit(graph)
        prune(graph)


def _ends(node: Node) -> list[Value]:
    return node.inputs + node.outputs


def _can_be_packed(node: Node) -> bool:
    if any(x.type.is_list and x.type.dims is None for x in _ends(node)):
        return False
    if not isinstance(node.op, ListJoin) or node.op.stack:
        return True
    # Members that differ along a later axis would have to be interleaved.
    dims = node.inputs[0].shape
    axis = check_axis(node.op.axis, len(dims))
    return dims[axis] is not None or all(size == 1 for size in dims[:axis])


class _ListPacker:
    def __init__(self) -> None:
        self._parts: dict[Value, tuple[Value, ...]] = {}  # what stands for a replaced value
        self._lengths: dict[Value, Value] = {}  # the list that each is the length of

    def visit(self, graph: Graph) -> None:
        g = Builder(graph)
        graph.inputs = self._declared(graph.inputs, None)
        nodes, graph.nodes = graph.nodes, []
        for node in nodes:
            g.origin = node.origin
            if isinstance(node.op, EmptyList | ListLength | ListGet | ListSet | ListJoin):
                self._parts[node.output] = self._packed_op(g, node)
                continue
            if isinstance(node.op, Reshape) and node.inputs[0] in self._lengths:
                self._lengths[node.output] = self._lengths[node.inputs[0]]
            node.inputs = self._spread(node.inputs)
            for region in node.regions:
                self.visit(region)
            node.outputs = self._declared(node.outputs, node)
            graph.nodes.append(node)
        graph.outputs = self._spread(graph.outputs)

    def _spread(self, values: Iterable[Value]) -> list[Value]:
        return [part for x in values for part in self._parts.get(x, (x,))]

    def _declared(self, values: list[Value], producer: Node | None) -> list[Value]:
        for x in values:
            if x.type.is_list:
                self._parts[x] = _Packed(
                    Value(TensorType(x.dtype, (None,)), x.name, producer),
                    Value(TensorType(INT64, (None,)), producer=producer),
                    Value(TensorType(INT64, (None, x.rank or 1)), producer=producer),
                )
        return self._spread(values)

    def _packed_op(self, g: Builder, node: Node) -> tuple[Value, ...]:
        op, result = node.op, node.output
        if isinstance(op, EmptyList):
            shapes = g.constant(np.zeros((0, result.rank or 1), INT64))
            return _Packed(g.constant([], op.dtype), g.ints([0]), shapes)
        source, operands = node.inputs[0], self._spread(node.inputs[1:])
        items = _Packed(*self._parts[source])
        if isinstance(op, ListLength):
            self._lengths[result] = source
            return (g.scalar(_length(g, items)),)
        if isinstance(op, ListGet):
            return (_member(g, items, g.flatten(operands[0]), source.shape),)
        if isinstance(op, ListJoin):
            return (_joined(g, op, items, source.shape),)
        if len(operands) == 1 or self._lengths.get(node.inputs[2]) is source:
            return _appended(g, items, operands[0])
        return _with_member(g, items, operands[0], g.flatten(operands[1]))


def _length(g: Builder, items: _Packed) -> Value:
    return g.dim(items.shapes, 0)


def _shape_row(g: Builder, x: Value) -> Value:
    return g.unsqueeze(g.shape(x) if x.rank else g.ints([1]), [0])


def _sizes(g: Builder, items: _Packed, place: Value, dims: Shape) -> list[Value]:
    """One member's sizes, as constants where all members share them."""
    row = g.reshape(g.gather(items.shapes, place), [len(dims) or 1])
    return [
        g.gather(row, g.ints([axis])) if size is None else g.ints([size])
        for axis, size in enumerate(dims)
    ]


def _member(g: Builder, items: _Packed, place: Value, dims: Shape) -> Value:
    too_late = g.apply("greater_equal", place, _length(g, items))
    inside = g.apply("not", g.apply("or", g.apply("less", place, 0), too_late))
    place = g.emit(Require("an index is out of range for a tensor array"), place, inside)
    start, end = (g.gather(items.offsets, at) for at in (place, g.add(place, 1)))
    return g.reshape(g.narrow(items.elements, 0, start, end), _sizes(g, items, place, dims), False)


def _appended(g: Builder, items: _Packed, x: Value) -> _Packed:
    elements = g.concat([items.elements, g.flatten(x)], 0)
    offsets = g.concat([items.offsets, g.dim(elements, 0)], 0)
    return _Packed(elements, offsets, g.concat([items.shapes, _shape_row(g, x)], 0))


def _with_member(g: Builder, items: _Packed, x: Value, place: Value) -> _Packed:
    """A skipped member gets no elements for its shape of ones, so that reading it fails."""
    length, flat = _length(g, items), g.flatten(x)
    place = g.emit(Require("negative index"), place, g.apply("greater", place, -1))
    kept, resumed = g.apply("min", place, length), g.apply("min", g.add(place, 1), length)
    start, end = g.gather(items.offsets, kept), g.gather(items.offsets, resumed)
    skipped, growth = g.sub(place, kept), g.sub(g.dim(flat, 0), g.sub(end, start))
    elements = [g.narrow(items.elements, 0, 0, start), flat, g.narrow(items.elements, 0, end)]
    offsets = [
        g.narrow(items.offsets, 0, 0, kept),
        g.expand(start, g.add(skipped, 1)),
        g.add(g.narrow(items.offsets, 0, resumed), growth),
    ]
    shapes = [
        g.narrow(items.shapes, 0, 0, kept),
        g.full([skipped, x.rank or 1], 1, INT64),
        _shape_row(g, x),
        g.narrow(items.shapes, 0, resumed),
    ]
    return _Packed(g.concat(elements, 0), g.concat(offsets, 0), g.concat(shapes, 0))


def _joined(g: Builder, op: ListJoin, items: _Packed, dims: Shape) -> Value:
    length, axis = _length(g, items), check_axis(op.axis, len(dims) + op.stack)
    message = "the tensor array is empty, so there is nothing to join"
    first = g.emit(Require(message), g.ints([0]), g.apply("greater", length, 0))
    shared = [n for n, size in enumerate(dims) if size is None and (op.stack or n != axis)]
    if shared:
        columns = g.gather(items.shapes, g.ints(shared), 1)
        alike = g.apply("equal", columns, g.gather(columns, first))
        first = g.emit(Require("the members of a tensor array differ in shape"), first, alike)
    sizes = _sizes(g, items, first, dims)
    length = g.add(length, first)  # It adds 0, and keeps the checks where the sizes are constants.
    if op.stack or dims[axis] is not None:
        stacked = g.move_axis(g.reshape(items.elements, [length, *sizes], False), 0, axis)
        if op.stack:
            return stacked
        sizes[axis] = g.mul(sizes[axis], length)
        return g.reshape(stacked, sizes, False)
    along = g.gather(items.shapes, g.add(first, axis), 1)
    sizes[axis] = g.reduce("sum", along, [0])
    return g.reshape(items.elements, sizes, False)
