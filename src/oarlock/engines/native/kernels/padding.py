"""Copies a tensor into the middle of a larger one, which is otherwise one value."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from oarlock.core.types import DType
from oarlock.engines.native.base.sizes import Size, product
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.elementwise import packed
from oarlock.engines.native.schedule.launches import Launches, Work, reaching


class _Pad(Record):
    x = fields.tensor()  # [*outer, run]
    out = fields.tensor()  # the same axes, each at least as long
    befores = fields.integers()
    fill = fields.fixed(int)


def padded(
    launches: Launches,
    x: View,
    pads: Sequence[tuple[Size, Size]],
    dtype: DType,
    fill: int = 0,
) -> View:
    """A packed copy of `x` as `dtype`, with `fill` before and after it on every axis."""
    shape = tuple(before + size + after for size, (before, after) in zip(x.shape, pads))
    out = launches.allocate(shape, dtype)
    # Trailing axes with no padding, and the last one that has some, are copied as one run.
    outer = max([1, *(axis for axis, (before, after) in enumerate(pads) if before or after)])
    if not x.restrided(x.shape[outer:], x.strides[outer:]).is_packed():
        x = packed(launches, x)
    inner = out.strides[outer]

    def as_runs(view: View) -> View:
        run = view.shape[outer] * inner
        return view.restrided((*view.shape[:outer], run), (*view.strides[:outer], 1))

    source, target = as_runs(x), as_runs(out)
    befores = [*(before for before, _ in pads[:outer]), pads[outer][0] * inner]
    reaches, by_pixel = {}, []
    if all(pad == (0, 0) for pad in pads[:outer]) and outer == x.rank - 1:
        by_pixel = [source, target]
    elif outer > 1 and pads[0] == (0, 0):
        lines, line = out.shape[1], product(out.shape[2:outer])
        reaches = reaching(x, lines, line, top=pads[1][0]) | reaching(out, lines, line)
    run = target.shape[-1]
    launches.add(
        "pad",
        _pad(x=source, out=target, befores=befores, fill=fill),
        Work(product(out.shape[:outer]), cycles=8 + run * 3 // launches.target.lanes, pixels=1),
        out,
        by_pixel=by_pixel,
        pixel_axes=outer,
        reaches=reaches,
    )
    return out


@kernel(_Pad)
def _pad(code: KernelCode, args: _Pad) -> None:
    *grid, run = args.out.shape
    *befores, start = args.befores
    element = args.out.start.element
    fill = code.vector(args.fill).to(element)
    for outer, low, high in code.spans(grid):
        for last in code.range(low, high):
            indices = [*outer, last]
            inner = [index - before for index, before in zip(indices, befores, strict=True)]
            inside = reduce(Term.__and__, map(Term.within, inner, args.x.shape))
            row, source = args.out.at(*indices), args.x.at(*inner)
            first = inside.select(start, run)
            after = inside.select(start + args.x.shape[-1], run)
            for lane, mask in code.vectors(first):
                (row + lane).store(fill, mask)
            for lane, mask in code.vectors(after - first):
                (row + first + lane).store((source + lane).load(mask).to(element), mask)
            for lane, mask in code.vectors(run - after):
                (row + after + lane).store(fill, mask)
