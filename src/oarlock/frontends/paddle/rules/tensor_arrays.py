"""Tensor arrays. One that nothing has written yet is empty."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.lists import ListJoin
from oarlock.core.types import FLOAT32, INT32, INT64, TensorType
from oarlock.errors import ModelError
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle.array_forms import member_from_either_end, pick_members, positions
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.regions.lists import (
    empty_list,
    length,
    map_array,
    member_at,
    with_member,
)
from oarlock.frontends.paddle.registry import lowers


def _only(names: list[str], slot: str) -> str:
    if len(names) != 1:
        raise ModelError(f"{slot} takes one tensor array, got {len(names)}")
    return names[0]


def array_input(op: PaddleOp, g: Builder, *slots: str) -> LodValue:
    name = _only(op.names(*slots), f"input {slots[0]}")
    if (array := op.scope.variable(name)) is not None:
        if not array.value.type.is_list:
            raise ModelError(f"input {slots[0]} takes a tensor array, got {array.value.type}")
        return array
    declared = op.scope.declaration(name)
    dtype = declared.dtype if declared and declared.dtype is not None else FLOAT32
    return LodValue(empty_list(g, TensorType(dtype, None)))


@lowers(pir="create_array()", ignores=["dtype"])
def create_array(op: PaddleOp, g: Builder) -> None:
    op.scope.update(dict.fromkeys(op.output_names()))


@lowers("write_to_array", pir="array_write_(array, x, i)", any_rank=True)
def write(op: PaddleOp, g: Builder) -> LodValue:
    name = _only(op.names("array") or op.output_names(), "output Out")
    return with_member(g, op.scope.variable(name), op.tensor("x"), op.scalar("i", dtype=INT64))


@lowers("read_from_array", pir="array_read(x, i)", any_rank=True)
def read(op: PaddleOp, g: Builder) -> LodValue:
    return member_at(g, array_input(op, g, "x"), op.scalar("i", dtype=INT64))


@lowers("lod_array_length", pir="array_length(x)")
def array_length(op: PaddleOp, g: Builder) -> Value:
    return g.flatten(length(g, op.scope.variable(_only(op.names("x"), "input X"))))


@lowers(
    "tensor_array_to_tensor",
    pir="array_to_tensor(x)",
    outputs=["Out", "OutIndex"],
)
def join(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    array, axis = array_input(op, g, "x"), op.attr("axis", 0)
    stack = bool(op.attr("use_stack", False))

    def size(member: LodValue) -> Value:
        # When members are stacked on a new last axis, there is no size of theirs to report.
        return g.gather(g.ints([g.shape(member.value), 1]), g.ints([axis - (axis < 0)]))

    sizes = g.emit(ListJoin(0), map_array(g, array, size))
    return g.emit(ListJoin(axis, stack), array.value), g.cast(sizes, INT32)


@lowers(pir="slice_array(x, starts, ends)")
def slice_array(op: PaddleOp, g: Builder) -> LodValue:
    array = array_input(op, g, "x")
    kept = g.slice(positions(g, array), [0], op.ints("starts"), op.ints("ends"))
    return pick_members(g, array, kept)


@lowers(pir="slice_array_dense(x, starts)")
def slice_member(op: PaddleOp, g: Builder) -> LodValue:
    return member_from_either_end(g, array_input(op, g, "x"), op.ints("starts"))


@lowers(pir="array_pop(x)")
def pop(op: PaddleOp, g: Builder) -> tuple[LodValue, LodValue]:
    array = array_input(op, g, "x")
    everything = positions(g, array)
    index = g.gather(everything, op.scalar("index", dtype=INT64, default=-1))
    others = g.narrow(everything, 0, 0, -1)
    others = g.add(others, g.cast(g.apply("greater_equal", others, index), INT64))
    return pick_members(g, array, others), member_at(g, array, index)
