"""Run, inspect and convert PaddlePaddle models with no Paddle installed."""

from oarlock._version import __version__
from oarlock.errors import OarlockError
from oarlock.model import Model, Predictor, load

__all__ = ["Model", "OarlockError", "Predictor", "__version__", "load"]
