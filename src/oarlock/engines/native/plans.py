"""Caches a segment's plans by input shapes. A miss replays a trace, or else plans from scratch."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from oarlock.core.types import Array
from oarlock.engines.native.base.sizes import Trace
from oarlock.engines.native.runtime.replay import Replay
from oarlock.engines.native.schedule.plan import Plan, Template
from oarlock.engines.native.segment import Segment
from oarlock.engines.protocol import Planning
from oarlock.errors import NAMED_ERRORS, OperandError

_MAX_PLANS = 64
_LOOP_PLAN_BYTES = 16 << 20
_PLAN_OVERHEAD = 2048  # bytes of Python's objects
_PLANNINGS_KEPT = 1000
_MAX_TRACES = 16
_INITIAL_TRACES = 6  # each further trace must be earned by a successful replay


class _Recording(NamedTuple):
    preconditions: list[Any]  # what `Segment.sizes_of` gave
    replay: Replay
    template: Template


class PlanCache:
    """One segment's plans and traces.

    Threads share it without a lock: its tables only gain entries, or are replaced whole. A lost
    race only costs planning twice.
    """

    def __init__(self, segment: Segment, threads: int, log: deque[Planning]) -> None:
        self._segment, self._threads, self._log = segment, threads, log
        self._is_known = [value in segment.known for value in segment.inputs]
        self._plans: dict[Hashable, tuple[Plan, list[float]]] = {}  # with the time of its last use
        self._traces: tuple[_Recording, ...] = ()
        self._credit = _INITIAL_TRACES

    def plan(self, arrays: Sequence[Array]) -> Plan:
        key = tuple(
            (x.shape, x.tobytes() if known else x.strides)
            for x, known in zip(arrays, self._is_known)
        )
        if kept := self._plans.get(key):
            plan, last_use = kept
            last_use[0] = time.monotonic()
            return plan
        plan = self._new_plan(arrays)
        if len(self._plans) >= self._capacity(plan):
            by_use = sorted(self._plans.copy().items(), key=lambda entry: entry[1][1])
            self._plans = dict(by_use[len(by_use) // 4 :])
        self._plans[key] = plan, [time.monotonic()]
        return plan

    def _capacity(self, plan: Plan) -> int:
        """How many plans to keep. A loop whose tensors grow needs one for each iteration."""
        if not self._segment.is_in_loop:
            return _MAX_PLANS
        tables = (x.array.nbytes for x in plan.constants[len(plan.template.constants) :])
        return max(
            _MAX_PLANS, _LOOP_PLAN_BYTES // (_PLAN_OVERHEAD + plan.words.nbytes + sum(tables))
        )

    def described(self, arrays: Sequence[Array]) -> Plan:
        """A new plan with the shapes and FLOP counts that a profile reports."""
        sizes, _ = self._segment.sizes_of(arrays)
        return self._segment.template(arrays, sizes, self._threads, describe=True).plan()

    def _new_plan(self, arrays: Sequence[Array]) -> Plan:
        sizes, preconditions = self._segment.sizes_of(arrays)
        reason = "nothing has been traced yet" if self._plans else "it is the first"
        if self._traces:
            reason = "a run-time scale differs, or the number of bounds or offsets"
        for traced in self._traces[::-1]:  # The newest is the likeliest to hold.
            if traced.preconditions == preconditions:
                replayed = traced.replay(sizes)
                if isinstance(replayed, str):
                    reason = replayed
                    continue
                self._credit = min(self._credit + 1, _MAX_TRACES)
                with suppress(OperandError):  # Planning afresh raises it with the op's name.
                    return traced.template.plan(replayed)
        start, plan = time.perf_counter(), None
        # Tracing is slower than plain planning, so it waits until shapes prove to vary.
        if self._plans and self._credit > 0:
            self._credit -= 1
            try:
                plan = self._traced_plan(arrays, sizes, preconditions)
            except NAMED_ERRORS as error:  # A real error recurs below, with concrete sizes.
                reason = f"it cannot be traced: {error}"
        plan = plan or self._segment.template(arrays, sizes, self._threads).plan()
        name, shapes = self._segment.nodes[0].describe(), tuple(x.shape for x in arrays)
        self._log.append(Planning(name, shapes, reason, time.perf_counter() - start))
        return plan

    def _traced_plan(
        self, arrays: Sequence[Array], sizes: list[int], preconditions: list[Any]
    ) -> Plan:
        trace = Trace(sizes)
        template = self._segment.template(arrays, trace.inputs(), self._threads, trace)
        traced = _Recording(preconditions, Replay(trace, self._segment.target.isa), template)
        self._traces = (*self._traces[1 - _MAX_TRACES :], traced)
        return template.plan(trace.registers)


class PlanCaches(dict[Segment, PlanCache]):
    """A `PlanCache` for each segment that has run, all for one number of threads."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self.plannings: deque[Planning] = deque(maxlen=_PLANNINGS_KEPT)

    def __missing__(self, segment: Segment) -> PlanCache:
        return self.setdefault(segment, PlanCache(segment, self._threads, self.plannings))
