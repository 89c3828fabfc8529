"""Schedules a segment's launches, and records every size and symbol in a template."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from oarlock import limits
from oarlock.core.types import INT32, Array, DType
from oarlock.engines.native.base.ports import InputForm
from oarlock.engines.native.base.sizes import Size, Sizes, larger, peek, smaller
from oarlock.engines.native.base.target import InstructionSet
from oarlock.engines.native.base.traced_arrays import LookupTable
from oarlock.engines.native.codegen.jit import Request
from oarlock.engines.native.codegen.linker import MachineCode
from oarlock.engines.native.runtime.replay import Replay
from oarlock.engines.native.runtime.template import (
    FIRST_WORD,
    Output,
    Overwritten,
    PlanTable,
    SizeTensor,
    Template,
)
from oarlock.engines.native.schedule.launches import Launch, Launches
from oarlock.engines.native.schedule.placement import place_buffers
from oarlock.engines.native.schedule.steps import make_steps
from oarlock.engines.native.schedule.words import StepEncoder

# Gives the code of some functions, and may use that many threads.
Compiler = Callable[[Sequence[Request], InstructionSet, int], list[MachineCode]]


class Allocated(NamedTuple):
    """An `Output` whose sizes may be traced."""

    shape: Sizes
    dtype: DType
    axes: Sequence[int] | None


class SizeResult(NamedTuple):
    sizes: Array  # of objects
    dtype: DType


PlannedResult = Allocated | SizeResult | LookupTable | Overwritten | Array


class ScheduledStep(NamedTuple):
    end: int  # in words
    launches: Sequence[Launch]


def record(
    launches: Launches,
    results: Sequence[PlannedResult],
    preconditions: tuple[InputForm, ...],
    compiler: Compiler,
) -> tuple[Template, list[ScheduledStep]]:
    launches.trace.subject = "the scheduling of tasks and memory"
    steps = make_steps(launches)
    arena_bytes, scratch_bytes = place_buffers(steps)
    limits.memory().check(peek(arena_bytes), "the run")  # The words might not fit int64.
    encoder, scheduled = StepEncoder(), []
    for step in steps:
        encoder.add(step)
        scheduled.append(ScheduledStep(len(encoder.words), step.launches))
    is_shared = smaller(reduce(larger, [1, *(step.tasks for step in steps)]) - 1, 1)
    threads = 1 + (launches.threads - 1) * is_shared
    cycles = sum(step.cycles for step in steps)
    numbers: list[Size] = [arena_bytes, scratch_bytes, threads, cycles, *encoder.words]

    def placed(sizes: Sequence[Size]) -> range:
        numbers.extend(sizes)
        return range(len(numbers) - len(sizes), len(numbers))

    def table(buffer: LookupTable) -> PlanTable:
        return PlanTable(buffer.recipe, placed(buffer.sizes))

    def delivery(result: PlannedResult) -> Output | SizeTensor | PlanTable | Overwritten | Array:
        if isinstance(result, Allocated):
            return Output(placed(result.shape), result.dtype, result.axes)
        if isinstance(result, SizeResult):
            shape, elements = placed(result.sizes.shape), placed(result.sizes.ravel().tolist())
            return SizeTensor(shape, elements, result.dtype)
        return table(result) if isinstance(result, LookupTable) else result

    deliveries, tables = list(map(delivery, results)), list(map(table, encoder.tables))
    uses = [*encoder.kernels.values(), *encoder.constants.values(), *encoder.tables.values()]
    links = [(FIRST_WORD + place, symbol) for symbol, own in enumerate(uses) for place in own]
    template = Template(
        preconditions=preconditions,
        replay=Replay.of(launches.trace, numbers),
        word_count=len(encoder.words),
        links=np.array(links, INT32).reshape(-1, 2).T.copy(),
        kernels=compiler(list(encoder.kernels), launches.target.isa, peek(launches.threads)),
        constants=[constant.array for constant in encoder.constants],
        tables=tables,
        results=deliveries,
        faults=launches.faults,
    )
    return template, scheduled
