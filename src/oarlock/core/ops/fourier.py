"""The Fourier transform, and complex numbers as pairs of reals on a last axis of size 2."""

from __future__ import annotations

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import FLOAT32, FLOAT64, Array, DType, TensorType, check_axis, differ
from oarlock.errors import OperandError

_COMPLEX: dict[DType, DType] = {FLOAT32: np.dtype("complex64"), FLOAT64: np.dtype("complex128")}
_REAL = {whole: part for part, whole in _COMPLEX.items()}


@frozen
class AsComplex(Op):
    def infer(self, pairs: TensorType) -> TensorType:
        if pairs.dtype not in _COMPLEX or not pairs.rank or differ(pairs.shape[-1], 2):
            raise OperandError(f"expected pairs of float32 or float64, got {pairs}")
        return TensorType(_COMPLEX[pairs.dtype], pairs.shape[:-1])

    def compute(self, pairs: Array) -> Array:
        return np.array(pairs, order="C").view(_COMPLEX[pairs.dtype])[..., 0]


@frozen
class AsReal(Op):
    def infer(self, z: TensorType) -> TensorType:
        if z.dtype not in _REAL:
            raise OperandError(f"expected complex numbers, got {z}")
        return TensorType(_REAL[z.dtype], (*z.shape, 2))

    def compute(self, z: Array) -> Array:
        return np.stack([z.real, z.imag], -1)


@frozen
class Dft(Op):
    """(pairs) → their transform along `axis`, counted from the front."""

    axis: int
    inverse: bool = False
    divides: bool = False  # the inverse divides by the length

    def infer(self, pairs: TensorType) -> TensorType:
        signal = AsComplex().infer(pairs)
        if signal.shape[check_axis(self.axis, signal.rank)] == 0:
            raise OperandError(f"axis {self.axis} of {signal} is empty")
        return TensorType(pairs.dtype, pairs.shape)

    def compute(self, pairs: Array) -> Array:
        z = AsComplex().compute(pairs)
        if self.inverse:
            spectrum = np.fft.ifft(
                z, axis=self.axis, norm="backward" if self.divides else "forward"
            )
        else:
            spectrum = np.fft.fft(z, axis=self.axis)
        return AsReal().compute(spectrum).astype(pairs.dtype, copy=False)
