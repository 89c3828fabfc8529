"""Run, inspect and convert PaddlePaddle models with no Paddle installed."""

from oarlock.core.collector import collector_paused as _collector_paused

with _collector_paused():  # Importing makes many objects, and none of them is garbage.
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
