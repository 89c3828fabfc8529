"""Greedy non-maximum suppression. A place is an index into one image's [class, box] scores."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oarlock.core.ops.nms import Nms
from oarlock.core.types import FLOAT32, INT64
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields, vector_math
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import F32, I64, unsigned
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term, call
from oarlock.engines.native.kernels.elementwise import packed
from oarlock.engines.native.kernels.heap import MOST_KEYS, heapify, key_of, place_of, pop
from oarlock.engines.native.schedule.launches import Launches, Work


class _Suppress(Record):
    pixel_offset = fields.fixed(bool)
    order = fields.fixed(str)
    scores = fields.tensor(FLOAT32, rank=3)  # An image's are contiguous, by class or by box.
    by_box = fields.integer()
    boxes = fields.tensor(FLOAT32, rank=4)  # [image, class, box, side]
    score_threshold = fields.scalar()
    threshold = fields.optional(fields.scalar())  # of the overlap
    eta = fields.scalar()
    background = fields.integer()
    candidates = fields.integer()
    wanted = fields.integer()
    lists = fields.pointer(INT64)  # room for the `_Lists`
    rows = fields.tensor(FLOAT32, rank=2)
    picks = fields.tensor(INT64, rank=2)
    counts = fields.tensor(INT64, rank=1)


class _Lists(NamedTuple):
    kept: Pointer  # the survivors' places, best first
    heap: Pointer  # the candidates' keys
    # The survivors of each class form a list, newest first.
    earlier: Pointer
    newest: Pointer
    # For each class: how many more candidates it may have, and the overlap that it allows.
    rooms: Pointer
    tolerated: Pointer


def suppress(
    launches: Launches, op: Nms, boxes: View, scores: View, rows: View, picks: View, counts: View
) -> None:
    """Writes the survivors of all images to the front of `rows` and `picks`."""
    _, classes, count = scores.shape
    by_box = scores.narrowed(0, 0, 1).is_packed((0, 2, 1))
    call = _suppress(
        pixel_offset=bool(op.pixel_offset),
        order=op.order,
        scores=scores if by_box else packed(launches, scores),
        by_box=int(by_box),
        boxes=boxes.broadcast((*scores.shape, 4)),
        score_threshold=np.array(op.score_threshold, FLOAT32),
        threshold=None if op.threshold is None else np.array(op.threshold, FLOAT32),
        eta=np.array(op.eta, FLOAT32),
        background=int(op.background),
        candidates=MOST_KEYS if op.candidates is None else int(op.candidates),
        wanted=MOST_KEYS if op.survivors is None else int(op.survivors),
        lists=launches.allocate((3 * classes * (count + 1),), INT64),
        rows=rows,
        picks=picks,
        counts=counts,
    )
    launches.add("nms", call, Work(1, cycles=8 + scores.size), rows)


@kernel(_Suppress)
def _suppress(code: KernelCode, args: _Suppress) -> None:
    images, classes, count = args.scores.shape
    kept, heap, earlier, newest = (args.lists + n * classes * count for n in range(4))
    lists = _Lists(kept, heap, earlier, newest, newest + classes, (newest + 2 * classes).cast(F32))
    written = [code.number(0)]
    for image in code.range(0, images, carry=written):
        found = _sweep(code, args, image, lists)
        _deliver(code, args, image, lists, found, written[0])
        args.counts.at(image).set(found)
        written[0] += found


def _corners(args: _Suppress, image: Term, place: Term) -> list[Term]:
    count = args.scores.shape[2]
    box = args.boxes.at(image, place // count, place % count)
    return [(box + args.boxes.strides[3] * side).get() for side in range(4)]


def _sweep(code: KernelCode, args: _Suppress, image: Term, lists: _Lists) -> Term:
    """Fills `lists.kept`, and returns the number of survivors."""
    _, classes, count = args.scores.shape
    for label in code.range(0, classes):
        (lists.newest + label).set(code.number(-1))
        (lists.rooms + label).set(args.candidates)
        if args.threshold:
            (lists.tolerated + label).set(args.threshold.get())
    size = _gather_candidates(code, args, image, lists.heap)
    heapify(code, lists.heap, size)
    state = [size, code.number(0)]
    with code.repeat(state, (size > 0) & (args.wanted > 0)) as again:
        left, found = state
        place = place_of(pop(code, lists.heap, left))
        label = place // count
        room = (lists.rooms + label).get()
        (lists.rooms + label).set(room - 1)
        survives = room > 0
        if args.threshold:
            survives = _stands_apart(code, args, image, lists, place, survives)
        with code.when(survives):
            (lists.kept + found).set(place)
            (lists.earlier + found).set((lists.newest + label).get())
            (lists.newest + label).set(found)
        state[:] = left - 1, found + survives.to(I64)
        again.append((left > 1) & (state[1] < args.wanted))
    return state[1]


def _stands_apart(
    code: KernelCode, args: _Suppress, image: Term, lists: _Lists, place: Term, may_survive: Term
) -> Term:
    """Whether no survivor of its class overlaps a candidate too much. If so, that limit shrinks."""
    label, box, eta = place // args.scores.shape[2], _corners(args, image, place), args.eta.get()
    tolerated = (lists.tolerated + label).get()
    walk = [(lists.newest + label).get(), may_survive]
    with code.repeat(walk, (walk[0] >= 0) & walk[1]) as onward:
        rival = _corners(args, image, (lists.kept + walk[0]).get())
        is_apart = overlap_of(rival, box, args.pixel_offset) <= tolerated
        walk[:] = (lists.earlier + walk[0]).get(), is_apart
        onward.append((walk[0] >= 0) & walk[1])
    shrinks = walk[1] & (eta < 1) & (tolerated > 0.5)
    (lists.tolerated + label).set(shrinks.select(tolerated * eta, tolerated))
    return walk[1]


def _gather_candidates(code: KernelCode, args: _Suppress, image: Term, heap: Pointer) -> Term:
    """Puts their keys in the heap, not yet in order, and returns their number."""
    (_, classes, count), scores = args.scores.shape, args.scores.at(image)
    size = [code.number(0)]
    for lane, mask in code.vectors(classes * count, carry=size):
        above = (scores + lane).load(mask) > args.score_threshold.get().splat()
        above = above & mask.bits if mask else above
        state = [above.bits_as(unsigned(code.lanes)).to(I64), size[0]]
        with code.repeat(state, state[0].differs(0)) as again:
            bits, filled = state
            stored = lane + call(code, "llvm.cttz.i64", I64, 0, bits, "i1 true")
            turned = stored % classes * count + stored // classes
            place = args.by_box.equals(0).select(stored, turned)
            (heap + filled).set(key_of((scores + stored).get(), place))
            counts = (place // count).differs(args.background)
            state[:] = bits & (bits - 1), filled + counts.to(I64)
            again.append(state[0].differs(0))
        size[0] = state[1]
    return size[0]


def _deliver(
    code: KernelCode, args: _Suppress, image: Term, lists: _Lists, found: Term, first_row: Term
) -> None:
    """Writes an image's survivors in the op's order."""
    count, is_sorted = args.scores.shape[2], args.order != "score"
    if is_sorted:
        for rank in code.range(0, found):
            place = (lists.kept + rank).get()
            first = place // count if args.order == "class_then_score" else place
            (lists.heap + rank).set(key_of(-first, rank))
        heapify(code, lists.heap, found)
    for done in code.range(0, found):
        rank = place_of(pop(code, lists.heap, found - done)) if is_sorted else done
        place, row = (lists.kept + rank).get(), first_row + done
        label, box = place // count, place % count
        score = args.scores.at(image, label, box).get()
        for column, value in enumerate([label.to(F32), score, *_corners(args, image, place)]):
            args.rows.at(row, column).set(value)
        for column, index in enumerate([image, label, box]):
            args.picks.at(row, column).set(index)


def overlap_of(a: list[Term], b: list[Term], extra: bool) -> Term:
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
