"""A compiled model as immutable data, which any number of engines may share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.types import Array
from oarlock.engines.native.base.target import Target
from oarlock.engines.native.executor import GraphExecutor
from oarlock.engines.native.runner import Run
from oarlock.engines.native.runtime.entries import RuntimeCode


class PreparedModel(NamedTuple):
    """The optimized graph as stages. Threads, plans and arenas come with each `Run`."""

    target: Target
    executor: GraphExecutor
    constants: dict[Value, Array]  # those that Python reads in a run
    fresh_outputs: frozenset[int]

    def execute(self, run: Run, inputs: Sequence[Array]) -> list[Any]:
        with np.errstate(all="ignore"):
            return self.executor.execute(self.constants.copy(), run, inputs)


class CompiledModel(NamedTuple):
    """A model that is prepared for this processor, with the code that runs its plans."""

    prepared: PreparedModel
    runtime: RuntimeCode
    precision: str
    falls_back: bool  # whether float32 stands in for the bfloat16 that was asked for
