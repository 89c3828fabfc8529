"""The functions of `paddle.nn.functional` that scripts apply to a model's results."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.compat.paddle.dtypes import FLOAT32, as_float
from oarlock.compat.paddle.maths import cast, integers, sigmoid, softmax
from oarlock.compat.paddle.tensor import on_tensors
from oarlock.core.interpreter import Interpreter
from oarlock.core.types import Array
from oarlock.errors import InputError, UnsupportedError
from oarlock.formats.program import Block, Operation, Port, Program, Variable
from oarlock.frontends.paddle.driver import lower


def log_softmax(x: Array, axis: int = -1, dtype: Any = None) -> Any:
    x = as_float(cast(x, dtype))
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def relu(x: Array) -> Any:
    return np.maximum(x, x.dtype.type(0))


def normalize(x: Array, p: float = 2, axis: int = 1, epsilon: float = 1e-12) -> Any:
    norms = np.linalg.norm(x, p, axis, keepdims=True)
    return x / np.maximum(norms, x.dtype.type(epsilon))


def one_hot(x: Array, num_classes: int) -> Any:
    if x.size and not 0 <= x.min() <= x.max() < num_classes:
        raise InputError(f"one_hot takes classes from 0 to {num_classes - 1}")
    return (x[..., None] == np.arange(num_classes)).astype(FLOAT32)


def interpolate(
    x: Array,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str = "NCHW",
) -> Any:
    """Runs Paddle's resize op, as a model would."""
    method = mode.lower()
    if x.ndim != 4 or method not in ("nearest", "bilinear", "bicubic"):
        raise UnsupportedError(
            f"interpolate with the mode {mode!r} at rank {x.ndim} is not supported"
        )
    if (size is None) == (scale_factor is None):
        raise InputError("interpolate takes either size or scale_factor")
    attrs = {"align_corners": align_corners, "align_mode": align_mode, "data_layout": data_format}
    if size is None:
        attrs["scale"] = np.broadcast_to(scale_factor, 2).astype(float).tolist()
    else:
        attrs["out_h"], attrs["out_w"] = integers(size)
    operation = Operation(f"{method}_interp_v2", {"X": ("x",)}, {"Out": ("y",)}, attrs)
    given, result = Port("x", Variable("x", dtype=x.dtype, dims=x.shape)), Port("y", Variable("y"))
    program = Program("", "legacy", None, Block(operations=[operation]), [given], [result], {})
    return np.array(Interpreter(lower(program).graph).run([x])[0])


OFFERED = {
    function.__name__: on_tensors(function, function.__name__)
    for function in (interpolate, log_softmax, normalize, one_hot, relu, sigmoid, softmax)
}
