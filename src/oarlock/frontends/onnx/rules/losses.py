"""The loss that Paddle2ONNX leaves in a model that was exported with its training head."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import GatherElements
from oarlock.core.types import BOOL, INT64
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx
from oarlock.frontends.onnx.rules.activations import log_softmax


@lowers_onnx("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss")
def cross_entropy(node: NodeReader, g: Builder) -> list[Value]:
    x, labels, class_weights = node.input(), g.cast(node.input(1), INT64), node.optional(2)
    logarithms = log_softmax(g, x, 1) if node.type == "SoftmaxCrossEntropyLoss" else x
    counts = g.full(g.shape(labels), 1, BOOL)
    if (ignored := node.attr("ignore_index")) is not None:
        counts = g.apply("not_equal", labels, ignored)
        labels = g.where(counts, labels, 0)
    chosen = g.squeeze(g.emit(GatherElements(1), logarithms, g.unsqueeze(labels, [1])), [1])
    weights = g.gather(class_weights, labels) if class_weights else g.constant(1, x.dtype)
    losses = g.where(counts, g.mul(g.apply("neg", chosen), weights), 0)
    reduction = node.word("reduction", "none sum mean")
    loss = losses if reduction == "none" else g.reduce("sum", losses)
    if reduction == "mean":
        loss = g.div(loss, g.reduce("sum", g.where(counts, weights, 0)))
    return [loss, logarithms]
