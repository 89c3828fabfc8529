"""Copies a tensor into the middle of a larger one that is otherwise zero."""

from __future__ import annotations

import math
from collections.abc import Sequence

from oarlock.engines.native.codegen.code import Code, dot
from oarlock.engines.native.codegen.jit import Kernel
from oarlock.engines.native.kernels.elementwise import packed
from oarlock.engines.native.plan.launches import Arguments, Launches, Work, reaching
from oarlock.engines.native.plan.views import View


def padded(p: Launches, x: View, pads: Sequence[tuple[int, int]]) -> View:
    """A packed copy of `x`, of 4-byte elements, with zeros around it on every axis."""
    out = p.allocate(tuple(n + a + b for n, (a, b) in zip(x.shape, pads)), (), x.dtype)
    # Trailing axes with no padding, and the last one that has some, are copied as one run.
    rank = max([1, *(axis for axis, (a, b) in enumerate(pads) if a or b)])
    if not x.restrided(x.shape[rank:], x.strides[rank:]).is_packed(range(len(pads) - rank)):
        x = packed(p, x)
    run, inner = out.strides[rank - 1], out.strides[rank]
    start = pads[rank][0] * inner
    befores = [before for before, _ in pads[:rank]]
    arguments: Arguments = [x, *x.strides[:rank], *x.shape[:rank], *befores]
    arguments += [out, *out.strides[:rank], *out.shape[:rank]]
    arguments += start, start + x.shape[rank] * inner
    work = Work(out.size // run, 8 + run * 3 // p.target.lanes, pixels=1)
    reaches = {}
    if rank > 1 and pads[0] == (0, 0):
        lines, line = out.shape[1], math.prod(out.shape[2:rank])
        reaches = reaching(x, lines, line, top=pads[1][0]) | reaching(out, lines, line)
    p.add("pad", _pad(p.target, rank), arguments, work, out, reaches=reaches)
    return out


@Kernel
def _pad(k: Code, rank: int) -> None:
    x, x_strides, sizes, befores = k.pointer(), k.sizes(rank), k.sizes(rank), k.sizes(rank)
    out, out_strides, grid = k.pointer(), k.sizes(rank), k.sizes(rank)
    (start, end), fill = k.sizes(2), k.vector(0)
    run = out_strides[-1]
    for outer, low, high in k.spans(grid):
        for last in k.range(low, high):
            indices = [*outer, last]
            inner = [index - before for index, before in zip(indices, befores)]
            inside = inner[0].within(sizes[0])
            for index, size in zip(inner[1:], sizes[1:]):
                inside &= index.within(size)
            row, source = out + dot(indices, out_strides), x + dot(inner, x_strides)
            first, after = inside.select(start, run), inside.select(end, run)
            for lane, mask in k.vectors(first):
                (row + lane).store(fill, mask)
            for lane, mask in k.vectors(after - first):
                (row + first + lane).store((source + lane).load(mask), mask)
            for lane, mask in k.vectors(run - after):
                (row + after + lane).store(fill, mask)
