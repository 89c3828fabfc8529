"""Run, inspect and convert PaddlePaddle models with no Paddle installed."""

import typing as _typing

from oarlock.core.collector import collector_paused as _collector_paused

with _collector_paused():  # Importing makes many objects, and none of them is garbage.
    from oarlock import compat
    from oarlock._version import __version__
    from oarlock.errors import OarlockError
    from oarlock.frontends.paddle.custom import register_op
    from oarlock.model import LoDTensor, Model, Predictor, TensorInfo, load

if _typing.TYPE_CHECKING:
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


def __getattr__(name: str) -> "type[Pipeline]":
    """Pillow and YAML are slow to import, and only images need them."""
    if name != "Pipeline":
        raise AttributeError(f"module 'oarlock' has no attribute {name!r}")
    from oarlock.pipeline.api import Pipeline

    return Pipeline
