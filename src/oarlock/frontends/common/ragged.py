"""Arithmetic on LoD offsets, from which the rules for ragged sequences are built."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.arange import Range
from oarlock.core.ops.indexing import NonZero
from oarlock.core.ops.reduction import CumSum, TopK
from oarlock.core.ops.segments import SegmentIds
from oarlock.core.types import INT64
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.lod_value import LodValue


def row_offsets(g: Builder, x: LodValue) -> Value:
    """The innermost level of offsets, checked to end at x's last row."""
    offsets = x.lod[-1]
    end = g.narrow(g.concat([g.ints([-1]), offsets], 0), 0, -1)
    covers = g.apply("equal", end, g.dim(x.value, 0))
    return require(g, offsets, covers, "expected a ragged tensor whose offsets end at its last row")


def require_equal(g: Builder, x: Value, a: Value, b: Value, message: str) -> Value:
    return require(g, x, g.apply("equal", a, b), message)


def count_up(g: Builder, count: Value) -> Value:
    """0, 1, … below `count`."""
    return g.emit(Range(), g.constant(0, INT64), g.scalar(count), g.constant(1, INT64))


def starts(g: Builder, offsets: Value) -> Value:
    return g.narrow(offsets, 0, 0, -1)


def ends(g: Builder, offsets: Value) -> Value:
    return g.narrow(offsets, 0, 1)


def lengths(g: Builder, offsets: Value) -> Value:
    return g.sub(ends(g, offsets), starts(g, offsets))


def offsets_of(g: Builder, sizes: Value) -> Value:
    return g.emit(CumSum(0), g.ints([0, sizes]))


def longest(g: Builder, sizes: Value) -> Value:
    """The largest of `sizes`, or 0 if there are none, with shape [1]."""
    return g.reduce("max", g.ints([0, sizes]), keepdims=True)


def owners(g: Builder, offsets: Value) -> Value:
    """For each row, the number of its sequence."""
    return g.emit(SegmentIds(), offsets)


def places(g: Builder, offsets: Value) -> tuple[Value, Value]:
    """For each row, its sequence and its position in that sequence."""
    owner = owners(g, offsets)
    return owner, g.sub(count_up(g, g.dim(owner, 0)), g.gather(offsets, owner))


def spans(g: Builder, firsts: Value, sizes: Value) -> tuple[Value, Value]:
    """The indices in runs of `sizes` that begin at `firsts`, and the offsets of those runs."""
    offsets = offsets_of(g, sizes)
    owner, position = places(g, offsets)
    return g.add(g.gather(firsts, owner), position), offsets


def take(g: Builder, x: LodValue, indices: Value) -> LodValue:
    """The outermost sequences at `indices` with all that is in them; the rows, if x is plain."""
    lod = []
    for offsets in (*x.lod[:-1], row_offsets(g, x)) if x.lod else ():
        firsts = g.gather(starts(g, offsets), indices, wraps=False)
        indices, level = spans(g, firsts, g.gather(lengths(g, offsets), indices))
        lod.append(level)
    return LodValue(g.gather(x.value, indices, wraps=False), tuple(lod))


def item_count(g: Builder, x: LodValue) -> Value:
    """How many things `take` can choose from, with shape [1]."""
    return g.sub(g.dim(x.lod[0], 0), 1) if x.lod else g.dim(x.value, 0)


def where_true(g: Builder, mask: Value) -> Value:
    return g.flatten(g.emit(NonZero(), g.flatten(mask)))


def count_true(g: Builder, mask: Value) -> Value:
    return g.reduce("sum", g.cast(g.flatten(mask), INT64), keepdims=True)


def stable_order(g: Builder, keys: Value, descending: bool = False) -> Value:
    """The indices that sort `keys`; equal keys keep their order."""
    return g.emit_all(TopK(0, descending), keys, g.dim(keys, 0))[1]


def per_row(g: Builder, column: Value, like: Value) -> Value:
    """A 1-D tensor, shaped to broadcast one element over each row of `like`."""
    return g.unsqueeze(column, range(1, like.rank))


def rows_or(g: Builder, x: Value, indices: Value, present: Value, filler: Value) -> Value:
    """x's rows at `indices` where `present`, and `filler`, broadcast to a row, elsewhere."""
    row = g.expand(filler, g.ints([1, g.narrow(g.shape(x), 0, 1)]))
    return g.gather(g.concat([x, row], 0), g.where(present, indices, g.dim(x, 0)))


def pad(g: Builder, x: Value, offsets: Value, steps: Value, filler: Value) -> Value:
    """Packed rows as [sequences, steps, …]."""
    position = g.unsqueeze(count_up(g, steps), [0])
    indices = g.add(g.unsqueeze(starts(g, offsets), [1]), position)
    present = g.apply("less", position, g.unsqueeze(lengths(g, offsets), [1]))
    return rows_or(g, x, indices, present, filler)


def unpad(g: Builder, x: Value, sizes: Value) -> LodValue:
    """The reverse of `pad`."""
    steps = g.dim(x, 1)
    sizes = require_equal(g, sizes, g.dim(sizes, 0), g.dim(x, 0), "expected one length a sequence")
    fits = g.apply("and", g.apply("greater_equal", sizes, 0), g.apply("less_equal", sizes, steps))
    sizes = require(g, sizes, fits, "a length is negative, or longer than the padded sequences")
    indices, offsets = spans(g, g.mul(count_up(g, g.dim(x, 0)), steps), sizes)
    return LodValue(g.gather(merge_leading(g, x), indices), (offsets,))


def merge_leading(g: Builder, x: Value) -> Value:
    """[a, b, …] as [a·b, …]."""
    shape = [g.mul(g.dim(x, 0), g.dim(x, 1)), g.narrow(g.shape(x), 0, 2)]
    return g.reshape(x, shape, zero_copies=False)
