"""Ways to run a graph."""

from __future__ import annotations

import importlib

from oarlock.core.graph import Graph
from oarlock.engines.protocol import PRECISIONS, Engine, Options
from oarlock.errors import InputError

__all__ = ["ENGINES", "Engine", "Options", "create_engine"]

ENGINES = ("native", "reference", "onnxruntime", "zynqmp")


def create_engine(name: str, graph: Graph, options: Options) -> Engine:
    """Each engine is a module with `create(graph, options)`.

    It leaves the graph untouched, and keeps nothing that lies in the model's files.
    """
    if name not in ENGINES:
        raise InputError(f"unknown engine {name!r}; choose one of {', '.join(ENGINES)}")
    if options.precision not in PRECISIONS:
        choices = ", ".join(PRECISIONS)
        raise InputError(f"unknown precision {options.precision!r}; choose one of {choices}")
    if options.precision != "float32" and name != "native":
        raise InputError(
            f"precision {options.precision} is for the native engine, not for {name!r}"
        )
    engine: Engine = importlib.import_module(f"oarlock.engines.{name}").create(graph, options)
    return engine
