"""The best path through a linear-chain CRF. A unit of work is one sequence."""

from __future__ import annotations

from oarlock.core.types import FLOAT32, INT32, INT64
from oarlock.engines.native.base.sizes import ceil_div
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import F32, I32, I64
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.offsets import longest_first
from oarlock.engines.native.kernels.reduction import challenge
from oarlock.engines.native.schedule.launches import Launches, Work


class _Viterbi(Record):
    sequences = fields.tensor(INT64, rank=2)  # as `longest_first` gives them
    emissions = fields.tensor(FLOAT32, rank=2)  # [row, tag]
    transitions = fields.tensor(FLOAT32, rank=2)  # [from, to]
    start = fields.pointer(FLOAT32)
    stop = fields.pointer(FLOAT32)
    best = fields.tensor(FLOAT32, rank=2)  # the score of the best path to each row and tag
    came_from = fields.tensor(INT32, rank=2)  # and its tag in the row before
    path = fields.pointer(INT64)
    scores = fields.pointer(FLOAT32)


def viterbi(
    launches: Launches, emissions: View, offsets: View, transitions: View, start: View, stop: View
) -> tuple[View, View]:
    """The last axes are contiguous."""
    (rows, tags), count = emissions.shape, offsets.shape[0] - 1
    path, scores = launches.allocate((rows,), INT64), launches.allocate((count,), FLOAT32)
    call = _viterbi(
        sequences=longest_first(launches, offsets, rows),
        emissions=emissions,
        transitions=transitions,
        start=start,
        stop=stop,
        best=launches.allocate(emissions.shape, FLOAT32),
        came_from=launches.allocate(emissions.shape, INT32),
        path=path,
        scores=scores,
    )
    if count:
        cycles = 20 + 4 * rows * tags * ceil_div(tags, launches.target.lanes) // count
        launches.add("viterbi", call, Work(count, cycles), path)
    return path, scores


@kernel(_Viterbi)
def _viterbi(code: KernelCode, args: _Viterbi) -> None:
    for unit in code.units():
        number, first, length = (args.sequences.at(unit, column).get() for column in range(3))
        (args.scores + number).set(code.number(0).to(F32))
        with code.when(length > 0):
            last = first + length - 1
            _forward(code, args, first, last)
            ends = args.best.at(last)
            leader = [ends.get() + args.stop.get(), code.number(0)]
            for tag in code.range(1, args.best.shape[1], carry=leader):
                challenge("arg max", leader, (ends + tag).get() + (args.stop + tag).get(), tag)
            (args.scores + number).set(leader[0])
            (args.path + last).set(leader[1])
            for back in code.range(0, length - 1):
                row = last - back
                came_from = args.came_from.at(row, (args.path + row).get()).get()
                (args.path + (row - 1)).set(came_from.to(I64))


def _forward(code: KernelCode, args: _Viterbi, first: Term, last: Term) -> None:
    tags = args.best.shape[1]
    for to, mask in code.heavy_vectors(tags):
        emitted = (args.emissions.at(first) + to).load(mask)
        (args.best.at(first) + to).store(emitted + (args.start + to).load(mask), mask)
    for row in code.range(first + 1, last + 1):
        before = args.best.at(row - 1)
        for to, mask in code.heavy_vectors(tags):
            arrivals = args.transitions.start + to
            leader = [before.get().splat() + arrivals.load(mask), code.vector(0, I32)]
            for tag in code.range(1, tags, carry=leader):
                arrival = (arrivals + tag * args.transitions.strides[0]).load(mask)
                option = (before + tag).get().splat() + arrival
                challenge("arg max", leader, option, tag.to(I32).splat())
            emitted = (args.emissions.at(row) + to).load(mask)
            (args.best.at(row) + to).store(leader[0] + emitted, mask)
            (args.came_from.at(row) + to).store(leader[1], mask)
