"""Ways to run a graph."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from oarlock.core.graph import Graph
from oarlock.core.types import Array
from oarlock.errors import InputError

ENGINES = ("native", "reference", "onnxruntime", "zynqmp")


@dataclass(frozen=True)
class Options:
    threads: int | None = None
    providers: Sequence[Any] | None = None


class Engine(Protocol):
    def run(self, inputs: Sequence[Array], deadline: float | None = None) -> list[Any]:
        """The graph's outputs, which may be views of the inputs, of weights or of each other.

        Inputs have the graph's dtypes and ranks. `deadline` is a `time.monotonic` reading.
        """


def create_engine(name: str, graph: Graph, options: Options) -> Engine:
    """Each engine is a module with `create(graph, options)`. It may rewrite the graph."""
    if name not in ENGINES:
        raise InputError(f"unknown engine {name!r}; choose one of {', '.join(ENGINES)}")
    engine: Engine = importlib.import_module(f"oarlock.engines.{name}").create(graph, options)
    return engine
