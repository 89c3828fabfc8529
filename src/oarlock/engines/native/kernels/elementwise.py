"""Runs an epilogue on its own, over views of any strides. Copies and casts are special cases."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.ops.elementwise import Cast
from oarlock.core.ops.fused import Part
from oarlock.core.types import FLOAT32, DType
from oarlock.engines.native.base.dtypes import FLOATS
from oarlock.engines.native.base.sizes import ceil_div, softly_less, softly_unequal
from oarlock.engines.native.base.views import View, collapse
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.kernels.epilogue import Epilogue, EpilogueArguments
from oarlock.engines.native.kernels.expression import Expression, copying
from oarlock.engines.native.kernels.transpose import transpose
from oarlock.engines.native.schedule.launches import Launches, Work


class _Elementwise(Record):
    epilogue = fields.nested(EpilogueArguments)
    # Elements on the last two axes together. Where a run was cut up, its last block is short.
    total = fields.integer()


def copy(launches: Launches, source: View, out: View) -> None:
    """If their dtypes differ, the numbers are converted."""
    source = source.broadcast(out.shape)
    if source.dtype == out.dtype:
        expression = copying(out.dtype)
    elif source.dtype in FLOATS and out.dtype in FLOATS:
        expression = copying(FLOAT32)
    else:
        expression = Expression(
            out.dtype, None, (source.dtype,), parts=(Part(Cast(out.dtype), (0,)),)
        )
    elementwise(launches, Epilogue(expression, [out, source]))


def repacked(
    launches: Launches, source: View, order: Sequence[int] = (), dtype: DType | None = None
) -> View:
    out = launches.allocate(source.shape, source.dtype if dtype is None else dtype, order)
    copy(launches, source, out)
    return out


def packed(launches: Launches, view: View) -> View:
    return view if view.is_packed() else repacked(launches, view)


def adjacent(launches: Launches, view: View, dtype: DType | None = None) -> View:
    """The view if its last axis has no gaps and it is of that dtype, or else a packed copy."""
    if (view.strides[-1] == 1 or view.shape[-1] == 1) and (dtype is None or view.dtype == dtype):
        return view
    return repacked(launches, view, dtype=dtype)


def converted(launches: Launches, view: View, dtype: DType) -> View:
    return view if view.dtype == dtype else repacked(launches, view, view.layout(), dtype)


def elementwise(launches: Launches, epilogue: Epilogue, label: str = "") -> None:
    if epilogue.out.size == 0:
        return
    lanes, block = launches.target.lanes, launches.target.budgets.elementwise_block
    order = [axis for axis in epilogue.out.order() if softly_unequal(epilogue.out.shape[axis], 1)]
    views = [
        view.transposed(order) if order else view.restrided([1], [1]) for view in epilogue.views
    ]
    if softly_less(views[0].shape[-1], lanes) or any(
        view.strides[-1] not in (0, 1) for view in views
    ):
        views = collapse(views, views[0].rank)
    for index, view in enumerate(views[1:], 1):
        if (across := _transposable(view, views[0])) is None:
            continue
        if not epilogue.expression.parts:
            transpose(launches, view, views[0], across)
            return
        views[index] = repacked(launches, view)
    last_axis = views[0].rank - 1
    length = total = views[0].shape[-1]
    if softly_less(2 * block, length):
        length = block
        views = [view.split(last_axis, ceil_div(total, block), block) for view in views]
        views = [view.unsqueezed(0) for view in collapse(views, last_axis)]
    else:
        views = collapse(views, last_axis, rank=3)
        total = length * views[0].shape[-2]
    epilogue, parts = epilogue.with_views(views), len(epilogue.expression.parts)
    cycles = 2 + ceil_div(length, lanes) * (2 * len(views) + parts)
    launches.add(
        label or ("elementwise" if parts else "copy"),
        _elementwise(epilogue=epilogue.encode(), total=total),
        Work(epilogue.out.size // length, cycles, pixels=1),
        epilogue.out,
        by_pixel=views,
        pixel_axes=epilogue.out.rank - 1,
    )


def _transposable(view: View, out: View) -> int | None:
    """The axis that `view` runs along, if block transposes beat gathering its elements."""
    if view.strides[-1] in (0, 1) or view.dtype.itemsize > 4 or out.strides[-1] != 1:
        return None
    if 1 not in view.strides or 0 in view.strides:
        return None
    return view.strides.index(1)


@kernel(_Elementwise)
def _elementwise(code: KernelCode, args: _Elementwise) -> None:
    *grid, length = args.epilogue.shape
    epilogue, last_axis = args.epilogue.cursor(code), len(grid) - 1
    for outer, low, high in code.spans(grid):
        rows, is_short = epilogue.at(outer), length < code.lanes
        with code.when(is_short):
            part = code.mask(length)
            for index in code.range(low, high):
                rows.at([index], last_axis).store(0, None, part)
        for index in code.range(low, is_short.select(low, high)):
            row = rows.at([index], last_axis)
            for lane, mask in code.vectors((args.total - index * length).at_most(length)):
                row.store(lane, None, mask)
