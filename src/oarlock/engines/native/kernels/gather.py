"""Copies the rows that a tensor of indices names, checking each index first."""

from __future__ import annotations

from oarlock.core.types import INT32, INT64
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import I64
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.schedule.launches import Launches, Work


class _Gather(Record):
    x = fields.tensor(rank=3)  # [outer, choice, inner]
    indices = fields.tensor(INT32, INT64, rank=1)
    out = fields.tensor(like="x", rank=3)  # [outer, index, inner]
    wraps = fields.fixed(bool)  # whether a negative index counts from the end
    fault = fields.integer()


def gather(launches: Launches, x: View, indices: View, out: View, wraps: bool) -> None:
    outer, count, inner = out.shape
    fault = launches.fault("index {} is out of range for {}")
    call = _gather(x=x, indices=indices, out=out, wraps=wraps, fault=fault)
    work = Work(outer * count, cycles=8 + 3 * inner // launches.target.lanes, pixels=1)
    launches.add("gather", call, work, out, by_pixel=[out], pixel_axes=2)


@kernel(_Gather)
def _gather(code: KernelCode, args: _Gather) -> None:
    _, choices, inner = args.x.shape
    for (outer,), low, high in code.spans(args.out.shape[:2]):
        for place in code.range(low, high):
            given = args.indices.at(place).get().to(I64)
            index = (given < 0).select(given + choices, given) if args.wraps else given
            valid = index.within(choices)
            code.report(~valid, args.fault, given, choices)
            code.copy(args.x.at(outer, valid.select(index, 0)), args.out.at(outer, place), inner)
