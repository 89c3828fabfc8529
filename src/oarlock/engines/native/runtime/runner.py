"""Runs a segment: finds the plan for its inputs' shapes, then enters the generated code."""

from __future__ import annotations

import ctypes
import time
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from oarlock import limits
from oarlock.core.interpreter import check_deadline
from oarlock.core.types import Array
from oarlock.engines.native.codegen.code import (
    ARENA,
    FAULT,
    FAULT_LIMIT,
    FAULT_VALUE,
    FIRST_EXTERNAL,
    SCRATCH,
)
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.plan.plan import Fresh, Plan
from oarlock.engines.native.plan.views import address_of
from oarlock.engines.native.runtime.arena import Arena
from oarlock.engines.native.runtime.team import run_steps
from oarlock.engines.native.segment import Segment
from oarlock.errors import OperandError

_MOST_PLANS = 64


class Call:
    """What belongs to one run of a model."""

    __slots__ = ("arena", "deadline", "observer")

    def __init__(self, arena: Arena, deadline: float | None, observer: Any = None) -> None:
        self.arena, self.deadline, self.observer = arena, deadline, observer


class SegmentRunner:
    def __init__(self, segment: Segment, target: Target) -> None:
        self._segment, self._target = segment, target
        self._is_known = [value in segment.known for value in segment.inputs]
        self._plans: OrderedDict[Hashable, Plan] = OrderedDict()
        self._bases = ctypes.c_int64 * (FIRST_EXTERNAL + len(segment.inputs) + len(segment.outputs))

    def _plan(self, arrays: Sequence[Array], describe: bool) -> Plan:
        key = (
            describe,
            *[
                (x.shape, x.tobytes() if known else x.strides)
                for x, known in zip(arrays, self._is_known)
            ],
        )
        # Each of these dict operations is atomic, and a lost race only costs a second plan.
        plan = self._plans.pop(key, None)
        if plan is None:
            with np.errstate(all="ignore"):
                plan = self._segment.plan(arrays, describe)
            fresh = (x.nbytes for x in plan.results if isinstance(x, Fresh))
            limits.memory().check(plan.arena_bytes + sum(fresh), "the run")
            if len(self._plans) >= _MOST_PLANS:
                self._plans.popitem(last=False)
        self._plans[key] = plan
        return plan

    def run(self, arrays: Sequence[Array], call: Call) -> list[Array]:
        plan = self._plan(arrays, call.observer is not None)
        addresses = list(map(address_of, arrays))
        results = []
        for result in plan.results:
            if isinstance(result, Fresh):
                array = np.empty(result.shape, result.dtype)
                addresses.append(address_of(array))
                result = array if result.axes is None else array.transpose(result.axes)
            results.append(result)
        if plan.length:
            bases = self._bases(*(0,) * FIRST_EXTERNAL, *addresses)
            bases[ARENA] = call.arena.reserve(plan.arena_bytes + plan.threads * plan.scratch_bytes)
            bases[SCRATCH] = bases[ARENA] + plan.arena_bytes
            self._enter(plan, bases, call)
            if bases[FAULT]:
                node, message = plan.faults[bases[FAULT] - 1]
                detail = message.format(bases[FAULT_VALUE], bases[FAULT_LIMIT])
                raise OperandError(f"{self._segment.nodes[node].describe()}: {detail}")
        return results

    def _enter(self, plan: Plan, bases: Any, call: Call) -> None:
        target, scratch = self._target, plan.scratch_bytes
        if call.deadline is None and call.observer is None:
            run_steps(target, plan.threads, plan.address, plan.length, bases, scratch)
            return
        for step in plan.steps:
            check_deadline(call.deadline)
            start = time.perf_counter()
            run_steps(
                target, plan.threads, plan.address + 8 * step.start, step.length, bases, scratch
            )
            if call.observer:
                call.observer.saw_step(self._segment, plan, step, time.perf_counter() - start)
