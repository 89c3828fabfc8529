"""Lite's configurations, and the enums that they take."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NoReturn

from oarlock.compat.precision import chosen_precision, cpu_precision
from oarlock.compat.session import as_bytes, threads_for
from oarlock.errors import InputError, UnsupportedError
from oarlock.model import Predictor, load

__all__ = [
    "CLPrecisionType", "CLTuneMode", "CxxConfig", "DataLayoutType", "MobileConfig", "Opt", "Place",
    "PowerMode", "PrecisionType", "TargetType",
]  # fmt: skip


class TargetType(IntEnum):
    Unk, Host, X86, ARM, OpenCL, Any, FPGA = 0, 1, 2, 4, 5, 6, 7
    XPU, BM, MLU, RKNPU, APU = range(9, 14)
    HUAWEI_ASCEND_NPU, IMAGINATION_NNA, INTEL_FPGA, Metal, NNAdapter = range(14, 19)


class PrecisionType(IntEnum):
    Unk, FP32, INT8, INT32, Any, FP16, BOOL, INT64, INT16, UINT8, FP64 = range(11)


class DataLayoutType(IntEnum):
    Unk, NCHW, Any, NHWC, ImageDefault, ImageFolder, ImageNW = range(7)
    MetalTexture2DArray, MetalTexture2D = range(7, 9)


class PowerMode(IntEnum):
    LITE_POWER_HIGH, LITE_POWER_LOW, LITE_POWER_FULL, LITE_POWER_NO_BIND = range(4)
    LITE_POWER_RAND_HIGH, LITE_POWER_RAND_LOW = range(4, 6)


class CLTuneMode(IntEnum):
    CL_TUNE_NONE, CL_TUNE_RAPID, CL_TUNE_NORMAL, CL_TUNE_EXHAUSTIVE = range(4)


class CLPrecisionType(IntEnum):
    CL_PRECISION_AUTO, CL_PRECISION_FP32, CL_PRECISION_FP16 = range(3)


_CPU_TARGETS = (TargetType.Host, TargetType.X86, TargetType.ARM, TargetType.Any)


@dataclass(frozen=True)
class Place:
    target: TargetType
    percision: PrecisionType = PrecisionType.FP32  # Lite's spelling of the keyword
    layout: DataLayoutType = DataLayoutType.NCHW
    device: int = 0

    def is_valid(self) -> bool:
        return all((self.target, self.percision, self.layout))


class _Config:
    def __init__(self) -> None:
        self._folder = self._program = self._params = ""
        self._buffers: tuple[bytes, bytes] | None = None
        self._threads: int | None = None
        self._power_mode = PowerMode.LITE_POWER_NO_BIND

    def set_model_dir(self, path: str) -> None:
        self._folder = os.fspath(path)

    def model_dir(self) -> str:
        return self._folder

    def set_model_buffer(
        self, program: Any, program_size: int, params: Any, params_size: int
    ) -> None:
        self._buffers = as_bytes(program, program_size), as_bytes(params, params_size)

    def is_model_from_memory(self) -> bool:
        return self._buffers is not None

    def set_threads(self, threads: int) -> None:
        self._threads = int(threads)

    def threads(self) -> int:
        return 1 if self._threads is None else self._threads

    def set_power_mode(self, mode: PowerMode) -> None:
        self._power_mode = mode

    def power_mode(self) -> PowerMode:
        return self._power_mode

    def _accept(self, *_: Any, **__: Any) -> None:
        """A setting for Lite's passes or for a device that is not in use."""

    set_opencl_binary_path_name = set_opencl_tune = set_opencl_precision = _accept
    set_metal_use_mps = set_metal_use_memory_reuse = set_metal_lib_path = _accept
    set_nnadapter_device_names = set_nnadapter_context_properties = _accept
    set_nnadapter_model_cache_dir = set_nnadapter_model_cache_buffers = _accept
    set_nnadapter_dynamic_shape_info = set_nnadapter_subgraph_partition_config_path = _accept
    set_nnadapter_mixed_precision_quantization_config_path = _accept
    set_passes_internal = add_discarded_pass = _accept

    def _compile(self) -> Predictor:
        if self._buffers is not None:
            model = load(self._buffers[0], self._buffers[1] or None)
        elif self._program:
            model = load(self._program, self._params or None)
        elif self._folder:
            model = load(self._folder)
        else:
            raise InputError(f"the {type(self).__name__} names no model")
        precision = cpu_precision(model, chosen_precision())
        return model.compile(threads=threads_for(self._threads), precision=precision)


class MobileConfig(_Config):
    def set_model_from_file(self, path: str) -> None:
        self._program, self._buffers = os.fspath(path), None

    def set_model_from_buffer(self, buffer: Any) -> None:
        self._buffers = as_bytes(buffer), b""


class CxxConfig(_Config):
    def set_model_file(self, path: str) -> None:
        self._program = os.fspath(path)

    def model_file(self) -> str:
        return self._program

    def set_param_file(self, path: str) -> None:
        self._params = os.fspath(path)

    def param_file(self) -> str:
        return self._params

    def set_valid_places(self, places: Iterable[Place]) -> None:
        """Lite falls back from one place to the next, so any list with a CPU in it will do."""
        targets = [TargetType(place.target) for place in places]
        if targets and not any(target in _CPU_TARGETS for target in targets):
            raise UnsupportedError(
                f"the valid places are {', '.join(target.name for target in targets)}, but this "
                "shim runs on the CPU: add Place(TargetType.Host)"
            )


class Opt:
    def __init__(self) -> None:
        refuse_saving("paddlelite.lite.Opt")


def refuse_saving(name: str) -> NoReturn:
    raise UnsupportedError(
        f"{name} is not available: Oarlock writes no Lite models. It runs the original model and "
        "its .nb file alike, with no step in between."
    )
