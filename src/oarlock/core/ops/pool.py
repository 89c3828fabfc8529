"""Pooling over [batch, channels, *space]."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.ops.conv import Pads, same_padding
from oarlock.core.types import Array, TensorType, check_dtypes
from oarlock.errors import OperandError


class Windows(NamedTuple):
    """For each output place on one axis: the inputs it covers, and its share of the divisor."""

    starts: Array
    ends: Array
    divisors: Array


@frozen
class Pooling(Op):
    """Its geometry is in `windows`."""

    kind: Literal["max", "avg"]

    @property
    def name(self) -> str:
        return f"{self.kind}_{super().name}"

    def windows(self, axis: int, size: int) -> Windows:
        raise NotImplementedError

    def compute(self, x: Array) -> Array:
        # A window that covers nothing gives the lowest finite number, as in Paddle.
        lowest = np.finfo(x.dtype).min if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        neutral = x.dtype.type(lowest if self.kind == "max" else 0)
        combine = np.maximum if self.kind == "max" else np.add
        for axis in range(2, x.ndim):
            starts, ends, divisors = self.windows(axis - 2, x.shape[axis])
            along = (-1, *(1,) * (x.ndim - axis - 1))
            y = np.full((*x.shape[:axis], len(starts), *x.shape[axis + 1 :]), neutral)
            for step in range(int((ends - starts).max(initial=0))):
                inside = (starts + step < ends).reshape(along)
                combine(y, x.take(starts + step, axis, mode="clip"), out=y, where=inside)
            x = y if self.kind == "max" else y / divisors.astype(x.dtype).reshape(along)
        return x


@frozen
class Pool(Pooling):
    """`pads` of None is SAME padding. With `exclusive`, averages leave the padding uncounted."""

    window: tuple[int, ...]
    strides: tuple[int, ...]
    pads: Pads | None
    ceil_mode: bool = False
    exclusive: bool = True

    def padding(self, axis: int, size: int) -> tuple[int, int]:
        if self.pads is None:
            return same_padding(size, self.window[axis], self.strides[axis])
        return self.pads[axis]

    def count(self, axis: int, size: int) -> int:
        stride = self.strides[axis]
        room = size + sum(self.padding(axis, size)) - self.window[axis]
        room += stride - 1 if self.ceil_mode else 0
        # Paddle divides toward zero, so an input a little smaller than the window gives one output.
        return (room // stride if room >= 0 else -(-room // stride)) + 1

    def windows(self, axis: int, size: int) -> Windows:
        before, _ = self.padding(axis, size)
        first = np.arange(self.count(axis, size)) * self.strides[axis] - before
        last = np.minimum(first + self.window[axis], size + before)
        starts = np.maximum(first, 0)
        ends = np.minimum(last, size)
        return Windows(starts, ends, ends - starts if self.exclusive else last - first)

    def infer(self, x: TensorType) -> TensorType:
        axes = len(self.window)
        pads = ((0, 0),) * axes if self.pads is None else self.pads
        if not 0 < axes == len(self.strides) == len(pads) or (
            min(*self.window, *self.strides) < 1 or min(map(min, pads)) < 0
        ):
            raise OperandError(f"{self} is not a valid window")
        if x.rank != axes + 2:
            raise OperandError(f"expected an input of rank {axes + 2}, got {x}")
        space = [n and self.count(axis, n) for axis, n in enumerate(x.shape[2:])]
        if any(n is not None and n < 1 for n in space):
            raise OperandError(f"the input {x} is smaller than the window {list(self.window)}")
        kinds = "iuf" if self.kind == "max" and x.dtype.itemsize == 1 else "f"
        return TensorType(check_dtypes(x, kinds=kinds), (*x.shape[:2], *space))


@frozen
class AdaptivePool(Pooling):
    """Pools to `sizes`, whatever the input's size."""

    sizes: tuple[int, ...]

    def windows(self, axis: int, size: int) -> Windows:
        count = self.sizes[axis]
        starts = np.arange(count) * size // count
        ends = -(-np.arange(1, count + 1) * size // count)
        return Windows(starts, ends, ends - starts)

    def infer(self, x: TensorType) -> TensorType:
        if x.rank != len(self.sizes) + 2 or 0 in x.shape[2:] or min(self.sizes, default=0) < 1:
            raise OperandError(f"cannot pool {x} to the size {list(self.sizes)}")
        return TensorType(check_dtypes(x, kinds="f"), (*x.shape[:2], *self.sizes))
