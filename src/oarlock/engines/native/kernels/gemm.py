"""The matrix product behind matmul and every dense, grouped and transposed convolution.

A tile of rows x vectors stays in registers for the whole sum. Each row has its own pointer, so
rows may be the pixels of a strided window, and a tile past the end just repeats the last row.
Sizes and strides are arguments: layers that share a tile and an epilogue share the code.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from oarlock.core.types import Array
from oarlock.engines.native.codegen.code import Code, Index, dot
from oarlock.engines.native.codegen.jit import Kernel
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.codegen.terms import Pointer, Term
from oarlock.engines.native.kernels.sink import Cursor, Sink, SinkSpec
from oarlock.engines.native.plan.launches import Arguments, Launches, Work
from oarlock.engines.native.plan.sizes import ceil_div, round_up, smaller
from oarlock.engines.native.plan.views import View, collapse
from oarlock.engines.native.runtime.arena import aligned_zeros

_MOST_ROWS = 10  # each takes a general register
_CACHED_BYTES = 256 << 10  # weights up to this size stay in cache from one strip to the next
_PANEL_BYTES = 512 << 10


class Tile(NamedTuple):
    rows: int
    vectors: int
    masked: int  # how many vectors, from the last, may be partial or empty


def choose_tile(target: Target, columns: int | None, depth: int | None) -> Tile:
    """The tile that wastes least on this many columns. None is a size that can vary."""
    needed = ceil_div(columns, target.lanes) if columns else 4

    def rows(vectors: int) -> int:
        return min(target.registers * 3 // 4 // vectors, _MOST_ROWS)

    def cost(vectors: int) -> float:
        loads = 1 / vectors + 2 / rows(vectors)  # for each multiply; weights come from further off
        spills = vectors > 2 and 4 * (depth or 0) * vectors * target.lanes > _PANEL_BYTES
        return round_up(needed, vectors) * (1 + 0.1 * loads + 0.1 * spills)

    fitting = [n for n in range(min(needed, 7), 0, -1) if (rows(n) + 1) * n < target.registers]
    vectors = min(fitting, key=cost)
    spare = -columns % (vectors * target.lanes) if columns else vectors * target.lanes
    return Tile(rows(vectors), vectors, ceil_div(spare, target.lanes))


class Panels(NamedTuple):
    """The right-hand matrices, as a view [*batch, panel, depth, column in the panel]."""

    view: View
    tile: Tile
    is_weight: bool


def pack(target: Target, matrices: Array) -> Panels:
    """From [groups, depth, columns]. Each group's panels follow those of the one before."""
    groups, depth, columns = matrices.shape
    tile = choose_tile(target, columns, depth)
    width = tile.vectors * target.lanes
    panels = aligned_zeros((groups, ceil_div(columns, width), depth, width))
    for index, start in enumerate(range(0, columns, width)):
        part = matrices[:, :, start : start + width]
        panels[:, index, :, : part.shape[2]] = part
    return Panels(View.of(panels.reshape(-1, depth, width)), tile, is_weight=True)


class _Spec(NamedTuple):
    tile: Tile
    batch_axes: int
    group_axes: int
    tap_axes: int
    unroll: int
    wraps: bool
    is_weight: bool
    prefetches: bool
    sink: SinkSpec


