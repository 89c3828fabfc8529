"""Ops that write at indices held in a tensor."""

from __future__ import annotations

from functools import reduce

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import Combine, NonZero, ScatterElements, ScatterNd
from oarlock.core.types import BOOL, INT64, check_axis
from oarlock.errors import ModelError
from oarlock.frontends.common.axes import sizes, with_rank
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers
from oarlock.frontends.paddle.rules.gathering import index_tuples, index_vector

_COMBINES: dict[str, Combine] = {
    "assign": "set", "add": "add", "mean": "add", "mul": "mul", "multiply": "mul",
    "amax": "max", "amin": "min",
}  # fmt: skip


@lowers("scatter", pir="scatter(x, ids, updates)")
def scatter(op: PaddleOp, g: Builder) -> Value:
    x, index, updates = op.input("x"), index_vector(g, op.input("ids")), op.input("updates")
    if index.rank:  # Rows of updates beyond the indices are allowed, and unused.
        updates = g.narrow(updates, 0, 0, g.dim(index, 0))
    else:
        updates = with_rank(g, updates, x.rank)
    places = g.unsqueeze(g.flatten(index), [1])
    if op.attr("overwrite", True):
        return g.emit(ScatterNd(), x, places, updates)
    cleared = g.emit(ScatterNd(), x, places, g.full(g.shape(updates), 0, x.dtype))
    return g.emit(ScatterNd("add"), cleared, places, updates)


@lowers("scatter_nd_add", pir="scatter_nd_add(x, index, updates)")
def scatter_nd_add(op: PaddleOp, g: Builder) -> Value:
    x, index, updates = op.input("x"), index_tuples(op, g), op.input("updates")
    if index.shape[-1:] == (0,):
        return g.add(x, g.reduce("sum", updates, range(index.rank - 1)))
    return g.emit(ScatterNd("add"), x, index, updates)


@lowers("index_add", pir="index_add(x, index, add_value)")
def index_add(op: PaddleOp, g: Builder) -> Value:
    axis, places = op.attr("axis", 0), g.unsqueeze(op.input("index"), [1])
    x, updates = (g.move_axis(op.input(name), axis, 0) for name in ("x", "add_value"))
    return g.move_axis(g.emit(ScatterNd("add"), x, places, updates), 0, axis)


@lowers("index_put", pir="index_put(x, indices, value)")
def index_put(op: PaddleOp, g: Builder) -> Value:
    x, value = op.input("x"), op.input("value")
    columns = [column for index in op.inputs("indices") for column in _coordinates(g, index)]
    if not columns:
        raise ModelError("input indices is missing")
    dims = g.shape(reduce(lambda a, b: g.expand(a, g.shape(b)), columns))
    places = g.concat([g.unsqueeze(g.expand(column, dims), [-1]) for column in columns], -1)
    rest = range(len(columns), x.rank)
    value = with_rank(g, g.cast(value, x.dtype), places.rank - 1 + len(rest))
    updates = g.expand(value, [dims, sizes(g, x, rest)])
    return g.emit(ScatterNd("add" if op.attr("accumulate", False) else "set"), x, places, updates)


def _coordinates(g: Builder, index: Value) -> list[Value]:
    if index.dtype != BOOL:
        return [g.cast(index, INT64)]
    found = g.emit(NonZero(), index)
    return [g.gather(found, g.constant(axis), 1) for axis in range(index.rank)]


@lowers("put_along_axis", pir="put_along_axis(input, index, value)", outputs=["Result"])
def put_along_axis(op: PaddleOp, g: Builder) -> Value:
    x, index, value = op.input("input"), op.input("index"), op.input("value")
    axis, combine = check_axis(op.attr("axis"), x.rank), op.choice("reduce", _COMBINES, "assign")
    value = g.slice(value, range(index.rank), [0] * index.rank, g.shape(index))
    includes_self = op.attr("include_self", True)

    def put(how: Combine, base: Value, updates: Value | int) -> Value:
        if isinstance(updates, int):
            updates = g.full(g.shape(index), updates, base.dtype)
        return g.emit(ScatterElements(axis, how), base, index, updates)

    if not includes_self and combine != "set":
        x = put("set", x, {"add": 0, "mul": 1}.get(combine, value))
    y = put(combine, x, value)
    if op.attr("reduce", "assign") != "mean":
        return y
    counts = put("add", g.full(g.shape(x), includes_self, x.dtype), 1)
    return g.div(y, g.apply("max", counts, 1))
