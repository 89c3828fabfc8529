"""Run, inspect and convert PaddlePaddle models with no Paddle installed."""

import typing as _typing
from importlib import import_module as _import_module

from oarlock.core.collector import collector_paused as _collector_paused

with _collector_paused():  # Importing makes many objects, and none of them is garbage.
    from oarlock._version import __version__
    from oarlock.errors import OarlockError
    from oarlock.model import LoDTensor, Model, Predictor, TensorInfo, load

if _typing.TYPE_CHECKING:
    from oarlock import compat
    from oarlock.frontends.paddle.custom import register_op
    from oarlock.pipeline.api import Pipeline

__all__ = [
    "LoDTensor",
    "Model",
    "OarlockError",
    "Pipeline",
    "Predictor",
    "TensorInfo",
    "__version__",
    "compat",
    "load",
    "register_op",
]


# Running a model on arrays needs none of these, and they are slow to import.
_HOMES = {"Pipeline": "pipeline.api", "register_op": "frontends.paddle.custom", "compat": "compat"}


def __getattr__(name: str) -> _typing.Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'oarlock' has no attribute {name!r}")
    module = _import_module(f"oarlock.{_HOMES[name]}")
    return getattr(module, name, module)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
