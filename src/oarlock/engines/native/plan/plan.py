"""A finished plan: words for the dispatcher, and what a run has to allocate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.core.types import INT64, Array, DType
from oarlock.engines.native.plan.launches import Launches
from oarlock.engines.native.plan.memory import place_buffers
from oarlock.engines.native.plan.steps import Step, make_steps
from oarlock.engines.native.plan.views import Constant, Sizes, View, address_of


class Fresh(NamedTuple):
    """A result that each run allocates. `axes` turns the stored shape into the real one."""

    shape: Sizes
    dtype: DType
    axes: Sequence[int] | None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class StepInfo(NamedTuple):
    start: int  # in words
    length: int
    nodes: tuple[int, ...]
    labels: tuple[str, ...]
    multiplying: tuple[int, ...]  # the nodes whose FLOPs count here


class Plan:
    """It holds no state of a run, so any number of threads may use it at once."""

    def __init__(self, launches: Launches, results: Sequence[Fresh | Array]) -> None:
        steps = make_steps(launches.items, launches.threads)
        self.arena_bytes, self.scratch_bytes = place_buffers(steps)
        self.results, self.faults = results, launches.faults
        self.threads = launches.threads if any(step.tasks > 1 for step in steps) else 1
        self.steps: list[StepInfo] = []
        self._constants: set[Constant] = set()  # the words hold their addresses
        by_cost = sorted(launches.items, key=lambda x: x.work.units * x.work.cycles)
        self._costliest = {launch.node: launch for launch in by_cost}
        words: list[int] = []
        for step in steps:
            self._encode(step, words)
        self._words = np.array(words, INT64)
        self.address, self.length = address_of(self._words), len(words)
        self.facts: dict[int, Any] = {}  # for each node: its result's shape and its FLOPs

    def _encode(self, step: Step, words: list[int]) -> None:
        start = len(words)
        words += 0, step.tasks
        for launch in step.launches:
            first, work = len(words), launch.work
            words += 0, launch.kernel, step.strip // (work.pixels or 1), work.units
            for argument in launch.arguments:
                if isinstance(argument, View):
                    buffer = argument.buffer
                    offset = buffer.start + argument.offset * argument.dtype.itemsize
                    words += buffer.slot, offset, buffer.shift
                    if isinstance(buffer, Constant):
                        self._constants.add(buffer)
                else:
                    words.append(argument)
            words[first] = len(words) - first
        words[start] = len(words) - start
        nodes = tuple(launch.node for launch in step.launches)
        labels = tuple(launch.label for launch in step.launches)
        costliest = self._costliest
        multiplying = tuple(x.node for x in step.launches if costliest[x.node] is x)
        self.steps.append(StepInfo(start, words[start], nodes, labels, multiplying))
