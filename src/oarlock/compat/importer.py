"""The import hook that maps Paddle's modules, and on request ONNX Runtime's, to the shims."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from oarlock.compat.absent import absent, inference_only

PACKAGES = ("paddle", "paddlelite", "paddle2onnx")
ONNX_RUNTIME = "onnxruntime"

# Each module's contents, as "module in this package: names", where a name may be NEW=OLD.
# With no names, the module's `OFFERED` or `__all__`.
_BUILD_FLAGS = " ".join(
    f"is_compiled_with_{x}" for x in ("cuda", "rocm", "xpu", "ipu", "mlu", "npu", "cinn")
)
_PLACES = "CPUPlace CUDAPlace"
_MODE = "in_dynamic_mode in_dygraph_mode get_default_dtype set_default_dtype"
_DEVICE = f"paddle.runtime: {_BUILD_FLAGS} is_compiled_with_custom_device get_device set_device"
# Paddle 1's modules, which later releases keep under `paddle.base`.
_FLUID = {
    "": [
        f"paddle.runtime: {_PLACES} {_BUILD_FLAGS} in_dygraph_mode",
        "paddle.static:",
        "paddle.static: DenseTensor LoDTensor create_lod_tensor",
    ],
    ".core": [
        "paddle.fluid:",
        f"paddle.runtime: {_PLACES} {_BUILD_FLAGS}",
        "paddle.static: DenseTensor LoDTensor Scope",
    ],
    ".dygraph": ["paddle.runtime: guard", "paddle.tensor: to_variable=to_tensor"],
    ".dygraph.jit": ["paddle.jit:"],
    ".executor": ["paddle.static: Executor global_scope scope_guard"],
    ".framework": [f"paddle.runtime: {_MODE}", "paddle.static:"],
    ".io": ["paddle.static: load_inference_model=load_fluid_model"],
}
_STATIC = ["paddle.static:", "paddle.static: load_inference_model"]
_CONTENTS: dict[str, list[str]] = {
    ONNX_RUNTIME: ["onnxruntime:"],
    "onnxruntime.capi": [],
    "onnxruntime.capi._pybind_state": ["onnxruntime:", "onnxruntime_errors:"],
    "onnxruntime.capi.onnxruntime_inference_collection": ["onnxruntime: InferenceSession"],
    "onnxruntime.capi.onnxruntime_pybind11_state": ["onnxruntime:", "onnxruntime_errors:"],
    "paddle": [
        _DEVICE,
        f"paddle.runtime: __version__ {_PLACES} {_MODE} enable_static disable_static",
        "paddle.runtime: __git_commit__ disable_signal_handler get_cudnn_version set_flags",
        "paddle.creation: seed",
        "paddle.tensor:",
    ],
    **{f"paddle.{top}{rest}": _FLUID[rest] for top in ("base", "fluid") for rest in _FLUID},
    "paddle.amp": ["paddle.runtime: is_bfloat16_supported is_float16_supported"],
    "paddle.dataset": [],
    "paddle.dataset.common": ["paddle.runtime: md5file"],
    "paddle.device": [
        _DEVICE,
        "paddle.runtime: get_all_custom_device_type get_cudnn_version synchronize",
        "paddle.runtime: get_available_device get_available_custom_device",
    ],
    "paddle.device.cuda": ["paddle.runtime: device_count empty_cache"],
    "paddle.distributed": ["paddle.runtime: ParallelEnv get_rank get_world_size is_initialized"],
    "paddle.framework": [f"paddle.runtime: use_pir_api {_MODE}"],
    "paddle.inference": ["paddle.inference:"],
    "paddle.io": ["paddle.io:"],
    "paddle.jit": ["paddle.jit:"],
    "paddle.nn": [],
    "paddle.nn.functional": ["paddle.functional:"],
    "paddle.static": _STATIC,
    "paddle.static.io": _STATIC,
    "paddle.tensor": ["paddle.tensor:"],
    "paddle.utils": ["paddle.runtime: try_import"],
    "paddle.utils.cpp_extension.cpp_extension": ["paddle.runtime: CUDA_HOME"],
    "paddle.version": ["paddle.runtime: full_version major minor patch commit cuda cudnn"],
    "paddle2onnx": ["paddle2onnx: __version__ export dygraph2onnx"],
    "paddle2onnx.command": ["paddle2onnx: c_paddle_to_onnx program2onnx"],
    "paddle2onnx.convert": ["paddle2onnx: export dygraph2onnx"],
    "paddlelite": ["lite.predictor: __version__"],
    "paddlelite.lite": ["lite.config:", "lite.predictor:"],
}


def activate(packages: Sequence[str]) -> None:
    served = {
        name
        for finder in sys.meta_path
        if isinstance(finder, _Importer)
        for name in finder.packages
    }
    if not served.issuperset(packages):
        sys.meta_path.insert(0, _Importer(packages))


def take_over(name: str) -> None:
    """Put the shim in place of the module that is being imported."""
    activate([name] if name == ONNX_RUNTIME else PACKAGES)
    del sys.modules[name]
    importlib.import_module(name)


def is_shim(module: ModuleType) -> bool:
    return isinstance(getattr(module, "__loader__", None), _Importer)


class _Importer:
    def __init__(self, packages: Sequence[str]) -> None:
        self.packages = packages

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "pip" and "paddle" in sys.modules:
            # Setuptools can fail to load after pip. PaddleNLP counts on Paddle having loaded it.
            with suppress(ImportError):
                importlib.import_module("setuptools")
        if name.partition(".")[0] not in self.packages:
            return None
        if name.startswith("paddle.") and name.endswith(".__main__"):
            raise inference_only(f"python -m {name.removesuffix('.__main__')}")
        if name in _CONTENTS or (name.startswith("paddle.") and _is_framework(name)):
            return ModuleSpec(name, self, origin="oarlock", is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        contents = vars(module)
        for entry in _CONTENTS.get(module.__name__, ()):
            home, _, names = entry.partition(":")
            source = importlib.import_module(f"oarlock.compat.{home}")
            contents.update(_offered(source, names.split()))
        contents["__getattr__"] = partial(_find_attribute, module.__name__)


def _offered(source: ModuleType, names: list[str]) -> dict[str, Any]:
    if not names and hasattr(source, "OFFERED"):
        return dict(source.OFFERED)
    return {
        n.partition("=")[0]: getattr(source, n.rpartition("=")[2]) for n in names or source.__all__
    }


def _find_attribute(module: str, name: str) -> Any:
    full_name = f"{module}.{name}"
    if full_name in _CONTENTS:
        return importlib.import_module(full_name)
    if _is_framework(module) and not name.startswith("__"):
        return absent(full_name)
    raise AttributeError(f"Oarlock's shim for {module} has no {name!r}", name=name)


def _is_framework(module: str) -> bool:
    """Whether any name in this module must import, as a placeholder.

    Libraries import much of the framework and never call it. They probe the inference modules
    with `hasattr`, so those get no placeholders.
    """
    parts = module.split(".")
    return parts[0] == "paddle" and parts[1:2] != ["inference"]
