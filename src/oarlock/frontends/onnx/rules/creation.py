"""Ops that make a tensor from its shape, with fixed or random elements."""

from __future__ import annotations

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.arange import Range
from oarlock.core.ops.random import Random
from oarlock.core.ops.reduction import CumSum, Softmax
from oarlock.core.ops.shape import Expand
from oarlock.core.types import FLOAT32, FLOAT64, DType
from oarlock.errors import ModelError
from oarlock.formats.onnx.tensors import element_dtype
from oarlock.frontends.common.axes import positions
from oarlock.frontends.common.layout import of_rank
from oarlock.frontends.onnx.dtypes import held_as
from oarlock.frontends.onnx.flow import FlowBuilder
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx


def _dtype(node: NodeReader, like: Value | None = None) -> DType:
    code = node.attr("dtype")
    return like.dtype if like and code is None else held_as(element_dtype(code))


@lowers_onnx("ConstantOfShape")
def filled(node: NodeReader, g: FlowBuilder) -> Value:
    fill = node.attr("value", np.zeros(1, FLOAT32))
    spread = g.emit(Expand(), g.constant(fill.reshape(()), held_as(fill.dtype)), node.input())
    return g.shaped_by(spread, node.input())


@lowers_onnx("Range")
def evenly_spaced(node: NodeReader, g: Builder) -> Value:
    start, end, step = map(g.scalar, node.inputs())
    spaced = g.emit(Range(), start, end, step)
    if start.dtype.kind != "f":
        return spaced
    # The standard multiplies, where the core's op keeps adding.
    return g.add(start, g.mul(positions(g, g.shape(spaced), start.dtype), step))


@lowers_onnx("EyeLike")
def eye(node: NodeReader, g: Builder) -> Value:
    x = of_rank(node.input(), 2)
    rows = g.unsqueeze(g.add(positions(g, g.dim(x, 0)), node.attr("k")), [1])
    return g.cast(g.apply("equal", rows, positions(g, g.dim(x, 1))), _dtype(node, x))


def _draws(node: NodeReader, g: Builder, shape: Value, dtype: DType) -> Value:
    """A seed gives the same numbers on every run, but not those of any other runtime."""
    if dtype.kind != "f":
        raise ModelError(f"cannot draw numbers of type {dtype}")
    seed = node.attr("seed")
    bits = 0 if seed is None else int(np.float32(seed).view(np.uint32)) + 1
    return g.emit(Random("normal" if "Normal" in node.type else "uniform", dtype, bits), shape)


@lowers_onnx("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def random(node: NodeReader, g: Builder) -> Value:
    like = node.optional(0)
    draws = _draws(
        node, g, g.shape(like) if like else g.ints(node.attr("shape")), _dtype(node, like)
    )
    if "Normal" in node.type:
        return g.add(g.mul(draws, node.attr("scale")), node.attr("mean"))
    return g.add(g.mul(draws, node.attr("high") - node.attr("low")), node.attr("low"))


@lowers_onnx("Bernoulli")
def bernoulli(node: NodeReader, g: Builder) -> Value:
    chances = node.input()
    draws = _draws(node, g, g.shape(chances), chances.dtype)
    return g.cast(g.apply("less", draws, chances), _dtype(node, chances))


@lowers_onnx("Multinomial")
def multinomial(node: NodeReader, g: Builder) -> Value:
    logits = of_rank(node.input(), 2)
    edges = g.emit(CumSum(1), g.emit(Softmax(1), g.cast(logits, FLOAT64)))
    draws = _draws(node, g, g.ints([g.dim(logits, 0), node.attr("sample_size"), 1]), FLOAT64)
    passed = g.apply("less_equal", g.unsqueeze(g.narrow(edges, 1, 0, -1), [1]), draws)
    return g.reduce("sum", g.cast(passed, _dtype(node)), [2])
