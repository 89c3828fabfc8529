"""Ops that read at indices held in a tensor."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import GatherElements, GatherNd, NonZero
from oarlock.core.types import FLOAT32, INT64, check_axis
from oarlock.errors import OperandError
from oarlock.frontends.common.axes import along, drop_axes, positions, sizes, within
from oarlock.frontends.common.checks import require
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

# How a parameter server would hold the table, and how its gradient is stored.
_TRAINING = (
    "is_sparse", "sparse", "is_distributed", "remote_prefetch", "trainer_id", "height_sections",
    "epmap", "table_names", "grad_inplace", "entry", "entry_config", "table_class", "slot",
    "is_test",
)  # fmt: skip


def index_vector(g: Builder, index: Value) -> Value:
    """Several ops take a column of indices for a vector of them."""
    return g.squeeze(index, [1]) if index.rank == 2 else index


def index_tuples(op: PaddleOp, g: Builder) -> Value:
    """The `index` operand with its last size fixed, as that decides the result's rank."""
    index = op.input("index")
    if not index.rank or index.shape[-1] is not None:
        return index
    depth = (op.declared_dims("index") or (-1,))[-1]
    if depth < 0:
        raise op.unsupported("the last size of index", depth)
    return g.reshape(index, [0] * (index.rank - 1) + [depth])


@lowers("gather", pir="gather(x, index, axis)", ignores=["overwrite"])
def gather(op: PaddleOp, g: Builder) -> Value:
    x, index = op.input("x"), index_vector(g, op.input("index"))
    axis = op.ints("axis", default=0)
    if axis.constant is not None:
        return g.gather(x, index, axis.constant.item())
    y = along(g, x, axis, lambda rows, at: g.gather(rows, g.flatten(index), at))
    return y if index.rank else drop_axes(g, y, axis)


@lowers("index_select", pir="index_select(x, index)")
def index_select(op: PaddleOp, g: Builder) -> Value:
    return g.gather(op.input("x"), g.flatten(op.input("index")), op.attr(("dim", "axis"), 0))


@lowers("gather_nd", pir="gather_nd(x, index)")
def gather_nd(op: PaddleOp, g: Builder) -> Value:
    x, index = op.input("x"), index_tuples(op, g)
    if index.shape[-1:] == (0,):
        return g.expand(x, [sizes(g, index, range(index.rank - 1)), g.shape(x)])
    return op.as_written(g.emit(GatherNd(), x, index))


@lowers("index_sample", pir="index_sample(x, index)")
def index_sample(op: PaddleOp, g: Builder) -> Value:
    return g.emit(GatherElements(1), op.input("x"), op.input("index"))


@lowers("take_along_axis", pir="take_along_axis(input, index)", outputs=["Result"])
def take_along_axis(op: PaddleOp, g: Builder) -> Value:
    x = op.input("input")
    return g.emit(GatherElements(check_axis(op.attr("axis"), x.rank)), x, op.input("index"))


@lowers("where_index", pir="nonzero(condition)")
def nonzero(op: PaddleOp, g: Builder) -> Value:
    return g.emit(NonZero(), op.input("condition"))


@lowers("masked_select", pir="masked_select(x, mask)")
def masked_select(op: PaddleOp, g: Builder) -> Value:
    x, mask = op.input("x"), op.input("mask")
    x, mask = g.flatten(g.expand(x, g.shape(mask))), g.flatten(g.expand(mask, g.shape(x)))
    return g.gather(x, g.flatten(g.emit(NonZero(), mask)))


@lowers("multiplex", pir="multiplex(x, ids)")
def multiplex(op: PaddleOp, g: Builder) -> Value:
    candidates = g.concat([g.unsqueeze(x, [0]) for x in op.inputs("x")], 0)
    choices = g.cast(op.input("ids"), INT64)
    rows = g.unsqueeze(positions(g, g.dim(choices, 0)), [1])
    return g.emit(GatherNd(), candidates, g.concat([g.reshape(choices, [0, 1]), rows], 1))


@lowers("lookup_table", "lookup_table_v2", pir="embedding(ids, w)", ignores=_TRAINING)
def embedding(op: PaddleOp, g: Builder) -> Value:
    ids, table = op.input("ids"), op.input("w")
    if op.type == "lookup_table":
        ids = g.squeeze(ids, [-1])
    if ids.dtype.kind not in "iu":
        ids = g.cast(ids, INT64)
    rows, padding = g.gather(table, ids, wraps=False), op.attr("padding_idx", -1)
    if padding == -1 or (table.constant is not None and not table.constant[padding:][:1].any()):
        return rows
    return g.where(g.unsqueeze(g.apply("equal", ids, padding), [-1]), 0, rows)


@lowers("one_hot", "one_hot_v2", pir="one_hot(x, depth)")
def one_hot(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    depth, x = op.scalar("depth_tensor", "depth", dtype=INT64), g.cast(x, INT64)
    if not op.attr("allow_out_of_range", False):
        x = require(g, x, within(g, x, 0, depth), "an index is out of range for the depth")
    if op.type == "one_hot" and not op.is_pir:
        x = g.squeeze(x, [-1])
    hot = g.apply("equal", g.unsqueeze(x, [-1]), positions(g, depth))
    return g.cast(hot, op.dtype(default=FLOAT32))


@lowers("shard_index", pir="shard_index(x)")
def shard_index(op: PaddleOp, g: Builder) -> Value:
    x, total, shards = op.input("x"), op.attr("index_num"), op.attr("nshards")
    if min(total, shards) < 1:
        raise OperandError(f"cannot divide {total} indices among {shards} shards")
    x = require(g, x, within(g, x, 0, total), f"an index is out of range for {total}")
    size = -(-total // shards)
    is_here = g.apply("equal", g.div(x, size), op.attr("shard_id"))
    return g.where(is_here, g.apply("mod", x, size), op.attr("ignore_value", -1))
