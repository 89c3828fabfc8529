"""Recurrent nets whose step is a block of ops: StaticRNN, and the ops around DynamicRNN's loop.

A rank table is a LodValue: the sequences' numbers, longest first, with the LoD down to their level.
"""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.lists import ListJoin
from oarlock.core.ops.slicing import END
from oarlock.core.types import INT64
from oarlock.errors import ModelError
from oarlock.frontends.common import ragged
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle import ragged_inputs
from oarlock.frontends.paddle.driver import lower_block
from oarlock.frontends.paddle.guards import readable
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.regions.lists import build_array, map_array, with_member
from oarlock.frontends.paddle.regions.loop import repeat
from oarlock.frontends.paddle.registry import lowers
from oarlock.frontends.paddle.rules.control import MEMORY_HINT, blocks
from oarlock.frontends.paddle.rules.tensor_arrays import array_input
from oarlock.frontends.paddle.scope import Scope, State

_ITERATION = "@iteration"


@lowers("rnn_memory_helper", ignores=["dtype"], any_rank=True)
def memory_helper(op: PaddleOp, g: Builder) -> LodValue:
    return op.tensor("x")


def _written(g: Builder, scope: Scope, name: str) -> LodValue:
    tensor = scope.variable(name)
    if tensor is None:
        raise ModelError(f"the step never writes {name}")
    return readable(g, name, tensor)


@lowers(
    "recurrent", outputs=["outputs"], ignores=["parameters", "has_states", "is_train", MEMORY_HINT]
)
def static_rnn(op: PaddleOp, g: Builder) -> list[Value]:
    (block,) = blocks(op, 1)
    inputs = dict(zip(op.names("inputs"), op.inputs("inputs")))
    states, previous = op.attr("states", []), op.attr("ex_states", [])
    first, outputs = op.tensors("initial_states"), op.output_names()
    if not inputs or not len(states) == len(previous) == len(first):
        raise ModelError("expected some inputs, and an initial value for each state")
    steps = g.ints([g.dim(x, 0) for x in inputs.values()])
    count = g.gather(steps, g.constant(0, INT64))
    count = ragged.require_equal(g, count, steps, count, "the inputs differ in their step counts")
    reverse = op.attr("reverse", False)

    def step(entry: Scope) -> tuple[Value, State]:
        inner, iteration = entry.child(block), _written(g, entry, _ITERATION).value
        following = g.add(iteration, 1)
        time = g.sub(count, following) if reverse else iteration
        inner.update({name: LodValue(g.gather(x, time)) for name, x in inputs.items()})
        lower_block(inner, g)
        assigned: State = {old: _written(g, inner, new) for old, new in zip(previous, states)}
        for name in outputs:
            result = LodValue(_written(g, inner, name).value)
            assigned[f"@{name}"] = with_member(g, entry.variable(f"@{name}"), result)
        return g.apply("less", following, count), assigned | {_ITERATION: LodValue(following)}

    arguments: State = dict.fromkeys(f"@{name}" for name in outputs)
    arguments |= {_ITERATION: LodValue(g.constant(0, INT64))} | dict(zip(previous, first))
    # With no steps at all, the first gather stops the run, as Paddle's first slice does.
    final = repeat(g, op.scope, block, g.constant(True), arguments, step)
    lists = filter(None, (final[f"@{name}"] for name in outputs))
    stacked = [g.emit(ListJoin(0, stack=True), array.value) for array in lists]
    return [g.slice(x, [0], [-1], [-END], [-1]) if reverse else x for x in stacked]


@lowers("lod_rank_table")
def rank_table(op: PaddleOp, g: Builder) -> LodValue:
    depth = op.attr("level", 0) + 1
    if depth < 1:
        raise op.unsupported("level", depth - 1)
    lod = ragged_inputs.ragged_input(op, "x", depth).lod[:depth]
    return LodValue(ragged.stable_order(g, ragged.lengths(g, lod[-1]), descending=True), lod)


def _table(op: PaddleOp) -> LodValue:
    table = op.tensor("rank_table")
    if not table.lod or table.value.dtype != INT64:
        raise ModelError(f"input RankTable takes a rank table, got {table.value.type}")
    return table


def _still_going(g: Builder, table: LodValue, step: Value) -> Value:
    return ragged.count_true(g, g.apply("greater", ragged.lengths(g, table.lod[-1]), step))


@lowers("max_sequence_len")
def longest_sequence(op: PaddleOp, g: Builder) -> Value:
    return ragged.longest(g, ragged.lengths(g, _table(op).lod[-1]))


@lowers("reorder_lod_tensor_by_rank")
def reorder(op: PaddleOp, g: Builder) -> LodValue:
    x, order = op.tensor("x"), _table(op).value
    message = "X needs one entry for each sequence of the rank table"
    order = ragged.require_equal(g, order, g.dim(order, 0), ragged.item_count(g, x), message)
    return ragged.take(g, x, order)


@lowers("shrink_rnn_memory")
def shrink(op: PaddleOp, g: Builder) -> LodValue:
    count = _still_going(g, _table(op), op.scalar("i", dtype=INT64))
    return ragged.take(g, op.tensor("x"), ragged.count_up(g, count))


@lowers("lod_tensor_to_array")
def split_steps(op: PaddleOp, g: Builder) -> LodValue:
    table = _table(op)
    depth = len(table.lod)
    x = ragged_inputs.ragged_input(op, "x", depth)
    offsets, sizes = x.lod[depth - 1], ragged.lengths(g, table.lod[-1])
    message = "X and the rank table have sequences of different lengths"
    offsets = ragged.require_equal(g, offsets, offsets, table.lod[-1], message)
    firsts, items = g.gather(offsets, table.value), LodValue(x.value, x.lod[depth:])

    def member(step: Value) -> LodValue:
        going = g.narrow(firsts, 0, 0, _still_going(g, table, step))
        return ragged.take(g, items, g.add(going, step))

    return build_array(g, ragged.longest(g, sizes), member)


def join_members(g: Builder, array: LodValue) -> LodValue:
    """An array's members one after another, with their LoD."""

    def level(n: int) -> Value:
        sizes = map_array(g, array, lambda member: ragged.lengths(g, member.lod[n]))
        return ragged.offsets_of(g, g.emit(ListJoin(0), sizes))

    return LodValue(g.emit(ListJoin(0), array.value), tuple(map(level, range(len(array.lod)))))


@lowers("array_to_lod_tensor")
def join_steps(op: PaddleOp, g: Builder) -> LodValue:
    array, table = array_input(op, g, "x"), _table(op)
    sizes = g.emit(ListJoin(0), map_array(g, array, lambda member: ragged.item_count(g, member)))
    sequence, step = ragged.places(g, table.lod[-1])
    rank = g.gather(ragged.stable_order(g, table.value), sequence)
    there = g.apply("less", rank, g.gather(sizes, step))
    rank = require(g, rank, there, "a step has fewer rows than there are sequences still going")
    indices = g.add(g.gather(ragged.offsets_of(g, sizes), step), rank)
    items = ragged.take(g, join_members(g, array), indices)
    return LodValue(items.value, table.lod + items.lod)
