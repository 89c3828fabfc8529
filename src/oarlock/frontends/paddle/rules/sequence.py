"""Sequence ops that compute: pooling, softmax and convolution along each sequence."""

from __future__ import annotations

import math

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.reduction import CumSum, TopK
from oarlock.core.ops.segments import SegmentReduce
from oarlock.core.types import INT64
from oarlock.errors import ModelError
from oarlock.frontends.common import ragged
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.ragged_inputs import one_level, ragged_input, sequences
from oarlock.frontends.paddle.registry import lowers

_POOLS = {name: name for name in ("SUM", "AVERAGE", "SQRT", "MAX", "FIRST", "LAST")}


def ragged_inputs(op: PaddleOp, slot: str) -> list[LodValue]:
    if not (tensors := op.tensors(slot)):
        raise ModelError(f"input {slot} is missing")
    return [one_level(op, tensor, slot) for tensor in tensors]


def _pool(g: Builder, x: LodValue, kind: str, empty: float) -> Value:
    rows, offsets = x.value, ragged.row_offsets(g, x)
    sizes = ragged.lengths(g, offsets)
    filled = g.apply("greater", sizes, 0)
    if kind in ("FIRST", "LAST"):
        index = ragged.starts(g, offsets) if kind == "FIRST" else g.sub(ragged.ends(g, offsets), 1)
        return ragged.rows_or(g, rows, index, filled, g.constant(empty, rows.dtype))
    pooled = g.emit(SegmentReduce("max" if kind == "MAX" else "sum"), rows, offsets)
    if kind in ("AVERAGE", "SQRT"):
        counts = ragged.per_row(g, g.cast(g.apply("max", sizes, 1), rows.dtype), rows)
        pooled = g.div(pooled, counts if kind == "AVERAGE" else g.apply("sqrt", counts))
    return g.where(ragged.per_row(g, filled, rows), pooled, empty) if empty else pooled


@lowers("sequence_pool", pir="sequence_pool(x)", ignores=["is_test"])
def pool(op: PaddleOp, g: Builder) -> LodValue:
    x, kind = ragged_input(op, "x"), op.choice("pooltype", _POOLS, "AVERAGE")
    return LodValue(_pool(g, x, kind, op.attr("pad_value", 0.0)), x.lod[:-1])


@lowers("fusion_seqpool_concat", "sequence_pool_concat", pir="fusion_seqpool_concat(x)")
def pool_and_concat(op: PaddleOp, g: Builder) -> LodValue:
    """Paddle's form has one kind of pooling, and Lite's has one for each input."""
    parts, kinds = ragged_inputs(op, "x"), op.attr("pooltype", "SUM")
    kinds = [kinds] * len(parts) if isinstance(kinds, str) else kinds
    if len(kinds) != len(parts) or not set(kinds) <= set(_POOLS):
        raise op.unsupported("pooltype", kinds)
    axis = op.choice("axis", {1: 1}, 1)
    joined = g.concat([_pool(g, x, kind, 0) for x, kind in zip(parts, kinds)], axis)
    return LodValue(joined, (ragged.count_up(g, g.add(g.dim(joined, 0), 1)),))


@lowers("sequence_softmax", pir="sequence_softmax(x)", ignores=["data_format"])
def softmax(op: PaddleOp, g: Builder) -> LodValue:
    x = ragged_input(op, "x")
    scores, offsets = g.flatten(x.value), x.lod[-1]
    owner = ragged.owners(g, offsets)
    peaks = g.gather(g.emit(SegmentReduce("max"), scores, offsets), owner)
    powers = g.apply("exp", g.sub(scores, peaks))
    shares = g.div(powers, g.gather(g.emit(SegmentReduce("sum"), powers, offsets), owner))
    return x._replace(value=g.reshape(shares, g.shape(x.value), zero_copies=False))


def _windows(g: Builder, x: LodValue, start: int, size: Value, edges: Value | None = None) -> Value:
    """[rows, size, width]: each row's neighbors from `start` on. Outside its sequence are zeros,
    or the rows of `edges`: first those before a sequence, then those after it."""
    offsets = ragged.row_offsets(g, x)
    owner, position = (g.unsqueeze(column, [1]) for column in ragged.places(g, offsets))
    reach = g.add(position, g.add(ragged.count_up(g, size), start))
    beyond = g.sub(reach, g.gather(ragged.lengths(g, offsets), owner))
    is_before, is_after = g.apply("less", reach, 0), g.apply("greater_equal", beyond, 0)
    inside = g.apply("not", g.apply("or", is_before, is_after))
    indices = g.add(g.gather(offsets, owner), reach)
    if edges is None:
        return ragged.rows_or(g, x.value, indices, inside, g.constant(0, x.value.dtype))
    edge = g.add(g.where(is_before, reach, beyond), g.add(g.dim(x.value, 0), max(0, -start)))
    return g.gather(g.concat([x.value, edges], 0), g.where(inside, indices, edge))


