"""Sequence ops that only move rows, or change the offsets between them."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import ScatterNd
from oarlock.core.ops.segments import SegmentReduce
from oarlock.core.types import INT64
from oarlock.errors import ModelError
from oarlock.frontends.common import ragged
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.ragged_inputs import ragged_input, sequences
from oarlock.frontends.paddle.registry import lowers
from oarlock.frontends.paddle.rules.concat import join_tensors
from oarlock.frontends.paddle.rules.sequence import ragged_inputs


@lowers("lod_reset")
def reset(op: PaddleOp, g: Builder) -> LodValue:
    x, y = op.tensor("x"), op.optional_tensor("y")
    if y is not None and y.lod:
        lod = y.lod
    else:
        level = g.ints(op.attr("target_lod")) if y is None else g.ints(y.value)
        rising = g.apply("greater_equal", ragged.lengths(g, level), 0)
        valid = g.concat([g.apply("equal", g.narrow(level, 0, 0, 1), 0), rising], 0)
        level = require(g, level, valid, "offsets start at 0 and never decrease")
        lod = (*x.lod, level) if op.attr("append", False) else (level,)
    return LodValue(x.value, (*lod[:-1], ragged.row_offsets(g, LodValue(x.value, lod))))


def _repeat(g: Builder, x: LodValue, offsets: Value) -> LodValue:
    """Each row or sequence of x, as many times as its counterpart in `offsets` is long."""
    count = g.sub(g.dim(offsets, 0), 1)
    message = "X needs one row or sequence for each sequence of Y"
    offsets = ragged.require_equal(g, offsets, count, ragged.item_count(g, x), message)
    return ragged.take(g, x, ragged.owners(g, offsets))


@lowers("sequence_expand", pir="sequence_expand(x, y)")
def expand(op: PaddleOp, g: Builder) -> LodValue:
    x, level = op.tensor("x"), op.attr("ref_level", -1)
    if len(x.lod) > 1 or level < -1:
        raise ModelError(f"cannot expand {len(x.lod)} levels of LoD by level {level}")
    return _repeat(g, x, ragged_input(op, "y", max(level + 1, 1)).lod[level])


@lowers("sequence_expand_as")
def expand_as(op: PaddleOp, g: Builder) -> LodValue:
    y = sequences(op, "y")
    return y._replace(value=_repeat(g, LodValue(op.input("x")), y.lod[0]).value)


@lowers("sequence_concat")
def concat(op: PaddleOp, g: Builder) -> LodValue:
    parts = [LodValue(x.value, (ragged.row_offsets(g, x),)) for x in ragged_inputs(op, "x")]
    counts = g.ints([ragged.item_count(g, x) for x in parts])
    count = g.narrow(counts, 0, 0, 1)
    count = ragged.require_equal(g, count, counts, count, "the inputs differ in sequence count")
    pieces = g.reshape(ragged.count_up(g, g.mul(count, len(parts))), [len(parts), -1])
    joined = ragged.take(g, join_tensors(g, parts, 0), g.flatten(g.transpose(pieces, (1, 0))))
    borders = g.mul(ragged.count_up(g, g.add(count, 1)), len(parts))
    return LodValue(joined.value, (g.gather(joined.lod[0], borders),))


@lowers("sequence_pad", outputs=["Out", "Length"])
def pad(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    x, asked = sequences(op, "x"), op.attr("padded_length", -1)
    offsets = ragged.row_offsets(g, x)
    sizes = ragged.lengths(g, offsets)
    steps = ragged.longest(g, sizes) if asked == -1 else g.ints([asked])
    fits = g.apply("less_equal", sizes, steps)
    offsets = require(g, offsets, fits, f"a sequence is longer than padded_length, {asked}")
    filler = g.cast(op.input("pad_value"), x.value.dtype)
    return ragged.pad(g, x.value, offsets, steps, filler), sizes


@lowers("sequence_unpad")
def unpad(op: PaddleOp, g: Builder) -> LodValue:
    x = op.input("x")
    return ragged.unpad(g, g.unsqueeze(x, [2]) if x.rank == 2 else x, g.ints(op.input("length")))


@lowers("sequence_mask", pir="sequence_mask(x, maxlen)")
def mask(op: PaddleOp, g: Builder) -> Value:
    sizes = op.input("x")
    steps = op.scalar("MaxLenTensor", "maxlen", dtype=INT64, default=-1)
    if steps.constant is None or steps.constant < 0:
        most = g.scalar(ragged.longest(g, g.ints(sizes)))
        steps = g.where(g.apply("less", steps, 0), most, steps)
    position = g.cast(ragged.count_up(g, steps), sizes.dtype)
    return g.cast(g.apply("less", position, g.unsqueeze(sizes, [-1])), op.dtype("out_dtype", INT64))


@lowers("sequence_reshape")
def reshape(op: PaddleOp, g: Builder) -> LodValue:
    x, width = sequences(op, "x"), op.attr("new_dim")
    if width < 1:
        raise op.unsupported("new_dim", width)
    elements = g.mul(ragged.row_offsets(g, x), g.dim(x.value, 1))
    whole = g.apply("equal", g.apply("mod", elements, width), 0)
    rows = require(g, x.value, whole, f"a sequence does not divide into rows of {width}")
    return LodValue(g.reshape(rows, [-1, width]), (g.div(elements, width),))


def _reversed(g: Builder, x: LodValue) -> LodValue:
    offsets = ragged.row_offsets(g, x)
    owner, position = ragged.places(g, offsets)
    indices = g.sub(g.gather(g.sub(ragged.ends(g, offsets), 1), owner), position)
    return x._replace(value=g.gather(x.value, indices))


@lowers("sequence_reverse")
def reverse(op: PaddleOp, g: Builder) -> LodValue:
    return _reversed(g, sequences(op, "x"))


@lowers("sequence_reverse_embedding")
def reverse_and_embed(op: PaddleOp, g: Builder) -> LodValue:
    ids = _reversed(g, sequences(op, "ids"))
    column = g.flatten(ids.value)
    rows = g.gather(op.input("w"), column, wraps=False)
    if (padding := op.attr("padding_idx", -1)) != -1:
        rows = g.where(g.unsqueeze(g.apply("equal", column, padding), [1]), 0, rows)
    return ids._replace(value=rows)


@lowers("sequence_slice")
def cut(op: PaddleOp, g: Builder) -> LodValue:
    x = sequences(op, "x")
    offsets = ragged.row_offsets(g, x)
    whole = ragged.lengths(g, offsets)
    skips, sizes = (
        g.reshape(g.ints(op.input(slot)), g.shape(whole), zero_copies=False)
        for slot in ("offset", "length")
    )
    margins = g.concat([skips, sizes, g.sub(whole, g.add(skips, sizes))], 0)
    fits = g.apply("greater_equal", margins, 0)
    sizes = require(g, sizes, fits, "a slice reaches outside its sequence")
    indices, level = ragged.spans(g, g.add(ragged.starts(g, offsets), skips), sizes)
    return LodValue(g.gather(x.value, indices), (level,))


@lowers("sequence_erase")
def erase(op: PaddleOp, g: Builder) -> LodValue:
    x = ragged_input(op, "x")
    tokens = g.constant(op.attr("tokens", []), x.value.dtype)
    kept = g.reduce("all", g.apply("not_equal", g.reshape(x.value, [0, 1]), tokens), [1])
    sizes = g.emit(SegmentReduce("sum"), g.cast(kept, INT64), x.lod[-1])
    rows = g.gather(x.value, ragged.where_true(g, kept))
    return LodValue(rows, (*x.lod[:-1], ragged.offsets_of(g, sizes)))


@lowers("sequence_enumerate")
def enumerate_windows(op: PaddleOp, g: Builder) -> LodValue:
    x = sequences(op, "x")
    offsets, tokens = ragged.row_offsets(g, x), g.reshape(x.value, [0])
    window = ragged.count_up(g, g.constant(op.attr("win_size"), INT64))
    indices = g.add(g.unsqueeze(ragged.count_up(g, g.dim(tokens, 0)), [1]), window)
    end = g.unsqueeze(g.gather(ragged.ends(g, offsets), ragged.owners(g, offsets)), [1])
    filler = g.constant(op.attr("pad_value", 0), tokens.dtype)
    return x._replace(
        value=ragged.rows_or(g, tokens, indices, g.apply("less", indices, end), filler)
    )


@lowers("sequence_scatter")
def scatter(op: PaddleOp, g: Builder) -> Value:
    ids = sequences(op, "ids")
    columns = ragged.owners(g, ragged.row_offsets(g, ids)), g.ints(ids.value)
    indices = g.concat([g.unsqueeze(column, [1]) for column in columns], 1)
    return g.emit(ScatterNd("add"), op.input("x"), indices, g.flatten(op.input("updates")))
