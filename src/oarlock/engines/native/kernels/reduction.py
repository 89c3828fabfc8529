"""Reductions along one axis. A kind is one of `REDUCTIONS`, "arg max" or "arg min"."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from oarlock.core.types import FLOAT32, DType
from oarlock.engines.native.base.sizes import ceil_div, product
from oarlock.engines.native.base.views import View, collapse
from oarlock.engines.native.codegen import fields, vector_math
from oarlock.engines.native.codegen.code import Code, KernelCode
from oarlock.engines.native.codegen.elements import F32, I32, I64, Element, element_of
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.pointers import LaneMask, Pointer
from oarlock.engines.native.codegen.terms import Index, Term
from oarlock.engines.native.kernels.epilogue import Epilogue
from oarlock.engines.native.kernels.rows import (
    BLOCK_VECTORS,
    Combine,
    Rows,
    fold,
    launch_rows,
    row_sum,
)
from oarlock.engines.native.kernels.transpose import transposed
from oarlock.engines.native.schedule.launches import Launches, Work

_COMBINERS: dict[str, Combine] = {
    "sum": Term.__add__,
    "mean": Term.__add__,
    "max": vector_math.maximum,
    "min": vector_math.minimum,
    "any": Term.__or__,
    "all": Term.__and__,
}
REDUCTIONS = frozenset(_COMBINERS)
_BEYOND = 1 << 30  # above every index of a row


class _Reduce(Rows):
    kind = fields.fixed(str)


class _ShortRows(_Reduce):
    fixed_length = fields.fixed(int)


def reduce_last(
    launches: Launches, kind: str, x: View, out: View, fixed_length: int | None
) -> None:
    """`out` has size 1 on the last axis, and is packed."""
    if not kind.startswith("arg "):
        call = partial(_reduce_last, kind=kind)
    elif fixed_length and fixed_length <= 2 * launches.target.lanes:
        call = partial(_arg_reduce_short, kind=kind, fixed_length=fixed_length)
    else:
        call = partial(_arg_reduce, kind=kind)
    launch_rows(launches, kind, call, x, Epilogue.into(out), 3)


def reduce_across(launches: Launches, kind: str, x: View, out: View) -> None:
    """Over the last axis but one of `x`, which `out` lacks. Vectors run along the last."""
    x, out = collapse([x, out], x.rank - 2, rank=3)
    *grid, count, length = x.shape
    call = _reduce_across(kind=kind, x=x, epilogue=Epilogue.into(out).encode())
    work = Work(product(grid), 2 * count * ceil_div(length, launches.target.lanes), pixels=count)
    launches.add(kind, call, work, out, by_pixel=[x], pixel_axes=len(grid) + 1)


def _neutral(code: Code, kind: str, dtype: DType) -> Term:
    value: float = kind == "all"
    if kind in ("max", "min") and dtype.kind == "f":
        value = -math.inf if kind == "max" else math.inf
    elif kind in ("max", "min"):
        value = np.iinfo(dtype).min if kind == "max" else np.iinfo(dtype).max
    return code.vector(value, element_of(dtype))


@kernel(_Reduce)
def _reduce_last(code: KernelCode, args: _Reduce) -> None:
    kind, dtype = args.kind, args.epilogue.expression.result
    for row, out in args.each_row(code):
        if kind in ("sum", "mean"):
            total = row_sum(code, row, args.length, element_of(dtype))
        else:
            total = fold(code, row, args.length, _COMBINERS[kind], _neutral(code, kind, dtype))
        out.pointer.set((total / args.length.to(F32).splat() if kind == "mean" else total).lane(0))


def _rank(code: Code, best: Term, value: Term, lane: Term) -> Term:
    """Lowest for the first NaN, and otherwise for the first element that equals `best`."""
    value = value.to(F32)
    index = lane.to(I32).splat() + code.integers(range(code.lanes), I32)
    return value.differs(value).select(index - _BEYOND, value.equals(best).select(index, _BEYOND))


@kernel(_Reduce)
def _arg_reduce(code: KernelCode, args: _Reduce) -> None:
    kind = args.kind.removeprefix("arg ")
    better = Term.at_least if kind == "max" else Term.at_most
    for row, out in args.each_row(code):
        best = fold(code, row, args.length, better, _neutral(code, kind, FLOAT32))
        last = code.vector(_BEYOND, I32)
        first = fold(code, row, args.length, Term.at_most, last, partial(_rank, code, best))
        out.pointer.set((first.lane(0) & (_BEYOND - 1)).to(I64))


def challenge(kind: str, leader: list[Term], value: Term, index: Index) -> None:
    """Update `leader`, the best value so far and its index. The first NaN wins."""
    best, place = leader
    wins = value.compare("ugt" if kind == "arg max" else "ult", best) & best.equals(best)
    leader[:] = wins.select(value, best), wins.select(index, place)


@kernel(_ShortRows)
def _arg_reduce_short(code: KernelCode, args: _ShortRows) -> None:
    """Each lane takes a row."""
    epilogue, lanes, length = args.epilogue.cursor(code), code.lanes, args.fixed_length
    for outer, low, high in code.spans(args.x.shape[:-1]):
        start, stride = args.x.at(*outer), args.x.strides[-2]
        for first in code.range(low, high, lanes):
            rows = [start + (first + i).at_most(high - 1) * stride for i in range(lanes)]
            columns = []
            for lane in range(0, length, lanes):
                mask = code.mask(code.number(length - lane))
                columns += transposed([(row + lane).floats(mask) for row in rows])
            leader = [columns[0], code.vector(0, I32)]
            for place, column in enumerate(columns[1:length], 1):
                challenge(args.kind, leader, column, place)
            epilogue.at([*outer, first]).pointer.store(leader[1].to(I64), code.mask(high - first))


@kernel(_Reduce)
def _reduce_across(code: KernelCode, args: _Reduce) -> None:
    *grid, height, length = args.x.shape
    epilogue = args.epilogue.cursor(code)
    for outer, low, high in code.spans(grid):
        for last in code.range(low, high):
            start, out = args.x.at(*outer, last), epilogue.at([*outer, last])
            for lane, mask in code.vectors(length):
                column = _Column(code, start + lane, args.x.strides[-2], height, mask)
                if args.kind.startswith("arg "):
                    out.store(lane, column.leader(args.kind), mask)
                else:
                    out.store(lane, column.total(args.kind, args.epilogue.expression.result), mask)


class _Column(NamedTuple):
    """Vectors, one below the other."""

    code: Code
    start: Pointer
    stride: Term
    height: Term
    mask: LaneMask | None

    def _load(self, index: Term, element: Element) -> Term:
        return (self.start + index * self.stride).load(self.mask).to(element)

    def total(self, kind: str, dtype: DType) -> Term:
        code, combine = self.code, _COMBINERS[kind]
        neutral = _neutral(code, kind, dtype)
        total = [neutral]
        for first in code.range(0, self.height, BLOCK_VECTORS, total, never_empty=True):
            part, end = [neutral], (first + BLOCK_VECTORS).at_most(self.height)
            for index in code.range(first, end, carry=part, never_empty=True):
                part[0] = combine(part[0], self._load(index, neutral.element))
            total[0] = combine(total[0], part[0])
        return total[0] / self.height.to(F32).splat() if kind == "mean" else total[0]

    def leader(self, kind: str) -> Term:
        leader = [self.start.floats(self.mask), self.code.vector(0, I32)]
        for index in self.code.range(1, self.height, carry=leader):
            challenge(kind, leader, self._load(index, F32), index.to(I32).splat())
        return leader[1].to(I64)
