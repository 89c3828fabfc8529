"""Run, inspect and convert PaddlePaddle models with no Paddle installed."""

from oarlock._version import __version__
from oarlock.errors import OarlockError

__all__ = ["OarlockError", "__version__"]
