"""Runs the graph's ONNX export on ONNX Runtime, which reaches GPUs and other accelerators."""

from __future__ import annotations

import importlib
import os
import tempfile
import threading
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from oarlock.core.graph import Graph, Value
from oarlock.core.interpreter import check_deadline
from oarlock.core.types import FLOAT32, Array, TensorType
from oarlock.engines.protocol import Engine, Options, StepTime
from oarlock.errors import InputError, OperandError, UnsupportedError
from oarlock.writers.onnx.convert import DEFAULT_OPSET, export_graph
from oarlock.writers.onnx.files import fits_one_file, write
from oarlock.writers.onnx.signatures import NEWEST_OPSET

_CPU = "CPUExecutionProvider"
_FATAL_ONLY = 4  # Errors come back as exceptions; logging them too would say it twice.


def import_runtime() -> Any:
    """The onnxruntime module, or None where it is not installed."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        runtime = importlib.import_module("onnxruntime")
    except ImportError:
        return None
    # Oarlock's own drop-in replacement could verify nothing.
    return None if getattr(runtime.__spec__, "origin", None) == "oarlock" else runtime


@cache
def newest_loadable_opset() -> int:
    """The onnx package often knows opsets that ONNX Runtime does not load yet."""
    for opset in range(NEWEST_OPSET, DEFAULT_OPSET, -1):
        x = Value(TensorType(FLOAT32, (1,)), "x")
        with suppress(UnsupportedError):
            model = export_graph(Graph([x], [], [x]), ["y"], opset).model
            OrtSession(model.SerializeToString(), Options(threads=1))
            return opset
    return DEFAULT_OPSET


def can_load_opset(opset: int) -> bool:
    return opset <= DEFAULT_OPSET or opset <= newest_loadable_opset()


class OrtSession(Engine):
    """An ONNX model on ONNX Runtime, with Oarlock's errors."""

    def __init__(self, model: bytes | Path, options: Options) -> None:
        runtime = self._runtime = _required_runtime()
        providers = [_CPU] if options.providers is None else list(options.providers)
        names = _provider_names(providers)
        settings = runtime.SessionOptions()
        settings.log_severity_level = _FATAL_ONLY
        settings.intra_op_num_threads = options.threads or 0
        try:
            self._session = runtime.InferenceSession(model, settings, providers, enable_fallback=0)
        except Exception as error:  # Its errors share no base class.
            raise UnsupportedError(f"ONNX Runtime cannot load the model: {error}") from None
        self._session.disable_fallback()
        if idle := [name for name in names if name not in self._session.get_providers()]:
            raise UnsupportedError(
                f"ONNX Runtime could not start {', '.join(idle)}; a library or a device that it "
                "needs may be missing"
            )
        self._names = [port.name for port in self._session.get_inputs()]

    def run(self, inputs: Sequence[Array], deadline: float | None = None) -> list[Any]:
        check_deadline(deadline)
        settings, timer = self._runtime.RunOptions(), None
        settings.log_severity_level = _FATAL_ONLY
        if deadline is not None:
            wait = min(deadline - time.monotonic(), threading.TIMEOUT_MAX)
            timer = threading.Timer(wait, setattr, (settings, "terminate", True))
            timer.start()
        try:
            return list(self._session.run(None, dict(zip(self._names, inputs)), settings))
        except Exception as error:
            check_deadline(0 if settings.terminate else None)
            raise OperandError(f"ONNX Runtime: {error}") from None
        finally:
            if timer:
                timer.cancel()

    def profile(self, inputs: Sequence[Array]) -> list[StepTime]:
        """The whole model is one step."""
        start = time.perf_counter()
        self.run(inputs)
        return [StepTime(("the model",), "ONNX Runtime", (), seconds=time.perf_counter() - start)]


def _required_runtime() -> Any:
    runtime = import_runtime()
    if runtime is None:
        raise UnsupportedError(
            "the onnxruntime engine needs ONNX Runtime: pip install onnxruntime, or its build for "
            "your accelerator, such as onnxruntime-gpu"
        )
    return runtime


def _provider_names(providers: Sequence[Any]) -> list[str]:
    available = _required_runtime().get_available_providers()
    names = [item[0] if isinstance(item, tuple) and item else item for item in providers]
    if missing := [name for name in names if name not in available] or not names:
        raise InputError(
            f"providers must be among those that this ONNX Runtime has, {available}, "
            f"but got {missing if names else names}"
        )
    return names


def create(graph: Graph, options: Options) -> OrtSession:
    _provider_names([_CPU] if options.providers is None else options.providers)
    names = [f"output{index}" for index in range(len(graph.outputs))]
    exported = export_graph(graph, names, portable=False)
    for caveat in exported.caveats:
        warnings.warn(caveat, stacklevel=5)  # at the caller of `compile`
    model = exported.model
    if fits_one_file(model):
        return OrtSession(model.SerializeToString(), options)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        write(model, Path(folder, "model.onnx"))
        return OrtSession(Path(folder, "model.onnx"), options)
