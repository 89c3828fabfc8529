"""The Fourier transform."""

from __future__ import annotations

from oarlock.core.graph import Value
from oarlock.core.ops.fourier import Dft
from oarlock.core.types import FLOAT64, INT64, check_axis
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.registry import maps


@maps(Dft, since=17)
def dft(op: Dft, g: OnnxBuilder, pairs: Value) -> Value:
    axis = check_axis(op.axis, pairs.rank - 1)
    # ONNX wants a batch axis first. In float32, lengths other than powers of two lose digits.
    batch = g.cast(g.unsqueeze(pairs, [0]), FLOAT64)
    where, attribute = (g.constant(axis + 1, INT64), None) if g.opset >= 20 else (None, axis + 1)
    spectrum = g.onnx(
        "DFT", batch, None, where, dims=batch.shape, axis=attribute, inverse=op.inverse
    )
    if op.inverse and not op.divides:
        spectrum = g.mul(spectrum, g.cast(g.dim(pairs, axis), FLOAT64))
    return g.squeeze(g.cast(spectrum, pairs.dtype), [0])
