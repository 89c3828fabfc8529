"""The fused activations, layers and norms that ONNX Runtime's optimizers write."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import INT32
from oarlock.frontends.common import norms
from oarlock.frontends.common.axes import positions, swap_last
from oarlock.frontends.common.layout import of_rank
from oarlock.frontends.common.linalg import numpy_matmul
from oarlock.frontends.onnx.cells import PARAMETERS, GateFunction
from oarlock.frontends.onnx.contrib import microsoft
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx
from oarlock.frontends.onnx.rules.convolutions import convolved
from oarlock.frontends.onnx.rules.products import general_product
from oarlock.frontends.onnx.rules.quantization import dequantized


def _plus(g: Builder, x: Value, bias: Value | None) -> Value:
    return g.add(x, bias) if bias else x


@lowers_onnx(*microsoft("Gelu", "BiasGelu", "FastGelu"))
def gelu(node: NodeReader, g: Builder) -> Value:
    function = "gelu_tanh" if node.type.endswith("FastGelu") else "gelu"
    return g.apply(function, _plus(g, node.input(), node.optional(1)))


def _activated(node: NodeReader, g: Builder, x: Value, given: Sequence[float | None]) -> Value:
    match name := node.attr("activation").lower():
        case "":
            return x
        case "hardswish":
            return g.apply("hard_swish", x)
        case "clip" if len(given) == 2:
            return g.apply("clip", x, parameters=[bound or 0 for bound in given])
        case _ if name not in PARAMETERS:
            raise node.unsupported("activation")
    pairs = zip([*given, None, None], PARAMETERS[name])
    return GateFunction(name, tuple(usual if own is None else own for own, usual in pairs)).of(g, x)


@lowers_onnx(*microsoft("FusedConv"))
def conv(node: NodeReader, g: Builder) -> Value:
    y = convolved(node, g, node.input(0), node.input(1), node.optional(2))
    return _activated(node, g, _plus(g, y, node.optional(3)), node.attr("activation_params", ()))


@lowers_onnx(*microsoft("FusedGemm"))
def gemm(node: NodeReader, g: Builder) -> Value:
    given = [node.attr("activation_alpha"), node.attr("activation_beta")]
    return _activated(node, g, general_product(node, g), given)


@lowers_onnx(*microsoft("FusedMatMul"))
def matmul(node: NodeReader, g: Builder) -> Value:
    def arranged(x: Value, side: str) -> Value:
        x = g.move_axis(x, 0, -2) if node.attr(f"transBatch{side}") else x
        return swap_last(g, x) if node.attr(f"trans{side}") and x.rank > 1 else x

    y = numpy_matmul(g, arranged(node.input(0), "A"), arranged(node.input(1), "B"))
    return y if node.attr("alpha") == 1 else g.mul(y, node.attr("alpha"))


def _layer_norm(node: NodeReader, g: Builder, x: Value, scale: Value, bias: Value | None) -> Value:
    return _plus(g, g.mul(norms.layer_norm(g, x, x.rank - 1, node.attr("epsilon")), scale), bias)


@lowers_onnx(*microsoft("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"))
def skip_norm(node: NodeReader, g: Builder) -> list[Value | None]:
    is_rms, scale = "Simplified" in node.type, node.input(2)
    total = g.add(_plus(g, node.input(0), node.optional(3 if is_rms else 4)), node.input(1))
    if is_rms:
        y = norms.rms_norm(g, total, total.rank - 1, scale, node.attr("epsilon"))
    else:
        y = _layer_norm(node, g, total, scale, node.optional(3))
    return [y, None, None, total]  # The statistics are for training.


@lowers_onnx(
    *microsoft("EmbedLayerNormalization", "QEmbedLayerNormalization"), ignores=["mask_index_type"]
)
def embedding_norm(node: NodeReader, g: Builder) -> list[Value]:
    is_quantized = ".Q" in node.type

    def real(index: int, rows: Value | None = None) -> Value:
        x = g.gather(node.input(index), rows, wraps=False) if rows else node.input(index)
        if not is_quantized:
            return x
        return dequantized(g, x, g.scalar(node.input(index + 6)), node.input(index + 11), 0)

    words, segments, mask = of_rank(node.input(0), 2), node.optional(1), node.optional(7)
    places = (None if is_quantized else node.optional(8)) or positions(g, g.dim(words, 1))
    total = _plus(g, g.add(real(2, words), real(3, places)), segments and real(4, segments))
    lengths = g.full(g.dim(words, 0), 0, INT32)
    if mask:
        lengths = g.reduce("sum", g.cast(g.apply("equal", mask, 1), INT32), [1])
    return [_layer_norm(node, g, total, real(5), real(6)), lengths, total]
