"""Kernels that work along one axis: softmax, layer norm, reductions and arg max."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from oarlock.core.types import DType
from oarlock.engines.native.codegen import maths
from oarlock.engines.native.codegen.code import Code, dot
from oarlock.engines.native.codegen.jit import Kernel
from oarlock.engines.native.codegen.terms import Mask, Pointer, Term, element_type
from oarlock.engines.native.kernels.sink import Cursor, Sink, SinkSpec
from oarlock.engines.native.kernels.transpose import transposed
from oarlock.engines.native.plan.launches import Launches, Work
from oarlock.engines.native.plan.sizes import ceil_div
from oarlock.engines.native.plan.views import View, collapse

Combine = Callable[[Term, Term], Term]
_COMBINERS: dict[str, Combine] = {
    "sum": Term.__add__,
    "mean": Term.__add__,
    "max": maths.maximum,
    "min": maths.minimum,
    "any": Term.__or__,
    "all": Term.__and__,
}
REDUCTIONS = frozenset(_COMBINERS)
_BLOCK_VECTORS = 128  # summed apart from the total, so that long rows lose little precision


def _launch(
    p: Launches, label: str, kernel: Callable[[SinkSpec], int], x: View, sink: Sink, cost: int
) -> None:
    """`x` is adjacent along its last axis. The sink has its other axes, then one more."""
    x, *views = collapse([x, *sink.views], len(x.shape) - 1, 3)
    sink = sink.with_views(views)
    *grid, length = x.shape
    work = Work(math.prod(grid), 12 + cost * ceil_div(length, p.target.lanes), pixels=1)
    arguments = [x, *x.strides[:-1], *x.shape, *sink.arguments()]
    p.add(label, kernel(sink.spec()), arguments, work, sink.out, [x, *views], len(grid))


def softmax(p: Launches, x: View, out: View, log: bool) -> None:
    _launch(p, "softmax", lambda spec: _softmax(p.target, log, spec), x, Sink.into(out), 12)


def layer_norm(p: Launches, x: View, sink: Sink, epsilon: float) -> None:
    _launch(p, "layer norm", lambda spec: _layer_norm(p.target, epsilon, spec), x, sink, 8)


def reduce_last(p: Launches, kind: str, x: View, out: View, fixed_length: int | None) -> None:
    """`kind` is one of `REDUCTIONS`, "arg max" or "arg min"."""

    def kernel(spec: SinkSpec) -> int:
        if not kind.startswith("arg "):
            return _reduce_last(p.target, kind, spec)
        if fixed_length and fixed_length <= 2 * p.target.lanes:
            return _arg_reduce_short(p.target, kind[4:], fixed_length, spec)
        return _arg_reduce(p.target, kind[4:], spec)

    _launch(p, kind, kernel, x, Sink.into(out), 3)


def reduce_across(p: Launches, kind: str, x: View, out: View) -> None:
    """Over the last axis but one of `x`, which `out` lacks. Vectors run along the last."""
    x, out = collapse([x, out], len(x.shape) - 2, 3)
    *grid, count, length = x.shape
    sink = Sink.into(out)
    work = Work(math.prod(grid), 2 * count * ceil_div(length, p.target.lanes), pixels=count)
    arguments = [x, *x.strides[:-1], *x.shape, *sink.arguments()]
    p.add(
        kind, _reduce_across(p.target, kind, sink.spec()), arguments, work, out, [x], len(grid) + 1
    )


def _rows(
    k: Code, spec: SinkSpec, element: str = "float"
) -> Iterator[tuple[Pointer, Term, Cursor]]:
    x, strides, grid, length = (
        k.pointer(element),
        k.sizes(spec.rank),
        k.sizes(spec.rank),
        k.integer(),
    )
    sink = Cursor(k, spec)
    for outer, low, high in k.spans(grid):
        rows, start = sink.at(outer), x + dot(outer, strides)
        for row in k.range(low, high):
            yield start + row * strides[-1], length, rows.at([row], spec.rank - 1)


def _fold(
    row: Pointer,
    length: Term,
    combine: Combine,
    neutral: Term,
    prepare: Callable[[Term, Term], Term] = lambda value, lane: value,
) -> Term:
    k, total = row.code, [neutral]
    for lane, mask in k.vectors(length, carry=total):
        value = prepare((row + lane).load(mask), lane)
        total[0] = combine(total[0], mask.bits.select(value, neutral) if mask else value)
    return total[0].across_lanes(combine)


def _sum(row: Pointer, length: Term, prepare: Callable[[Term], Term] = lambda value: value) -> Term:
    k = row.code
    zero, block = k.vector(0, row.element), _BLOCK_VECTORS * k.lanes
    total = [zero]
    for start in k.range(0, length, block, total, never_empty=True):
        count = (length - start).at_most(block)
        total[0] += _fold(row + start, count, Term.__add__, zero, lambda value, _: prepare(value))
    return total[0]


def _neutral(k: Code, kind: str, dtype: DType) -> Term:
    value: float = kind == "all"
    if kind in ("max", "min") and dtype.kind == "f":
        value = -math.inf if kind == "max" else math.inf
    elif kind in ("max", "min"):
        value = np.iinfo(dtype).min if kind == "max" else np.iinfo(dtype).max
    return k.vector(value, element_type(dtype))


def _as_float(count: Term) -> Term:
    return count.convert("sitofp", "float").splat()


@Kernel
def _softmax(k: Code, log: bool, spec: SinkSpec) -> None:
    for row, length, out in _rows(k, spec):
        largest = _fold(row, length, Term.at_least, k.vector(-math.inf))
        total = [k.vector(0)]
        for lane, mask in k.vectors(length, carry=total):
            power = maths.exp((row + lane).load(mask) - largest, is_decay=True)
            total[0] += mask.bits.select(power, 0) if mask else power
            if not log:
                out.store(lane, power, mask)
        summed = total[0].across_lanes(Term.__add__)
        factor = maths.log(summed) if log else 1 / summed
        for lane, mask in k.vectors(length):
            if log:
                out.store(lane, (row + lane).load(mask) - largest - factor, mask)
            else:
                out.store(lane, (out.pointer + lane).load(mask) * factor, mask)


@Kernel
def _layer_norm(k: Code, epsilon: float, spec: SinkSpec) -> None:
    for row, length, out in _rows(k, spec):
        mean = _sum(row, length) / _as_float(length)
        squares = _sum(row, length, lambda value: (value - mean) * (value - mean))  # noqa: B023
        scale = 1 / (squares / _as_float(length) + epsilon).intrinsic("sqrt")
        for lane, mask in k.vectors(length):
            out.store(lane, ((row + lane).load(mask) - mean) * scale, mask)


@Kernel
def _arg_reduce(k: Code, kind: str, spec: SinkSpec) -> None:
    beyond = 1 << 30
    for row, length, out in _rows(k, spec):
        combine = Term.at_least if kind == "max" else Term.at_most
        best = _fold(row, length, combine, _neutral(k, kind, np.dtype("float32")))

        def rank(value: Term, lane: Term) -> Term:
            """Lowest for the first NaN, and otherwise for the first best element."""
            index = lane.convert("trunc", "i32").splat() + k.integers(range(k.lanes), "i32")
            found = value.equals(best).select(index, beyond)  # noqa: B023
            return value.differs(value).select(index - beyond, found)

        first = _fold(row, length, Term.at_most, k.vector(beyond, "i32"), rank)
        out.pointer.set((first.lane(0) & (beyond - 1)).convert("zext", "i64"))


@Kernel
def _arg_reduce_short(k: Code, kind: str, length: int, spec: SinkSpec) -> None:
    """Each lane takes a row. The output is packed."""
    x, strides, grid, _ = k.pointer(), k.sizes(spec.rank), k.sizes(spec.rank), k.integer()
    sink = Cursor(k, spec)
    for outer, low, high in k.spans(grid):
        for first in k.range(low, high, k.lanes):
            start = x + dot(outer, strides)
            rows = [start + (first + i).at_most(high - 1) * strides[-1] for i in range(k.lanes)]
            columns = []
            for lane in range(0, length, k.lanes):
                mask = k.mask(k.number(length - lane))
                columns += transposed([(row + lane).load(mask) for row in rows])
            leader = [columns[0], k.vector(0, "i32")]
            for place, column in enumerate(columns[1:length], 1):
                _challenge(kind, leader, column, place)
            out = sink.at([*outer, first]).pointer
            out.store(leader[1].convert("zext", "i64"), k.mask(high - first))


def _challenge(kind: str, leader: list[Term], value: Term, index: Term | int) -> None:
    """`leader` is the best value so far and its index. A NaN wins, unless one has already."""
    best = leader[0]
    wins = value.compare("", "ugt" if kind == "max" else "ult", best) & best.equals(best)
    leader[:] = wins.select(value, best), wins.select(index, leader[1])


@Kernel
def _reduce_last(k: Code, kind: str, spec: SinkSpec) -> None:
    dtype = spec.formula.result
    for row, length, out in _rows(k, spec, element_type(dtype)):
        if kind in ("sum", "mean"):
            total = _sum(row, length)
        else:
            total = _fold(row, length, _COMBINERS[kind], _neutral(k, kind, dtype))
        out.pointer.set((total / _as_float(length) if kind == "mean" else total).lane(0))


@Kernel
def _reduce_across(k: Code, kind: str, spec: SinkSpec) -> None:
    is_arg, dtype = kind.startswith("arg "), spec.formula.result
    x, strides = k.pointer("float" if is_arg else element_type(dtype)), k.sizes(spec.rank + 1)
    grid, (count, length), sink = k.sizes(spec.rank), k.sizes(2), Cursor(k, spec)
    for outer, low, high in k.spans(grid):
        for last in k.range(low, high):
            start, out = x + dot([*outer, last], strides), sink.at([*outer, last])
            for lane, mask in k.vectors(length):
                column = _Column(start + lane, strides[-1], count, mask)
                out.store(
                    lane, column.leader(kind[4:]) if is_arg else column.total(kind, dtype), mask
                )


class _Column(NamedTuple):
    """Vectors, one below the other."""

    start: Pointer
    stride: Term
    height: Term
    mask: Mask | None

    def _load(self, index: Term) -> Term:
        return (self.start + index * self.stride).load(self.mask)

    def total(self, kind: str, dtype: DType) -> Term:
        k, combine = self.start.code, _COMBINERS[kind]
        total = [neutral := _neutral(k, kind, dtype)]
        for first in k.range(0, self.height, _BLOCK_VECTORS, total, never_empty=True):
            part, end = [neutral], (first + _BLOCK_VECTORS).at_most(self.height)
            for index in k.range(first, end, 1, part, never_empty=True):
                part[0] = combine(part[0], self._load(index))
            total[0] = combine(total[0], part[0])
        return total[0] / _as_float(self.height) if kind == "mean" else total[0]

    def leader(self, kind: str) -> Term:
        k = self.start.code
        leader = [self.start.load(self.mask), k.vector(0, "i32")]
        for index in k.range(1, self.height, carry=leader):
            _challenge(kind, leader, self._load(index), index.convert("trunc", "i32").splat())
        return leader[1].convert("zext", "i64")
