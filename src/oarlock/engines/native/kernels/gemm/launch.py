"""Launches a GEMM: lays out its rows, blocks K, and divides its work into tasks."""

from __future__ import annotations

import math

from oarlock.engines.native.base.sizes import Size, ceil_div, larger, product, smaller, softly_less
from oarlock.engines.native.base.views import View, collapse
from oarlock.engines.native.codegen.records import Encoded
from oarlock.engines.native.kernels.epilogue import Epilogue
from oarlock.engines.native.kernels.gemm.driver import (
    DepthBlocks,
    Unrolling,
    Wrap,
    gemm_kernel,
)
from oarlock.engines.native.kernels.gemm.microkernel import Microkernel, RegisterMicrokernel
from oarlock.engines.native.kernels.gemm.panels import Panels
from oarlock.engines.native.schedule.launches import Launches, Reaches, Work, shared_tasks

_MULTIPLIES_PER_ITERATION = 48  # in the innermost loop, to make its overhead negligible
_SHORT_RUN = 8  # K steps; a shorter run is fully unrolled


def launch_gemm(
    launches: Launches,
    label: str,
    left: View,
    right: Panels,
    epilogue: Epilogue,
    row_axes: int,
    min_rows: int | None = None,
    reaches: Reaches | None = None,
) -> None:
    """`left` is [*rows, *groups, *taps, term], and the epilogue is [*rows, *groups, column].

    Taps and terms together are K. If there are taps, the last two row axes are y and x. `right` is
    batched over the row axes unless it is a weight. No task gets fewer than `min_rows`.
    """
    microkernel, budgets = right.microkernel, launches.target.budgets
    group_axes = epilogue.out.rank - row_axes - 1
    has_taps = left.rank > epilogue.out.rank
    panels, wrap = right.view, None
    if has_taps:
        left, epilogue, wrap = _window_rows(left, epilogue, row_axes)
    elif right.is_weight:
        left, *views = collapse([left, *epilogue.views], row_axes, rank=3)
        epilogue = epilogue.with_views(views)
    else:
        left, panels, *views = collapse([left, panels, *epilogue.views], row_axes - 1, rank=2)
        epilogue = epilogue.with_views(views)
    row_axes = epilogue.out.rank - group_axes - 1

    panel_bytes = product(panels.shape[-2:]) * panels.dtype.itemsize
    weight_bytes = panels.shape[-3] * panel_bytes * microkernel.bandwidth_factor
    is_large = right.is_weight and weight_bytes > budgets.cached_weight_bytes
    work, shares = _divided(launches, right, epilogue.out, row_axes, is_large, min_rows)
    by_pixel = [*epilogue.views] if has_taps else [left, *epilogue.views]
    unrolling, blocks = _unrolling(microkernel, right.run), None
    if right.is_weight and isinstance(microkernel, RegisterMicrokernel):
        # A task goes over its rows once for each panel, while the next panel is fetched.
        # Windows overlap, so theirs take little room.
        rows = 0 if has_taps else smaller(work.least, work.units)
        held_bytes = rows * (panel_bytes // microkernel.width) + 2 * panel_bytes
        if softly_less(budgets.deep_bytes, held_bytes):
            left = _with_long_sum(left, epilogue.out.rank - 1, unrolling)
            sums = microkernel.vectors * launches.target.lanes
            shape = (*epilogue.out.shape[:row_axes], panels.shape[-3], sums)
            partial_sums = launches.allocate(shape, microkernel.dot.sums)
            by_pixel += [partial_sums] if work.pixels else []
            taps = left.shape[epilogue.out.rank - 1] if left.rank > epilogue.out.rank else None
            count = ceil_div(held_bytes, budgets.depth_block_bytes)
            blocks = _depth_blocks(right, unrolling, taps, partial_sums, count)
    call = gemm_kernel(
        microkernel=microkernel,
        unrolling=unrolling,
        batch_axes=row_axes - 1,
        left=left,
        wrap=wrap,
        right=panels,
        prefetches=right.is_weight and weight_bytes > budgets.prefetched_weight_bytes,
        offsets=right.offsets,
        blocks=blocks,
        shares=shares,
        epilogue=epilogue.encode(pixel_axis=row_axes - 1),
    )
    launches.add(
        label,
        call,
        work,
        epilogue.out,
        by_pixel=by_pixel,
        pixel_axes=row_axes,
        reaches=reaches,
        instructions=microkernel.dot.instructions,
    )


def _window_rows(left: View, epilogue: Epilogue, row_axes: int) -> tuple[View, Epilogue, Encoded]:
    """Merge y and x into one row axis, unless the epilogue's strides forbid it."""
    y, x = row_axes - 2, row_axes - 1
    width = left.shape[x]
    wrap = Wrap.encode(width=width, jump=left.strides[y] - width * left.strides[x])
    if any(view.strides[y] != view.strides[x] * width for view in epilogue.views):
        return left, epilogue, wrap
    pixels = left.shape[y] * width

    def merged(view: View) -> View:
        return view.narrowed(y, 0, 1).narrowed(x, 0, pixels)

    return merged(left), epilogue.each(merged), wrap


def _divided(
    launches: Launches,
    right: Panels,
    out: View,
    row_axes: int,
    is_large: bool,
    min_rows: int | None,
) -> tuple[Work, Size]:
    """The work, and the number of parts that N is split into."""
    microkernel, budgets = right.microkernel, launches.target.budgets
    rows, (panels, k_steps, _) = product(out.shape[:row_axes]), right.view.shape[-3:]
    vectors = ceil_div(microkernel.width, launches.target.lanes)
    quarters_per_k_step = math.ceil(
        4 * microkernel.cycles(microkernel.width, 1, microkernel.k_step)
    )
    cycles = panels * (k_steps * quarters_per_k_step // 4 + 4 * vectors)
    usual = max(48, 4 * microkernel.rows)
    if is_large and not softly_less(smaller(out.shape[-1], 4 * (min_rows or usual)), rows):
        # The weights outweigh the rows: read them once, and let threads share the panels.
        wanted = shared_tasks(budgets, launches.threads)
        shares = smaller(panels, larger(wanted, rows * cycles // budgets.max_task_cycles))
        cycles = cycles // shares * ceil_div(8, rows)
        return Work(shares * rows, cycles, pixels=0, grain=rows, least=rows), shares
    least = min_rows or (2 * usual if is_large else usual)
    return Work(rows, cycles, pixels=1, grain=microkernel.rows, least=least), 1


def _unrolling(microkernel: Microkernel, run: int | None) -> Unrolling:
    k_step = microkernel.k_step
    if not isinstance(microkernel, RegisterMicrokernel):
        return Unrolling(1, "overlapping")
    if microkernel.has_own_loop:
        return Unrolling(1, "whole")
    if run and run < _SHORT_RUN * k_step:
        return Unrolling(run // k_step, "one")
    k_steps = 4 if 4 * microkernel.rows * microkernel.vectors <= _MULTIPLIES_PER_ITERATION else 2
    return Unrolling(k_steps, "whole" if run and run % (k_steps * k_step) == 0 else "remainder")


def _with_long_sum(left: View, first: int, unrolling: Unrolling) -> View:
    """Merge a 1-D window's contiguous taps into one run, so that K can be blocked anywhere."""
    *taps, run = left.shape[first:]
    if not taps or unrolling.kind != "whole" or product(taps[:-1]) != 1:
        return left
    if left.strides[-2:] != (run, 1):
        return left
    return left.restrided((*left.shape[:first], taps[-1] * run), (*left.strides[:first], 1))


def _depth_blocks(
    right: Panels, unrolling: Unrolling, taps: Size | None, partial_sums: View, count: Size
) -> Encoded:
    """Cut K into up to `count` blocks: of the window's outer `taps`, or of whole iterations."""
    _, k_steps, elements = right.view.shape
    if taps is None:
        unit, unit_elements = (
            unrolling.k_steps * right.microkernel.k_step,
            unrolling.k_steps * elements,
        )
    else:
        unit, unit_elements = 1, k_steps // taps * elements
    units = ceil_div(k_steps * elements, unit_elements * count)
    return DepthBlocks.encode(
        size=units * unit, right_stride=units * unit_elements, partial_sums=partial_sums
    )
