"""A finished plan: words for the dispatcher, and what a run has to allocate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock import limits
from oarlock.core.types import INT64, Array, DType
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.plan.launches import Launches
from oarlock.engines.native.plan.memory import place_buffers
from oarlock.engines.native.plan.sizes import Size, peek
from oarlock.engines.native.plan.steps import Step, make_steps
from oarlock.engines.native.plan.views import Constant, Sizes, Table, View, address_of
from oarlock.engines.native.runtime import dispatch


class Fresh(NamedTuple):
    """A result that each run allocates. `axes` turns the stored shape into the real one."""

    shape: Sizes
    dtype: DType
    axes: Sequence[int] | None
    is_final: bool  # whether the caller may get it

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class StepInfo(NamedTuple):
    start: int  # in words
    length: int
    nodes: tuple[int, ...]
    labels: tuple[str, ...]
    multiplying: tuple[int, ...]  # the nodes whose FLOPs count here


class Plan(NamedTuple):
    """It holds no state of a run, so any number of threads may use it at once."""

    words: Array
    address: int  # of the words
    constants: Sequence[Constant]  # the words hold their addresses
    arena_bytes: int
    scratch_bytes: int
    results: Sequence[Fresh | Array]
    template: Template


class Template:
    """A plan whose numbers may be traced sizes."""

    def __init__(
        self, launches: Launches, results: Sequence[Fresh | Array], facts: dict[int, Any]
    ) -> None:
        steps = make_steps(launches.items, launches.threads)
        self._bytes, self._results = place_buffers(steps), results
        self.faults = launches.faults
        self.facts = facts  # for a profile: each node's shape and FLOPs
        self.threads = launches.threads if any(step.tasks > 1 for step in steps) else 1
        self.steps: list[StepInfo] = []
        self._constants: set[Constant] = set()
        self._tables: list[tuple[int, Table]] = []
        by_cost = sorted(launches.items, key=lambda x: peek(x.work.units) * peek(x.work.cycles))
        costliest = {launch.node: launch for launch in by_cost}
        words: list[Any] = []
        for step in steps:
            start = len(words)
            self._encode_step(step, launches.target, words)
            members = [launch for chain in step.chains for launch in chain.launches]
            nodes, labels = zip(*((launch.node, launch.label) for launch in members))
            multiplying = tuple(x.node for x in members if costliest[x.node] is x)
            self.steps.append(StepInfo(start, words[start], nodes, labels, multiplying))
        traced = [place for place, word in enumerate(words) if type(word) is Size]
        self._places = np.array(traced, np.intp)
        self._registers = np.array([words[place].register for place in traced], np.intp)
        limits.memory().check(peek(self._bytes[0]), "the run")
        self._words = np.array(list(map(peek, words)), INT64)

    def _encode_step(self, step: Step, target: Target, words: list[int]) -> None:
        start = len(words)
        words += 0, step.tasks
        for (buffer, written, read), writer, reader in zip(
            step.links, step.chains, step.chains[1:]
        ):
            # Lines that the task before made, and this one still reads, move to their new place.
            first = read.bytes_of(reader.lag) - read.before
            move = buffer.start + first, -buffer.shift, written.bytes_of(writer.lag) - first
            self._encode(dispatch.carry(target), dispatch.when_following(step.tasks), move, words)
        for chain in step.chains:
            for kernel, arguments, work, *_ in chain.launches:
                share = [n // (work.pixels or 1) for n in (chain.strip, chain.lead, chain.lag)]
                self._encode(kernel, [*share, work.units], arguments, words)
        words[start] = len(words) - start

    def _encode(
        self, kernel: int, share: Sequence[int], arguments: Sequence[int | View], words: list[int]
    ) -> None:
        start = len(words)
        words += 0, kernel, *share
        for argument in arguments:
            if not isinstance(argument, View):
                words.append(argument)
                continue
            buffer = argument.buffer
            offset = buffer.start + argument.offset * argument.dtype.itemsize
            words += buffer.slot, offset, buffer.shift
            if isinstance(buffer, Table):
                self._tables.append((len(words) - 2, buffer))
            elif isinstance(buffer, Constant):
                self._constants.add(buffer)
        words[start] = len(words) - start

    def plan(self, registers: Array | Sequence[int] = ()) -> Plan:
        """`registers` come from a replay of the trace, if there was one."""

        def now(size: Any) -> Any:
            return int(registers[size.register]) if type(size) is Size else size

        results = [
            x._replace(shape=tuple(map(now, x.shape))) if isinstance(x, Fresh) else x
            for x in self._results
        ]
        arena_bytes, scratch_bytes = map(now, self._bytes)
        delivered = [x.nbytes for x in results if isinstance(x, Fresh)]
        limits.TENSOR_BYTES.check(max(delivered, default=0), "a result")
        limits.memory().check(arena_bytes + sum(delivered), "the run")
        words, constants = self._words.copy(), list(self._constants)
        words[self._places] = np.asarray(registers)[self._registers]
        for place, table in self._tables:
            constants.append(table.make(*map(now, table.arguments)))
            words[place] = constants[-1].start
        return Plan(words, address_of(words), constants, arena_bytes, scratch_bytes, results, self)
