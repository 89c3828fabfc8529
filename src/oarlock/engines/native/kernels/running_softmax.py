"""One block of an online softmax that keeps only its largest term."""

from __future__ import annotations

import math

from oarlock.core.ops.ctc import INDEX, LARGEST, LAST, TOTAL
from oarlock.core.types import FLOAT32
from oarlock.engines.native.base.sizes import ceil_div, product
from oarlock.engines.native.base.views import View, collapse
from oarlock.engines.native.codegen import fields, vector_math
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import F32, I32
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.schedule.launches import Launches, Work

# A block whose logits are all this far below the largest adds under 3e-10 a class to the total.
_NEGLIGIBLE = 22


class _RunningSoftmax(Record):
    logits = fields.tensor(FLOAT32)  # [*outer, row, class]
    before = fields.optional(fields.tensor(FLOAT32))
    after = fields.tensor(FLOAT32)
    first = fields.integer()


def running_softmax(
    launches: Launches, logits: View, before: View | None, after: View, first: int
) -> None:
    views = collapse([logits, after, *([before] if before else [])], logits.rank - 1, rank=3)
    *grid, classes = views[0].shape
    call = _running_softmax(
        logits=views[0], after=views[1], before=views[2] if before else None, first=first
    )
    work = Work(product(grid), 30 + 4 * ceil_div(classes, launches.target.lanes), pixels=1)
    launches.add("running softmax", call, work, after, by_pixel=views, pixel_axes=len(grid))


@kernel(_RunningSoftmax)
def _running_softmax(code: KernelCode, args: _RunningSoftmax) -> None:
    *grid, classes = args.logits.shape
    for outer, low, high in code.spans(grid):
        for number in code.range(low, high):
            row = args.logits.at(*outer, number)
            state = [code.vector(-math.inf), code.vector(0), code.vector(0)]
            if args.before is not None:
                before = args.before.at(*outer, number)
                state = [(before + n).get().splat() for n in (LARGEST, TOTAL, INDEX)]
            seen = [code.vector(-math.inf), code.vector(0)]  # The sum shows any NaN.
            for lane, mask in code.vectors(classes, carry=seen):
                logits = (row + lane).load(mask)
                own = mask.bits.select(logits, -math.inf) if mask else logits
                seen[:] = own.at_least(seen[0]), seen[1] + logits
            own, summed = seen[0].across_lanes(Term.at_least), seen[1].across_lanes(Term.__add__)
            matters = (own > state[LARGEST] - _NEGLIGIBLE) | summed.differs(summed)
            with code.when(matters.lane(0), state):
                with code.when((own > state[LARGEST]).lane(0), state):
                    place = [code.vector(2**30, I32)]
                    for lane, mask in code.vectors(classes, carry=place):
                        index = lane.to(I32).splat() + code.integers(range(code.lanes), I32)
                        is_largest = (row + lane).load(mask).equals(own)
                        place[0] = is_largest.select(index.at_most(place[0]), place[0])
                    index = place[0].across_lanes(Term.at_most) + args.first.to(I32).splat()
                    decay = vector_math.exp(state[LARGEST] - own, is_decay=True)
                    state[:] = own, state[TOTAL] * decay, index.to(F32)
                total = [code.vector(0)]
                for lane, mask in code.vectors(classes, carry=total):
                    power = vector_math.exp((row + lane).load(mask) - state[LARGEST], is_decay=True)
                    total[0] += mask.bits.select(power, 0) if mask else power
                state[TOTAL] += total[0].across_lanes(Term.__add__)
            after = args.after.at(*outer, number)
            for n, numbers in enumerate(state):
                (after + n).set(numbers.lane(0))
            (after + LAST).set((row + (classes - 1)).get())
