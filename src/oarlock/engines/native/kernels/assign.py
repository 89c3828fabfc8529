"""Writes into a slice whose bounds only the run will tell, as a decoder's loop does."""

from __future__ import annotations

import math

from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.jit import Kernel
from oarlock.engines.native.codegen.terms import Term, element_type
from oarlock.engines.native.plan.launches import Arguments, Launches, Work
from oarlock.engines.native.plan.views import View


def assign(p: Launches, out: View, update: View, axis: int, start: View, end: View) -> None:
    """Both are packed, and differ only on `axis`. There, an update of size 1 fills the slice."""
    size, given, inner = out.shape[axis], update.shape[axis], math.prod(out.shape[axis + 1 :])
    fault = p.fault("cannot write {} rows into a slice of {}")
    arguments: Arguments = [out, update, start, end, size, given, inner, fault]
    work = Work(math.prod(out.shape[:axis]), 8 + given * inner // p.target.lanes)
    p.add("assign", _assign(p.target, element_type(out.dtype)), arguments, work, out)


def _clamped(bound: Term, size: Term) -> Term:
    return (bound < 0).select(bound + size, bound).at_least(0).at_most(size)


@Kernel
def _assign(k: Code, element: str) -> None:
    out, update, *bounds = map(k.pointer, (element, element, "i64", "i64"))
    size, given, inner, fault = k.sizes(4)
    start, end = (_clamped(bound.get(), size) for bound in bounds)
    count = (end - start).at_least(0)
    fits = given.equals(1) | given.equals(count)
    k.report(fits ^ 1, fault, given, count)
    for outer in k.range(*k.share):
        for row in k.range(0, fits.select(count, 0)):
            source = update + (outer * given + row.at_most(given - 1)) * inner
            target = out + (outer * size + start + row) * inner
            for lane, mask in k.vectors(inner):
                (target + lane).store((source + lane).load(mask), mask)
