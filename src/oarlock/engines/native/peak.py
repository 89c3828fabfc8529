"""Measures one core's peak FMA throughput, as a yardstick for profiles."""

from __future__ import annotations

import time

import numpy as np

from oarlock.core.types import FLOAT32
from oarlock.engines.native.base.host import current_target
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.records import Record

_ACCUMULATORS = 12  # enough independent sums to hide the latency of any processor's multipliers
_ITERATIONS = 2_000_000


class _MultiplyAdd(Record):
    numbers = fields.tensor(FLOAT32, rank=2)  # a vector for each accumulator


@kernel(_MultiplyAdd)
def _multiply_add(code: KernelCode, args: _MultiplyAdd) -> None:
    factor = args.numbers.start.load()
    sums = [args.numbers.at(accumulator).load() for accumulator in range(_ACCUMULATORS)]
    for _ in code.range(code.begin, code.end, carry=sums):
        sums[:] = [factor.fma(factor, total) for total in sums]
    for accumulator, total in enumerate(sums):
        args.numbers.at(accumulator).store(total)


def fma_peak_gflops() -> float:
    target = current_target()
    numbers = np.zeros((_ACCUMULATORS, target.lanes), FLOAT32)
    times = []
    for _ in range(30):
        start = time.perf_counter()
        _multiply_add(numbers=View.over(numbers)).run_now(target.isa, units=_ITERATIONS)
        times.append(time.perf_counter() - start)
    return 2 * target.lanes * _ACCUMULATORS * _ITERATIONS / min(times) / 1e9
