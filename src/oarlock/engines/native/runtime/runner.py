"""Runs a segment: finds the plan for its inputs' shapes, then enters the generated code."""

from __future__ import annotations

import ctypes
import time
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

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
from oarlock.engines.native.plan.plan import Fresh, Plan, Template
from oarlock.engines.native.plan.replay import Replay, replayer
from oarlock.engines.native.plan.sizes import Trace
from oarlock.engines.native.plan.views import address_of
from oarlock.engines.native.runtime.arena import Arena
from oarlock.engines.native.runtime.team import run_steps
from oarlock.engines.native.segment import Segment
from oarlock.errors import OperandError

_MOST_PLANS = 64
_MOST_TRACES = 16
_TRACES_ON_TRUST = 6  # more are made only as earlier ones get used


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
        self._traces: list[tuple[list[Any], Replay, Template]] = []
        self._credit = _TRACES_ON_TRUST
        replayer(target)  # now, so that a second size compiles nothing
        self._bases = ctypes.c_int64 * (FIRST_EXTERNAL + len(segment.inputs) + len(segment.outputs))

    def _plan(self, arrays: Sequence[Array]) -> Plan:
        key = tuple(
            (x.shape, x.tobytes() if known else x.strides)
            for x, known in zip(arrays, self._is_known)
        )
        # Each of these dict operations is atomic, and a lost race only costs a second plan.
        plan = self._plans.pop(key, None) or self._new_plan(arrays, key)
        self._plans[key] = plan
        if len(self._plans) > _MOST_PLANS:
            self._plans.popitem(last=False)
        return plan

    def _sizes(self, arrays: Sequence[Array]) -> list[int]:
        unknown = (x for x, known in zip(arrays, self._is_known) if not known)
        return [size for x in unknown for size in (*x.shape, *x.strides)]

    def _new_plan(self, arrays: Sequence[Array], key: tuple[Any, ...]) -> Plan:
        sizes = self._sizes(arrays)
        context = [part if known else len(part[0]) for part, known in zip(key, self._is_known)]
        for traced_context, replay, template in self._traces:
            if traced_context == context and (registers := replay(sizes)) is not None:
                self._credit = min(self._credit + 1, _MOST_TRACES)
                return template.plan(registers)
        # Tracing is slower than plain planning, so it waits until shapes prove to vary.
        if not (self._plans and self._credit > 0):
            return self._segment.template(arrays, sizes, describe=False).plan()
        self._credit -= 1
        trace = Trace(sizes)
        template = self._segment.template(arrays, trace.inputs, describe=False)
        traced = context, Replay(trace, self._target), template
        self._traces = [*self._traces[1 - _MOST_TRACES :], traced]
        return template.plan(trace.registers)

    def run(self, arrays: Sequence[Array], call: Call) -> list[Array]:
        if call.observer is None:
            plan = self._plan(arrays)
        else:
            plan = self._segment.template(arrays, self._sizes(arrays), describe=True).plan()
        addresses = list(map(address_of, arrays))
        results = []
        for result in plan.results:
            if isinstance(result, Fresh):
                array = (np.empty if result.is_final else call.arena.lend)(
                    result.shape, result.dtype
                )
                addresses.append(address_of(array))
                result = array if result.axes is None else array.transpose(result.axes)
            results.append(result)
        if len(plan.words):
            bases = self._bases(*(0,) * FIRST_EXTERNAL, *addresses)
            bases[ARENA] = call.arena.reserve(
                plan.arena_bytes + plan.template.threads * plan.scratch_bytes
            )
            bases[SCRATCH] = bases[ARENA] + plan.arena_bytes
            self._enter(plan, bases, call)
            if bases[FAULT]:
                node, message = plan.template.faults[bases[FAULT] - 1]
                detail = message.format(bases[FAULT_VALUE], bases[FAULT_LIMIT])
                raise OperandError(f"{self._segment.nodes[node].describe()}: {detail}")
        return results

    def _enter(self, plan: Plan, bases: Any, call: Call) -> None:
        target, scratch = self._target, plan.scratch_bytes
        if call.deadline is None and call.observer is None:
            run_steps(target, plan.template.threads, plan.address, len(plan.words), bases, scratch)
            return
        for step in plan.template.steps:
            check_deadline(call.deadline)
            start = time.perf_counter()
            run_steps(
                target,
                plan.template.threads,
                plan.address + 8 * step.start,
                step.length,
                bases,
                scratch,
            )
            if call.observer:
                call.observer.saw_step(
                    self._segment, plan.template, step, time.perf_counter() - start
                )
