"""Run, inspect and convert PaddlePaddle models with no Paddle installed."""

from oarlock import compat
from oarlock._version import __version__
from oarlock.errors import OarlockError
from oarlock.lower.custom import register_op
from oarlock.model import LoDTensor, Model, Predictor, TensorInfo, load

__all__ = [
    "LoDTensor",
    "Model",
    "OarlockError",
    "Predictor",
    "TensorInfo",
    "__version__",
    "compat",
    "load",
    "register_op",
]
