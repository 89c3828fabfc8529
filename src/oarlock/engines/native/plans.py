"""Caches a segment's plans by input shapes. A miss replays a trace, or else plans from scratch."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, cast

from oarlock.core.types import Array
from oarlock.engines.native.base.ports import SegmentPorts
from oarlock.engines.native.runtime.entries import Entries
from oarlock.engines.native.runtime.template import Plan, Template
from oarlock.engines.protocol import Planning
from oarlock.errors import NAMED_ERRORS, OperandError

if TYPE_CHECKING:
    from oarlock.engines.native.segment import Segment

_MAX_PLANS = 64
_LOOP_PLAN_BYTES = 16 << 20
_PLANNINGS_KEPT = 1000
_MAX_TEMPLATES = 24
_INITIAL_TRACES = 6  # each further trace must be earned by a successful replay
# Plans that were tuned for other sizes serve until planning is likely to pay: until one of them has
# run this often in a row, or all together have run about a second.
_RUNS_BEFORE_TUNING, _CYCLES_BEFORE_TUNING = 4, 4_000_000_000
_TUNING = "its speed was tuned for other sizes"


Templates = dict[int, tuple[Template, ...]]  # the traced ones of each segment, oldest first


class Planner:
    """A model's templates, and the segments that make more. All its engines share one."""

    def __init__(self, load_segments: Callable[[], Sequence[Segment]]) -> None:
        self.templates: Templates = {}
        self.save: Callable[[Templates], None] | None = None  # if templates outlive the process
        self._load_segments, self._segments = load_segments, cast("Sequence[Segment]", ())
        self._has_news = False

    @property
    def segments(self) -> Sequence[Segment]:
        self._segments = self._segments or self._load_segments()
        return self._segments

    def add(self, number: int, template: Template) -> None:
        self.templates[number] = (*self.templates.get(number, ())[1 - _MAX_TEMPLATES :], template)
        self._has_news = True

    def save_any_news(self) -> None:
        if self._has_news and self.save:
            self._has_news = False
            self.save(self.templates.copy())


class _Replayed(NamedTuple):
    misses: int  # soft guards that came out otherwise
    template: Template
    registers: Array


class _KeptPlan:
    __slots__ = ("is_tuned", "last_use", "plan", "runs")

    def __init__(self, plan: Plan, is_tuned: bool) -> None:
        self.plan, self.is_tuned, self.runs, self.last_use = plan, is_tuned, 0, time.monotonic()


