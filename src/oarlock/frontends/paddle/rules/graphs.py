"""Graph networks: messages along edges, and pooling over runs of rows."""

from __future__ import annotations

import math

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import Combine, ScatterElements
from oarlock.core.types import INT64
from oarlock.frontends.common.axes import on_axis, sizes, within
from oarlock.frontends.common.checks import require
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers
from oarlock.frontends.paddle.rules.gathering import index_vector

_POOLS = {"SUM": "sum", "MEAN": "mean", "MAX": "max", "MIN": "min"}
_MESSAGES = {"ADD": "add", "MUL": "mul"}


def _indices(op: PaddleOp, g: Builder, slot: str, count: Value) -> Value:
    """A vector of row numbers, each below `count`."""
    indices = g.cast(index_vector(g, op.input(slot)), INT64)
    return require(g, indices, within(g, indices, 0, count), f"{slot} is out of range")


def _rows_at(op: PaddleOp, g: Builder, x: Value, slot: str) -> Value:
    return g.gather(x, _indices(op, g, slot, g.dim(x, 0)))


def _one_for_each(g: Builder, rows: Value, others: Value, subject: str) -> Value:
    fits = g.apply("equal", g.dim(rows, 0), g.dim(others, 0))
    return require(g, rows, fits, f"{subject} differ in length")


def _message(op: PaddleOp, g: Builder, x: Value, y: Value) -> Value:
    """Both have a row for each edge, and the rows broadcast."""
    rank = max(x.rank, y.rank)
    x, y = (g.unsqueeze(rows, range(1, 1 + rank - rows.rank)) for rows in (x, y))
    return g.apply(op.choice("message_op", _MESSAGES, "ADD"), x, y)


def _pool(g: Builder, kind: str, rows: Value, groups: Value, count: Value) -> Value:
    """`count` rows, each from the `rows` of one group. A group with none gives zeros."""

    def scatter(combine: Combine, start: float, values: Value) -> Value:
        blank = g.full([count, sizes(g, values, range(1, values.rank))], start, values.dtype)
        places = g.expand(on_axis(g, groups, 0, values.rank), g.shape(values))
        return g.emit(ScatterElements(0, combine), blank, places, values)

    if kind == "sum":
        return scatter("add", 0, rows)
    members = on_axis(g, scatter("add", 0, g.full(g.shape(groups), 1, INT64)), 0, rows.rank)
    if kind == "mean":
        return g.div(scatter("add", 0, rows), g.cast(g.apply("max", members, 1), rows.dtype))
    lowest, highest = -math.inf, math.inf
    if rows.dtype.kind != "f":
        lowest, highest = np.iinfo(rows.dtype).min, np.iinfo(rows.dtype).max
    best = scatter("max", lowest, rows) if kind == "max" else scatter("min", highest, rows)
    return g.where(g.apply("greater", members, 0), best, 0)


def _receive(op: PaddleOp, g: Builder, x: Value, messages: Value) -> Value:
    asked = op.ints("out_size", default=[0])
    asked = g.ints([0]) if asked.type.size == 0 else g.reshape(asked, [1])
    count = g.where(g.apply("greater", asked, 0), asked, g.dim(x, 0))
    targets = _indices(op, g, "dst_index", count)
    targets = _one_for_each(g, targets, messages, "src_index and dst_index")
    # The attribute was renamed in Paddle 2.4.
    name = "pool_type" if op.attr("reduce_op", None) is None else "reduce_op"
    return _pool(g, op.choice(name, _POOLS, "SUM"), messages, targets, count)


@lowers("graph_send_recv", pir="send_u_recv(x, src_index, dst_index, out_size)")
def send_nodes(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    return _receive(op, g, x, _rows_at(op, g, x, "src_index"))


@lowers("graph_send_ue_recv", pir="send_ue_recv(x, y, src_index, dst_index, out_size)")
def send_nodes_and_edges(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    sources = _rows_at(op, g, x, "src_index")
    edges = _one_for_each(g, op.input("y"), sources, "y and src_index")
    return _receive(op, g, x, _message(op, g, sources, edges))


@lowers("graph_send_uv", pir="send_uv(x, y, src_index, dst_index)")
def send_to_edges(op: PaddleOp, g: Builder) -> Value:
    sources = _rows_at(op, g, op.input("x"), "src_index")
    targets = _rows_at(op, g, op.input("y"), "dst_index")
    return _message(op, g, sources, _one_for_each(g, targets, sources, "src_index and dst_index"))


@lowers("segment_pool", pir="segment_pool(x, segment_ids)")
def pool_segments(op: PaddleOp, g: Builder) -> Value:
    x, ids = op.input("x"), g.cast(index_vector(g, op.input("segment_ids")), INT64)
    ids = _one_for_each(g, ids, x, "x and segment_ids")
    rises = g.apply("greater_equal", ids, g.narrow(g.ints([0, ids]), 0, 0, -1))
    ids = require(g, ids, rises, "segment_ids must be sorted, and not negative")
    count = g.add(g.gather(g.ints([-1, ids]), g.ints([-1])), 1)
    return _pool(g, op.choice("pooltype", _POOLS, "SUM"), x, ids, count)
