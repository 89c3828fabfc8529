"""Losses, which exports hold when a model scores its own input."""

from __future__ import annotations

import math

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import GatherElements
from oarlock.core.ops.reduction import Softmax
from oarlock.core.types import INT64, check_axis
from oarlock.frontends.common.axes import positions
from oarlock.frontends.common.checks import require
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

_REDUCTIONS = {name: name for name in ("none", "sum", "mean")}


def _classes(op: PaddleOp, g: Builder, label: Value) -> tuple[Value, Value]:
    """The labels, with 0 for the ignored ones, and which those are."""
    label = g.cast(label, INT64)
    ignored = g.apply("equal", label, op.attr("ignore_index", -100))
    label = g.where(ignored, 0, label)
    return require(g, label, g.apply("greater_equal", label, 0), "a label is negative"), ignored


def _cross_entropy(op: PaddleOp, g: Builder, logs: Value, axis: int) -> Value:
    label = op.input("label")
    if op.attr("soft_label", False):
        terms = g.mul(label, g.apply("max", logs, -1e20))
        return g.apply("neg", g.reduce("sum", terms, [axis], keepdims=True))
    classes, ignored = _classes(
        op, g, g.unsqueeze(label, [axis]) if label.rank < logs.rank else label
    )
    picked = g.apply("max", g.emit(GatherElements(axis), logs, classes), -1e20)
    return g.where(ignored, 0, g.apply("neg", picked))