class PlanCache:
    """One segment's plans.

    Threads share it without a lock: its tables only gain entries, or are replaced whole. A lost
    race only costs planning twice.
    """

    def __init__(self, ports: SegmentPorts, shared: PlanCaches) -> None:
        self._ports, self._planner, self._entries = ports, shared.planner, shared.entries
        self._threads, self._log = shared.threads, shared.plannings
        self._plans: dict[Hashable, _KeptPlan] = {}
        self._addresses: dict[int, tuple[Template, Array]] = {}  # by the template's id
        self._credit = _INITIAL_TRACES
        self._untuned_cycles = 0
        self._latest: _KeptPlan | None = None

    def plan(self, arrays: Sequence[Array]) -> Plan:
        key = tuple(
            (x.shape, x.tobytes() if known else x.strides)
            for x, known in zip(arrays, self._ports.is_known)
        )
        kept = self._plans.get(key) or self._keep(key, self._new_plan(arrays))
        kept.runs = kept.runs + 1 if kept is self._latest else 1
        kept.last_use, self._latest = time.monotonic(), kept
        if not kept.is_tuned and self._is_worth_tuning(kept):
            kept = self._keep(key, self._new_plan(arrays, must_be_tuned=True))
        return kept.plan

    def filled(self, template: Template, sizes: Sequence[int]) -> Plan:
        """The plan of a template that was made for these very sizes."""
        misses, registers = template.replay.run(self._entries.replay, [*sizes, self._threads])
        if misses:
            raise OperandError("a replay cannot do its arithmetic")
        return template.plan(registers, template.addresses(self._entries.isa))

    def _is_worth_tuning(self, kept: _KeptPlan) -> bool:
        self._untuned_cycles += kept.plan.cycles
        if kept.runs < _RUNS_BEFORE_TUNING and self._untuned_cycles < _CYCLES_BEFORE_TUNING:
            return False
        self._untuned_cycles = 0
        return True

    def _keep(self, key: Hashable, kept: _KeptPlan) -> _KeptPlan:
        # A loop whose tensors grow needs a plan for each iteration.
        for_loop = self._ports.is_in_loop * _LOOP_PLAN_BYTES // kept.plan.nbytes
        if len(self._plans) >= max(_MAX_PLANS, for_loop):
            by_use = sorted(self._plans.copy().items(), key=lambda entry: entry[1].last_use)
            self._plans = dict(by_use[len(by_use) // 4 :])
        self._plans[key] = kept
        return kept

    def _new_plan(self, arrays: Sequence[Array], must_be_tuned: bool = False) -> _KeptPlan:
        sizes, forms = self._ports.sizes_of(arrays)
        templates = self._planner.templates.get(self._ports.number, ())
        alike = [template for template in templates if template.preconditions == forms]
        best = closest(alike, self._entries, [*sizes, self._threads])
        if best and not (must_be_tuned and best.misses):
            self._credit = min(self._credit + 1, _MAX_TEMPLATES)
            with suppress(OperandError):  # Planning afresh raises it with the op's name.
                plan = best.template.plan(best.registers, self._addresses_of(best.template))
                return _KeptPlan(plan, is_tuned=not best.misses)
        if best:
            reason = _TUNING
        elif alike:
            reason = alike[-1].replay.why_not(self._entries.replay, [*sizes, self._threads])
        elif templates:
            reason = "a layout or a run-time scale differs, or the number of bounds"
        else:
            reason = "nothing has been traced yet" if self._plans else "it is the first"
        return _KeptPlan(self._planned(arrays, reason), is_tuned=True)

    def _addresses_of(self, template: Template) -> Array:
        if (known := self._addresses.get(id(template))) is None:
            if len(self._addresses) > _MAX_TEMPLATES:
                self._addresses = {}
            known = self._addresses[id(template)] = template, template.addresses(self._entries.isa)
        return known[1]

    def _planned(self, arrays: Sequence[Array], reason: str) -> Plan:
        start, plan = time.perf_counter(), None
        (sizes, forms), number = self._ports.sizes_of(arrays), self._ports.number
        segment = self._planner.segments[number]
        # Tracing is slower than plain planning, so it waits until the trace is likely to be used.
        if (self._plans or self._planner.save) and self._credit > 0:
            self._credit -= 1
            try:
                template = segment.template(sizes, forms, self._threads, is_traced=True)
                plan = self.filled(template, sizes)
                self._planner.add(number, template)
            except NAMED_ERRORS as error:  # A real error recurs below, with concrete sizes.
                reason = f"it cannot be traced: {error}"
        plan = plan or self.filled(segment.template(sizes, forms, self._threads), sizes)
        shapes = tuple(x.shape for x in arrays)
        self._log.append(Planning(self._ports.name, shapes, reason, time.perf_counter() - start))
        return plan


def closest(
    templates: Sequence[Template],
    entries: Entries,
    inputs: Sequence[int],
    is_any_enough: bool = False,
) -> _Replayed | None:
    """Of the templates that serve these inputs, the one that is best tuned for them."""
    best = None
    for template in reversed(templates):  # The newest is the likeliest to hold.
        misses, registers = template.replay.run(entries.replay, inputs)
        if misses >= 0 and (best is None or misses < best.misses):
            best = _Replayed(misses, template, registers)
            if is_any_enough or not misses:
                break
    return best


class PlanCaches(dict[SegmentPorts, PlanCache]):
    """A `PlanCache` for each segment that has run, all for one number of threads."""

    def __init__(self, planner: Planner, entries: Entries, threads: int) -> None:
        self.planner, self.entries, self.threads = planner, entries, threads
        self.plannings: deque[Planning] = deque(maxlen=_PLANNINGS_KEPT)

    def __missing__(self, ports: SegmentPorts) -> PlanCache:
        return self.setdefault(ports, PlanCache(ports, self))
