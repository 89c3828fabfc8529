"""The most that one core can multiply and add, as a yardstick for profiles."""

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

_CHAINS = 12  # enough independent sums to hide the latency of any processor's multipliers
_TURNS = 2_000_000


class _MultiplyAdd(Record):
    numbers = fields.tensor(FLOAT32, rank=2)  # a vector for each chain


@kernel(_MultiplyAdd)
def _multiply_add(code: KernelCode, args: _MultiplyAdd) -> None:
    factor = args.numbers.start.load()
    sums = [args.numbers.at(chain).load() for chain in range(_CHAINS)]
    for _ in code.range(code.begin, code.end, carry=sums):
        sums[:] = [factor.fma(factor, total) for total in sums]
    for chain, total in enumerate(sums):
        args.numbers.at(chain).store(total)


def fma_peak_gflops() -> float:
    target = current_target()
    numbers = np.zeros((_CHAINS, target.lanes), FLOAT32)
    times = []
    for _ in range(30):
        start = time.perf_counter()
        _multiply_add(numbers=View.over(numbers)).run_now(target.isa, units=_TURNS)
        times.append(time.perf_counter() - start)
    return 2 * target.lanes * _CHAINS * _TURNS / min(times) / 1e9
