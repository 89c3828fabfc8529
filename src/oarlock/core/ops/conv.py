"""Convolutions over [batch, channels, *space], with any number of spatial axes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import Array, Dim, TensorType, check_dtypes, differ, product, show
from oarlock.errors import OperandError

Pads = tuple[tuple[int, int], ...]  # (before, after) for each spatial axis


def same_padding(size: int, extent: int, stride: int) -> tuple[int, int]:
    """The padding that gives ceil(size / stride) outputs, with any odd one at the end."""
    total = max((-(-size // stride) - 1) * stride + extent - size, 0)
    return total // 2, total - total // 2


def _check_geometry(op: Conv | ConvTranspose, x: TensorType, weight: TensorType) -> None:
    axes = len(op.strides)
    if x.rank != axes + 2 or weight.rank != axes + 2:
        raise OperandError(f"expected an input and a filter of rank {axes + 2}, got {x}, {weight}")
    pads = op.pads or ((0, 0),) * axes
    if (
        len(op.dilations) != axes
        or len(pads) != axes
        or min(op.groups, *op.strides, *op.dilations) < 1
        or min(map(min, pads)) < 0
        or 0 in weight.shape
    ):
        raise OperandError(f"{op} with the filter {weight} is not a valid window")


def _check_channels(x: TensorType, expected: Dim) -> None:
    if differ(x.shape[1], expected):
        raise OperandError(f"expected {expected} input channels, got {x.shape[1]} in {x}")


def _check_bias(bias: Sequence[TensorType], channels: Dim) -> None:
    if len(bias) > 1:
        raise OperandError(f"expected one bias, got {len(bias)}")
    if bias and (bias[0].rank != 1 or differ(bias[0].shape[0], channels)):
        raise OperandError(f"expected a bias of shape {show([channels])}, got {bias[0]}")


def _taps(
    op: Conv | ConvTranspose, window: Sequence[int], counts: Sequence[int]
) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    """For each filter tap, its index and the strided slice of the input that it reads."""
    for tap in np.ndindex(*window):
        reach = zip(tap, op.dilations, op.strides, counts)
        yield (..., *tap), (..., *(slice(t * d, t * d + n * s, s) for t, d, s, n in reach))


def _add_bias(y: Array, bias: Sequence[Array]) -> Array:
    return y + bias[0].reshape(-1, *(1,) * (y.ndim - 2)) if bias else y


@frozen
class Conv(Op):
    """(x, weight [out, in / groups, *window], bias [out]?). `pads` of None is SAME padding."""

    strides: tuple[int, ...]
    pads: Pads | None
    dilations: tuple[int, ...]
    groups: int = 1

    def padding(self, space: Sequence[int], window: Sequence[int]) -> Pads:
        if self.pads is not None:
            return self.pads
        extents = [(k - 1) * d + 1 for k, d in zip(window, self.dilations)]
        return tuple(map(same_padding, space, extents, self.strides))

    def infer(self, x: TensorType, weight: TensorType, *bias: TensorType) -> TensorType:
        _check_geometry(self, x, weight)
        filters, depth, *window = weight.shape
        _check_channels(x, product((depth, self.groups)))
        _check_bias(bias, filters)
        if filters is not None and filters % self.groups:
            raise OperandError(f"{filters} filters do not divide into {self.groups} groups")
        dims = [x.shape[0], filters]
        for axis, (size, taps) in enumerate(zip(x.shape[2:], window)):
            if size is None or taps is None:
                dims.append(None)
                continue
            extent, stride = (taps - 1) * self.dilations[axis] + 1, self.strides[axis]
            before, after = self.pads[axis] if self.pads else same_padding(size, extent, stride)
            if size + before + after < extent:
                raise OperandError(f"the input {x} is smaller than the window {show(window)}")
            dims.append((size + before + after - extent) // stride + 1)
        return TensorType(check_dtypes(x, weight, *bias, kinds="f"), tuple(dims))

    def compute(self, x: Array, weight: Array, *bias: Array) -> Array:
        batch, (filters, depth, *window) = len(x), weight.shape
        space = [n or 0 for n in self.infer(TensorType.of(x), TensorType.of(weight)).shape[2:]]
        padded = np.pad(x, ((0, 0), (0, 0), *self.padding(x.shape[2:], window)))
        grouped = weight.reshape(self.groups, filters // self.groups, depth, *window)
        pixels = int(np.prod(space))
        y = np.zeros((batch, self.groups, filters // self.groups, pixels), x.dtype)
        multiply = np.multiply if depth == 1 else np.matmul
        for tap, reach in _taps(self, window, space):
            seen = padded[reach].reshape(batch, self.groups, depth, pixels)
            y += multiply(np.ascontiguousarray(grouped[tap]), np.ascontiguousarray(seen))
        return _add_bias(y.reshape(batch, filters, *space), bias)

    def flops(self, operands: Sequence[TensorType], result: TensorType) -> int:
        return 2 * (result.size or 0) * (product(operands[1].shape[1:]) or 0)


@frozen
class ConvTranspose(Op):
    """(x, weight [in, out / groups, *window], bias [out]?).

    `pads` are cut from the full result, after `output_padding` has been added at its end.
    """

    strides: tuple[int, ...]
    pads: Pads
    dilations: tuple[int, ...]
    output_padding: tuple[int, ...]
    groups: int = 1

    def infer(self, x: TensorType, weight: TensorType, *bias: TensorType) -> TensorType:
        _check_geometry(self, x, weight)
        channels, per_group, *window = weight.shape
        filters = product((per_group, self.groups))
        _check_channels(x, channels)
        _check_bias(bias, filters)
        if channels is not None and channels % self.groups:
            raise OperandError(f"{channels} channels do not divide into {self.groups} groups")
        if not len(self.output_padding) == len(self.pads) == len(window) or (
            min(self.output_padding) < 0
        ):
            raise OperandError(f"{self} has no valid padding for each spatial axis")
        dims = [x.shape[0], filters]
        for axis, (size, taps) in enumerate(zip(x.shape[2:], window)):
            if size is None or taps is None:
                dims.append(None)
                continue
            full = (size - 1) * self.strides[axis] + (taps - 1) * self.dilations[axis] + 1
            kept = full + self.output_padding[axis] - sum(self.pads[axis])
            if kept < 1 or size < 1:
                raise OperandError(f"the padding {self.pads} leaves nothing of the input {x}")
            dims.append(kept)
        return TensorType(check_dtypes(x, weight, *bias, kinds="f"), tuple(dims))

    def compute(self, x: Array, weight: Array, *bias: Array) -> Array:
        batch, (channels, per_group, *window) = len(x), weight.shape
        space = [n or 0 for n in self.infer(TensorType.of(x), TensorType.of(weight)).shape[2:]]
        depth, filters = channels // self.groups, per_group * self.groups
        y = np.zeros((batch, filters, *(n + sum(p) for n, p in zip(space, self.pads))), x.dtype)
        grouped = weight.reshape(self.groups, depth, per_group, *window).swapaxes(1, 2)
        columns = np.ascontiguousarray(x).reshape(batch, self.groups, depth, np.prod(x.shape[2:]))
        for tap, reach in _taps(self, window, x.shape[2:]):
            spread = np.ascontiguousarray(grouped[tap]) @ columns
            y[reach] += spread.reshape(batch, filters, *x.shape[2:])
        kept = (slice(before, before + n) for n, (before, _) in zip(space, self.pads))
        return _add_bias(y[(slice(None), slice(None), *kept)], bias)

    def flops(self, operands: Sequence[TensorType], result: TensorType) -> int:
        return 2 * (operands[0].size or 0) * (product(operands[1].shape[1:]) or 0)
