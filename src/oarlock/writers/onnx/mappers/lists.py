"""Lists of tensors, as ONNX sequences."""

from __future__ import annotations

from typing import Any

from oarlock.core.graph import Value
from oarlock.core.ops.control import Require
from oarlock.core.ops.lists import EmptyList, ListGet, ListJoin, ListLength, ListSet
from oarlock.core.types import INT64, DType, TensorType
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.proto import element_type
from oarlock.writers.onnx.registry import maps

_OPSET = 14  # the first in which a sequence can pass through If, Loop and Identity


def _sequence(g: OnnxBuilder, op_type: str, member: DType, *operands: Value, **named: Any) -> Value:
    result = TensorType(member, None, is_list=True)
    return g.onnx_all(op_type, *operands, results=[result], **named)[0]


def _from_the_front(g: OnnxBuilder, index: Value) -> Value:
    """An index that fails if it is negative, where ONNX would count from the end."""
    return g.emit(Require("negative index"), index, g.apply("greater_equal", index, 0))


@maps(EmptyList, since=_OPSET)
def empty(op: EmptyList, g: OnnxBuilder) -> Value:
    return _sequence(g, "SequenceEmpty", op.dtype, dtype=element_type(op.dtype))


@maps(ListLength, since=_OPSET)
def length(op: ListLength, g: OnnxBuilder, items: Value) -> Value:
    return g.onnx("SequenceLength", items, result=INT64)


@maps(ListGet, since=_OPSET)
def get(op: ListGet, g: OnnxBuilder, items: Value, index: Value) -> Value:
    return g.onnx("SequenceAt", items, _from_the_front(g, index), result=items.dtype)


@maps(ListSet, since=_OPSET)
def put(op: ListSet, g: OnnxBuilder, items: Value, x: Value, index: Value | None = None) -> Value:
    def insert(into: Value, *place: Value) -> Value:
        return _sequence(g, "SequenceInsert", x.dtype, into, x, *place)

    if index is None:
        return insert(items)
    place = _from_the_front(g, index)
    # A sequence has no gaps, so copies of x fill them.
    missing = g.sub(g.add(place, 1), g.emit(ListLength(), items))
    (result,) = g.branch(
        g.apply("greater", missing, 0),
        lambda: g.repeat(missing, [items], lambda _, grown: [insert(grown)]),
        lambda: [insert(_sequence(g, "SequenceErase", x.dtype, items, place), place)],
    )
    return result


@maps(ListJoin, since=_OPSET)
def join(op: ListJoin, g: OnnxBuilder, items: Value) -> Value:
    return g.onnx("ConcatFromSequence", items, result=items.dtype, axis=op.axis, new_axis=op.stack)