@lowers(
    "sequence_conv",
    "fusion_seqconv_eltadd_relu",
    pir=["sequence_conv(x, padding_data, filter)", "fusion_seqconv_eltadd_relu(x, filter, bias)"],
)
def convolve(op: PaddleOp, g: Builder) -> LodValue:
    x, weights = sequences(op, "x"), op.input("filter")
    op.choice("context_stride", {1: None}, 1)
    edges = op.optional("padding_data")
    edges = edges if op.attr("padding_trainable", False) else None
    size = g.constant(op.attr("context_length"), INT64)
    windows = _windows(g, x, op.attr("context_start", 0), size, edges)
    y = g.matmul(g.reshape(windows, [0, g.mul(size, g.dim(x.value, 1))]), weights)
    if op.type != "sequence_conv":
        y = g.apply("relu", g.add(y, g.flatten(op.input("bias"))))
    return x._replace(value=y)


@lowers("row_conv", pir="row_conv(x, filter)")
def look_ahead(op: PaddleOp, g: Builder) -> Value:
    x, weights = op.tensor("x"), op.input("filter")
    given = x.value
    if given.rank == 3:
        offsets = g.mul(ragged.count_up(g, g.add(g.dim(given, 0), 1)), g.dim(given, 1))
        x = LodValue(ragged.merge_leading(g, given), (offsets,))
    windows = _windows(g, one_level(op, x, "x"), 0, g.dim(weights, 0))
    y = g.reduce("sum", g.mul(windows, weights), [1])
    return g.reshape(y, g.shape(given), zero_copies=False)


@lowers("sequence_arithmetic", "search_seq_arithmetic")
def arithmetic(op: PaddleOp, g: Builder) -> LodValue:
    """Each sequence of Y meets the start of the same one of X; X's further rows are kept."""
    x, y = sequences(op, "x"), sequences(op, "y")
    function = op.choice("op_type", {1: "add", 2: "sub", 3: "mul"})
    owner, position = ragged.places(g, ragged.row_offsets(g, x))
    offsets = ragged.row_offsets(g, y)
    present = g.apply("less", position, g.gather(ragged.lengths(g, offsets), owner))
    neutral = g.constant(function == "mul", y.value.dtype)
    other = ragged.rows_or(g, y.value, g.add(g.gather(offsets, owner), position), present, neutral)
    return x._replace(value=g.apply(function, x.value, other))


@lowers("sequence_topk_avg_pooling")
def pool_best(op: PaddleOp, g: Builder) -> LodValue:
    """Each sequence of X is [channels, rows, columns]. Gives the means of each row's best."""
    x, rows, columns = (sequences(op, slot) for slot in ("x", "row", "column"))
    counts, channels = op.attr("topks"), op.attr("channel_num")
    if not counts or min(counts) < 1:
        raise op.unsupported("topks", counts)
    offsets = ragged.row_offsets(g, x)
    heights, widths = (ragged.lengths(g, tensor.lod[0]) for tensor in (rows, columns))
    sizes = ragged.lengths(g, offsets), g.mul(g.mul(heights, widths), channels)
    offsets = ragged.require_equal(g, offsets, *sizes, "X does not suit ROW and COLUMN")
    owner, row = (g.unsqueeze(index, [1, 2]) for index in ragged.places(g, rows.lod[0]))
    channel = g.constant([[n] for n in range(channels)], INT64)
    column = ragged.count_up(g, g.apply("max", ragged.longest(g, widths), max(counts)))
    line, width = g.add(g.mul(channel, g.gather(heights, owner)), row), g.gather(widths, owner)
    indices = g.add(g.add(g.gather(offsets, owner), g.mul(line, width)), column)
    present, lowest = g.apply("less", column, width), g.constant(-math.inf, x.value.dtype)
    lines = ragged.rows_or(g, g.flatten(x.value), indices, present, lowest)
    best, _ = g.emit_all(TopK(2), lines, g.dim(column, 0))
    sums = g.gather(g.emit(CumSum(2), g.where(present, best, 0)), g.sub(g.ints(counts), 1), 2)
    means = g.div(sums, g.constant(counts, sums.dtype))
    return rows._replace(value=g.reshape(means, [0, channels * len(counts)]))
