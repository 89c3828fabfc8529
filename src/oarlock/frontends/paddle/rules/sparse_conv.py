"""Lite's pruned 1x1 convolution, as a dense one."""

from __future__ import annotations

import numpy as np

from oarlock import limits
from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.quantize import Dequantize
from oarlock.core.types import FLOAT32, Array
from oarlock.errors import ModelError, OperandError
from oarlock.frontends.common.axes import extent
from oarlock.frontends.common.checks import require
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers
from oarlock.frontends.paddle.sparse_filter import SparseFilter, unpack

_ONLY_VALUES = {"strides": 1, "paddings": 0, "groups": 1}


# A window of one element is the same at any dilation, and needs no padding to keep its size.
@lowers("sparse_conv2d", ignores=["dilations", "padding_algorithm", "is_test"])
def sparse_conv(op: PaddleOp, g: Builder) -> Value:
    for name, only in _ONLY_VALUES.items():
        if np.any(np.asarray(op.attr(name, only)) != only):
            raise op.unsupported(name, op.attr(name))
    op.choice("data_format", {"NCHW": None, "AnyLayout": None}, "NCHW")
    x, first = op.input("input"), op.attr("first_ic")
    if x.rank != 4:
        raise OperandError(f"expected an input of rank 4, got {x.type}")
    values, ends, jumps = (_stored(op, slot) for slot in ("NonZeroWeights", "OcNonZeros", "Diffs"))
    sparse = unpack(values, ends, jumps, op.choice("flag_semi", {0: False, 1: True}, 0))
    declared = op.declared_dims("input") or ()
    channels = x.shape[1] or (declared[1] if len(declared) == 4 and declared[1] > 0 else None)
    planes = sparse.plane_sizes(first, channels)
    if not planes:
        raise ModelError("the packed filter reads channels that the input does not have")
    if len(planes) == 1 and channels:
        weights = _spread(sparse, first + sparse.offsets // planes[0], channels)
    else:
        read = g.add(g.div(g.constant(sparse.offsets), _plane_size(op, g, x, planes)), first)
        x, weights = g.gather(x, read, 1, wraps=False), sparse.weights
    bias = [g.flatten(bias) for bias in op.inputs("bias")]
    pointwise = Conv((1, 1), ((0, 0), (0, 0)), (1, 1), 1)
    return g.emit(pointwise, x, _filter(op, g, weights), *bias)


def _stored(op: PaddleOp, slot: str) -> Array:
    if (contents := op.input(slot).constant) is None:
        raise op.unsupported(slot, "a computed tensor")
    return contents


def _spread(sparse: SparseFilter, read: Array, channels: int) -> Array:
    limits.check_tensor(len(sparse.weights) * channels * sparse.weights.itemsize, "the filter")
    weights = np.zeros((len(sparse.weights), channels), sparse.weights.dtype)
    weights[:, read] = sparse.weights
    return weights


def _plane_size(op: PaddleOp, g: Builder, x: Value, possible: list[int]) -> Value:
    """Where the filter leaves it open, it is this run's, as Lite's kernel takes it to be."""
    if len(possible) == 1:
        return g.ints(possible)
    size = extent(g, x, [2, 3])
    is_possible = g.reduce("any", g.apply("equal", size, g.ints(possible)))
    declared = (port.variable.dims or () for port in op.scope.program.inputs)
    if 1 in possible and any(dims[2:] == (-1, -1) for dims in declared):
        return g.where(is_possible, size, 1)
    return require(g, size, is_possible, "the filter was packed for another height and width")


def _filter(op: PaddleOp, g: Builder, weights: Array) -> Value:
    stored = g.constant(weights[..., None, None])
    if stored.dtype != np.int8:
        return stored
    steps = np.broadcast_to(op.attr("Filter0_scale"), len(weights))
    return g.emit(Dequantize(0, 1), stored, g.constant(steps, FLOAT32))
