"""A max-heap of int64 keys, for the kernels that sort. A key is a rank above a place."""

from __future__ import annotations

from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.elements import F32, I32, I64
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.terms import Term

MOST_KEYS = 2**31 - 1
_LOW_HALF = 0xFFFFFFFF


def key_of(rank: Term, place: Term) -> Term:
    """Larger for a larger float32 or 32-bit integer, then for an earlier place. NaN is largest."""
    if rank.element == F32:
        bits = rank.equals(0).select(0, rank).bits_as(I32)
        rank = rank.differs(rank).select(MOST_KEYS, bits ^ ((bits >> 31) & MOST_KEYS))
    return (rank.to(I64) << 32) | (place ^ _LOW_HALF)


def reversed_rank(key: Term) -> Term:
    """The key that is larger for a smaller rank."""
    return key ^ ~_LOW_HALF


def place_of(key: Term) -> Term:
    return ~key & _LOW_HALF


def heapify(code: Code, heap: Pointer, size: Term) -> None:
    for done in code.range(0, size >> 1):
        sift_down(code, heap, (size >> 1) - 1 - done, size)


def pop(code: Code, heap: Pointer, size: Term) -> Term:
    """The largest key, which moves to the end, just outside the smaller heap."""
    largest, last = heap.get(), heap + (size - 1)
    heap.set(last.get())
    last.set(largest)
    sift_down(code, heap, code.number(0), size - 1)
    return largest


def sift_down(code: Code, heap: Pointer, start: Term, size: Term) -> None:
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
