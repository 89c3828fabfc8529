"""Convolutions and MatMul."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.graph import Value
from oarlock.core.ops.conv import Conv, ConvTranspose, Pads, same_padding
from oarlock.core.ops.matmul import MatMul
from oarlock.core.types import Dim
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.registry import maps


def flat_pads(pads: Pads) -> list[int]:
    return [side[end] for end in (0, 1) for side in pads]


def known_same_padding(
    space: Sequence[Dim], extents: Sequence[Dim], strides: Sequence[int]
) -> Pads | None:
    """SAME padding, unless it depends on a dynamic size."""
    pads = []
    for size, extent, stride in zip(space, extents, strides):
        if extent is None or (size is None and stride > 1 and extent > 1):
            return None
        pads.append(same_padding(size or 1, extent, stride))
    return tuple(pads)


def same_padding_at_run_time(
    g: OnnxBuilder, size: Value, extent: Value, stride: int
) -> tuple[Value, Value]:
    last_start = g.mul(g.div(g.sub(size, 1), stride), stride)
    total = g.apply("max", g.sub(g.add(last_start, extent), size), 0)
    before = g.div(total, 2)
    return before, g.sub(total, before)


def _kernel_shape(weight: Value) -> Sequence[Dim] | None:
    return None if None in weight.shape[2:] else weight.shape[2:]


def _pad_space(g: OnnxBuilder, x: Value, pads: Sequence[tuple[int | Value, int | Value]]) -> Value:
    return g.pad(x, dict(enumerate(pads, 2)))


@maps(Conv)
def conv(op: Conv, g: OnnxBuilder, x: Value, weight: Value, *bias: Value) -> Value:
    extents = [k and (k - 1) * d + 1 for k, d in zip(weight.shape[2:], op.dilations)]
    pads = op.pads or known_same_padding(x.shape[2:], extents, op.strides)
    # Runtimes take auto_pad only without dilation, and mishandle a stride above the window.
    automatic = (
        pads is None
        and max(op.dilations) == 1
        and all(k and k >= stride for k, stride in zip(extents, op.strides))
    )
    if pads is None and not automatic:
        amounts = []
        for axis, (dilation, stride) in enumerate(zip(op.dilations, op.strides), 2):
            extent = g.add(g.mul(g.sub(g.dim(weight, axis), 1), dilation), 1)
            amounts.append(same_padding_at_run_time(g, g.dim(x, axis), extent, stride))
        x = _pad_space(g, x, amounts)
    return g.onnx(
        "Conv",
        x,
        weight,
        *bias,
        auto_pad="SAME_UPPER" if automatic else None,
        dilations=op.dilations,
        group=op.groups,
        kernel_shape=_kernel_shape(weight),
        pads=pads and flat_pads(pads),
        strides=op.strides,
    )


@maps(ConvTranspose)
def conv_transpose(
    op: ConvTranspose, g: OnnxBuilder, x: Value, weight: Value, *bias: Value
) -> Value:
    pads = tuple((a, max(b - more, 0)) for (a, b), more in zip(op.pads, op.output_padding))
    extra = [max(more - b, 0) for (_, b), more in zip(op.pads, op.output_padding)]
    fits = all(more < stride for more, stride in zip(extra, op.strides))  # as ONNX demands
    y = g.onnx(
        "ConvTranspose",
        x,
        weight,
        *(bias if fits else ()),
        dims=(None,) * x.rank,
        dilations=op.dilations,
        group=op.groups,
        kernel_shape=_kernel_shape(weight),
        output_padding=extra if fits and any(extra) else None,
        pads=flat_pads(pads) if fits else None,
        strides=op.strides,
    )
    if fits:
        return y
    y = _pad_space(g, y, [(-a, more - b) for (a, b), more in zip(pads, extra)])
    return g.add(y, g.unsqueeze(bias[0], range(1, x.rank - 1))) if bias else y


@maps(MatMul)
def matmul(op: MatMul, g: OnnxBuilder, a: Value, b: Value) -> Value:
    return g.onnx("MatMul", _unfusable(g, a), _unfusable(g, b))


def _unfusable(g: OnnxBuilder, x: Value) -> Value:
    """ONNX Runtime 1.23 fuses a Transpose into a float64 MatMul, then has no kernel for it."""
    return g.apply("neg", g.apply("neg", x)) if x.dtype == "float64" and x.producer else x
