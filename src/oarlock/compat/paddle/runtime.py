"""Paddle's device, version and flag queries, answered as its CPU build would."""

from __future__ import annotations

import hashlib
import importlib
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any

from oarlock.compat.absent import Partial
from oarlock.errors import UnsupportedError

# The release whose inference API is offered. Libraries parse it as exactly three integers.
__version__ = full_version = "3.3.1"
major, minor, patch = full_version.split(".")
__git_commit__ = commit = "oarlock"
CUDA_HOME = None


class CPUPlace:
    def __repr__(self) -> str:
        return "Place(cpu)"


class CUDAPlace:
    def __init__(self, device_id: int) -> None:
        self.device_id = device_id

    def __repr__(self) -> str:
        return f"Place(gpu:{self.device_id})"


def check_place(place: Any) -> None:
    if not (place is None or isinstance(place, CPUPlace) or place == "cpu"):
        raise UnsupportedError(
            f"{place!r} is not available: only the CPU is. "
            "For a GPU, call enable_use_gpu on a predictor's Config."
        )


def _no(*_: Any, **__: Any) -> bool:
    return False


is_compiled_with_cuda = is_compiled_with_rocm = is_compiled_with_xpu = _no
is_compiled_with_ipu = is_compiled_with_mlu = is_compiled_with_npu = is_compiled_with_cinn = _no
is_compiled_with_custom_device = is_bfloat16_supported = is_float16_supported = _no
is_initialized = _no  # of a group of processes


def cuda() -> str:
    return "False"


cudnn = cuda


def device_count() -> int:
    return 0


def get_all_custom_device_type() -> list[str]:
    return []


get_available_device = get_available_custom_device = get_all_custom_device_type


def get_cudnn_version() -> None:
    return None


def get_device() -> str:
    return "cpu"


def set_device(device: str) -> CPUPlace:
    check_place(device)
    return CPUPlace()


def get_rank(group: Any = None) -> int:
    return 0


def get_world_size(group: Any = None) -> int:
    return 1


class ParallelEnv(Partial):
    rank = local_rank = get_rank()
    world_size = nranks = get_world_size()


def use_pir_api() -> bool:
    return True


def _nothing_to_do() -> None:
    pass


disable_signal_handler = empty_cache = synchronize = _nothing_to_do
_mode = {"dynamic": True}  # Libraries read it back, but everything here works in both.


def enable_static() -> None:
    _mode["dynamic"] = False


def disable_static(place: Any = None) -> None:
    check_place(place)
    _mode["dynamic"] = True


def in_dynamic_mode() -> bool:
    return _mode["dynamic"]


in_dygraph_mode = in_dynamic_mode


def guard(place: Any = None) -> AbstractContextManager[None]:
    check_place(place)
    return nullcontext()


def get_default_dtype() -> str:
    return "float32"


def set_default_dtype(dtype: Any) -> None:
    if str(dtype) != get_default_dtype():
        raise UnsupportedError(f"paddle.set_default_dtype({dtype!r}): only float32 is supported")


def md5file(fname: str) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with open(fname, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def set_flags(flags: Mapping[str, Any]) -> None:
    """Most flags only tune Paddle's allocators and kernels. Its NaN check is not implemented."""
    if flags.get("FLAGS_check_nan_inf"):
        raise UnsupportedError("FLAGS_check_nan_inf is not supported")


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise ImportError(err_msg or f"{module_name} is needed, but cannot be imported") from error
