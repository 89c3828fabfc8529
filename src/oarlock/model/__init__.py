"""The public `load`, Model and Predictor, which join the readers, front ends and engines."""

from oarlock.model.model import Model, load
from oarlock.model.predictor import Predictor
from oarlock.model.tensors import LoDTensor, TensorInfo

__all__ = ["LoDTensor", "Model", "Predictor", "TensorInfo", "load"]
