"""Building and reading lists, and counted loops that collect their results in lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.control import Loop
from oarlock.core.ops.lists import EmptyList, ListGet, ListLength, ListSet
from oarlock.core.types import INT64, TensorType
from oarlock.frontends.common.lod_value import LodValue


def empty_list(g: Builder, member: TensorType) -> Value:
    return g.emit(EmptyList(member.dtype, member.dims))


def scan(
    g: Builder,
    count: Value,
    state: Sequence[Value],
    step: Callable[..., tuple[Sequence[Value], Sequence[Value]]],
) -> list[Value]:
    """Call `step(index, *state)` → (next state, members) `count` times, listing each member.

    The state keeps its dtypes and ranks.
    """
    count, index = g.scalar(count), Value(TensorType(INT64, ()))
    carried = [Value(TensorType(x.dtype, (None,) * x.rank)) for x in state]
    with g.region() as body:
        following, members = step(index, *carried)
        lists = [Value(TensorType(x.dtype, x.type.dims, is_list=True)) for x in members]
        grown = [g.emit(ListSet(), items, x) for items, x in zip(lists, members)]
        next_index = g.add(index, 1)
        body.inputs = [index, *carried, *lists]
        body.outputs = [g.apply("less", next_index, count), next_index, *following, *grown]
    first = [g.constant(0, INT64), *state, *(empty_list(g, x.type) for x in members)]
    operands = [g.apply("greater", count, 0), *first]
    results = g.emit_regions(Loop(), operands, [body], [x.type for x in body.inputs])
    return results[1 + len(state) :]


def build_array(g: Builder, count: Value, member: Callable[[Value], LodValue]) -> LodValue:
    """The tensor array of `member(index)`, for each index below `count`."""

    def step(index: Value) -> tuple[Sequence[Value], Sequence[Value]]:
        tensor = member(index)
        return (), (tensor.value, *tensor.lod)

    values, *lod = scan(g, count, (), step)
    return LodValue(values, tuple(lod))


def length(g: Builder, array: LodValue | None) -> Value:
    return g.constant(0, INT64) if array is None else g.emit(ListLength(), array.value)


def member_at(g: Builder, array: LodValue, index: Value) -> LodValue:
    value, *lod = (g.emit(ListGet(), items, index) for items in (array.value, *array.lod))
    return LodValue(value, tuple(lod))


def map_array(g: Builder, array: LodValue, function: Callable[[LodValue], Value]) -> Value:
    """The list of `function(member)`."""
    return build_array(
        g, length(g, array), lambda index: LodValue(function(member_at(g, array, index)))
    ).value


def with_member(
    g: Builder, array: LodValue | None, x: LodValue, index: Value | None = None
) -> LodValue:
    """The array with `x` at `index`, or at its end."""
    if array is None:
        empty, *levels = (empty_list(g, part.type) for part in (x.value, *x.lod))
        array = LodValue(empty, tuple(levels))
    depth = max(len(array.lod), len(x.lod))
    array, x = deepen(g, array, depth), deepen(g, x, depth)
    value, *lod = (
        g.emit(ListSet(), items, part, *filter(None, [index]))
        for items, part in zip((array.value, *array.lod), (x.value, *x.lod))
    )
    return LodValue(value, tuple(lod))


def deepen(g: Builder, tensor: LodValue, depth: int) -> LodValue:
    """The same tensor or array with `depth` levels of LoD, the added outer ones being absent."""
    if len(tensor.lod) >= depth:
        return tensor
    absent = g.constant([], INT64)
    level = map_array(g, tensor, lambda _: absent) if tensor.value.type.is_list else absent
    return tensor._replace(lod=(level,) * (depth - len(tensor.lod)) + tensor.lod)
