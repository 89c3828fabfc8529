"""The core graph that is quantized, and which of its layers can and should be."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from oarlock.core.ops.block_matmul import BlockMatMul
from oarlock.core.ops.conv import ConvTranspose
from oarlock.core.ops.integer import MOST_TERMS, CenteredProduct, Saturate
from oarlock.core.ops.quantize import Dequantize, Quantize
from oarlock.core.types import FLOAT32
from oarlock.errors import InputError
from oarlock.frontends.common.boundary import Lowered
from oarlock.passes.qdq import Int8Layers, with_int8
from oarlock.passes.weighted_layers import WeightedLayer, weighted_layers

# In a smaller GEMM, quantizing the input and rescaling the result cost more than int8 saves.
_LEAST_TERMS, _LEAST_FILTERS = 32, 8


class FloatGraph:
    def __init__(self, lowered: Lowered) -> None:
        self.lowered, self.graph = lowered, lowered.graph
        for node in self.graph.walk():
            if isinstance(
                node.op, Quantize | Dequantize | Saturate | CenteredProduct | BlockMatMul
            ):
                raise InputError(
                    f"the model is already quantized, at {node.describe()}. Run it as it is, or "
                    "quantize the float model that it was made from."
                )
        self.layers = weighted_layers(self.graph)

    def with_int8(self, int8_layers: Int8Layers) -> Lowered:
        return replace(self.lowered, graph=with_int8(self.graph, int8_layers))

    def why_unquantizable(self, layer: WeightedLayer) -> str | None:
        """None if the layer can be quantized."""
        if layer.node not in self.graph.nodes:
            return "in a branch or a loop"
        if layer.weight.dtype != FLOAT32:
            return f"computes in {layer.weight.dtype}"
        if not layer.weight.size or not np.isfinite(layer.weight).all():
            return "weights are not finite numbers"
        if layer.node.inputs[0].type.dims is None:
            return "input has no fixed rank"
        return "sums would pass 32 bits" if layer.filters[0, 0].size > MOST_TERMS else None

    def last_layers(self) -> list[WeightedLayer]:
        """The outermost layers whose results reach an output without passing through another."""
        layers = [layer for layer in self.layers if layer.node in self.graph.nodes]
        nodes = {layer.node for layer in layers}
        reaching = set(self.graph.outputs)
        for node in reversed(self.graph.nodes):
            if node not in nodes and reaching.intersection(node.outputs):
                reaching.update(node.reads())
        return [layer for layer in layers if layer.node.output in reaching]


def is_faster_in_int8(layer: WeightedLayer) -> bool:
    _, filters, channels, taps = layer.filters.shape
    terms = channels * taps
    if isinstance(layer.op, ConvTranspose):  # Each output pixel meets only some of the taps.
        terms //= math.prod(layer.op.strides)
    return bool(terms >= _LEAST_TERMS and filters >= _LEAST_FILTERS)
