"""Beam search: one step of it, and the tracing of whole sentences afterwards.

A step's tensors have two levels of LoD: the prefixes of each source sentence, and the candidates
chosen for each prefix. Those candidates are the next step's prefixes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.indexing import GatherElements, ScatterElements
from oarlock.core.ops.lists import ListJoin
from oarlock.core.ops.segments import SegmentReduce
from oarlock.core.ops.slicing import END
from oarlock.core.types import INT32, INT64
from oarlock.frontends.common import ragged
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle import ragged_inputs
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.regions.lists import length, map_array, scan
from oarlock.frontends.paddle.registry import lowers
from oarlock.frontends.paddle.rules.tensor_arrays import array_input


def _flipped(g: Builder, x: Value) -> Value:
    return g.slice(x, [0], [-1], [-END], [-1])


def _sorted_by(g: Builder, items: Value, keys: Value, descending: bool = False) -> Value:
    """`items`, which are indices into `keys`, in the stable order of their keys."""
    return g.gather(items, ragged.stable_order(g, g.gather(keys, items), descending))


def _those(g: Builder, items: Value, mask: Value) -> Value:
    return g.gather(items, ragged.where_true(g, mask))


def _count_within(g: Builder, mask: Value, offsets: Value) -> Value:
    return g.emit(SegmentReduce("sum"), g.cast(mask, INT64), offsets)


@lowers(
    "beam_search",
    pir="beam_search(pre_ids, pre_scores, ids, scores)",
    outputs=["selected_ids", "selected_scores", "parent_idx"],
)
def step(op: PaddleOp, g: Builder) -> tuple[LodValue, LodValue, Value]:
    level, end_id = op.attr("level", 0), op.attr("end_id")
    if level < 0:
        raise op.unsupported("level", level)
    given = op.tensor("scores")
    given = ragged_inputs.needs_lod(op, given, "scores", max(level + 1, 1 if given.lod else 2))
    sources = given.lod[level]
    for inner in given.lod[level + 1 :]:
        sources = g.gather(inner, sources)
    scores = g.reshape(given.value, [0, -1])
    shape, width = g.shape(scores), g.dim(scores, 1)
    pre_ids, pre_scores = (g.reshape(op.input(slot), [-1, 1]) for slot in ("pre_ids", "pre_scores"))
    if not op.attr("is_accumulated", True):
        scores = g.add(pre_scores, g.apply("log", scores))
    column = ragged.count_up(g, width)
    ids = g.reshape(listed, shape, False) if (listed := op.optional("ids")) else column

    # A finished prefix has one candidate: to stay as it is.
    finished = g.apply("equal", pre_ids, end_id)
    ids = g.flatten(g.where(finished, end_id, ids))
    scores = g.flatten(g.where(finished, pre_scores, scores))
    is_open = g.apply("not", finished)
    offered = g.apply("or", is_open, g.apply("equal", column, 0))
    numbers = ragged.count_up(g, g.dim(scores, 0))
    prefix = g.div(numbers, width)
    source = g.gather(ragged.owners(g, sources), prefix)

    # Of equal scores, the later prefix wins.
    ranked = g.flatten(_flipped(g, g.reshape(numbers, shape, False)))
    ranked = _those(g, ranked, g.gather(g.flatten(offered), ranked))
    ranked = _sorted_by(g, _sorted_by(g, ranked, scores, descending=True), source)
    groups = ragged.offsets_of(g, _count_within(g, g.flatten(offered), g.mul(sources, width)))
    owner, place = ragged.places(g, groups)
    in_beam = g.apply("less", place, op.attr("beam_size"))
    # A source whose whole beam had already finished drops out.
    goes_on = g.apply("and", in_beam, g.gather(g.flatten(is_open), g.gather(prefix, ranked)))
    is_live = g.apply("greater", _count_within(g, goes_on, groups), 0)
    chosen = _those(g, ranked, g.apply("and", in_beam, g.gather(is_live, owner)))
    chosen = _sorted_by(g, chosen, prefix)

    marks = g.mul(numbers, 0), chosen, g.full(g.shape(chosen), 1, INT64)
    per_prefix = g.reduce("sum", g.reshape(g.emit(ScatterElements(0), *marks), shape, False), [1])
    lod = (sources, ragged.offsets_of(g, per_prefix))
    chosen_ids, chosen_scores = (g.unsqueeze(g.gather(x, chosen), [1]) for x in (ids, scores))
    parents = g.cast(g.gather(prefix, chosen), INT32)
    return LodValue(chosen_ids, lod), LodValue(chosen_scores, lod), parents


@lowers("beam_search_decode", outputs=["SentenceIds", "SentenceScores"], ignores=["beam_size"])
def decode(op: PaddleOp, g: Builder) -> tuple[LodValue, LodValue]:
    """Each source's sentences, best first, traced back from the last step in which it had any."""
    steps = ragged_inputs.needs_lod(op, array_input(op, g, "ids"), "Ids", 2)
    ids = g.flatten(g.emit(ListJoin(0), steps.value))
    scores = g.flatten(g.emit(ListJoin(0), array_input(op, g, "scores").value))

    def joined(function: Callable[[LodValue], Value], stack: bool = False) -> Value:
        return g.emit(ListJoin(0, stack), map_array(g, steps, function))

    def prefixes(step: LodValue) -> Value:
        return ragged.owners(g, step.lod[1])

    source = joined(lambda step: g.gather(ragged.owners(g, step.lod[0]), prefixes(step)))
    counts = joined(lambda step: ragged.lengths(g, g.gather(step.lod[1], step.lod[0])), stack=True)
    step_starts = ragged.offsets_of(g, g.reduce("sum", counts, [1]))
    time = ragged.owners(g, step_starts)
    parent = g.add(g.gather(step_starts, g.sub(time, 1)), joined(prefixes))
    # Number -1 is "before the start", and is its own parent.
    parent = g.ints([g.where(g.apply("greater", time, 0), parent, -1), -1])

    by_source = ragged.stable_order(g, source)
    groups, times = ragged.offsets_of(g, g.reduce("sum", counts, [0])), g.gather(time, by_source)
    last_time = g.gather(g.emit(SegmentReduce("max"), times, groups), ragged.owners(g, groups))
    is_last = g.apply("equal", times, last_time)
    tips = _sorted_by(g, _those(g, by_source, is_last), scores, descending=True)

    def back(_: Value, nodes: Value) -> tuple[Sequence[Value], Sequence[Value]]:
        # A sentence that ended early repeats its end mark; only the last one is kept.
        earlier = g.gather(parent, nodes)
        is_word = g.apply("not_equal", g.gather(ids, earlier), op.attr("end_id"))
        return [earlier], [g.where(is_word, earlier, -1)]

    tips = _sorted_by(g, tips, source)
    trail = g.emit(ListJoin(0, stack=True), scan(g, length(g, steps), [tips], back)[0])
    paths = g.transpose(g.concat([_flipped(g, trail), g.unsqueeze(tips, [0])], 0), (1, 0))
    present = g.apply("greater_equal", paths, 0)
    words = _those(g, g.flatten(paths), present)
    sizes = _count_within(g, is_last, groups), g.reduce("sum", g.cast(present, INT64), [1])
    lod = tuple(ragged.offsets_of(g, level) for level in sizes)
    return LodValue(g.gather(ids, words), lod), LodValue(g.gather(scores, words), lod)


@lowers("gather_tree", pir="gather_tree(ids, parents)")
def gather_tree(op: PaddleOp, g: Builder) -> Value:
    """Both inputs are [steps, batch, beam]."""
    ids, parents = op.input("ids"), g.cast(op.input("parents"), INT64)
    beams = g.expand(ragged.count_up(g, g.dim(ids, 2)), [g.dim(ids, 1), g.dim(ids, 2)])

    def back(iteration: Value, beam: Value) -> tuple[Sequence[Value], Sequence[Value]]:
        parent, word = (
            g.emit(GatherElements(1), g.gather(x, g.sub(-1, iteration)), beam)
            for x in (parents, ids)
        )
        return [parent], [word]

    return _flipped(g, g.emit(ListJoin(0, stack=True), scan(g, g.dim(ids, 0), [beams], back)[0]))
