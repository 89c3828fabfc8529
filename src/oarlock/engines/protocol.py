"""The interface of an engine."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from oarlock.core.graph import Node
from oarlock.core.interpreter import Observer
from oarlock.core.types import Array

PRECISIONS = ("float32", "bfloat16", "int8")
FALLBACK_NOTICE = "this processor has no fast bfloat16 instructions, so float32 is used"


class Options(NamedTuple):
    threads: int | None = None
    providers: Sequence[Any] | None = None
    precision: str = "float32"  # The others are for the native engine.


@dataclass
class StepTime:
    """The profile of one step of a run. A step inside a loop holds the sum over its iterations."""

    ops: tuple[str, ...]  # the model's ops that it computes, in order
    kernel: str
    shape: tuple[int, ...]
    instructions: str = ""  # the instruction set, where the engine chooses one
    seconds: float = 0
    flops: int = 0
    stage: str = ""  # its segment, and the branches and loops around that
    runs: int = 0  # in one run of the model, if the engine counts them

    @property
    def name(self) -> str:
        return self.ops[0]

    @staticmethod
    def in_numpy(node: Node, results: Sequence[Any]) -> StepTime:
        shape = results[0].shape if isinstance(results[0], np.ndarray) else ()
        return StepTime((node.describe(),), f"NumPy {node.op.name}", shape)


class Planning(NamedTuple):
    """One occasion on which an engine had to plan part of a graph for new shapes."""

    name: str  # of the part's first op
    shapes: tuple[tuple[int, ...], ...]  # of its inputs
    reason: str
    seconds: float


class Engine(Protocol):
    # The outputs that each run makes anew: row-major, and sharing memory with no other fresh
    # output, no input and nothing that the engine keeps. The rest may be views of anything.
    fresh_outputs: frozenset[int] = frozenset()

    def run(self, inputs: Sequence[Array], deadline: float | None = None) -> list[Any]:
        """Inputs have the graph's dtypes and ranks. `deadline` is a `time.monotonic` reading."""

    def profile(self, inputs: Sequence[Array]) -> list[StepTime]:
        """Runs the graph, and gives its steps in order."""

    def plannings(self) -> list[Planning]:
        """The most recent plannings, oldest first."""
        return []

    def with_threads(self, threads: int) -> Engine:
        """An engine that shares this one's weights. Only the native one changes its threads."""
        return self


def time_nodes(run: Callable[[Observer], object]) -> list[StepTime]:
    """Profile an interpreter. `run` must run it with the observer that it is given."""
    steps: dict[Node, StepTime] = {}
    start = time.perf_counter()

    def observe(node: Node, operands: Sequence[Any], results: Sequence[Any]) -> None:
        nonlocal start
        seconds = time.perf_counter() - start
        if not node.regions:
            steps.setdefault(node, StepTime.in_numpy(node, results)).seconds += seconds
        start = time.perf_counter()

    run(observe)
    return list(steps.values())
