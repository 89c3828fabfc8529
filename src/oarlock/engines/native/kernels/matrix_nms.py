"""Matrix NMS lowers scores by their overlap with better boxes. A unit is one class of an image."""

from __future__ import annotations

import math

import numpy as np

from oarlock import limits
from oarlock.core.ops.nms import MatrixDecay
from oarlock.core.types import FLOAT32, INT64
from oarlock.engines.native.base.sizes import smaller
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields, vector_math
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import I64
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.heap import heapify, key_of, place_of, pop
from oarlock.engines.native.kernels.nms import overlap_of
from oarlock.engines.native.schedule.launches import Launches, Work

_WORST = 4  # After the four sides of the candidates, each one's largest overlap with a better one.


class _Decay(Record):
    pixel_offset = fields.fixed(bool)
    sigma = fields.optional(fields.fixed(float))
    score_threshold = fields.scalar()
    boxes = fields.tensor(FLOAT32, rank=4)  # [image, class, box, side]
    scores = fields.tensor(FLOAT32, rank=3)
    out = fields.tensor(FLOAT32, rank=3)
    heaps = fields.tensor(INT64, rank=3)
    ranked = fields.tensor(FLOAT32, rank=4)  # [image, class, side, candidate], best first
    most = fields.integer()  # candidates; the work grows with their square
    fault = fields.integer()


def decay(launches: Launches, op: MatrixDecay, boxes: View, scores: View, out: View) -> None:
    images, classes, count = scores.shape
    candidates = count if op.candidates is None else smaller(count, op.candidates)
    heaps = launches.allocate(scores.shape, INT64)
    ranked = launches.allocate((images, classes, _WORST + 1, candidates), FLOAT32)
    limit = limits.TENSOR_BYTES
    call = _decay(
        pixel_offset=bool(op.pixel_offset),
        sigma=None if op.sigma is None else float(op.sigma),
        score_threshold=np.array(op.score_threshold, FLOAT32),
        boxes=boxes.broadcast((*scores.shape, 4)),
        scores=scores,
        out=out,
        heaps=heaps,
        ranked=ranked,
        most=math.isqrt(limit.value),
        fault=launches.fault(
            f"the overlaps of matrix NMS: {{}} candidates are past the limit of {{}}. If you trust "
            f"the model, raise {limit.variable}."
        ),
    )
    work = Work(images * classes, cycles=4 * count + candidates * candidates // 4, pixels=1)
    launches.add("matrix nms", call, work, out, by_pixel=[heaps, ranked, out], pixel_axes=2)


@kernel(_Decay)
def _decay(code: KernelCode, args: _Decay) -> None:
    for (image,), low, high in code.spans(args.scores.shape[:2]):
        for label in code.range(low, high):
            heap, size = args.heaps.at(image, label), [code.number(0)]
            for box in code.range(0, args.scores.shape[2], carry=size):
                score = args.scores.at(image, label, box).get()
                args.out.at(image, label, box).set(score.like(-math.inf))
                (heap + size[0]).set(key_of(score, box))
                size[0] += (score > args.score_threshold.get()).to(I64)
            heapify(code, heap, size[0])
            candidates = size[0].at_most(args.ranked.shape[3])
            code.report(candidates > args.most, args.fault, candidates, args.most)
            ranked = [args.ranked.at(image, label, side) for side in range(_WORST + 1)]
            for place in code.range(0, (candidates > args.most).select(0, candidates)):
                box = place_of(pop(code, heap, size[0] - place))
                for side in range(4):
                    (ranked[side] + place).set(args.boxes.at(image, label, box, side).get())
                factor = _factor(code, args, ranked, place)
                args.out.at(image, label, box).set(args.scores.at(image, label, box).get() * factor)


def _factor(code: KernelCode, args: _Decay, ranked: list[Pointer], place: Term) -> Term:
    *sides, worst = ranked
    box = [(side + place).get().splat() for side in sides]
    state = [code.vector(0), code.vector(1)]
    # Masked lanes hold a box too, but are given no overlap, and so a factor of 1.
    for lane, mask in code.vectors(place, carry=state):
        overlap = overlap_of([(side + lane).load(mask) for side in sides], box, args.pixel_offset)
        overlap = mask.bits.select(overlap, 0) if mask else overlap
        theirs = (worst + lane).load(mask)
        if args.sigma is None:
            factor = (1 - overlap) / (1 - theirs)
        else:
            factor = vector_math.exp((theirs * theirs - overlap * overlap) * args.sigma)
        state[:] = state[0].at_least(overlap), state[1].at_most(factor)
    (worst + place).set(state[0].across_lanes(Term.at_least).lane(0))
    return state[1].across_lanes(Term.at_most).lane(0)
