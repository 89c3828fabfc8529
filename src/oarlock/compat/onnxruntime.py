"""A drop-in replacement for ONNX Runtime's sessions, on the native engine."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from oarlock.compat.onnxruntime_errors import OFFERED as ERRORS
from oarlock.compat.onnxruntime_errors import raising_as
from oarlock.compat.precision import chosen_precision, cpu_precision
from oarlock.errors import InputError, ModelError, OperandError, UnsupportedError
from oarlock.formats.locate import Source
from oarlock.model import Model, TensorInfo, load
from oarlock.model.model import summary_of

__all__ = [
    "ExecutionMode", "GraphOptimizationLevel", "InferenceSession", "ModelMetadata", "NodeArg",
    "RunOptions", "SessionOptions", "__version__", "disable_telemetry_events",
    "enable_telemetry_events", "get_all_providers", "get_available_providers", "get_device",
    "get_version_string", "set_default_logger_severity", "set_default_logger_verbosity",
]  # fmt: skip

__version__ = "1.20.0"

_CPU = "CPUExecutionProvider"
_TYPE_NAMES = {"float32": "float", "float64": "double"}
# These tune ONNX Runtime's own memory, threads and logs. None of them bears on a result.
_TUNING_PROVIDER_OPTIONS = ("arena_extend_strategy", "use_arena")
_TUNING_ENTRIES = (
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.inter_op.allow_spinning",
    "session.intra_op.allow_spinning",
    "session.use_env_allocators",
)


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True)
class SessionOptions:
    """Only `intra_op_num_threads` has an effect."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    enable_profiling: bool = False
    optimized_model_filepath: str = ""

    def add_session_config_entry(self, key: str, value: str) -> None:
        if key not in _TUNING_ENTRIES:
            raise UnsupportedError(f"the session setting {key} is not supported")


@dataclass(slots=True)
class RunOptions:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    terminate: bool = False
    _entries: dict[str, str] = field(default_factory=dict)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """These tune memory and devices. None of them bears on a result."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"RunOptions has no entry {key}")
        return self._entries[key]


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    graph_name: str
    graph_description: str
    producer_name: str
    description: str
    domain: str
    version: int


class InferenceSession:
    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **others: Any,
    ) -> None:
        self._options = options = sess_options or SessionOptions()
        asked = [
            name
            for name in ("enable_profiling", "optimized_model_filepath")
            if getattr(options, name)
        ]
        if asked := asked + [name for name in others if name != "enable_fallback"]:
            raise UnsupportedError(f"{asked[0]} is not supported by Oarlock's InferenceSession")
        self.set_providers(providers, provider_options)
        model = _loaded(path_or_bytes)
        if (onnx := summary_of(model).onnx) is None:
            found = summary_of(model).format
            raise ERRORS["InvalidProtobuf"](f"InferenceSession takes an ONNX model, not {found}")
        self._inputs, self._outputs = (
            [_argument(info, onnx.axis_names[info.name]) for info in side]
            for side in (model.inputs, model.outputs)
        )
        about = (onnx.description[key] for key in ("doc_string", "domain", "model_version"))
        self._metadata = ModelMetadata(
            dict(onnx.metadata), onnx.graph_name, onnx.graph_description, onnx.tool, *about
        )
        self._predictor = model.compile(
            threads=options.intra_op_num_threads or None,
            precision=cpu_precision(model, chosen_precision()),
        )

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        names = [output.name for output in self._outputs]
        if missing := [each.name for each in self._inputs if each.name not in input_feed]:
            raise ValueError(f"the inputs {missing} are missing from the feed")
        if run_options and run_options.terminate:
            raise ERRORS["Fail"]("the run's terminate flag is set")
        with raising_as({InputError: "InvalidArgument", OperandError: "InvalidArgument"}):
            if unknown := [name for name in output_names or () if name not in names]:
                raise InputError(f"there is no output {unknown[0]!r}; the outputs are {names}")
            results = self._predictor.run(input_feed)
        return [results[names.index(name)] for name in output_names] if output_names else results

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [_CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_CPU: {}}

    def set_providers(
        self,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        listed = [providers] if isinstance(providers, str) else providers or [_CPU]
        chosen = dict((each, {}) if isinstance(each, str) else each for each in listed)
        chosen.update(zip(list(chosen), provider_options or ()))
        others = ", ".join(name for name in chosen if name != _CPU)
        lack = f"{others} was asked for, but `oarlock exec --onnxruntime` has only {_CPU}"
        if _CPU not in chosen:
            raise UnsupportedError(f"{lack}. Leave that flag out to use the real ONNX Runtime.")
        if others:
            warnings.warn(lack, stacklevel=3)
        settings = chosen[_CPU]
        if unknown := [key for key in settings if key not in _TUNING_PROVIDER_OPTIONS]:
            raise UnsupportedError(f"the provider option {unknown[0]} is not supported")

    def disable_fallback(self) -> None:
        """A no-op: there is no other provider to fall back to."""


def _loaded(source: Source) -> Model:
    is_missing = isinstance(source, str | os.PathLike) and not os.path.exists(source)
    damaged = "NoSuchFile" if is_missing else "InvalidProtobuf"
    names = {ModelError: damaged, UnsupportedError: "NotImplemented", OperandError: "InvalidGraph"}
    with raising_as(names):
        return load(source)


def _argument(info: TensorInfo, axis_names: Sequence[str]) -> NodeArg:
    names = dict(enumerate(axis_names))
    dims = enumerate(info.dims or ())
    shape = [size if size >= 0 else names.get(axis) or None for axis, size in dims]
    return NodeArg(info.name, f"tensor({_TYPE_NAMES.get(info.dtype.name, info.dtype.name)})", shape)


def get_available_providers() -> list[str]:
    return [_CPU]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return __version__


def set_default_logger_severity(level: int) -> None:
    """Nothing is logged."""


def disable_telemetry_events() -> None:
    """Nothing is sent."""


set_default_logger_verbosity = set_default_logger_severity
enable_telemetry_events = disable_telemetry_events
