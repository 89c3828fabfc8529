"""The inner loops of greedy and of matrix non-maximum suppression, with the core ops' meaning.

Their sizes depend on the data, so they are run from Python, not from a plan.
"""

from __future__ import annotations

import numpy as np

from oarlock.core.ops.nms import MatrixDecay, Nms
from oarlock.core.types import FLOAT32, INT64, Array, DType
from oarlock.engines.native.base import memory
from oarlock.engines.native.base.target import InstructionSet
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields, maths
from oarlock.engines.native.codegen.code import Code, KernelCode
from oarlock.engines.native.codegen.elements import I32, I64, unsigned
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term, call

MOST_SCORES = 0xFFFFFFFF  # A key's low half is its place, inverted, so that ties go to the first.


def _work_buffer(count: int, dtype: DType, fill: float | None = None) -> Array:
    array = memory.empty((count,), dtype)
    if fill is not None:
        array[:] = fill
    return array


class _Sweep(Record):
    pixel_offset = fields.fixed(bool)
    scores = fields.pointer(FLOAT32)  # packed, as [box, class] if `by_box`, else as [class, box]
    by_box = fields.integer()
    boxes = fields.tensor(FLOAT32, rank=3)  # [class, box, side]
    score_threshold = fields.scalar()
    eta = fields.scalar()
    background = fields.integer()
    wanted = fields.integer()
    heap = fields.pointer(INT64)  # the candidates' keys
    kept = fields.pointer(INT64)  # the survivors' places, best first
    found = fields.pointer(INT64)  # and their number
    # The survivors of each class form a list, newest first.
    newest = fields.pointer(INT64)
    earlier = fields.pointer(INT64)
    # For each class: how many more candidates it may have, and the overlap that it allows.
    rooms = fields.pointer(INT64)
    tolerated = fields.pointer(FLOAT32)


def survivors(isa: InstructionSet, op: Nms, boxes: Array, scores: Array) -> Array:
    """One image's, as places in its flattened scores."""
    classes, count = scores.shape
    by_box = scores.T.flags.c_contiguous
    stored = scores.T if by_box else np.ascontiguousarray(scores)
    arrays = {
        "heap": _work_buffer(scores.size, INT64),
        "kept": _work_buffer(scores.size, INT64),
        "found": _work_buffer(1, INT64),
        "newest": _work_buffer(classes, INT64, -1),
        "earlier": _work_buffer(scores.size, INT64),
        "rooms": _work_buffer(classes, INT64, count if op.candidates is None else op.candidates),
        "tolerated": _work_buffer(classes, FLOAT32, op.threshold),
    }
    _sweep(
        pixel_offset=bool(op.pixel_offset),
        scores=View.over(stored),
        by_box=by_box,
        boxes=View.over(boxes),
        score_threshold=np.array(op.score_threshold, FLOAT32),
        eta=np.array(op.eta, FLOAT32),
        background=int(op.background),
        wanted=scores.size if op.survivors is None else int(op.survivors),
        **{name: View.over(array) for name, array in arrays.items()},
    ).run_now(isa)
    return arrays["kept"][: arrays["found"][0]]


@kernel(_Sweep)
def _sweep(code: KernelCode, args: _Sweep) -> None:
    count = args.boxes.shape[1]

    def corners(place: Term) -> list[Term]:
        box = args.boxes.at(place // count, place % count)
        return [(box + args.boxes.strides[2] * side).get() for side in range(4)]

    size = _gather_candidates(code, args)
    for done in code.range(0, size >> 1):
        _sift_down(code, args.heap, (size >> 1) - 1 - done, size)
    state = [size, code.number(0)]
    with code.repeat(state, (size > 0) & (args.wanted > 0)) as again:
        left, found = state[0] - 1, state[1]
        place = (args.heap.get() & MOST_SCORES) ^ MOST_SCORES
        args.heap.set((args.heap + left).get())
        _sift_down(code, args.heap, code.number(0), left)
        label, box = place // count, corners(place)
        room, tolerated = (args.rooms + label).get(), (args.tolerated + label).get()
        (args.rooms + label).set(room - 1)
        walk = [(args.newest + label).get(), room > 0]
        with code.repeat(walk, (walk[0] >= 0) & walk[1]) as onward:
            overlap = _overlap(corners((args.kept + walk[0]).get()), box, args.pixel_offset)
            walk[:] = (args.earlier + walk[0]).get(), overlap <= tolerated
            onward.append((walk[0] >= 0) & walk[1])
        survives = walk[1]
        with code.when(survives):
            (args.kept + found).set(place)
            (args.earlier + found).set((args.newest + label).get())
            (args.newest + label).set(found)
            shrinks = (args.eta.get() < 1) & (tolerated > 0.5)
            (args.tolerated + label).set(shrinks.select(tolerated * args.eta.get(), tolerated))
        state[:] = left, found + survives.to(I64)
        again.append((left > 0) & (state[1] < args.wanted))
    args.found.set(state[1])


def _gather_candidates(code: KernelCode, args: _Sweep) -> Term:
    """Puts their keys in the heap, not yet in order, and returns their number."""
    classes, count, _ = args.boxes.shape
    size = [code.number(0)]
    for lane, mask in code.vectors(classes * count, carry=size):
        above = (args.scores + lane).load(mask) > args.score_threshold.get().splat()
        above = above & mask.bits if mask else above
        state = [above.bits_as(unsigned(code.lanes)).to(I64), size[0]]
        with code.repeat(state, state[0].differs(0)) as again:
            bits, filled = state
            stored = lane + call(code, "llvm.cttz.i64", I64, 0, bits, "i1 true")
            turned = stored % classes * count + stored // classes
            place = args.by_box.equals(0).select(stored, turned)
            (args.heap + filled).set(_key((args.scores + stored).get(), place))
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
    worst, factors = (_work_buffer(corners.shape[1], FLOAT32) for _ in range(2))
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
                factor = maths.exp((theirs * theirs - overlap * overlap) * args.sigma)
            state[:] = state[0].at_least(overlap), state[1].at_most(factor)
        (args.worst + place).set(state[0].across_lanes(Term.at_least).lane(0))
        (args.factors + place).set(state[1].across_lanes(Term.at_most).lane(0))


def _overlap(a: list[Term], b: list[Term], extra: bool) -> Term:
    times = Term.rounded_product  # so that ties fall as they do in Paddle

    def area(box: list[Term]) -> Term:
        width, height = box[2] - box[0], box[3] - box[1]
        return ((width < 0) | (height < 0)).select(0, times(width + extra, height + extra))

    def common(axis: int) -> Term:
        return maths.minimum(a[axis + 2], b[axis + 2]) - maths.maximum(a[axis], b[axis]) + extra

    apart = (b[0] > a[2]) | (b[2] < a[0]) | (b[1] > a[3]) | (b[3] < a[1])
    shared = times(common(0), common(1))
    return apart.select(0, shared / (area(a) + area(b) - shared))
