"""Runs a formula over views of any strides. A copy is the simplest formula."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.jit import Kernel
from oarlock.engines.native.kernels.sink import Cursor, Sink, SinkSpec, copying
from oarlock.engines.native.kernels.transpose import transpose
from oarlock.engines.native.plan.launches import Launches, Work
from oarlock.engines.native.plan.sizes import ceil_div
from oarlock.engines.native.plan.views import View, collapse

_BLOCK = 2048  # elements; a long run is cut into these so that threads can share it


def copy(p: Launches, source: View, out: View) -> None:
    elementwise(p, Sink(copying(out.dtype), [out, source.broadcast(out.shape)]))


def repacked(p: Launches, source: View, order: Sequence[int] = ()) -> View:
    out = p.allocate(source.shape, order, source.dtype)
    copy(p, source, out)
    return out


def packed(p: Launches, view: View) -> View:
    return view if view.is_packed(range(len(view.shape))) else repacked(p, view)


def adjacent(p: Launches, view: View) -> View:
    """The view if its last axis has no gaps, or else a packed copy."""
    return view if view.strides[-1] == 1 or view.shape[-1] == 1 else repacked(p, view)


def elementwise(p: Launches, sink: Sink) -> None:
    if sink.out.size == 0:
        return
    order = [axis for axis in sink.out.order() if sink.out.shape[axis] != 1]
    views = [view.transposed(order) if order else view.restrided([1], [1]) for view in sink.views]
    rank = len(views[0].shape)
    if views[0].shape[-1] < p.target.lanes or any(v.strides[-1] not in (0, 1) for v in views):
        views = collapse(views, rank)
        rank = len(views[0].shape)
    for index, view in enumerate(views[1:], 1):
        if (across := _transposable(view, views[0])) is None:
            continue
        if sink.formula is copying(view.dtype):
            transpose(p, view, views[0], across)
            return
        views[index] = repacked(p, view)
    length = total = views[0].shape[-1]
    if length > 2 * _BLOCK:
        length = _BLOCK
        views = [view.split(rank - 1, ceil_div(total, _BLOCK), _BLOCK) for view in views]
        views = [view.unsqueezed(0) for view in collapse(views, rank - 1, 1)]
    else:
        views = collapse(views, rank - 1, 3)
        total = length * views[0].shape[-2]
    sink = sink.with_views(views)
    grid = views[0].shape[:-1]
    cycles = 2 + ceil_div(length, p.target.lanes) * (2 * len(views) + len(sink.formula.steps))
    work = Work(views[0].size // length, cycles, pixels=1)
    label = "elementwise" if sink.formula.steps else "copy"
    arguments = [*grid, length, total, *sink.arguments()]
    p.add(label, _elementwise(p.target, sink.spec()), arguments, work, sink.out, views, len(grid))


def _transposable(view: View, out: View) -> int | None:
    """The axis that `view` runs along, if block transposes beat gathering its elements."""
    if view.strides[-1] in (0, 1) or view.dtype.itemsize != 4 or out.strides[-1] != 1:
        return None
    if 1 not in view.strides or 0 in view.strides:
        return None
    return view.strides.index(1)


@Kernel
def _elementwise(k: Code, spec: SinkSpec) -> None:
    grid, (length, total) = k.sizes(spec.rank), k.sizes(2)
    sink = Cursor(k, spec)
    for outer, low, high in k.spans(grid):
        rows, is_short = sink.at(outer), length < k.lanes
        with k.when(is_short):
            part = k.mask(length)
            for x in k.range(low, high):
                rows.at([x], spec.rank - 1).store(0, None, part)
        for x in k.range(low, is_short.select(low, high)):
            row = rows.at([x], spec.rank - 1)
            for lane, mask in k.vectors((total - x * length).at_most(length)):
                row.store(lane, None, mask)
