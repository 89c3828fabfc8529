"""The k best elements along the last axis, by a heap of the best so far."""

from __future__ import annotations

from oarlock.core.types import FLOAT32, INT32, INT64
from oarlock.engines.native.base.sizes import product
from oarlock.engines.native.base.views import View, collapse
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.heap import (
    heapify,
    key_of,
    place_of,
    pop,
    reversed_rank,
    sift_down,
)
from oarlock.engines.native.schedule.launches import Launches, Work


class _TopK(Record):
    largest = fields.fixed(bool)
    x = fields.tensor(FLOAT32, INT32)
    values = fields.tensor(like="x")
    indices = fields.tensor(INT64)


def top_k(launches: Launches, largest: bool, x: View, values: View, indices: View) -> None:
    """The results are packed, and k is at least 1."""
    x, values, indices = collapse([x, values, indices], x.rank - 1, rank=2)
    work = Work(product(x.shape[:-1]), cycles=4 * x.shape[-1] + 200 * values.shape[-1])
    launches.add(
        "top k", _top_k(largest=largest, x=x, values=values, indices=indices), work, values
    )


@kernel(_TopK)
def _top_k(code: KernelCode, args: _TopK) -> None:
    *grid, length = args.x.shape
    count, stride = args.values.shape[-1], args.x.strides[-1]

    def badness(row: Pointer, place: Term) -> Term:
        key = key_of((row + place * stride).get(), place)
        return ~(key if args.largest else reversed_rank(key))

    for outer, low, high in code.spans(grid):
        for last in code.range(low, high):
            row, values, heap = (x.at(*outer, last) for x in (args.x, args.values, args.indices))
            for place in code.range(0, count):
                (heap + place).set(badness(row, place))
            heapify(code, heap, count)
            for place in code.range(count, length):
                key = badness(row, place)
                with code.when(key < heap.get()):
                    heap.set(key)
                    sift_down(code, heap, code.number(0), count)
            for done in code.range(0, count):
                place, end = place_of(~pop(code, heap, count - done)), count - done - 1
                (heap + end).set(place)
                (values + end).set((row + place * stride).get())
