"""Checks the offsets of packed sequences, and turns them into what other kernels need."""

from __future__ import annotations

from oarlock.core.types import INT64
from oarlock.engines.native.base.sizes import Size, round_up
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.records import Encoded, Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.heap import heapify, key_of, place_of, pop
from oarlock.engines.native.schedule.launches import Launches, Work

_FAULTS = (
    "offsets start at 0 and never decrease, got {} after {}",
    "the offsets end at {}, but there are {} rows",
)


class _Offsets(Record):
    starts = fields.tensor(INT64, rank=1)
    rows = fields.integer()
    faults = fields.integers(2)

    @staticmethod
    def of(launches: Launches, offsets: View, rows: Size) -> Encoded:
        return _Offsets.encode(starts=offsets, rows=rows, faults=list(map(launches.fault, _FAULTS)))

    @property
    def count(self) -> Term:
        return self.starts.shape[0] - 1

    def span(self, sequence: Term) -> tuple[Term, Term]:
        return self.starts.at(sequence).get(), self.starts.at(sequence + 1).get()

    def are_valid(self, code: KernelCode) -> Term:
        """If not, it reports a fault."""
        first, last = self.starts.start.get(), self.starts.at(self.count).get()
        code.report(first.differs(0), self.faults[0], first)
        valid = [first.equals(0) & last.equals(self.rows)]
        for sequence in code.range(0, self.count, carry=valid):
            start, end = self.span(sequence)
            code.report(end < start, self.faults[0], end, start)
            valid[0] &= end >= start
        code.report(last.differs(self.rows), self.faults[1], last, self.rows)
        return valid[0]


class _LongestFirst(Record):
    offsets = fields.nested(_Offsets)
    heap = fields.pointer(INT64)
    out = fields.tensor(INT64, rank=2)


def longest_first(launches: Launches, offsets: View, rows: Size, multiple: int = 1) -> View:
    """Rows of (number, first row, length), filled up to a multiple with zeros.

    If the offsets are not valid, every sequence is empty.
    """
    count = offsets.shape[0] - 1
    heap, out = (launches.allocate(n, INT64) for n in [(count,), (round_up(count, multiple), 3)])
    call = _longest_first(offsets=_Offsets.of(launches, offsets, rows), heap=heap, out=out)
    launches.add("offsets", call, Work(1, cycles=100 * count), out)
    return out


@kernel(_LongestFirst)
def _longest_first(code: KernelCode, args: _LongestFirst) -> None:
    count, are_valid = args.offsets.count, args.offsets.are_valid(code)
    for word in code.range(0, args.out.shape[0] * 3):
        (args.out.start + word).set(code.number(0))
    for sequence in code.range(0, count):
        start, end = args.offsets.span(sequence)
        (args.heap + sequence).set(key_of(end - start, sequence))
    heapify(code, args.heap, count)
    for done in code.range(0, count):
        sequence = place_of(pop(code, args.heap, count - done))
        start, end = (are_valid.select(bound, 0) for bound in args.offsets.span(sequence))
        for column, word in enumerate((sequence, start, end - start)):
            args.out.at(done, column).set(word)


class _SegmentIds(Record):
    offsets = fields.nested(_Offsets)
    out = fields.pointer(INT64)


def segment_ids(launches: Launches, offsets: View, out: View) -> None:
    call = _segment_ids(offsets=_Offsets.of(launches, offsets, out.size), out=out)
    launches.add("segment ids", call, Work(1, cycles=out.size + 8 * offsets.size), out)


@kernel(_SegmentIds)
def _segment_ids(code: KernelCode, args: _SegmentIds) -> None:
    for sequence in code.range(0, args.offsets.are_valid(code).select(args.offsets.count, 0)):
        for row in code.range(*args.offsets.span(sequence)):
            (args.out + row).set(sequence)