@lowers(
    "softmax_with_cross_entropy",
    pir="cross_entropy_with_softmax(logits, label)",
    outputs=["Softmax", "Loss"],
    ignores=["ignore_index", "numeric_stable_mode"],
)
def softmax_cross_entropy(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    x = op.input("logits")
    axis = check_axis(op.attr("axis", -1), x.rank)
    if not op.attr("use_softmax", True):
        return x, _cross_entropy(op, g, g.apply("log", x), axis)
    # Paddle takes no logit to be more than 64 below the largest.
    shifted = g.apply("max", g.sub(x, g.reduce("max", x, [axis], keepdims=True)), -64)
    logs = g.emit(Softmax(axis, log=True), shifted)
    return g.emit(Softmax(axis), x), _cross_entropy(op, g, logs, axis)


@lowers("cross_entropy", "cross_entropy2", ignores=["ignore_index"])
def cross_entropy(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    loss = _cross_entropy(op, g, g.apply("log", x), x.rank - 1)
    return g.squeeze(loss, [-1]) if op.input("label").rank < x.rank else loss


@lowers("nll_loss", pir="nll_loss(x, label, weight)", outputs=["Out", "Total_weight"])
def negative_log_likelihood(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    x, (classes, ignored) = op.input("x"), _classes(op, g, op.input("label"))
    given = op.optional("weight")
    weights = g.where(ignored, 0, g.gather(given, classes) if given else g.constant(1, x.dtype))
    picked = g.squeeze(g.emit(GatherElements(1), x, g.unsqueeze(classes, [1])), [1])
    loss = g.where(ignored, 0, g.apply("neg", g.mul(picked, weights)))
    reduction, total = op.choice("reduction", _REDUCTIONS, "mean"), g.reduce("sum", weights)
    if reduction != "none":
        loss = g.reduce("sum", loss)
    if reduction == "mean":
        loss = g.div(loss, g.where(g.apply("equal", total, 0), 1, total))
    return op.as_written(loss), total


@lowers("kldiv_loss", pir="kldiv_loss(x, target)", outputs=["Loss"])
def divergence(op: PaddleOp, g: Builder) -> Value:
    x, target = op.input("x"), op.input("target")
    if op.attr("log_target", False):
        loss = g.mul(g.apply("exp", target), g.sub(target, x))
    else:
        loss = g.mul(target, g.sub(g.apply("log", target), x))
        loss = g.where(g.apply("less_equal", target, 0), 0, loss)
    reduction = op.choice("reduction", _REDUCTIONS | {"batchmean": "batchmean"}, "mean")
    if reduction == "batchmean":
        loss = g.div(g.reduce("sum", loss), g.cast(g.scalar(g.dim(x, 0)), x.dtype))
    elif reduction != "none":
        loss = g.reduce(reduction, loss)
    return op.as_written(loss)


def _binary_entropy(g: Builder, label: Value, log_yes: Value, log_no: Value) -> Value:
    return g.sub(g.mul(g.sub(label, 1), log_no), g.mul(label, log_yes))


@lowers("bce_loss", pir="bce_loss(x, label)")
def binary_cross_entropy(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    logs = (g.apply("max", g.apply("log", chance), -100) for chance in (x, g.sub(1, x)))
    return _binary_entropy(g, op.input("label"), *logs)


@lowers("log_loss", pir="log_loss(predicted, labels)", outputs=["Loss"])
def log_loss(op: PaddleOp, g: Builder) -> Value:
    x = op.input("predicted")
    logs = (g.apply("log", g.add(chance, op.attr("epsilon"))) for chance in (x, g.sub(1, x)))
    return _binary_entropy(g, op.input("labels"), *logs)


@lowers(
    "sigmoid_cross_entropy_with_logits",
    pir="sigmoid_cross_entropy_with_logits(x, label, pos_weight)",
)
def sigmoid_cross_entropy(op: PaddleOp, g: Builder) -> Value:
    x, label = op.input("x"), op.input("label")
    surprise = g.apply("softplus", g.apply("neg", x))
    if weight := op.optional("pos_weight"):  # The labels are already worked into it.
        surprise = g.mul(surprise, weight)
    counts = g.apply("not_equal", label, op.attr("ignore_index", -100))
    loss = g.where(counts, g.add(g.mul(g.sub(1, label), x), surprise), 0)
    if op.attr("normalize", False):
        loss = g.div(loss, g.apply("max", g.reduce("sum", g.cast(counts, x.dtype)), 1e-5))
    return loss


@lowers(pir="mean_all(x)")
def mean_all(op: PaddleOp, g: Builder) -> Value:
    return g.reduce("mean", op.input("x"))


@lowers("huber_loss", pir="huber_loss(x, y)", outputs=["Out", "Residual"])
def huber(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    residual = g.sub(op.input("y"), op.input("x"))
    size = g.apply("abs", residual)
    slope = g.apply("min", size, op.attr("delta"))
    return g.mul(slope, g.sub(size, g.mul(slope, 0.5))), residual


@lowers("label_smooth", pir="label_smooth(x, prior_dist)")
def label_smooth(op: PaddleOp, g: Builder) -> Value:
    x, prior, share = op.input("x"), op.optional("prior_dist"), op.attr("epsilon", 0)
    spread = g.flatten(prior) if prior else g.div(1, g.cast(g.dim(x, -1), x.dtype))
    return g.add(g.mul(x, 1 - share), g.mul(spread, share))


@lowers(
    "hierarchical_sigmoid",
    pir="hsigmoid_loss(x, label, w, bias, path_table, path_code)",
    ignores=["num_classes", "is_sparse", "epmap", "height_sections", "table_names", "trainer_id"],
)
def hierarchical_sigmoid(op: PaddleOp, g: Builder) -> Value:
    """The sum of the binary losses along each label's path through a tree."""
    x, label = op.input("x"), g.reshape(op.input("label"), [-1, 1])
    if nodes := op.optional("path_table"):
        turns = op.input("path_code")
    else:  # A complete binary tree, numbered from 1, whose leaves follow its inner nodes.
        classes = op.attr("num_classes")
        depth = math.ceil(math.log2(max(classes, 2)))
        above = g.div(g.add(label, classes), g.apply("pow", 2, positions(g, depth)))
        nodes, turns = g.sub(g.div(above, 2), 1), g.apply("mod", above, 2)
    on_path, nodes = g.apply("greater_equal", nodes, 0), g.apply("max", nodes, 0)
    logits = g.reduce("sum", g.mul(g.gather(op.input("w"), nodes), g.unsqueeze(x, [1])), [2])
    if bias := op.optional("bias"):
        logits = g.add(logits, g.gather(g.flatten(bias), nodes))
    # Paddle counts the places past the end of a short path as logits of 0.
    logits = g.where(on_path, g.apply("clip", logits, parameters=(-40, 40)), 0)
    losses = g.sub(g.apply("softplus", logits), g.mul(g.cast(turns, x.dtype), logits))
    return g.reduce("sum", losses, [1], keepdims=True)
