"""Resampling of the spatial axes of [batch, channels, *space]."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import FLOAT32, Array, Dim, TensorType, check_dtypes, differ
from oarlock.errors import OperandError

CUBIC_SLOPE = -0.75


def cubic_kernel(distance: Array, slope: float = CUBIC_SLOPE) -> Array:
    near = ((slope + 2) * distance - (slope + 3)) * distance * distance + 1
    far = slope * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _scaled(size: int, scale: np.floating[Any]) -> int:
    """The product in the scale's dtype, rounded down. Integers give it too, and can be traced."""
    numerator, denominator = float(scale).as_integer_ratio()
    if denominator == 1 and size * numerator < 2**24:
        return size * numerator
    if scale.dtype != FLOAT32 or not 2**-16 < scale < 2**16 or size >= 2**22 // int(scale + 1):
        return int(scale.dtype.type(size) * scale)
    exact = size * numerator
    whole, gap = exact // denominator, denominator - exact % denominator
    if gap > exact // 2**24:
        return whole
    # Float32 rounds up to the next integer from within half of its spacing there.
    power = next(2**n for n in range(24) if whole < 2**n)
    return whole + 1 if gap <= denominator * power // 2**25 else whole


@frozen
class Resize(Op):
    """(x, target), where `target` holds integer sizes or scales, one per spatial axis.

    A size is the old one times its scale, computed in the scales' dtype and rounded down.

    `mapping` takes an output place to an input place. Nearest rounds that down, except that it
    rounds half up with "align_corners".
    """

    mode: Literal["nearest", "linear", "cubic"]
    mapping: Literal["asymmetric", "half_pixel", "align_corners"]

    def infer(self, x: TensorType, target: TensorType) -> TensorType:
        space = x.shape[2:]
        if not space or 0 in space or differ(target.size, len(space)):
            raise OperandError(f"cannot resize {x} by {target}")
        sizes: tuple[Dim, ...] = (None,) * len(space)
        if target.dtype.kind != "f":
            sizes = target.ints() or sizes
        elif target.constant is not None:
            scales = target.constant.ravel()
            if not all(0 < scale < 2**31 for scale in scales.tolist()):
                raise OperandError(f"scales must be positive, got {scales.tolist()}")
            sizes = tuple(n and _scaled(n, scale) for n, scale in zip(space, scales))
        if any(n is not None and n < 1 for n in sizes):
            raise OperandError(f"cannot resize {x} to the size {list(sizes)}")
        dtype = check_dtypes(x, kinds="iuf" if self.mode == "nearest" else "f")
        return TensorType(dtype, x.shape[:2] + sizes)

    def taps(self, size: int, count: int, scale: float | None) -> tuple[Array, Array]:
        """For one axis, the [count, taps] input indices and their float32 weights."""
        if count == 1:
            ratio = np.float32(0)
        elif self.mapping == "align_corners":
            ratio = np.float32(size - 1) / np.float32(count - 1)
        else:
            ratio = np.float32(1 / scale) if scale else np.float32(size) / np.float32(count)
        places = np.arange(count, dtype=FLOAT32)
        source = ratio * (places + 0.5) - 0.5 if self.mapping == "half_pixel" else ratio * places
        if self.mode == "nearest":
            source += 0.5 if self.mapping == "align_corners" else 0
        elif self.mode == "linear":
            source = np.maximum(source, 0)
        below = np.floor(source)
        t = (source - below)[:, None]
        if self.mode == "nearest":
            offsets, weights = [0], np.ones_like(t)
        elif self.mode == "linear":
            offsets, weights = [0, 1], np.hstack([1 - t, t])
        else:
            offsets, weights = [-1, 0, 1, 2], cubic_kernel(np.hstack([1 + t, t, 1 - t, 2 - t]))
        return np.clip(below.astype(np.int64)[:, None] + offsets, 0, size - 1), weights

    def compute(self, x: Array, target: Array) -> Array:
        shape = self.infer(TensorType.of(x), TensorType.of(target)).shape
        if shape == x.shape:  # Paddle copies, whatever the scale was.
            return x
        for axis, given in enumerate(target.ravel().tolist(), 2):
            scale = given if target.dtype.kind == "f" else None
            x = blend(x, axis, *self.taps(x.shape[axis], shape[axis] or 0, scale))
        return x


def blend(x: Array, axis: int, indices: Array, weights: Array) -> Array:
    """Resizes one axis by its taps."""
    if indices.shape[1] == 1:
        return x.take(indices[:, 0], axis)
    shares = weights.astype(x.dtype).T.reshape(-1, len(indices), *(1,) * (x.ndim - axis - 1))
    return np.asarray(sum(x.take(i, axis) * share for i, share in zip(indices.T, shares)))
