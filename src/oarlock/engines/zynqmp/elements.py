"""The processing elements: what each computes, and where a real board would go wrong."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np

from oarlock.core.ops.conv import Conv
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.ops.pool import Pool
from oarlock.core.types import Array
from oarlock.engines.zynqmp.numerics import half_ties_away, half_toward_zero, quantize_filters
from oarlock.engines.zynqmp.tensor import DeviceTensor

Operand = Array | DeviceTensor

_LARGEST_GLOBAL_POOL_SIDE = 255
_CHANNELS_IN_A_PART = 2047
_SMALLEST_NORMAL_HALF = 2.0**-14


class ProcessingElement:
    """Arithmetic is float32 or better; only what is stored is rounded to float16."""

    name: ClassVar[str]
    activation: Elementwise | None = None

    def accepts(self, *operands: Operand) -> bool:
        """False sends operands of these shapes to the CPU."""
        return True

    def hazards(self, *operands: Operand) -> Iterator[str]:
        """How a board's answer would differ from the right one, which `run` gives."""
        if len(operands[0].shape) == 4 and operands[0].shape[0] > 1:
            yield "the board has no batch axis, and must be given one image at a time"

    def run(self, *operands: DeviceTensor) -> DeviceTensor:
        values = self._compute(*operands).astype(np.float32)
        if self.activation:
            slopes = tuple(map(float, half_ties_away(self.activation.parameters)))
            values = Elementwise(self.activation.function, slopes).compute(values)
        return DeviceTensor.store(values)

    def _compute(self, *operands: DeviceTensor) -> Array:
        raise NotImplementedError


def _by_channel(values: Array, rank: int) -> Array:
    return values.astype(np.float32).reshape(-1, *[1] * (rank - 2))


class _WindowElement(ProcessingElement):
    def __init__(self, conv: Conv, bias: Array) -> None:
        self._conv = conv
        self._bias = _by_channel(half_toward_zero(bias), 4)

    def hazards(self, *operands: Operand) -> Iterator[str]:
        (x,) = operands
        yield from super().hazards(x)
        if isinstance(x, DeviceTensor) and x.has_ragged_rows and not x.padded:
            yield "the board would read the dense rows of a concat as if they were padded"
        if self.activation and self.activation.function != "relu":
            yield "Lite 2.6.3 drops any activation but relu from a convolution"


class Convolution(_WindowElement):
    name = "conv"

    def __init__(self, conv: Conv, weights: Array, bias: Array) -> None:
        super().__init__(conv, bias)
        self._filters = quantize_filters(weights, conv.groups)

    def hazards(self, *operands: Operand) -> Iterator[str]:
        yield from super().hazards(*operands)
        _, channels, _, width = operands[0].shape
        if width == 1 and channels > 2 * _CHANNELS_IN_A_PART:
            yield "the board splits this many channels into parts, and adds up only the first two"

    def _compute(self, *operands: DeviceTensor) -> Array:
        (x,), (weights, step, multiplier) = operands, self._filters
        sums = self._conv.compute(x.quantized(), weights.astype(np.float64))
        result: Array = sums * x.scale[0] * _by_channel(step * multiplier, 4) + self._bias
        return result


class Depthwise(_WindowElement):
    name = "depthwise"

    def __init__(self, conv: Conv, weights: Array, bias: Array) -> None:
        super().__init__(conv, bias)
        self._weights = half_toward_zero(weights)

    def _compute(self, *operands: DeviceTensor) -> Array:
        sums = self._conv.compute(operands[0].load(), self._weights.astype(np.float32))
        result: Array = sums + self._bias
        return result


class FullyConnected(ProcessingElement):
    name = "fc"

    def __init__(self, weights: Array, bias: Array) -> None:
        """`weights` has a row for each output."""
        self._filters = quantize_filters(weights)
        self._bias = half_toward_zero(bias)

    def hazards(self, *operands: Operand) -> Iterator[str]:
        if math.prod(operands[0].shape[:-1]) > 1:
            yield "the board has no batch axis, and must be given one row at a time"

    def _compute(self, *operands: DeviceTensor) -> Array:
        (x,), (weights, step, multiplier) = operands, self._filters
        sums = x.quantized() @ weights.T.astype(np.float64)
        result: Array = sums * x.scale[0] * (step * multiplier) + self._bias
        return result


