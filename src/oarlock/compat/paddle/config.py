"""`paddle.inference.Config`: where the model is, the device, and a great many switches."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any

from oarlock.compat.precision import chosen_precision, cpu_precision, is_quantized
from oarlock.compat.session import as_bytes, threads_for
from oarlock.errors import InputError, UnsupportedError
from oarlock.model import Predictor, load


class PrecisionType(IntEnum):
    Float32 = 0
    Int8 = 1
    Half = 2
    Bfloat16 = 3


class PassBuilder:
    """Paddle's passes only make a program faster, and Oarlock has its own."""

    def all_passes(self) -> list[str]:
        return []

    def _accept(self, *_: Any) -> None:
        pass

    append_pass = insert_pass = delete_pass = set_passes = turn_on_debug = _accept


class Config:
    Precision = PrecisionType
    Float32, Int8, Half, Bfloat16 = PrecisionType

    def __init__(self, model: Config | str | None = None, params: str | None = None) -> None:
        self._folder = self._program = self._params = ""
        self._buffers: tuple[bytes, bytes] | None = None
        self._threads: int | None = None
        self._gpu: int | None = None
        self._switches: dict[str, bool] = {}
        self._bfloat16_ops: frozenset[str] = frozenset()
        if isinstance(model, Config):
            vars(self).update(vars(model), _switches=dict(model._switches))
        elif model is not None:
            self.set_model(model, params)

    def set_model(self, model: str, params: str | None = None) -> None:
        """A folder, a program and its weights, or a folder and the prefix of files in it."""
        self._folder = self._program = self._params = ""
        self._buffers = None
        if params is None:
            self._folder = os.fspath(model)
        elif os.path.isdir(model):
            prefix = os.path.join(model, params)
            suffix = ".json" if os.path.exists(f"{prefix}.json") else ".pdmodel"
            self._program, self._params = prefix + suffix, f"{prefix}.pdiparams"
        else:
            self._program, self._params = os.fspath(model), os.fspath(params)

    def set_prog_file(self, path: str) -> None:
        self._program = os.fspath(path)

    def set_params_file(self, path: str) -> None:
        self._params = os.fspath(path)

    def set_model_buffer(
        self, program: Any, program_size: int, params: Any, params_size: int
    ) -> None:
        self._buffers = as_bytes(program, program_size), as_bytes(params, params_size)

    def model_dir(self) -> str:
        return self._folder

    def prog_file(self) -> str:
        return self._program

    def params_file(self) -> str:
        return self._params

    def model_from_memory(self) -> bool:
        return self._buffers is not None

    def set_cpu_math_library_num_threads(self, threads: int) -> None:
        self._threads = int(threads)

    def cpu_math_library_num_threads(self) -> int:
        return 1 if self._threads is None else self._threads

    def enable_use_gpu(
        self,
        memory_pool_init_size_mb: int,
        device_id: int = 0,
        precision_mode: PrecisionType = PrecisionType.Float32,
    ) -> None:
        self._gpu = int(device_id)
        if precision_mode != PrecisionType.Float32:
            _warn(f"precision_mode={precision_mode!r}", "on a GPU, a model keeps its own precision")

    def disable_gpu(self) -> None:
        self._gpu = None

    def use_gpu(self) -> bool:
        return self._gpu is not None

    def gpu_device_id(self) -> int:
        return self._gpu or 0

    def enable_low_precision_io(self, x: bool = True) -> None:
        if x:
            raise UnsupportedError("Config.enable_low_precision_io is not supported")

    def disable_mkldnn(self) -> None:
        """In Paddle, bfloat16 is part of oneDNN."""
        self._switches.update(mkldnn_enabled=False, mkldnn_bfloat16_enabled=False)

    def set_bfloat16_op(self, op_types: Iterable[str]) -> None:
        self._bfloat16_ops = frozenset(op_types)

    def enable_mkldnn_int8(self, mkldnn_int8_enabled_op_types: Iterable[str] = ()) -> None:
        """A quantized model runs on integer kernels with or without this."""
        self._switches["mkldnn_int8_enabled"] = True
        if set(mkldnn_int8_enabled_op_types):
            _warn("Config.enable_mkldnn_int8's list of ops", "every quantized layer runs in int8")

    def enable_onednn_int8(self, onednn_int8_enabled_op_types: Iterable[str] = ()) -> None:
        self.enable_mkldnn_int8(onednn_int8_enabled_op_types)

    disable_onednn = disable_mkldnn

    def pass_builder(self) -> PassBuilder:
        return PassBuilder()

    def summary(self) -> str:
        model = "in memory" if self._buffers else self._program or self._folder
        device = f"GPU {self._gpu} through ONNX Runtime" if self.use_gpu() else "the CPU"
        return f"Oarlock on {device}; model {model}"

    def _compile(self) -> Predictor:
        if self._buffers is not None:
            model = load(self._buffers[0], self._buffers[1] or None)
        elif self._program or self._folder:
            model = load(self._program or self._folder, self._params or None)
        else:
            raise InputError("the Config names no model: call set_model or set_model_buffer")
        threads = threads_for(self._threads)
        if self._switches.get("mkldnn_int8_enabled") and not is_quantized(model):
            _warn("Config.enable_mkldnn_int8", "the model is not quantized")
        asks_bfloat16 = self._switches.get("mkldnn_bfloat16_enabled")
        if self._gpu is None:
            chosen = chosen_precision("bfloat16" if asks_bfloat16 else "float32")
            precision = cpu_precision(model, chosen, self._bfloat16_ops)
            return model.compile(threads=threads, precision=precision)
        if chosen_precision() != "float32":
            raise UnsupportedError("--precision is for the CPU, but the program asks for a GPU")
        if asks_bfloat16:
            _warn("Config.enable_mkldnn_bfloat16", "it is for the CPU, and the GPU is in use")
        return model.compile("onnxruntime", threads, _gpu_providers(self._gpu))


