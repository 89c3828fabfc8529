"""From scores for each step to labels: CRF and CTC decoding."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.segments import SegmentReduce
from oarlock.core.ops.viterbi import Viterbi
from oarlock.core.types import INT64
from oarlock.frontends.common import ragged
from oarlock.frontends.common.checks import require
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle import ragged_inputs
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.regions.branch import choose
from oarlock.frontends.paddle.registry import lowers


def _row(g: Builder, matrix: Value, index: int) -> Value:
    return g.gather(matrix, g.constant(index, INT64))


@lowers(
    "crf_decoding",
    pir="crf_decoding(emission, transition, label, length)",
    outputs=["ViterbiPath"],
)
def crf_decoding(op: PaddleOp, g: Builder) -> LodValue:
    """With Label, the result says where the best path agrees with it."""
    given, table = op.input("emission"), op.input("transition")
    sizes, label = op.optional("length"), op.optional("label")
    x = ragged.unpad(g, given, g.ints(sizes)) if sizes else ragged_inputs.sequences(op, "emission")
    rules = g.narrow(table, 0, 2), _row(g, table, 0), _row(g, table, 1)
    path, _ = g.emit_all(Viterbi(), x.value, x.lod[-1], *rules)
    if label:
        label = ragged.unpad(g, label, g.ints(sizes)).value if sizes else label
        path = g.cast(g.apply("equal", path, g.reshape(g.ints(label), g.shape(path))), INT64)
    if sizes:
        return LodValue(ragged.pad(g, path, x.lod[-1], g.dim(given, 1), g.constant(0, INT64)))
    return x._replace(value=g.unsqueeze(path, [1]))


@lowers(
    "viterbi_decode", pir="viterbi_decode(input, transition, length)", outputs=["Scores", "Path"]
)
def viterbi_decode(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    table, sizes = op.input("transition"), g.ints(op.input("length"))
    sizes = require(g, sizes, g.apply("greater", sizes, 0), "every length must be at least 1")
    x = ragged.unpad(g, op.input("input"), sizes)
    if op.attr("include_bos_eos_tag", True):
        start, stop = _row(g, table, -1), _row(g, table, -2)
    else:
        start = stop = g.full(g.dim(table, 0), 0, table.dtype)
    path, scores = g.emit_all(Viterbi(), x.value, x.lod[0], table, start, stop)
    return scores, ragged.pad(g, path, x.lod[0], ragged.longest(g, sizes), g.constant(0, INT64))


@lowers("ctc_align", pir="ctc_align(input, input_length)", outputs=["Output", "OutputLength"])
def ctc_align(op: PaddleOp, g: Builder) -> tuple[LodValue | None, Value | None]:
    given, sizes = op.input("input"), op.optional("input_length")
    x = ragged.unpad(g, given, g.ints(sizes)) if sizes else ragged_inputs.sequences(op, "input")
    tokens, offsets = g.flatten(x.value), ragged.row_offsets(g, x)
    kept = g.apply("not_equal", tokens, op.attr("blank", 0))
    if op.attr("merge_repeated", True):
        before = g.narrow(g.concat([g.narrow(tokens, 0, 0, 1), tokens], 0), 0, 0, -1)
        is_first = g.apply("equal", ragged.places(g, offsets)[1], 0)
        kept = g.apply("and", kept, g.apply("or", is_first, g.apply("not_equal", tokens, before)))
    counts = g.emit(SegmentReduce("sum"), g.cast(kept, INT64), offsets)
    tokens, offsets = g.gather(tokens, ragged.where_true(g, kept)), ragged.offsets_of(g, counts)
    if sizes:
        filler = g.constant(op.attr("padding_value", 0), tokens.dtype)
        padded = ragged.pad(g, tokens, offsets, g.dim(given, 1), filler)
        return LodValue(padded), g.cast(g.unsqueeze(counts, [1]), tokens.dtype)
    # When nothing at all is left, Paddle gives a single -1.
    column = LodValue(g.unsqueeze(tokens, [1]), (offsets,))
    nothing = LodValue(g.constant([[-1]], tokens.dtype), (offsets,))
    return choose(g, g.reduce("any", kept), lambda: column, lambda: nothing), None