class _Pooling(ProcessingElement):
    name = "pool"

    def _pool_for(self, x: Operand) -> Pool:
        raise NotImplementedError

    def accepts(self, *operands: Operand) -> bool:
        pool = self._pool_for(operands[0])
        one_output = all(pool.count(i, n) == 1 for i, n in enumerate(operands[0].shape[2:]))
        return not one_output or max(pool.window) <= _LARGEST_GLOBAL_POOL_SIDE

    def hazards(self, *operands: Operand) -> Iterator[str]:
        (x,) = operands
        yield from super().hazards(x)
        pool = self._pool_for(x)
        if not self.accepts(x):
            if pool.kind == "max":
                yield "Lite 2.6.3 pools a window this large on the CPU, where it always averages"
        elif pool.kind == "avg":
            area = math.prod(pool.window)
            if (self._divisors(x) != area).any():
                yield "the board is given one divisor for all windows, those at the border too"
            if 1 / area < _SMALLEST_NORMAL_HALF:
                yield "the board's float16 reciprocal of this window's area underflows"

    def _compute(self, *operands: DeviceTensor) -> Array:
        (x,) = operands
        pool = self._pool_for(x)
        if pool.kind == "max":
            return pool.compute(x.load())
        divisors = self._divisors(x)
        sums = pool.compute(x.load().astype(np.float64)) * divisors
        result: Array = sums * half_ties_away(1 / divisors)
        return result

    def _divisors(self, x: Operand) -> Array:
        pool = self._pool_for(x)
        return np.outer(*(pool.windows(axis, x.shape[axis + 2]).divisors for axis in (0, 1)))


class PoolingElement(_Pooling):
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def _pool_for(self, x: Operand) -> Pool:
        return self._pool


class GlobalPooling(_Pooling):
    def __init__(self, kind: Literal["max", "avg"]) -> None:
        self._kind = kind

    def _pool_for(self, x: Operand) -> Pool:
        return Pool(self._kind, x.shape[2:], (1, 1), ((0, 0), (0, 0)))


class Add(ProcessingElement):
    name = "add"

    def accepts(self, *operands: Operand) -> bool:
        return operands[0].shape == operands[1].shape

    def _compute(self, *operands: DeviceTensor) -> Array:
        result: Array = operands[0].load() + operands[1].load()
        return result


class Scale(ProcessingElement):
    """x * multiplier + bias, with one value of each for all channels or for each."""

    name = "scale"

    def __init__(self, multiplier: Array, bias: Array, bias_first: bool = False) -> None:
        self._multiplier, self._bias = half_toward_zero(multiplier), half_toward_zero(bias)
        self._bias_first = bias_first

    def accepts(self, *operands: Operand) -> bool:
        return {self._multiplier.size, self._bias.size} <= {1, operands[0].shape[1]}

    def hazards(self, *operands: Operand) -> Iterator[str]:
        yield from super().hazards(*operands)
        if self._bias_first:
            yield "Lite 2.6.3 drops a bias that comes before the scale"

    def _compute(self, *operands: DeviceTensor) -> Array:
        x = operands[0].load()
        result: Array = x * _by_channel(self._multiplier, x.ndim) + _by_channel(self._bias, x.ndim)
        return result


class Gate(ProcessingElement):
    """The scale element with multipliers that are computed, as in squeeze-and-excite."""

    name = "scale"

    def accepts(self, *operands: Operand) -> bool:
        x, y = operands
        return len(x.shape) == 4 and y.shape == (*x.shape[:2], 1, 1)

    def hazards(self, *operands: Operand) -> Iterator[str]:
        yield "Lite 2.6.3 reads the second operand of a multiply once, as a per-channel constant"

    def _compute(self, *operands: DeviceTensor) -> Array:
        result: Array = operands[0].load() * operands[1].load()
        return result


class ConcatElement(ProcessingElement):
    """Gives dense rows, and the largest scale of its inputs."""

    name = "concat"

    def __init__(self, axis: int, read_later: tuple[bool, ...]) -> None:
        """`read_later` says for each input whether an op after this one reads it too."""
        self._axis, self._read_later = axis, read_later

    def hazards(self, *operands: Operand) -> Iterator[str]:
        yield from super().hazards(*operands)
        shape = operands[0].shape
        if len(shape) == 2 and self._axis == 1 and shape[0] > 1:
            yield "the board ignores the axis of a 2-D concat, and would append whole tensors"
        if len(shape) == 4 and self._axis != 1:
            yield "the board ignores the axis of a 4-D concat, and would join channels"
        for x, read_later in zip(operands, self._read_later):
            if read_later and isinstance(x, DeviceTensor) and x.padded and x.has_ragged_rows:
                yield "the board unpads a concat's input in place, so a later op reads it shifted"
                break

    def run(self, *operands: DeviceTensor) -> DeviceTensor:
        joined = np.concatenate([x.load() for x in operands], self._axis)
        return DeviceTensor.store(joined, False, np.max([x.scale[0] for x in operands]))
