"""Runs a segment: gets its plan, allocates its outputs and arena, and calls the dispatcher."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from oarlock.core.types import Array
from oarlock.engines.native.base import memory
from oarlock.engines.native.base.memory import address_of
from oarlock.engines.native.base.ports import SegmentPorts
from oarlock.engines.native.base.slots import (
    ARENA,
    FAULT,
    FAULT_LIMIT,
    FAULT_VALUE,
    FIRST_EXTERNAL,
    SCRATCH,
)
from oarlock.engines.native.plans import PlanCaches
from oarlock.engines.native.runtime.arena import Arena
from oarlock.engines.native.runtime.template import Output, Overwritten, Plan
from oarlock.engines.native.runtime.walk import Walker
from oarlock.errors import OperandError

if TYPE_CHECKING:
    from oarlock.engines.native.profiler import Profiler


class Run(NamedTuple):
    """The state of one call of a model."""

    plans: PlanCaches
    walker: Walker
    arena: Arena
    deadline: float | None
    profiler: Profiler | None


class SegmentRunner(NamedTuple):
    ports: SegmentPorts
    is_final: Sequence[bool]  # for each output, whether it may reach the caller

    def perform(self, arrays: Sequence[Array], environment: Any, run: Run) -> list[Array]:
        if run.profiler:
            return self._profile(arrays, run, run.profiler)
        plan = run.plans[self.ports].plan(arrays)
        results, bases = self._allocate(plan, arrays, run.arena)
        if len(plan.words):
            run.walker.walk(plan, bases, run.deadline, len(plan.words))
            _raise_any_fault(plan, bases)
        return results

    def _profile(self, arrays: Sequence[Array], run: Run, profiler: Profiler) -> list[Array]:
        (sizes, forms), number = self.ports.sizes_of(arrays), self.ports.number
        if (described := profiler.described.get(key := (number, *sizes, forms))) is None:
            segment = run.plans.planner.segments[number]
            described = profiler.described[key] = segment.described(sizes, forms, run.plans.threads)
        # With no cycles it starts no watchdog, which would add to each step's time.
        plan = run.plans[self.ports].filled(described.template, sizes)._replace(cycles=0)
        results, bases = self._allocate(plan, arrays, run.arena)
        profiler.time_segment(
            number, described, partial(run.walker.walk, plan, bases, run.deadline)
        )
        _raise_any_fault(plan, bases)
        return results

    def _allocate(
        self, plan: Plan, arrays: Sequence[Array], arena: Arena
    ) -> tuple[list[Array], Any]:
        """The results, not yet written, and the table of base addresses."""
        addresses = [*(0,) * FIRST_EXTERNAL, *map(address_of, arrays)]
        results = []
        for result, is_final in zip(plan.results, self.is_final):
            if isinstance(result, Output):
                allocate = memory.empty if is_final else arena.lend
                array = allocate(result.shape, result.dtype)
                addresses.append(address_of(array))
                result = array if result.axes is None else array.transpose(result.axes)
            elif isinstance(result, Overwritten):
                result = arrays[result.place]
            elif is_final:  # A constant that the plan computed, and still owns.
                result = result.copy()
            results.append(result)
        addresses[ARENA] = arena.reserve(plan.arena_bytes + plan.threads * plan.scratch_bytes)
        addresses[SCRATCH] = addresses[ARENA] + plan.arena_bytes
        return results, (ctypes.c_int64 * len(addresses))(*addresses)


def _raise_any_fault(plan: Plan, bases: Any) -> None:
    if bases[FAULT]:
        message = plan.template.faults[bases[FAULT] - 1]
        raise OperandError(message.format(bases[FAULT_VALUE], bases[FAULT_LIMIT]))
