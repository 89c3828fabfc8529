"""Windows and mel filter banks. They are computed in float64."""

from __future__ import annotations

import math

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import FLOAT64
from oarlock.formats.onnx.tensors import element_dtype
from oarlock.frontends.common.axes import positions, within
from oarlock.frontends.onnx.dtypes import cast_to
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx

_MEL_CORNER_HERTZ = 700


@lowers_onnx("BlackmanWindow", "HammingWindow", "HannWindow")
def cosine_window(node: NodeReader, g: Builder) -> Value:
    hamming = node.attr("alpha", 25 / 46), -node.attr("beta", 21 / 46)
    forms = {"BlackmanWindow": (0.42, -0.5, 0.08), "HannWindow": (0.5, -0.5)}
    size = g.ints(node.input())
    period = g.cast(size if node.attr("periodic") else g.sub(size, 1), FLOAT64)
    angles = g.mul(positions(g, size, FLOAT64), g.div(math.tau, period))
    weights = g.constant(forms.get(node.type, hamming), FLOAT64)
    waves = g.apply(
        "cos", g.mul(g.unsqueeze(angles, [1]), positions(g, g.dim(weights, 0), FLOAT64))
    )
    window = g.reduce("sum", g.mul(waves, weights), [1])
    return cast_to(g, window, element_dtype(node.attr("output_datatype")))


@lowers_onnx("MelWeightMatrix")
def mel_filters(node: NodeReader, g: Builder) -> Value:
    count, length, rate, *ends = (g.cast(g.scalar(x), FLOAT64) for x in node.inputs())
    low, high = (g.apply("log1p", g.div(hertz, _MEL_CORNER_HERTZ)) for hertz in ends)
    points = g.add(count, 2)
    mels = g.add(g.mul(positions(g, points, FLOAT64), g.div(g.sub(high, low), points)), low)
    hertz = g.mul(g.apply("expm1", mels), _MEL_CORNER_HERTZ)
    edges = g.apply("floor", g.div(g.mul(hertz, g.add(length, 1)), rate))
    left, peak, right = g.narrow(edges, 0, 0, -2), g.narrow(edges, 0, 1, -1), g.narrow(edges, 0, 2)
    bins = g.unsqueeze(positions(g, g.add(g.div(length, 2), 1), FLOAT64), [1])
    filters = g.cast(g.apply("equal", bins, peak), FLOAT64)
    for foot, is_slope in (
        (left, within(g, bins, left, peak)),
        (right, within(g, bins, peak, right)),
    ):
        filters = g.where(is_slope, g.div(g.sub(bins, foot), g.sub(peak, foot)), filters)
    return cast_to(g, filters, element_dtype(node.attr("output_datatype")))
