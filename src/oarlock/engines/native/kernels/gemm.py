"""The matrix product behind matmul and every dense, grouped and transposed convolution.

A tile of rows x vectors stays in registers for the whole sum. Each row has its own pointer, so
rows may be the pixels of a strided window, and a tile past the end just repeats the last row.
Sizes and strides are arguments: layers that share a tile and an epilogue share the code.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from oarlock.core.types import Array
from oarlock.engines.native.codegen.code import CACHE_LINE, Code, Index, dot
from oarlock.engines.native.codegen.jit import Kernel
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.codegen.terms import Pointer, Term
from oarlock.engines.native.kernels.sink import Cursor, Sink, SinkSpec
from oarlock.engines.native.plan.launches import Arguments, Launches, Reach, Work
from oarlock.engines.native.plan.sizes import ceil_div, round_up, smaller
from oarlock.engines.native.plan.views import Buffer, View, collapse
from oarlock.engines.native.runtime.arena import aligned_zeros

_MOST_ROWS = 10  # each takes a general register

_FEWEST_TILES = 3  # that can fetch the whole of the next panel between them
_TURN = 48  # multiplies in a turn of the innermost loop, which make its own upkeep negligible
_CACHED_BYTES = 256 << 10  # weights up to this size stay in cache from one strip to the next
_PANEL_BYTES = 512 << 10


class Tile(NamedTuple):
    rows: int
    vectors: int
    masked: int  # how many result vectors, from the last, may be partial or empty
    fold: int = 1  # lanes that share a column, each taking its own terms of the sum


def choose_tile(target: Target, columns: int | None, depth: int | None, run: int = 1) -> Tile:
    """The tile that wastes least. None is a size that can vary; terms lie in `run`s in memory."""
    lanes, terms = target.lanes, depth or 64

    def tile(vectors: int, fold: int) -> Tile:
        width = ceil_div(vectors, fold) * lanes
        masked = ceil_div(-columns % width if columns else width, lanes)
        return Tile(min(target.registers * 3 // 4 // vectors, _MOST_ROWS), vectors, masked, fold)

    def needed(fold: int) -> int:
        return ceil_div(columns * fold, lanes) if columns else 4

    def cost(tile: Tile) -> float:
        rows, vectors, _, fold = tile
        loads = 1 / vectors + 2 / rows  # for each multiply; weights come from further off
        spills = vectors > 2 and 4 * terms * vectors * lanes > _PANEL_BYTES
        multiplies = round_up(needed(fold), vectors) * terms / fold
        return multiplies * (1 + 0.1 * (loads + spills)) + 2 * vectors * math.log2(fold)

    options = [tile(vectors, 1) for vectors in range(min(needed(1), 7), 0, -1)]
    # Too few columns to fill whole vectors can share them among neighbouring terms.
    folds = (fold for fold in (2, 4, 8, 16) if fold <= lanes and run % fold == 0)
    options += [tile(needed(fold), fold) for fold in folds if needed(fold) <= 5]
    return min((t for t in options if (t.rows + 1) * t.vectors < target.registers), key=cost)


class Panels(NamedTuple):
    """The right-hand matrices, as a view [*batch, panel, depth, column in the panel]."""

    view: View
    tile: Tile
    is_weight: bool
    run: int | None  # how many terms lie side by side on the left, if that never varies


def pack(target: Target, matrices: Array, run: int | None = None) -> Panels:
    """From [groups, depth, columns]. Each group's panels follow those of the one before.

    `run` is the depth of one tap, if there are several.
    """
    groups, depth, columns = matrices.shape
    run = run or depth
    tile = choose_tile(target, columns, depth, run)
    if tile.fold > 1:
        depth, columns = depth // tile.fold, columns * tile.fold
        matrices = matrices.reshape(groups, depth, tile.fold, -1).swapaxes(2, 3)
        matrices = matrices.reshape(groups, depth, columns)
    width = tile.vectors * target.lanes
    panels = aligned_zeros((groups, ceil_div(columns, width), depth, width))
    for index, start in enumerate(range(0, columns, width)):
        part = matrices[:, :, start : start + width]
        panels[:, index, :, : part.shape[2]] = part
    return Panels(View.of(panels.reshape(-1, depth, width)), tile, True, run)


class _Loops(NamedTuple):
    """How the sum over the depth is written out."""

    steps: int  # in one turn
    turns: Literal["one", "whole", "ragged"]


class _Spec(NamedTuple):
    tile: Tile
    batch_axes: int
    group_axes: int
    tap_axes: int
    loops: _Loops
    wraps: bool
    is_weight: bool
    prefetches: bool
    sink: SinkSpec


def gemm(
    p: Launches,
    label: str,
    a: View,
    b: Panels,
    sink: Sink,
    row_axes: int,
    least: int = 48,
    reaches: dict[Buffer, Reach] | None = None,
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
    spec = _Spec(
        *(tile, row_axes - 1, len(groups), len(taps), _loops(tile, b.run)),
        *(bool(wrap), b.is_weight, is_large, sink.spec(row_axes - 1)),
    )
    arguments: Arguments = [a, *a.strides[:row_axes], *group_strides, *taps, *tap_strides, *wrap]
    batch_strides = () if b.is_weight else right.strides[: row_axes - 1]
    arguments += [right, *batch_strides, *right.strides[-3:-1]]
    arguments += [shares, *grid, *groups, panels, all_panels, columns, depth, *sink.arguments()]
    tiled = sink.views if taps else [a, *sink.views]
    p.add(label, _gemm(p.target, spec), arguments, work, sink.out, tiled, row_axes, reaches)


def _loops(tile: Tile, run: int | None) -> _Loops:
    if run and run < 8 * tile.fold:
        return _Loops(run // tile.fold, "one")
    steps = 4 if 4 * tile.rows * tile.vectors <= _TURN else 2
    return _Loops(steps, "whole" if run and run % (steps * tile.fold) == 0 else "ragged")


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
    with k.flushing():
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
        self.turn_floats = spec.loops.steps * spec.tile.vectors * k.lanes
        self.prefetches = ceil_div(self.turn_floats, CACHE_LINE * _FEWEST_TILES)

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
                rest = high - (high - low) % tall
                # While this panel is worked through, the next is fetched at an even pace.
                tiles = (high - low) // tall + (high - rest + short - 1) // short
                pace = (self.turn_floats // self.prefetches + tiles - 1) // tiles
                self.pace, ahead = pace.at_most(CACHE_LINE), [(b + self.panel_stride).address]
                for row in k.range(low, rest, tall, ahead):
                    self._tile(tall, a, b, ahead, sink, row, None, column)
                for row in k.range(rest, high, short, ahead):
                    self._tile(short, a, b, ahead, sink, row, high - 1, column)

    def _row_pointers(self, a: Pointer, row: Term, last: Term | None, count: int) -> list[Pointer]:
        stride = self.a_strides[-1]
        pointers = [a + row * stride]
        if self.wrap:
            width, jump = self.wrap
            x, pointers[0] = row % width, pointers[0] + row // width * jump
        for i in range(1, count):
            step = stride
            if self.wrap:
                ends = (x + 1).equals(width)
                x, step = ends.select(0, x + 1), ends.select(stride + jump, stride)
            pointers.append(
                pointers[-1] + (step if last is None else (row + i > last).select(0, step))
            )
        return [pointer.opaque() for pointer in pointers]

    def _turns(
        self, carry: list[Term], axis: int = 0, start: Index = 0
    ) -> Iterator[tuple[Index, int]]:
        """The loops of the sum. Yields the offset in each row of `a`, and the steps to take."""
        k, (steps, turns), fold = self.k, self.spec.loops, self.spec.tile.fold
        if axis < len(self.taps):
            for tap in k.range(0, self.taps[axis], 1, carry, never_empty=True):
                yield from self._turns(carry, axis + 1, start + tap * self.tap_strides[axis])
        elif turns == "one":
            yield start, steps
        else:
            end = start + (self.depth & -(steps * fold))
            for offset in k.range(start, end, steps * fold, carry, never_empty=turns == "whole"):
                yield offset, steps
            if turns == "ragged":
                for offset in k.range(end, start + self.depth, fold, carry):
                    yield offset, 1

    def _tile(
        self,
        height: int,
        a: Pointer,
        b: Pointer,
        ahead: list[Term],
        sink: Cursor,
        row: Term,
        last: Term | None,
        column: Term,
    ) -> None:
        k, tile = self.k, self.spec.tile
        pointers = self._row_pointers(a, row, last, height)
        carry = [b.address, *ahead, *[k.vector(0)] * (height * tile.vectors)]
        for offset, steps in self._turns(carry):
            weights, ahead_line = Pointer(carry[0], "float"), Pointer(carry[1], "float")
            starts = [pointer + offset for pointer in pointers]
            for step in range(steps):
                right = [(weights + j * k.lanes).load() for j in range(tile.vectors)]
                for i, start in enumerate(starts):
                    terms = (start + step * tile.fold).get(tile.fold)
                    left = terms.shuffle(terms, [lane % tile.fold for lane in range(k.lanes)])
                    for j, vector in enumerate(right, 2 + i * tile.vectors):
                        carry[j] = left.fma(vector, carry[j])
                weights += self.depth_stride
                k.fence()
            for _ in range(self.prefetches if self.spec.prefetches else 0):
                k.prefetch(ahead_line, level=2)
                ahead_line += self.pace
            carry[:2] = weights.address, ahead_line.address
        ahead[0] = carry[1]
        self._store(carry[2:], sink.run_of_pixels(self.spec.batch_axes, row, height, last), column)

    def _store(self, sums: Sequence[Term], rows: list[Cursor], column: Term) -> None:
        k, tile = self.k, self.spec.tile
        results = ceil_div(tile.vectors, tile.fold)
        lanes = [column + j * k.lanes for j in range(results)]
        whole = results - tile.masked
        masks = [None] * whole + [k.mask(self.columns - lane) for lane in lanes[whole:]]
        for i, place in enumerate(rows):
            row = _unfold(sums[i * tile.vectors : (i + 1) * tile.vectors], tile.fold)
            for lane, total, mask in zip(lanes, row, masks):
                place.store(lane, total, mask)


def _unfold(vectors: Sequence[Term], fold: int) -> Sequence[Term]:
    """Add up each run of `fold` lanes."""
    if fold == 1:
        return vectors
    lanes = range(2 * vectors[0].lanes)
    pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]])
    evens, odds = list(lanes[::2]), list(lanes[1::2])
    return _unfold([a.shuffle(b, evens) + a.shuffle(b, odds) for a, b in pairs], fold // 2)
