"""The inner loops of greedy NMS and matrix NMS.

Their sizes depend on the data, so they are called from Python and not from a plan.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oarlock.core.ops.nms import MatrixDecay, Nms
from oarlock.core.types import FLOAT32, INT64, Array
from oarlock.engines.native.base import memory
from oarlock.engines.native.base.target import InstructionSet
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields, vector_math
from oarlock.engines.native.codegen.code import Code, KernelCode
from oarlock.engines.native.codegen.elements import F32, I32, I64, unsigned
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term, call

MOST_SCORES = 0xFFFFFFFF  # A key's low half is its place, inverted, so that ties go to the first.


class _Sweep(Record):
    """Its work arrays share one buffer, since encoding each costs more than a small sweep."""

    pixel_offset = fields.fixed(bool)
    scores = fields.pointer(FLOAT32)  # packed, as [box, class] if `by_box`, else as [class, box]
    by_box = fields.integer()
    boxes = fields.tensor(FLOAT32, rank=3)  # [class, box, side]
    thresholds = fields.pointer(FLOAT32)  # of the score, of the overlap, and eta
    background = fields.integer()
    candidates = fields.integer()
    wanted = fields.integer()
    lists = fields.pointer(INT64)  # room for the `_Lists`


class _Lists(NamedTuple):
    found: Pointer  # the number of survivors
    kept: Pointer  # their places, best first
    heap: Pointer  # the candidates' keys
    # The survivors of each class form a list, newest first.
    earlier: Pointer
    newest: Pointer
    # For each class: how many more candidates it may have, and the overlap that it allows.
    rooms: Pointer
    tolerated: Pointer


def survivors(isa: InstructionSet, op: Nms, boxes: Array, scores: Array) -> Array:
    """The boxes that one image keeps, as indices into its flattened scores."""
    classes, count = scores.shape
    by_box = scores.T.flags.c_contiguous
    stored = scores.T if by_box else np.ascontiguousarray(scores)
    thresholds = np.array([op.score_threshold, op.threshold, op.eta], FLOAT32)
    lists = memory.empty((1 + 3 * scores.size + 3 * classes,), INT64)
    _sweep(
        pixel_offset=bool(op.pixel_offset),
        scores=View.over(stored),
        by_box=by_box,
        boxes=View.over(boxes),
        thresholds=View.over(thresholds),
        background=int(op.background),
        candidates=count if op.candidates is None else int(op.candidates),
        wanted=scores.size if op.survivors is None else int(op.survivors),
        lists=View.over(lists),
    ).run_now(isa)
    return lists[1 : 1 + lists[0]]


def _empty_lists(code: KernelCode, args: _Sweep, threshold: Term) -> _Lists:
    classes, count, _ = args.boxes.shape
    kept, heap, earlier, newest = (args.lists + 1 + n * classes * count for n in range(4))
    rooms, tolerated = newest + classes, (newest + 2 * classes).cast(F32)
    for label in code.range(0, classes):
        (newest + label).set(code.number(-1))
        (rooms + label).set(args.candidates)
        (tolerated + label).set(threshold)
    return _Lists(args.lists, kept, heap, earlier, newest, rooms, tolerated)


@kernel(_Sweep)
def _sweep(code: KernelCode, args: _Sweep) -> None:
    count = args.boxes.shape[1]
    score_threshold, threshold, eta = ((args.thresholds + n).get() for n in range(3))
    lists = _empty_lists(code, args, threshold)

    def corners(place: Term) -> list[Term]:
        box = args.boxes.at(place // count, place % count)
        return [(box + args.boxes.strides[2] * side).get() for side in range(4)]

    size = _gather_candidates(code, args, score_threshold, lists.heap)
    for done in code.range(0, size >> 1):
        _sift_down(code, lists.heap, (size >> 1) - 1 - done, size)
    state = [size, code.number(0)]
    with code.repeat(state, (size > 0) & (args.wanted > 0)) as again:
        left, found = state[0] - 1, state[1]
        place = (lists.heap.get() & MOST_SCORES) ^ MOST_SCORES
        lists.heap.set((lists.heap + left).get())
        _sift_down(code, lists.heap, code.number(0), left)
        label, box = place // count, corners(place)
        room, tolerated = (lists.rooms + label).get(), (lists.tolerated + label).get()
        (lists.rooms + label).set(room - 1)
        walk = [(lists.newest + label).get(), room > 0]
        with code.repeat(walk, (walk[0] >= 0) & walk[1]) as onward:
            overlap = _overlap(corners((lists.kept + walk[0]).get()), box, args.pixel_offset)
            walk[:] = (lists.earlier + walk[0]).get(), overlap <= tolerated
            onward.append((walk[0] >= 0) & walk[1])
        survives = walk[1]
        with code.when(survives):
            (lists.kept + found).set(place)
            (lists.earlier + found).set((lists.newest + label).get())
            (lists.newest + label).set(found)
            shrinks = (eta < 1) & (tolerated > 0.5)
            (lists.tolerated + label).set(shrinks.select(tolerated * eta, tolerated))
        state[:] = left, found + survives.to(I64)
        again.append((left > 0) & (state[1] < args.wanted))
    lists.found.set(state[1])


def _gather_candidates(
    code: KernelCode, args: _Sweep, score_threshold: Term, heap: Pointer
) -> Term:
    """Puts their keys in the heap, not yet in order, and returns their number."""
    classes, count, _ = args.boxes.shape
    size = [code.number(0)]
    for lane, mask in code.vectors(classes * count, carry=size):
        above = (args.scores + lane).load(mask) > score_threshold.splat()
        above = above & mask.bits if mask else above
        state = [above.bits_as(unsigned(code.lanes)).to(I64), size[0]]
        with code.repeat(state, state[0].differs(0)) as again:
            bits, filled = state
            stored = lane + call(code, "llvm.cttz.i64", I64, 0, bits, "i1 true")
            turned = stored % classes * count + stored // classes
            place = args.by_box.equals(0).select(stored, turned)
            (heap + filled).set(_key((args.scores + stored).get(), place))
            counts = (place // count).differs(args.background)
            state[:] = bits & (bits - 1), filled + counts.to(I64)
            again.append(state[0].differs(0))
        size[0] = state[1]
    return size[0]


def _key(score: Term, place: Term) -> Term:
    """An integer that orders as the score does."""
    bits = score.equals(0).select(0, score).bits_as(I32)
    ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    return (ordered.to(I64) << 32) | (place ^ MOST_SCORES)


def _sift_down(code: Code, heap: Pointer, start: Term, size: Term) -> None:
    key, at = (heap + start).get(), [start]
    with code.repeat(at, start * 2 + 1 < size) as again:
        first = at[0] * 2 + 1
        second = (first + 1).at_most(size - 1)
        child = ((heap + second).get() > (heap + first).get()).select(second, first)
        rises = (heap + child).get() > key
        (heap + at[0]).set((heap + child).get())
        at[0] = rises.select(child, at[0])
        again.append(rises & (child * 2 + 1 < size))
    (heap + at[0]).set(key)


class _Decay(Record):
    pixel_offset = fields.fixed(bool)
    sigma = fields.optional(fields.fixed(float))
    corners = fields.tensor(FLOAT32, rank=2)  # [side, box], best box first
    worst = fields.pointer(FLOAT32)  # each box's largest overlap with a better one
    factors = fields.pointer(FLOAT32)


def decay_factors(isa: InstructionSet, op: MatrixDecay, corners: Array) -> Array:
    worst, factors = (memory.empty(corners.shape[1:], FLOAT32) for _ in range(2))
    _decay(
        pixel_offset=bool(op.pixel_offset),
        sigma=None if op.sigma is None else float(op.sigma),
        corners=View.over(corners),
        worst=View.over(worst),
        factors=View.over(factors),
    ).run_now(isa)
    return factors


@kernel(_Decay)
def _decay(code: KernelCode, args: _Decay) -> None:
    sides = [args.corners.at(side) for side in range(4)]
    for place in code.range(0, args.corners.shape[1]):
        box = [(side + place).get().splat() for side in sides]
        state = [code.vector(0), code.vector(1)]
        # Masked lanes hold a box too, but are given no overlap, and so a factor of 1.
        for lane, mask in code.vectors(place, carry=state):
            others = [(side + lane).load(mask) for side in sides]
            overlap = _overlap(others, box, args.pixel_offset)
            overlap = mask.bits.select(overlap, 0) if mask else overlap
            theirs = (args.worst + lane).load(mask)
            if args.sigma is None:
                factor = (1 - overlap) / (1 - theirs)
            else:
                factor = vector_math.exp((theirs * theirs - overlap * overlap) * args.sigma)
            state[:] = state[0].at_least(overlap), state[1].at_most(factor)
        (args.worst + place).set(state[0].across_lanes(Term.at_least).lane(0))
        (args.factors + place).set(state[1].across_lanes(Term.at_most).lane(0))


def _overlap(a: list[Term], b: list[Term], extra: bool) -> Term:
    times = Term.rounded_product  # so that ties fall as they do in Paddle

    def area(box: list[Term]) -> Term:
        width, height = box[2] - box[0], box[3] - box[1]
        return ((width < 0) | (height < 0)).select(0, times(width + extra, height + extra))

    def common(axis: int) -> Term:
        return (
            vector_math.minimum(a[axis + 2], b[axis + 2])
            - vector_math.maximum(a[axis], b[axis])
            + extra
        )

    apart = (b[0] > a[2]) | (b[2] < a[0]) | (b[1] > a[3]) | (b[3] < a[1])
    shared = times(common(0), common(1))
    return apart.select(0, shared / (area(a) + area(b) - shared))
