"""Ordinary op types that also take a tensor array, or a variable that may be unwritten."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.arange import Range
from oarlock.core.types import INT64
from oarlock.errors import ModelError
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.regions.lists import build_array, length, member_at

_COPIES = {"assign", "assign_out", "share_data", "io_copy", "io_copy_once"}
_COPIES |= {"memcpy", "memcpy_d2h", "memcpy_h2d"}
_SOURCE_SLOTS = ("X", "Input", "InputArray", "0")


def lower_array_form(op: PaddleOp, g: Builder) -> bool:
    """Lower the op and return True if it is such a form; otherwise leave it to its rule."""
    if op.type not in _COPIES and op.type not in ("slice", "strided_slice"):
        return False
    slots = op.operation.inputs
    name = next((slots[slot][0] for slot in _SOURCE_SLOTS if slots.get(slot)), "")
    source, declared = op.scope.variable(name), op.scope.declaration(name)
    is_array = source.value.type.is_list if source else declared and declared.kind == "array"
    if op.type in _COPIES and (is_array or (source.written if source else declared)):
        result = source
    elif is_array and source:
        result = _slice(op, g, source)
    else:
        return False
    op.scope.update({name: result for names in op.operation.outputs.values() for name in names})
    return True


def _slice(op: PaddleOp, g: Builder, array: LodValue) -> LodValue:
    start = op.ints("StartsTensor", "StartsTensorList", "starts")
    declared = op.declared()
    if declared is None:
        raise ModelError("output Out is missing")
    if op.type == "slice" and declared.kind != "array":
        return member_from_either_end(g, array, start)
    end = op.ints("EndsTensor", "EndsTensorList", "ends")
    step = op.ints("StridesTensor", "StridesTensorList", "strides", default=[1])
    return pick_members(g, array, g.slice(positions(g, array), [0], start, end, step))


def positions(g: Builder, array: LodValue) -> Value:
    return g.emit(Range(), g.constant(0, INT64), length(g, array), g.constant(1, INT64))


def member_from_either_end(g: Builder, array: LodValue, index: Value) -> LodValue:
    return member_at(g, array, g.gather(positions(g, array), g.scalar(index)))


def pick_members(g: Builder, array: LodValue, indices: Value) -> LodValue:
    return build_array(g, g.dim(indices, 0), lambda n: member_at(g, array, g.gather(indices, n)))
