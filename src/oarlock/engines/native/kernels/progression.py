"""Numbers that follow one from another: ranges, running sums, and a plan's own sizes."""

from __future__ import annotations

import math

from oarlock.core.types import FLOAT32, FLOAT64, INT32, INT64, Array, DType
from oarlock.engines.native.base.sizes import product
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import I64, unsigned
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.schedule.launches import Launches, Work

SUMMABLE = (FLOAT32, FLOAT64, INT32, INT64)
_LONGEST = 2**62  # A longer range is past every limit anyway.


class _Sizes(Record):
    sizes = fields.integers()
    out = fields.pointer(INT32, INT64)


def write_sizes(launches: Launches, sizes: Array, dtype: DType) -> View:
    """A tensor of sizes, which may be traced."""
    out = launches.allocate(sizes.shape, dtype)
    launches.add_table("sizes", _sizes(sizes=sizes.ravel().tolist(), out=out), sizes.size, out)
    return out


@kernel(_Sizes)
def _sizes(code: KernelCode, args: _Sizes) -> None:
    for place, size in enumerate(args.sizes):
        (args.out + place).set(size.to(args.out.element))


class _RangeLength(Record):
    bounds = fields.several(fields.pointer(*SUMMABLE), 3)  # start, end and step
    out = fields.pointer(INT64)
    faults = fields.integers(2)


def range_length(launches: Launches, bounds: list[View], out: View) -> None:
    messages = "a range cannot have step 0", "cannot count a range whose length is not finite"
    call = _range_length(bounds=bounds, out=out, faults=list(map(launches.fault, messages)))
    launches.add("range", call, Work(1, cycles=30), out)


@kernel(_RangeLength)
def _range_length(code: KernelCode, args: _RangeLength) -> None:
    start, end, step = (bound.get() for bound in args.bounds)
    code.report(step.equals(0), args.faults[0])
    if step.is_float:
        steps = (end - start) / step
        code.report(~(steps.intrinsic("fabs") < math.inf), args.faults[1])
        args.out.set((steps > 0).select(steps.intrinsic("ceil").at_most(_LONGEST), 0).to(I64))
        return
    start, end, step = (x.to(I64) for x in (start, end, step))
    rises = step > 0
    low, high = rises.select(start, end), rises.select(end, start)
    distance, stride = (x.to(unsigned(64)) for x in (high - low, rises.select(step, -step)))
    length = ((distance - 1) // stride.at_least(1)).at_most(_LONGEST) + 1
    args.out.set((low < high).select(length.to(I64), 0))


class _Progression(Record):
    out = fields.tensor(*SUMMABLE, rank=1)
    start = fields.pointer(*SUMMABLE)
    step = fields.pointer(*SUMMABLE)


def progression(launches: Launches, start: View, step: View, out: View) -> None:
    call = _progression(out=out, start=start, step=step)
    launches.add("range", call, Work(1, cycles=3 * out.size), out)


@kernel(_Progression)
def _progression(code: KernelCode, args: _Progression) -> None:
    step, value = args.step.get(), [args.start.get()]
    for place in code.range(0, args.out.shape[0], carry=value):
        args.out.at(place).set(value[0])
        value[0] += step


class _CumSum(Record):
    x = fields.tensor(*SUMMABLE, rank=3)  # [outer, summed, inner]
    out = fields.tensor(like="x", rank=3)


def cum_sum(launches: Launches, x: View, out: View) -> None:
    work = Work(x.shape[0], cycles=8 + 3 * product(x.shape[1:]))
    launches.add("cum sum", _cum_sum(x=x, out=out), work, out)


@kernel(_CumSum)
def _cum_sum(code: KernelCode, args: _CumSum) -> None:
    _, length, inner = args.x.shape
    for outer in code.units():
        for place in code.range(0, inner):
            args.out.at(outer, 0, place).set(args.x.at(outer, 0, place).get())
        for row in code.range(1, length):
            for place in code.range(0, inner):
                before = args.out.at(outer, row - 1, place).get()
                args.out.at(outer, row, place).set(before + args.x.at(outer, row, place).get())
