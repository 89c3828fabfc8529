"""Runs a segment: gets its plan, allocates its outputs and arena, and calls the dispatcher."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from oarlock.core.types import Array
from oarlock.engines.native.analysis import GraphAnalysis
from oarlock.engines.native.base import memory
from oarlock.engines.native.base.memory import address_of
from oarlock.engines.native.base.slots import (
    ARENA,
    FAULT,
    FAULT_LIMIT,
    FAULT_VALUE,
    FIRST_EXTERNAL,
    SCRATCH,
)
from oarlock.engines.native.plans import PlanCaches
from oarlock.engines.native.profiler import Profiler
from oarlock.engines.native.runtime.arena import Arena
from oarlock.engines.native.runtime.replay import compile_replay
from oarlock.engines.native.runtime.walk import Walker
from oarlock.engines.native.schedule.plan import Output, Overwritten, Plan
from oarlock.engines.native.segment import Segment
from oarlock.errors import OperandError


class Run(NamedTuple):
    """The state of one call of a model."""

    plans: PlanCaches
    arena: Arena
    deadline: float | None
    profiler: Profiler | None


class SegmentRunner:
    def __init__(self, segment: Segment, analysis: GraphAnalysis) -> None:
        self.inputs = segment.inputs
        self._segment = segment
        self._is_final = [value in analysis.final for value in segment.outputs]
        compile_replay(analysis.target.isa)
        self._walker = Walker(analysis.target.isa)
        self._bases = ctypes.c_int64 * (FIRST_EXTERNAL + len(segment.inputs) + len(segment.outputs))

    def perform(self, arrays: Sequence[Array], environment: Any, run: Run) -> list[Array]:
        plans = run.plans[self._segment]
        plan = plans.described(arrays) if run.profiler else plans.plan(arrays)
        addresses = list(map(address_of, arrays))
        results = []
        for result, is_final in zip(plan.results, self._is_final):
            if isinstance(result, Output):
                allocate = memory.empty if is_final else run.arena.lend
                array = allocate(result.shape, result.dtype)
                addresses.append(address_of(array))
                result = array if result.axes is None else array.transpose(result.axes)
            elif isinstance(result, Overwritten):
                result = arrays[result.place]
            elif is_final:  # A constant that the plan computed, and still owns.
                result = result.copy()
            results.append(result)
        if len(plan.words):
            self._enter(plan, addresses, run)
        return results

    def _enter(self, plan: Plan, addresses: Sequence[int], run: Run) -> None:
        template = plan.template
        bases = self._bases(*(0,) * FIRST_EXTERNAL, *addresses)
        bases[ARENA] = run.arena.reserve(plan.arena_bytes + template.threads * plan.scratch_bytes)
        bases[SCRATCH] = bases[ARENA] + plan.arena_bytes
        if run.profiler is None:
            self._walker.walk(plan, bases, len(plan.words), run.deadline)
        else:
            plan = plan._replace(is_long=False)  # The watchdog would add to each step's time.
            for step in template.steps:
                start = time.perf_counter()
                self._walker.walk(plan, bases, step.end, run.deadline)
                run.profiler.saw_step(self._segment, template, step, time.perf_counter() - start)
        if bases[FAULT]:
            fault = template.faults[bases[FAULT] - 1]
            detail = fault.message.format(bases[FAULT_VALUE], bases[FAULT_LIMIT])
            raise OperandError(f"{self._segment.nodes[fault.node].describe()}: {detail}")
