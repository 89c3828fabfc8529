"""The most that one core can multiply and add, as a yardstick for profiles."""

from __future__ import annotations

import ctypes
import time

from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.jit import EntryPoint, Kernel
from oarlock.engines.native.codegen.target import current_target

_CHAINS = 12  # enough independent sums to hide the latency of any processor's multipliers
_TURNS = 200_000


@Kernel
def _multiply_add(k: Code) -> None:
    numbers = k.word("float")
    factor = numbers.load()
    sums = [(numbers + chain).load() for chain in range(_CHAINS)]
    for _ in k.range(0, k.task, carry=sums):
        sums[:] = [factor.fma(factor, total) for total in sums]
    for chain, total in enumerate(sums):
        (numbers + chain).store(total)
        k.emit("fence seq_cst")  # keeps each store, and so each chain, alive


def fma_peak_gflops() -> float:
    target = current_target()
    run, words = EntryPoint(_multiply_add(target)), (ctypes.c_int64 * 64)()
    times = []
    for _ in range(100):
        start = time.perf_counter()
        run(words, None, None, _TURNS)
        times.append(time.perf_counter() - start)
    return 2 * target.lanes * _CHAINS * _TURNS / min(times) / 1e9