def gemm(
    p: Launches, label: str, a: View, b: Panels, sink: Sink, row_axes: int, least: int = 48
) -> None:
    """`a` is [*rows, *groups, *taps, depth] and the sink [*rows, *groups, columns].

    Taps and depth are summed over. If there are taps, the last two row axes are y and x. `b` has
    the row axes as its batch unless it is a weight.
    """
    tile, lanes = b.tile, p.target.lanes
    *groups, columns = sink.out.shape[row_axes:]
    summed = slice(row_axes + len(groups), None)
    (*taps, depth), tap_strides = a.shape[summed], a.strides[summed][:-1]
    group_strides = a.strides[row_axes : summed.start]
    if taps:
        a, sink, wrap = _window_rows(a, sink, row_axes)
        right = b.view
    else:
        a, sink, right = _plain_rows(a, b, sink, row_axes)
        wrap = []
    row_axes = len(sink.out.shape) - len(groups) - 1
    grid = sink.out.shape[:row_axes]
    rows = math.prod(grid)
    panels = ceil_div(columns, tile.vectors * lanes)
    all_panels, panel_bytes = panels * math.prod(groups), 4 * math.prod(right.shape[-2:])
    is_large = b.is_weight and all_panels * panel_bytes > _CACHED_BYTES
    cycles = (panel_bytes // (8 * lanes) + 4 * tile.vectors) * all_panels
    shares = 1
    if is_large and rows <= smaller(columns, 4 * least):
        # The weights outweigh the rows: read them once, and let threads share the panels.
        shares = smaller(all_panels, 1 if p.threads == 1 else 4 * p.threads)
        work = Work(shares * rows, cycles // shares * ceil_div(8, rows), 0, rows, rows)
    else:
        work = Work(rows, cycles, 1, tile.rows, 2 * least if is_large and least > 24 else least)
    unroll = int(depth) if b.is_weight and depth < 8 else 1
    spec = _Spec(
        *(tile, row_axes - 1, len(groups), len(taps), unroll, bool(wrap), b.is_weight, is_large),
        sink.spec(row_axes - 1),
    )
    arguments: Arguments = [
        *(a, *a.strides[:row_axes], *group_strides, *taps, *tap_strides, *wrap),
        *(right, *(() if b.is_weight else right.strides[: row_axes - 1]), *right.strides[-3:-1]),
        *(shares, *grid, *groups, panels, all_panels, columns, depth),
        *sink.arguments(),
    ]
    tiled = sink.views if taps else [a, *sink.views]
    p.add(label, _gemm(p.target, spec), arguments, work, sink.out, tiled, row_axes)


def _plain_rows(a: View, b: Panels, sink: Sink, row_axes: int) -> tuple[View, Sink, View]:
    if b.is_weight:
        a, *views = collapse([a, *sink.views], row_axes, 3)
        return a, sink.with_views(views), b.view
    a, right, *views = collapse([a, b.view, *sink.views], row_axes - 1, 2)
    return a, sink.with_views(views), right


def _window_rows(a: View, sink: Sink, row_axes: int) -> tuple[View, Sink, list[int]]:
    """Rows run on from one line of the image to the next, unless the sink's strides forbid it."""
    y, x = row_axes - 2, row_axes - 1
    width = a.shape[x]
    wrap = [width, a.strides[y] - width * a.strides[x]]
    if any(view.strides[y] != view.strides[x] * width for view in sink.views):
        return a, sink, wrap
    merged = a.shape[y] * width
    a, *views = (v.narrowed(y, 0, 1).narrowed(x, 0, merged) for v in (a, *sink.views))
    return a, sink.with_views(views), wrap


@Kernel
def _gemm(k: Code, spec: _Spec) -> None:
    _Generator(k, spec).generate()


class _Generator:
    def __init__(self, k: Code, spec: _Spec) -> None:
        self.k, self.spec = k, spec
        self.a, self.a_strides = k.pointer(), k.sizes(spec.batch_axes + 1)
        self.group_strides = k.sizes(spec.group_axes)
        self.taps, self.tap_strides = k.sizes(spec.tap_axes), k.sizes(spec.tap_axes)
        self.wrap = k.sizes(2 if spec.wraps else 0)
        self.b, self.b_strides = k.pointer(), k.sizes(0 if spec.is_weight else spec.batch_axes)
        self.panel_stride, depth_stride = k.sizes(2)
        self.depth_stride: Index = spec.tile.vectors * k.lanes if spec.is_weight else depth_stride
        self.grid, self.groups = k.sizes(spec.batch_axes + 2), k.sizes(spec.group_axes)
        self.panels, self.all_panels, self.columns, self.depth = k.sizes(4)
        self.sink = Cursor(k, spec.sink)

    def generate(self) -> None:
        k, spec = self.k, self.spec
        tall, short = spec.tile.rows, max(2, spec.tile.rows * 2 // 5)
        for (share, *batch), low, high in k.spans(self.grid):
            first, end = (self.all_panels * n // self.grid[0] for n in (share, share + 1))
            for panel in k.range(first, end):
                group = k.unravel(panel // self.panels, self.groups)
                column = panel % self.panels * (spec.tile.vectors * k.lanes)
                a = self.a + dot(batch, self.a_strides) + dot(group, self.group_strides)
                b = self.b + dot(batch, self.b_strides) + panel * self.panel_stride
                sink = self.sink.at(batch).at(group, spec.batch_axes + 1)
                rest = [low]
                for row in k.range(low, high - short, tall, rest):
                    self._tile(tall, a, b, sink, row, high - 1, column)
                    rest[0] = row + tall
                with k.when(rest[0] < high):
                    self._tile(short, a, b, sink, rest[0], high - 1, column)

    def _row_pointers(self, a: Pointer, row: Term, last: Term, count: int) -> list[Pointer]:
        stride = self.a_strides[-1]
        if not self.wrap:
            return [a + (row + i).at_most(last) * stride for i in range(count)]
        width, jump = self.wrap
        x, offset = row % width, row * stride + row // width * jump
        pointers = [a + offset]
        for i in range(1, count):
            ends = (x + 1).equals(width)
            x = ends.select(0, x + 1)
            offset += (row + i > last).select(0, ends.select(stride + jump, stride))
            pointers.append(a + offset)
        return pointers

    def _depths(self, carry: list[Term], axis: int = 0, start: Index = 0) -> Iterator[Index]:
        """The loops of the sum. Yields the offset in each row of `a`."""
        k, unroll = self.k, self.spec.unroll
        if axis < len(self.taps):
            for tap in k.range(0, self.taps[axis], 1, carry, never_empty=True):
                yield from self._depths(carry, axis + 1, start + tap * self.tap_strides[axis])
        elif unroll > 1:
            yield from (start + step for step in range(unroll))
        else:
            yield from k.range(start, start + self.depth, 1, carry, never_empty=True)

    def _tile(
        self, height: int, a: Pointer, b: Pointer, sink: Cursor, row: Term, last: Term, column: Term
    ) -> None:
        k, tile = self.k, self.spec.tile
        pointers = self._row_pointers(a, row, last, height)
        # While one panel is worked through, each tile fetches its part of the next.
        part = row // tile.rows % tile.vectors * (self.panel_stride // tile.vectors)
        ahead = (b + self.panel_stride + part).address
        carry = [b.address, ahead, *[k.vector(0)] * (height * tile.vectors)]
        for offset in self._depths(carry):
            weights, ahead_line = Pointer(carry[0], "float"), Pointer(carry[1], "float")
            right = [(weights + j * k.lanes).load() for j in range(tile.vectors)]
            for i, pointer in enumerate(pointers):
                left = (pointer + offset).get().splat()
                for j, vector in enumerate(right, 2 + i * tile.vectors):
                    carry[j] = left.fma(vector, carry[j])
            if self.spec.prefetches:
                k.prefetch(ahead_line, level=2)
            carry[:2] = (weights + self.depth_stride).address, (ahead_line + k.lanes).address
        self._store(carry[2:], sink, [(row + i).at_most(last) for i in range(height)], column)

    def _store(self, sums: Sequence[Term], sink: Cursor, rows: list[Term], column: Term) -> None:
        k, tile = self.k, self.spec.tile
        lanes = [column + j * k.lanes for j in range(tile.vectors)]
        whole = tile.vectors - tile.masked
        masks = [None] * whole + [k.mask(self.columns - lane) for lane in lanes[whole:]]
        for i, row in enumerate(rows):
            place = sink.at_pixel(self.spec.batch_axes, row)
            for j, (lane, mask) in enumerate(zip(lanes, masks)):
                place.store(lane, sums[i * tile.vectors + j], mask)
