"""What programs ask of Paddle around a prediction, answered as its CPU build would."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NoReturn

from oarlock.compat.absent import inference_only
from oarlock.errors import UnsupportedError

# The release whose inference API is offered. Libraries parse it as exactly three integers.
__version__ = full_version = "3.3.1"
major, minor, patch = full_version.split(".")


class CPUPlace:
    def __repr__(self) -> str:
        return "Place(cpu)"


class CUDAPlace:
    def __init__(self, device_id: int) -> None:
        self.device_id = device_id

    def __repr__(self) -> str:
        return f"Place(gpu:{self.device_id})"


class Executor:
    """LAC builds one beside its predictor, and runs it only to train."""

    def __init__(self, place: Any = None) -> None:
        self.place = place

    def run(self, *_: Any, **__: Any) -> NoReturn:
        raise inference_only("Executor.run")


def _no(*_: Any, **__: Any) -> bool:
    return False


is_compiled_with_cuda = is_compiled_with_rocm = is_compiled_with_xpu = _no
is_compiled_with_custom_device = is_bfloat16_supported = is_float16_supported = _no


def cuda() -> str:
    return "False"


cudnn = cuda


def device_count() -> int:
    return 0


def get_all_custom_device_type() -> list[str]:
    return []


def get_device() -> str:
    return "cpu"


def set_device(device: str) -> CPUPlace:
    if device != "cpu":
        raise UnsupportedError(
            f"paddle.set_device({device!r}): only 'cpu' is available. "
            "For a GPU, call enable_use_gpu on the predictor's Config."
        )
    return CPUPlace()


def get_rank(group: Any = None) -> int:
    return 0


def get_world_size(group: Any = None) -> int:
    return 1


def use_pir_api() -> bool:
    return True


def _nothing_to_do() -> None:
    pass


enable_static = disable_static = disable_signal_handler = empty_cache = _nothing_to_do


@contextmanager
def no_grad() -> Iterator[None]:
    yield


def set_flags(flags: Mapping[str, Any]) -> None:
    """Flags tune Paddle's allocators and kernels. One asks for a check that is not made here."""
    if flags.get("FLAGS_check_nan_inf"):
        raise UnsupportedError("FLAGS_check_nan_inf is not supported")


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise ImportError(err_msg or f"{module_name} is needed, but cannot be imported") from error
