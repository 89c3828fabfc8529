"""`load`, Model and Predictor: the stages joined."""

from oarlock.model.model import Model, load
from oarlock.model.predictor import Predictor
from oarlock.model.tensors import LoDTensor, TensorInfo

__all__ = ["LoDTensor", "Model", "Predictor", "TensorInfo", "load"]
