"""Sequences, which are the core's lists."""

from __future__ import annotations

from functools import reduce

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.lists import ListJoin, ListLength
from oarlock.core.ops.reduction import CumSum
from oarlock.core.types import FLOAT32, INT64, check_axis, check_dtypes
from oarlock.formats.onnx.tensors import element_dtype
from oarlock.frontends.common.axes import positions, within
from oarlock.frontends.common.checks import require
from oarlock.frontends.onnx.dtypes import held_as
from oarlock.frontends.onnx.flow import FlowBuilder
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx


def _place(g: Builder, position: Value, count: Value) -> Value:
    """The position, with a negative one counted from the end."""
    check_dtypes(position.type, kinds="i")
    place = g.scalar(g.cast(position, INT64))
    return g.where(g.apply("less", place, 0), g.add(place, count), place)


def _extended(g: FlowBuilder, items: Value, source: Value, start: Value, end: Value) -> Value:
    """`items`, followed by some of the members of `source`."""
    if g.ranks_of(source) == []:
        return items

    def iterate(index: Value, grown: Value) -> list[Value]:
        return [g.appended(grown, g.member(source, g.add(start, index)))]

    return g.count_up(g.sub(end, start), [items], iterate)[0]


@lowers_onnx("SequenceEmpty")
def empty(node: NodeReader, g: FlowBuilder) -> Value:
    code = node.attr("dtype")
    return g.empty_list(FLOAT32 if code is None else held_as(element_dtype(code)))


@lowers_onnx("SequenceConstruct", any_rank=True)
def construct(node: NodeReader, g: FlowBuilder) -> Value:
    return reduce(g.appended, node.inputs(), g.empty_list(node.input().dtype))


@lowers_onnx("SequenceLength")
def count_members(node: NodeReader, g: Builder) -> Value:
    return g.emit(ListLength(), node.sequence())


@lowers_onnx("SequenceAt", any_rank=True)
def member(node: NodeReader, g: FlowBuilder) -> Value:
    items = node.sequence()
    return g.member(items, _place(g, node.input(1), g.emit(ListLength(), items)))


@lowers_onnx("SequenceInsert", any_rank=True)
def insert(node: NodeReader, g: FlowBuilder) -> Value:
    items, x, position = node.sequence(), node.input(1), node.optional(2)
    if position is None:
        return g.appended(items, x)
    count = g.emit(ListLength(), items)
    place = _place(g, position, count)
    place = require(g, place, within(g, place, 0, g.add(count, 1)), "the position is out of range")
    before = _extended(g, g.empty_list(x.dtype), items, g.constant(0, INT64), place)
    return _extended(g, g.appended(before, x), items, place, count)


@lowers_onnx("SequenceErase", any_rank=True)
def erase(node: NodeReader, g: FlowBuilder) -> Value:
    items = node.sequence()
    count = g.emit(ListLength(), items)
    place = _place(g, node.optional(1) or g.constant(-1, INT64), count)
    place = require(g, place, within(g, place, 0, count), "the position is out of range")
    before = _extended(g, g.empty_list(items.dtype), items, g.constant(0, INT64), place)
    return _extended(g, before, items, g.add(place, 1), count)


@lowers_onnx("SequenceMap", any_rank=True)
def map_members(node: NodeReader, g: FlowBuilder) -> list[Value]:
    count, operands = g.emit(ListLength(), node.sequence()), node.any_inputs()
    for other in filter(lambda x: x.type.is_list, operands[1:]):
        is_as_long = g.apply("equal", g.emit(ListLength(), other), count)
        count = require(g, count, is_as_long, "the sequences differ in length")

    def iterate(index: Value) -> list[Value]:
        members = [g.member(x, index) if x.type.is_list else x for x in operands]
        return node.lower_graph(node.attr("body"), members)

    return g.count_up(count, [], iterate)


@lowers_onnx("ConcatFromSequence")
def concatenate(node: NodeReader, g: FlowBuilder) -> Value:
    items, stacks = node.sequence(), bool(node.attr("new_axis"))
    joined, ranks = g.emit(ListJoin(node.attr("axis"), stacks), items), g.ranks_of(items)
    return g.note_ranks(joined, ranks and [rank + stacks for rank in ranks])


@lowers_onnx("SplitToSequence")
def split(node: NodeReader, g: FlowBuilder) -> Value:
    x, parts, keeps = node.input(), node.optional(1), node.attr("keepdims")
    axis = check_axis(node.attr("axis"), x.rank)
    size = g.dim(x, axis)
    if parts and parts.rank:
        edges = g.ints([0, g.emit(CumSum(0), g.ints(parts))])
        fits = g.apply("equal", g.gather(edges, g.ints([-1])), size)
        fits = g.apply("and", fits, g.reduce("all", g.apply("greater_equal", parts, 0)))
        edges = require(g, edges, fits, "the parts do not add up to the axis")
    else:
        step = g.ints([parts or 1])
        step = require(g, step, g.apply("greater", step, 0), "a part's size must be positive")
        edges = g.mul(positions(g, g.add(g.div(g.add(size, g.sub(step, 1)), step), 1)), step)

    def iterate(index: Value) -> list[Value]:
        part = g.narrow(x, axis, g.gather(edges, index), g.gather(edges, g.add(index, 1)))
        return [part if parts or keeps else g.squeeze(part, [axis])]

    return g.count_up(g.sub(g.dim(edges, 0), 1), [], iterate)[0]
