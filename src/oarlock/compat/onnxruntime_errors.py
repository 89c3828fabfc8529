"""ONNX Runtime's exceptions. Each is an OarlockError too."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from oarlock.errors import OarlockError

_NAMES = (
    "DeviceReset EPFail EngineError Fail InvalidArgument InvalidGraph InvalidProtobuf "
    "ModelLoadCanceled ModelLoaded ModelRequiresCompilation NoModel NoSuchFile NotFound "
    "NotImplemented RuntimeException"
)
_HOME = "onnxruntime.capi.onnxruntime_pybind11_state"
OFFERED: dict[str, type[OarlockError]] = {
    name: type(name, (OarlockError,), {"__module__": _HOME}) for name in _NAMES.split()
}


@contextmanager
def raising_as(names: Mapping[type[OarlockError], str]) -> Iterator[None]:
    """Turns each of Oarlock's errors into the one that is named for it, or else into `Fail`."""
    try:
        yield
    except OarlockError as error:
        raise OFFERED[names.get(type(error), "Fail")](str(error)) from error
