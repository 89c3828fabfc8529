"""Copies the rows that a tensor of indices names, checking each index first."""

from __future__ import annotations

from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.jit import Kernel
from oarlock.engines.native.codegen.terms import element_type
from oarlock.engines.native.plan.launches import Arguments, Launches, Work
from oarlock.engines.native.plan.views import View


def gather(p: Launches, x: View, indices: View, out: View, wraps: bool) -> None:
    """`x` is [outer, choice, inner], `indices` [count] and `out` [outer, count, inner]."""
    (outer, choices, inner), count = x.shape, indices.shape[0]
    arguments: Arguments = [x, *x.strides[:2], indices, indices.strides[0], out, *out.strides[:2]]
    arguments += outer, count, choices, inner, p.fault("index {} is out of range for {}")
    kernel = _gather(p.target, element_type(x.dtype), element_type(indices.dtype), wraps)
    work = Work(outer * count, 8 + 3 * inner // p.target.lanes, pixels=1)
    p.add("gather", kernel, arguments, work, out, [out], 2)


@Kernel
def _gather(k: Code, element: str, index_element: str, wraps: bool) -> None:
    x, x_strides = k.pointer(element), k.sizes(2)
    indices, index_stride = k.pointer(index_element), k.integer()
    out, out_strides = k.pointer(element), k.sizes(2)
    grid, (choices, inner, fault) = k.sizes(2), k.sizes(3)
    for (outer,), low, high in k.spans(grid):
        for place in k.range(low, high):
            given = (indices + place * index_stride).get()
            given = given if given.element == "i64" else given.convert("sext", "i64")
            index = (given < 0).select(given + choices, given) if wraps else given
            valid = index.within(choices)
            k.report(valid ^ 1, fault, given, choices)
            source = x + outer * x_strides[0] + valid.select(index, 0) * x_strides[1]
            target = out + outer * out_strides[0] + place * out_strides[1]
            for lane, mask in k.vectors(inner):
                (target + lane).store((source + lane).load(mask), mask)
