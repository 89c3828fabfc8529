"""Complex numbers and Fourier transforms.

Work is done on pairs of reals wherever that is possible, so that the usual path from a signal
through a transform to magnitudes holds no complex tensor, which ONNX could not express.
"""

from __future__ import annotations

import math

from oarlock.core.builder import Builder
from oarlock.core.graph import Node, Value
from oarlock.core.ops.fourier import AsComplex, AsReal, Dft
from oarlock.core.ops.shape import Squeeze, Transpose, Unsqueeze
from oarlock.core.ops.slicing import END, Pad, Slice
from oarlock.core.types import check_axes
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import extent
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


def _pairs(g: Builder, z: Value) -> Value:
    """z with a last axis that holds the real and the imaginary part."""
    if z.dtype.kind != "c":
        return _paired(g, z, g.full(g.shape(z), 0, z.dtype))
    moves: list[Node] = []
    node = z.producer
    while node and isinstance(node.op, Transpose | Squeeze | Unsqueeze | Slice):
        moves.append(node)
        node = node.inputs[0].producer
    if not node or not isinstance(node.op, AsComplex) or any(m.op == Squeeze(None) for m in moves):
        return g.emit(AsReal(), z)
    pairs = node.inputs[0]
    for move in reversed(moves):
        if isinstance(move.op, Transpose):
            pairs = g.transpose(pairs, [*move.op.perm, -1])
        else:
            pairs = g.emit(move.op, pairs, *move.inputs[1:])
    return pairs


def _paired(g: Builder, real: Value, imaginary: Value) -> Value:
    return g.concat([g.unsqueeze(real, [-1]), g.unsqueeze(imaginary, [-1])], -1)


def _parts(g: Builder, z: Value) -> tuple[Value, Value]:
    pairs = _pairs(g, z)
    return g.gather(pairs, g.constant(0), -1), g.gather(pairs, g.constant(1), -1)


def _conjugate(g: Builder, pairs: Value) -> Value:
    return g.mul(pairs, g.constant([1, -1], pairs.dtype))


def magnitude(g: Builder, z: Value) -> Value:
    pairs = _pairs(g, z)
    return g.apply("sqrt", g.reduce("sum", g.mul(pairs, pairs), [-1]))


@lowers("real", "imag", pir=["real(x)", "imag(x)"])
def part(op: PaddleOp, g: Builder) -> Value:
    return _parts(g, op.input("x"))[op.type == "imag"]


@lowers("angle", pir="angle(x)")
def angle(op: PaddleOp, g: Builder) -> Value:
    z = op.input("x")
    if z.dtype.kind == "c":
        return g.apply("atan2", *_parts(g, z)[::-1])
    z = g.cast(z, op.declared_dtype(z.dtype))
    return g.where(g.apply("less", z, 0), math.pi, g.where(g.apply("is_nan", z), z, 0))


@lowers("conj", pir="conj(x)")
def conj(op: PaddleOp, g: Builder) -> Value:
    z = op.input("x")
    return g.emit(AsComplex(), _conjugate(g, _pairs(g, z))) if z.dtype.kind == "c" else z


@lowers("complex", pir="complex(x, y)")
def from_parts(op: PaddleOp, g: Builder) -> Value:
    x, y = op.input("x"), op.input("y")
    return g.emit(AsComplex(), _paired(g, g.expand(x, g.shape(y)), g.expand(y, g.shape(x))))


@lowers("as_real", pir="as_real(x)")
def as_real(op: PaddleOp, g: Builder) -> Value:
    return _pairs(g, op.input("x"))


@lowers("as_complex", pir="as_complex(x)")
def as_complex(op: PaddleOp, g: Builder) -> Value:
    return g.emit(AsComplex(), op.input("x"))


def _axes(op: PaddleOp, x: Value) -> tuple[int, ...]:
    if not op.attr("axes"):
        raise ModelError("attribute axes is empty")
    return check_axes(op.attr("axes"), x.rank)


def _transform(op: PaddleOp, g: Builder, pairs: Value, axes: tuple[int, ...]) -> Value:
    for axis in axes:
        pairs = g.emit(Dft(axis, inverse=not op.attr("forward")), pairs)
    return pairs


def _normalized(op: PaddleOp, g: Builder, y: Value, axes: tuple[int, ...]) -> Value:
    forward = bool(op.attr("forward"))
    meanings = {"backward": 1 - forward, "forward": int(forward), "ortho": 0.5}
    exponent = op.choice("normalization", meanings)
    if not exponent:
        return y
    count = g.cast(g.scalar(extent(g, y, axes)), y.dtype)
    return g.div(y, count if exponent == 1 else g.apply("sqrt", count))


@lowers("fft_c2c", "fft_r2c", pir=["fft_c2c(x)", "fft_r2c(x)"])
def fft_to_complex(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    axes = _axes(op, x)
    pairs = _normalized(op, g, _transform(op, g, _pairs(g, x), axes), axes)
    if op.attr("onesided", False):
        pairs = g.narrow(pairs, axes[-1], 0, g.add(g.div(g.dim(x, axes[-1]), 2), 1))
    return g.emit(AsComplex(), pairs)


@lowers("fft_c2r", pir="fft_c2r(x)")
def fft_to_real(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    *others, last = axes = _axes(op, x)
    half, have = _transform(op, g, _pairs(g, x), tuple(others)), g.dim(x, last)
    asked = op.attr("last_dim_size", 0)
    count = g.ints([asked]) if asked else g.mul(g.sub(have, 1), 2)
    pads: list[int | Value] = [0] * (2 * half.rank)
    pads[half.rank + last] = g.sub(g.add(g.div(count, 2), 1), have)
    half = g.emit(Pad(), half, g.ints(pads), g.constant(0, half.dtype))
    # The spectrum of a real signal mirrors itself.
    inner = g.narrow(half, last, 1, g.div(g.add(count, 1), 2))
    mirror = _conjugate(g, g.slice(inner, [last], [-1], [-END], [-1]))
    signal = _transform(op, g, g.concat([half, mirror], last), (last,))
    return _normalized(op, g, g.gather(signal, g.constant(0), -1), axes)