def _gpu_providers(device_id: int) -> list[Any]:
    from oarlock.engines.onnxruntime import import_runtime  # importing onnx is slow

    runtime = import_runtime()
    if runtime is None or "CUDAExecutionProvider" not in runtime.get_available_providers():
        raise UnsupportedError(
            "the program asks for a GPU, which Oarlock reaches through ONNX Runtime's CUDA build: "
            "pip install onnxruntime-gpu, or run the program on the CPU"
        )
    return [("CUDAExecutionProvider", {"device_id": device_id}), "CPUExecutionProvider"]


def _warn(request: str, reason: str) -> None:
    warnings.warn(f"{request} has no effect: {reason}", stacklevel=3)


# Switches that programs read back: getter -> Paddle's default, what sets it, what clears it.
_REMEMBERED = {
    "glog_info_disabled": (False, "disable_glog_info", ""),
    "ir_optim": (True, "switch_ir_optim", ""),
    "mkldnn_enabled": (True, "enable_mkldnn enable_onednn", ""),
    "mkldnn_bfloat16_enabled": (False, "enable_mkldnn_bfloat16 enable_onednn_bfloat16", ""),
    "mkldnn_int8_enabled": (False, "", ""),
    "new_ir_enabled": (False, "enable_new_ir", ""),
    "onnxruntime_enabled": (False, "enable_onnxruntime", "disable_onnxruntime"),
    "specify_input_name": (False, "switch_specify_input_names", ""),
    "use_feed_fetch_ops_enabled": (False, "switch_use_feed_fetch_ops", ""),
}
_ALWAYS_OFF = """
    lite_engine_enabled openvino_engine_enabled
    shape_range_info_collected tensorrt_dla_enabled tensorrt_dynamic_shape_enabled
    tensorrt_engine_enabled tuned_tensorrt_dynamic_shape use_opencl use_xpu
"""
# These choose how Paddle reaches a result, not which result.
_TUNING = """
    collect_shape_range_info delete_pass disable_mkldnn_fc_passes disable_onednn_fc_passes
    enable_cinn enable_memory_optim enable_new_executor enable_openvino_engine
    enable_ort_optimization enable_tensorrt_memory_optim enable_tuned_tensorrt_dynamic_shape
    exp_disable_mixed_precision_ops exp_disable_tensorrt_dynamic_shape_ops exp_disable_tensorrt_ops
    exp_disable_tensorrt_subgraph exp_enable_mixed_precision_ops exp_enable_use_cutlass
    set_mkldnn_cache_capacity set_mkldnn_op set_onednn_cache_capacity set_onednn_op
    set_optim_cache_dir set_optimization_level set_tensorrt_optimization_level
    set_trt_dynamic_shape_info switch_ir_debug use_optimized_model
"""
_WARNED = {
    "enable_custom_passes enable_lite_engine": "Oarlock runs its own passes",
    "enable_profile": "use `oarlock bench --profile`",
    "enable_save_optim_model": "Oarlock caches kernels, and writes no optimized model",
    "enable_tensorrt_engine": "Oarlock uses ONNX Runtime's CUDA provider on a GPU",
}
_REFUSED = """
    enable_custom_device enable_dlnne enable_ipu enable_opencl enable_quantizer enable_tensorrt_dla
    enable_tensorrt_varseqlen enable_xpu load_ipu_config nnadapter set_dist_config set_ipu_config
    set_xpu_config set_xpu_device_id
"""


def _define(names: str, make: Callable[[str], Callable[..., Any]]) -> None:
    for name in names.split():
        setattr(Config, name, make(name))


def _define_switch(getter: str, default: bool, setters: str, clearers: str) -> None:
    def read(config: Config) -> bool:
        return config._switches.get(getter, default)

    def write(config: Config, x: bool = True) -> None:
        config._switches[getter] = bool(x)

    _define(getter, lambda _: read)
    _define(setters, lambda _: write)
    _define(clearers, lambda _: lambda config: write(config, False))


def _define_warning(names: str, reason: str) -> None:
    _define(names, lambda name: lambda *_, **__: _warn(f"Config.{name}", reason))


def _refusal(name: str) -> Callable[..., None]:
    def refuse(*_: Any, **__: Any) -> None:
        raise UnsupportedError(
            f"Config.{name} is not supported: Oarlock runs a model as it was saved, on the CPU, "
            "or on an NVIDIA GPU after enable_use_gpu"
        )

    return refuse


for _getter, _switch in _REMEMBERED.items():
    _define_switch(_getter, *_switch)
for _names, _reason in _WARNED.items():
    _define_warning(_names, _reason)
_define(
    "onednn_enabled onednn_bfloat16_enabled onednn_int8_enabled",
    lambda name: vars(Config)[name.replace("onednn", "mkldnn")],
)
_define(_ALWAYS_OFF, lambda _: lambda config: False)
_define(_TUNING, lambda _: lambda *_, **__: None)
_define(_REFUSED, _refusal)
