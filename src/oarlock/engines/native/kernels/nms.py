"""The inner loops of greedy and of matrix non-maximum suppression, with the core ops' meaning.

Their sizes depend on the data, so they are called from Python, not from a plan.
"""

from __future__ import annotations

import numpy as np

from oarlock.core.ops.nms import MatrixDecay, Nms
from oarlock.core.types import FLOAT32, INT64, Array
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.jit import EntryPoint, Kernel
from oarlock.engines.native.codegen.maths import exp, maximum, minimum
from oarlock.engines.native.codegen.target import current_target
from oarlock.engines.native.codegen.terms import Pointer, Term
from oarlock.engines.native.plan.views import address_of

_PLACES = 0xFFFFFFFF  # a key's low half is its place, inverted, so that ties go to the first


class NativeNms(Nms):
    @property
    def name(self) -> str:
        return "nms"

    def _survivors(self, boxes: Array, scores: Array) -> Array:
        classes, count = scores.shape
        if scores.dtype != FLOAT32 or self.threshold is None or not 0 < scores.size < _PLACES:
            return super()._survivors(boxes, scores)
        by_box = scores.T.flags.c_contiguous
        stored = scores.T if by_box else np.ascontiguousarray(scores)
        limits = np.array([self.score_threshold, self.eta, *[self.threshold] * classes], FLOAT32)
        heap, kept, earlier = np.empty((3, scores.size), INT64)
        rooms = np.full(classes, count if self.candidates is None else self.candidates, INT64)
        newest = np.full(classes, -1, INT64)
        wanted = scores.size if self.survivors is None else self.survivors
        arrays = stored, boxes, limits, heap, kept, earlier, rooms, newest
        sizes = (*(s // 4 for s in boxes.strides), by_box, classes, count, self.background, wanted)
        words = np.array([*map(address_of, arrays), *sizes], INT64)
        EntryPoint(_sweep(current_target(), self.pixel_offset))(address_of(words), None, None, 0)
        return kept[: words[0]]


class NativeMatrixDecay(MatrixDecay):
    @property
    def name(self) -> str:
        return "matrix_decay"

    def _decay(self, corners: Array) -> Array:
        if corners.dtype != FLOAT32:
            return super()._decay(corners)
        worst, decay = np.empty((2, corners.shape[1]), FLOAT32)
        words = np.array([*map(address_of, (corners, worst, decay)), len(decay)], INT64)
        kernel = _decay(current_target(), self.sigma, self.pixel_offset)
        EntryPoint(kernel)(address_of(words), None, None, 0)
        return np.asarray(decay)


def _array(k: Code, element: str = "float") -> Pointer:
    return Pointer(k.integer().convert("inttoptr", "ptr"), element)


@Kernel
def _decay(k: Code, sigma: float | None, pixel_offset: bool) -> None:
    corners, worst, decay, count = _array(k), _array(k), _array(k), k.integer()
    sides = [corners + count * side for side in range(4)]
    for place in k.range(0, count):
        box = [(side + place).get().splat() for side in sides]
        state = [k.vector(0), k.vector(1)]
        # Masked lanes hold a box too, but are given no overlap, and so a factor of 1.
        for lane, mask in k.vectors(place, carry=state):
            overlap = _overlap([(side + lane).load(mask) for side in sides], box, pixel_offset)
            overlap = mask.bits.select(overlap, 0) if mask else overlap
            theirs = (worst + lane).load(mask)
            if sigma is None:
                factor = (1 - overlap) / (1 - theirs)
            else:
                factor = exp((theirs * theirs - overlap * overlap) * sigma)
            state[:] = state[0].at_least(overlap), state[1].at_most(factor)
        (worst + place).set(state[0].across_lanes(Term.at_least).lane(0))
        (decay + place).set(state[1].across_lanes(Term.at_most).lane(0))


@Kernel
def _sweep(k: Code, pixel_offset: bool) -> None:
    scores, boxes, limits = (_array(k) for _ in range(3))
    heap, kept, earlier, rooms, newest = (_array(k, "i64") for _ in range(5))
    strides, (by_box, classes, count, background, wanted) = k.sizes(3), k.sizes(5)

    def corners(place: Term) -> list[Term]:
        box = boxes + place // count * strides[0] + place % count * strides[1]
        return [(box + strides[2] * i).get() for i in range(4)]

    size = [k.number(0)]
    for lane, mask in k.vectors(classes * count, carry=size):
        above = (scores + lane).load(mask) > limits.get().splat()
        above = above & mask.bits if mask else above
        bits = k.new(f"i{k.lanes}", 0, f"bitcast {above} to i{k.lanes}").convert("zext", "i64")
        state = [bits, size[0]]
        with k.repeat(state, bits.differs(0)) as again:
            stored = lane + k.call("llvm.cttz.i64", "i64", 0, state[0], "i1 true")
            place = by_box.equals(0).select(stored, stored % classes * count + stored // classes)
            (heap + state[1]).set(_key((scores + stored).get(), place))
            counts = (place // count).differs(background).convert("zext", "i64")
            state[:] = state[0] & (state[0] - 1), state[1] + counts
            again.append(state[0].differs(0))
        size[0] = state[1]
    for done in k.range(0, size[0] >> 1):
        _sink(k, heap, (size[0] >> 1) - 1 - done, size[0])

    state = [size[0], k.number(0)]
    with k.repeat(state, (size[0] > 0) & (wanted > 0)) as again:
        left, found = state[0] - 1, state[1]
        place = (heap.get() & _PLACES) ^ _PLACES
        heap.set((heap + left).get())
        _sink(k, heap, k.number(0), left)
        label, box = place // count, corners(place)
        room, tolerated = (rooms + label).get(), (limits + 2 + label).get()
        (rooms + label).set(room - 1)
        # The survivors of each class form a list, newest first.
        walk = [(newest + label).get(), room > 0]
        with k.repeat(walk, (walk[0] >= 0) & walk[1]) as onward:
            overlap = _overlap(corners((kept + walk[0]).get()), box, pixel_offset)
            walk[:] = (earlier + walk[0]).get(), overlap <= tolerated
            onward.append((walk[0] >= 0) & walk[1])
        with k.when(walk[1]):
            (kept + found).set(place)
            (earlier + found).set((newest + label).get())
            (newest + label).set(found)
            eta = (limits + 1).get()
            (limits + 2 + label).set(
                ((eta < 1) & (tolerated > 0.5)).select(tolerated * eta, tolerated)
            )
        state[:] = left, found + walk[1].convert("zext", "i64")
        again.append((left > 0) & (state[1] < wanted))
    k.words.set(state[1])


def _key(score: Term, place: Term) -> Term:
    """An integer that orders as the score does."""
    bits = score.equals(0).select(0, score).convert("bitcast", "i32")
    ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    return (ordered.convert("sext", "i64") << 32) | (place ^ _PLACES)


def _sink(k: Code, heap: Pointer, start: Term, size: Term) -> None:
    key, at = (heap + start).get(), [start]
    with k.repeat(at, start * 2 + 1 < size) as again:
        first = at[0] * 2 + 1
        second = (first + 1).at_most(size - 1)
        child = ((heap + second).get() > (heap + first).get()).select(second, first)
        rises = (heap + child).get() > key
        (heap + at[0]).set((heap + child).get())
        at[0] = rises.select(child, at[0])
        again.append(rises & (child * 2 + 1 < size))
    (heap + at[0]).set(key)


def _overlap(a: list[Term], b: list[Term], extra: bool) -> Term:
    product = Term.rounded_product  # so that ties fall as they do in Paddle

    def area(box: list[Term]) -> Term:
        width, height = box[2] - box[0], box[3] - box[1]
        return ((width < 0) | (height < 0)).select(0, product(width + extra, height + extra))

    apart = (b[0] > a[2]) | (b[2] < a[0]) | (b[1] > a[3]) | (b[3] < a[1])
    shared = product(*(minimum(a[i + 2], b[i + 2]) - maximum(a[i], b[i]) + extra for i in (0, 1)))
    return apart.select(0, shared / (area(a) + area(b) - shared))
