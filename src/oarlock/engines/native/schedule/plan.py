"""A finished plan: the command buffer for the dispatcher, and what a run has to allocate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock import limits
from oarlock.core.types import INT64, Array, DType
from oarlock.engines.native.base.memory import address_of
from oarlock.engines.native.base.sizes import Size, Sizes, Traced, peek
from oarlock.engines.native.base.views import Constant, LookupTable
from oarlock.engines.native.codegen import jit
from oarlock.engines.native.schedule.launches import Launch, Launches
from oarlock.engines.native.schedule.placement import place_buffers
from oarlock.engines.native.schedule.steps import make_steps
from oarlock.engines.native.schedule.words import StepEncoder


class Output(NamedTuple):
    """An array that each run allocates. `axes` transposes the stored shape to the logical one."""

    shape: tuple[Any, ...]  # sizes in a template, and integers in a plan
    dtype: DType
    axes: Sequence[int] | None


class Overwritten(NamedTuple):
    """A result that is the segment's input at this index, updated in place."""

    place: int


Delivery = Output | Overwritten | Array  # An array is a result that the plan has computed.


class StepSummary(NamedTuple):
    start: int  # in words
    end: int
    nodes: tuple[int, ...]
    labels: tuple[str, ...]
    instructions: tuple[str, ...]
    multiplying: tuple[int, ...]  # the nodes whose FLOPs count here


class NodeSummary(NamedTuple):
    shape: Sizes
    flops: int


class Plan(NamedTuple):
    """It holds no per-run state, so any number of threads may use it at once."""

    words: Array
    address: int  # of the words
    constants: Sequence[Constant]  # the words hold their addresses
    arena_bytes: int
    scratch_bytes: int  # for each thread
    is_long: bool  # whether a run may need to be stopped midway
    results: Sequence[Delivery]
    template: Template


class Template:
    """A scheduled and compiled plan whose sizes may be traced. `plan` fills in numbers."""

    def __init__(
        self,
        launches: Launches,
        results: Sequence[Delivery | LookupTable],
        nodes: dict[int, NodeSummary],
    ) -> None:
        self._budgets = launches.target.budgets
        steps = make_steps(launches.items, self._budgets, launches.threads)
        self._arena_bytes, self._scratch_bytes = place_buffers(steps)
        self._cycles = sum(step.cycles for step in steps)
        self._results = results
        self.faults = launches.faults
        self.threads = launches.threads if any(step.tasks > 1 for step in steps) else 1
        self.nodes = nodes  # for a profile, as are the steps
        self.steps: list[StepSummary] = []

        by_cost = sorted(launches.items, key=lambda x: peek(x.work.units) * peek(x.work.cycles))
        costliest = {launch.node: launch for launch in by_cost}
        calls = (launch.call for launch in launches.items)
        requests = (call.kernel.request(call.arguments.signature) for call in calls)
        jit.load_all(requests, launches.target.isa, launches.threads)
        encoder = StepEncoder(launches.target.isa)
        for step in steps:
            start = len(encoder.words)
            encoder.add(step)
            self.steps.append(_summary(step.launches, start, len(encoder.words), costliest))
        self.constants, self._tables = encoder.constants, encoder.tables
        traced = {n: word.register for n, word in enumerate(encoder.words) if type(word) is Traced}
        self._places = np.array(list(traced), np.intp)
        self._registers = np.array(list(traced.values()), np.intp)
        limits.memory().check(peek(self._arena_bytes), "the run")  # The words might not fit int64.
        self._words = np.array(list(map(peek, encoder.words)), INT64)

    def plan(self, registers: Array | Sequence[int] = ()) -> Plan:
        """`registers` come from a replay of the trace, if there was one."""

        def now(size: Size) -> int:
            return int(registers[size.register]) if isinstance(size, Traced) else size

        def made(table: LookupTable) -> Constant:
            return table.make(*map(now, table.arguments))

        def delivery(result: Delivery | LookupTable) -> Delivery:
            if isinstance(result, Output):
                return result._replace(shape=tuple(map(now, result.shape)))
            return made(result).array if isinstance(result, LookupTable) else result

        results = list(map(delivery, self._results))
        allocated = [math.prod(x.shape) * x.dtype.itemsize for x in results if type(x) is Output]
        limits.TENSOR_BYTES.check(max(allocated, default=0), "a result")
        limits.memory().check(now(self._arena_bytes) + sum(allocated), "the run")
        words, constants = self._words.copy(), list(self.constants)
        words[self._places] = np.asarray(registers)[self._registers]
        for table, places in self._tables.items():
            constants.append(made(table))
            words[places] += constants[-1].start - table.start
        return Plan(
            words=words,
            address=address_of(words),
            constants=constants,
            arena_bytes=now(self._arena_bytes),
            scratch_bytes=now(self._scratch_bytes),
            is_long=now(self._cycles) > self._budgets.watched_cycles,
            results=results,
            template=self,
        )


def _summary(
    launches: Sequence[Launch], start: int, end: int, costliest: dict[int, Launch]
) -> StepSummary:
    return StepSummary(
        start=start,
        end=end,
        nodes=tuple(launch.node for launch in launches),
        labels=tuple(launch.label for launch in launches),
        instructions=tuple(launch.instructions for launch in launches if launch.instructions),
        multiplying=tuple(launch.node for launch in launches if costliest[launch.node] is launch),
    )
