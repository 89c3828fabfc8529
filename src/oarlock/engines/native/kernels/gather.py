"""Copies the rows or the elements that a tensor of indices names, checking each index first."""

from __future__ import annotations

from oarlock.core.types import INT32, INT64
from oarlock.engines.native.base.views import View, collapse
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import I64
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.schedule.launches import Launches, Work

_BAD_INDEX = "index {} is out of range for {}"


class _Gather(Record):
    x = fields.tensor(rank=3)  # [outer, choice, inner]
    indices = fields.tensor(INT32, INT64, rank=1)
    out = fields.tensor(like="x", rank=3)  # [outer, index, inner]
    wraps = fields.fixed(bool)  # whether a negative index counts from the end
    fault = fields.integer()


def gather(launches: Launches, x: View, indices: View, out: View, wraps: bool) -> None:
    outer, count, inner = out.shape
    call = _gather(x=x, indices=indices, out=out, wraps=wraps, fault=launches.fault(_BAD_INDEX))
    work = Work(outer * count, cycles=8 + 3 * inner // launches.target.lanes, pixels=1)
    launches.add("gather", call, work, out, by_pixel=[out], pixel_axes=2)


@kernel(_Gather)
def _gather(code: KernelCode, args: _Gather) -> None:
    _, choices, inner = args.x.shape
    for (outer,), low, high in code.spans(args.out.shape[:2]):
        for place in code.range(low, high):
            index = _checked(code, args.indices.at(place), choices, args.fault, args.wraps)
            code.copy(args.x.at(outer, index), args.out.at(outer, place), inner)


def _checked(code: KernelCode, index: Pointer, size: Term, fault: Term, wraps: bool = True) -> Term:
    """The index counted from the front or, after a report, 0."""
    given = index.get().to(I64)
    counted = (given < 0).select(given + size, given) if wraps else given
    valid = counted.within(size)
    code.report(~valid, fault, given, size)
    return valid.select(counted, 0)


class _GatherNd(Record):
    x = fields.tensor()  # [*indexed, inner]
    indices = fields.tensor(INT32, INT64, rank=2)  # [row, indexed axis]
    out = fields.tensor(like="x", rank=2)
    fault = fields.integer()


def gather_nd(launches: Launches, x: View, indices: View, out: View) -> None:
    call = _gather_nd(x=x, indices=indices, out=out, fault=launches.fault(_BAD_INDEX))
    cycles = 8 * x.rank + 3 * out.shape[1] // launches.target.lanes
    launches.add("gather", call, Work(out.shape[0], cycles), out)


@kernel(_GatherNd)
def _gather_nd(code: KernelCode, args: _GatherNd) -> None:
    *sizes, inner = args.x.shape
    for row in code.units():
        given = (args.indices.at(row, axis) for axis in range(len(sizes)))
        place = [_checked(code, index, size, args.fault) for index, size in zip(given, sizes)]
        code.copy(args.x.at(*place), args.out.at(row), inner)


class _GatherElements(Record):
    x = fields.tensor()  # of the indices' shape, with stride 0 on the axis that they index
    indices = fields.tensor(INT32, INT64)
    out = fields.tensor(like="x")
    size = fields.integer()  # of that axis
    stride = fields.integer()
    fault = fields.integer()


def gather_elements(launches: Launches, x: View, indices: View, out: View, axis: int) -> None:
    size, stride = x.shape[axis], x.strides[axis]
    x = x.restrided(indices.shape, (*x.strides[:axis], 0, *x.strides[axis + 1 :]))
    x, indices, out = collapse([x, indices, out], x.rank, rank=3)
    call = _gather_elements(
        x=x, indices=indices, out=out, size=size, stride=stride, fault=launches.fault(_BAD_INDEX)
    )
    launches.add("gather", call, Work(out.size, cycles=4), out)


@kernel(_GatherElements)
def _gather_elements(code: KernelCode, args: _GatherElements) -> None:
    views = args.x, args.indices, args.out
    for outer, low, high in code.spans(args.out.shape):
        starts = [view.at(*outer) for view in views]
        for last in code.range(low, high):
            x, index, out = (start + last * view.strides[-1] for start, view in zip(starts, views))
            out.set((x + _checked(code, index, args.size, args.fault) * args.stride).get())
