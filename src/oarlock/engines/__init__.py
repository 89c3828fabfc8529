"""Ways to run a graph."""

from __future__ import annotations

import importlib

from oarlock.core.graph import Graph
from oarlock.engines.protocol import PRECISIONS, Engine, Options
from oarlock.errors import InputError

__all__ = ["ENGINES", "Engine", "Options", "create_engine", "restore_engine", "store_engine"]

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


def restore_engine(key: str, options: Options) -> Engine | None:
    """The native engine that the start-up cache holds for the graph of that key, if any."""
    from oarlock.engines import native  # importing LLVM is slow

    return native.restore(key, options)


def store_engine(key: str, engine: Engine, graph: Graph) -> bool:
    """Offers the start-up cache a native engine, made from `graph`. Returns whether it could."""
    from oarlock.core.ops.custom import Custom
    from oarlock.engines.native.engine import NativeEngine

    assert isinstance(engine, NativeEngine)
    if any(isinstance(node.op, Custom) for node in graph.walk()):  # It calls the user's code.
        return False
    engine.store(key)
    return True
