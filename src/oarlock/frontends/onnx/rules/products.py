"""Matmul, Gemm and other linear algebra."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import GatherElements
from oarlock.core.types import FLOAT64
from oarlock.frontends.common.axes import swap_last
from oarlock.frontends.common.einsum import summation
from oarlock.frontends.common.layout import of_rank
from oarlock.frontends.common.linalg import determinant_of, numpy_matmul
from oarlock.frontends.onnx.dtypes import unrounded
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx


@lowers_onnx("MatMul")
def matmul(node: NodeReader, g: Builder) -> Value:
    return numpy_matmul(g, unrounded(node.input(0)), unrounded(node.input(1)))


@lowers_onnx("Gemm")
def general_product(node: NodeReader, g: Builder) -> Value:
    a, b = unrounded(node.input()), of_rank(unrounded(node.input(1)), 2)
    a = swap_last(g, a) if node.attr("transA") and a.rank > 1 else a
    y = numpy_matmul(g, a, swap_last(g, b) if node.attr("transB") else b)
    dtype, bias, alpha, beta = y.dtype, node.optional(2), node.attr("alpha"), node.attr("beta")
    if dtype.kind != "f" and (alpha % 1 or beta % 1):
        y, bias = g.cast(y, FLOAT64), bias and g.cast(bias, FLOAT64)
    y = y if alpha == 1 else g.mul(y, alpha)
    if bias and beta:
        y = g.add(y, bias if beta == 1 else g.mul(bias, beta))
    return g.cast(y, dtype)


@lowers_onnx("GroupedMatMul")
def grouped_matmul(node: NodeReader, g: Builder) -> Value:
    """Every row meets every group, which costs less than gathering a weight for each row."""
    x, weights, groups = of_rank(node.input(0), 2), of_rank(node.input(1), 3), node.input(2)
    products = g.matmul(x, swap_last(g, weights) if node.attr("transB") else weights)
    products = g.transpose(products, (1, 0, 2))
    products = g.add(products, node.input(3)) if node.optional(3) else products
    indices = g.expand(g.unsqueeze(groups, [2]), [g.shape(groups), g.dim(products, 2)])
    return g.emit(GatherElements(1), products, indices)


@lowers_onnx("Einsum")
def einsum(node: NodeReader, g: Builder) -> Value:
    return summation(g, node.attr("equation"), node.inputs())


@lowers_onnx("Det")
def determinant(node: NodeReader, g: Builder) -> Value:
    return determinant_of(g, node.input())
