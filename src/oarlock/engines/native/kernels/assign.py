"""Writes into a slice with dynamic bounds, as a decoder's loop does."""

from __future__ import annotations

from oarlock.core.types import INT64
from oarlock.engines.native.base.sizes import product
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.schedule.launches import Launches, Work


class _Assign(Record):
    out = fields.tensor(rank=3)  # [outer, row, inner]
    update = fields.tensor(like="out", rank=3)  # With one row, it fills the slice.
    start = fields.pointer(INT64)
    end = fields.pointer(INT64)
    fault = fields.integer()


def assign(launches: Launches, out: View, update: View, axis: int, start: View, end: View) -> None:
    """Both are packed, and differ only on `axis`."""
    outer, inner = product(out.shape[:axis]), product(out.shape[axis + 1 :])

    def as_rows(view: View) -> View:
        rows = view.shape[axis]
        return view.restrided((outer, rows, inner), (rows * inner, inner, 1))

    fault = launches.fault("cannot write {} rows into a slice of {}")
    call = _assign(out=as_rows(out), update=as_rows(update), start=start, end=end, fault=fault)
    work = Work(outer, cycles=8 + update.shape[axis] * inner // launches.target.lanes)
    launches.add("assign", call, work, out)


def _clamped(bound: Term, size: Term) -> Term:
    return (bound < 0).select(bound + size, bound).at_least(0).at_most(size)


@kernel(_Assign)
def _assign(code: KernelCode, args: _Assign) -> None:
    _, size, inner = args.out.shape
    given = args.update.shape[1]
    start, end = _clamped(args.start.get(), size), _clamped(args.end.get(), size)
    count = (end - start).at_least(0)
    fits = given.equals(1) | given.equals(count)
    code.report(~fits, args.fault, given, count)
    for outer in code.units():
        for row in code.range(0, fits.select(count, 0)):
            source = args.update.at(outer, row.at_most(given - 1))
            code.copy(source, args.out.at(outer, start + row), inner)
