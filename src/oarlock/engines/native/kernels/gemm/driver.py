"""The GEMM driver: generates the loops around a microkernel.

For each panel of columns it goes down a task's rows in tiles, and passes the sums to the epilogue.
Sizes and strides are arguments, so layers with the same microkernel and epilogue share their code.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from oarlock.core.types import FLOAT32, INT32
from oarlock.engines.native.base.sizes import ceil_div
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import CACHE_LINE, Code, KernelCode, offset_of, unravel
from oarlock.engines.native.codegen.elements import I8, element_of
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.pointers import LaneMask, Pointer
from oarlock.engines.native.codegen.records import ArgumentError, Record
from oarlock.engines.native.codegen.terms import Index, Term
from oarlock.engines.native.kernels.epilogue import (
    EpilogueArguments,
    EpilogueCursor,
    PendingStore,
    store_all,
)
from oarlock.engines.native.kernels.gemm.microkernel import (
    Accumulator,
    MemoryMicrokernel,
    Microkernel,
    RegisterMicrokernel,
)

_MIN_TILES = 3  # that can fetch the whole of the next panel between them


class Unrolling(NamedTuple):
    """How the innermost K loop, over one run, is unrolled.

    It has "one" iteration, or only "whole" ones, or a "remainder" loop of single K steps, or a last
    K step that is moved back, "overlapping" the one before.
    """

    k_steps: int  # in one iteration
    kind: Literal["one", "whole", "remainder", "overlapping"]


class Wrap(Record):
    """For rows that are an image's pixels, where lines do not follow on at the row stride."""

    width = fields.integer()
    jump = fields.integer()  # what is added at the end of each line


class DepthBlocks(Record):
    """Cache blocking of K, along its outermost axis. Each block goes through every panel.

    So one block of the left operand and one block of a panel stay in cache together.
    """

    size = fields.integer()
    right_stride = fields.integer()
    partial_sums = fields.tensor(FLOAT32, INT32)  # [*batch, row, panel, sums]


class GemmArguments(Record):
    microkernel = fields.fixed(Microkernel)
    unrolling = fields.fixed(Unrolling)
    batch_axes = fields.fixed(int)
    left = fields.tensor()  # [*batch, row, *groups, *taps, term]
    wrap = fields.optional(fields.nested(Wrap))
    right = fields.tensor()  # [panel, K step, element]; an activation has [*batch, row] first
    prefetches = fields.fixed(bool)
    offsets = fields.optional(fields.tensor(INT32, rank=2))  # [group, column]
    blocks = fields.optional(fields.nested(DepthBlocks))
    shares = fields.integer()  # N is split into this many parts, each with every row.
    epilogue = fields.nested(EpilogueArguments)  # [*batch, row, *groups, column]


@kernel(GemmArguments)
def gemm_kernel(code: KernelCode, args: GemmArguments) -> None:
    dot = args.microkernel.dot
    if (args.left.dtype, args.right.dtype) != (dot.left, dot.right):
        raise ArgumentError(f"{args.microkernel} cannot take {args.left.dtype}, {args.right.dtype}")
    with code.flushing():
        if isinstance(args.microkernel, RegisterMicrokernel):
            _RegisterDriver(code, args, args.microkernel).generate()
        elif isinstance(args.microkernel, MemoryMicrokernel):
            _MemoryDriver(code, args, args.microkernel).generate()


class _RowSpan(NamedTuple):
    """The rows from `low` up to `high` of one matrix in the batch, for one share of the panels."""

    share: Term
    batch: list[Term]
    low: Term
    high: Term


class _Panel(NamedTuple):
    number: Term
    left: Pointer  # row 0
    right: Pointer
    column: Term  # its first
    offsets: Pointer | None
    epilogue: EpilogueCursor
    # The block of K, as a range on its outermost axis.
    first: Index
    end: Term


class _Prefetcher:
    """Prefetches the next panel, at an even pace over the tiles that use this one."""

    def __init__(self, code: Code, args: GemmArguments, following: Pointer, tiles: Term) -> None:
        microkernel = args.microkernel
        elements = args.unrolling.k_steps * microkernel.k_step_elements
        iteration_bytes = elements * microkernel.dot.right.itemsize
        self._code = code
        self._count = ceil_div(iteration_bytes, CACHE_LINE * _MIN_TILES) if args.prefetches else 0
        self._pace = (
            code.number(iteration_bytes // max(self._count, 1)).ceil_div(tiles).at_most(CACHE_LINE)
        )
        self.carry = [following.address]

    def one_iteration(self, address: Term) -> Term:
        line = Pointer(self._code, address, I8)
        for _ in range(self._count):
            self._code.prefetch(line, level=2)
            line += self._pace
        return line.address


class _Driver:
    """The loops that register and memory microkernels share."""

    def __init__(self, code: KernelCode, args: GemmArguments) -> None:
        self.code, self.args = code, args
        self.row_axis = args.batch_axes
        self.row_stride = args.left.strides[self.row_axis]
        self.group_axes = slice(self.row_axis + 1, len(args.epilogue.shape) - 1)
        self.summed_sizes = args.left.shape[self.group_axes.stop :]
        self.summed_strides = args.left.strides[self.group_axes.stop :]
        self.columns = args.epilogue.shape[-1]
        self.epilogue = args.epilogue.cursor(code)
        self.is_weight = args.right.rank == 3
        packed_stride = args.microkernel.k_step_elements
        self.k_step_stride: Index = packed_stride if self.is_weight else args.right.strides[-2]

    def spans(self) -> Iterator[_RowSpan]:
        grid = [self.args.shares, *self.args.epilogue.shape[: self.row_axis + 1]]
        for (share, *batch), low, high in self.code.spans(grid):
            yield _RowSpan(share, batch, low, high)

    def panels(self, span: _RowSpan) -> Iterator[tuple[_Panel, Pointer]]:
        """Loop over the panels, or their K blocks. Also yields the weights to prefetch."""
        code, args = self.code, self.args
        count, panel_stride = args.right.shape[-3], args.right.strides[-3]
        right = args.right.start if self.is_weight else args.right.at(*span.batch)
        first, end = (count * share // args.shares for share in (span.share, span.share + 1))
        depth = self.summed_sizes[0]
        if args.blocks is None:
            for number in code.range(first, end):
                weights = right + number * panel_stride
                yield self._panel(span, number, weights, 0, depth), weights + panel_stride
            return
        size, stride = args.blocks.size, args.blocks.right_stride
        for start in code.range(0, depth, size, never_empty=True):
            block, stop = right + start // size * stride, (start + size).at_most(depth)
            for number in code.range(first, end):
                weights = block + number * panel_stride
                following = (number + 1 < end).select(
                    (weights + panel_stride).address,
                    (block + stride + first * panel_stride).address,
                )
                yield self._panel(span, number, weights, start, stop), weights.moved_to(following)

    def _panel(
        self, span: _RowSpan, number: Term, weights: Pointer, first: Index, end: Term
    ) -> _Panel:
        args, width = self.args, self.args.microkernel.width
        per_group = self.columns.ceil_div(width)
        group_number, column = number // per_group, number % per_group * width
        group = unravel(group_number, args.epilogue.shape[self.group_axes])
        return _Panel(
            number=number,
            left=args.left.at(*span.batch) + offset_of(group, args.left.strides[self.group_axes]),
            right=weights,
            column=column,
            offsets=args.offsets.at(group_number) + column if args.offsets else None,
            epilogue=self.epilogue.at(span.batch).at(group, self.row_axis + 1),
            first=first,
            end=end,
        )

    def row_start(self, panel: _Panel, row: Term) -> Pointer:
        start = panel.left + row * self.row_stride
        return (
            start + row // self.args.wrap.width * self.args.wrap.jump if self.args.wrap else start
        )

    def k_steps(
        self, panel: _Panel, prefetcher: _Prefetcher, sums: list[Term]
    ) -> Iterator[tuple[Index, int, Pointer]]:
        """The K loops, which carry `sums`.

        Yields a dynamic and a constant offset into each row, and the weights for that K step.
        """
        k_step = self.args.microkernel.k_step
        carry = [panel.right.address, *prefetcher.carry, *sums]
        for offset, count in self._iterations(panel, carry):
            right, sums[:] = panel.right.moved_to(carry[0]), carry[2:]
            for index in range(count):
                yield offset, index * k_step, right
                right += self.k_step_stride
            carry[:] = right.address, prefetcher.one_iteration(carry[1]), *sums
        prefetcher.carry[0], sums[:] = carry[1], carry[2:]

    def _iterations(
        self, panel: _Panel, carry: list[Term], axis: int = 0, start: Index = 0
    ) -> Iterator[tuple[Index, int]]:
        """Yields the offset into each row, and the number of K steps to unroll from there."""
        code, (k_steps, kind), k_step = self.code, self.args.unrolling, self.args.microkernel.k_step
        first, end = (panel.first, panel.end) if axis == 0 else (0, self.summed_sizes[axis])
        if axis < len(self.summed_sizes) - 1:
            for tap in code.range(first, end, carry=carry, never_empty=True):
                yield from self._iterations(
                    panel, carry, axis + 1, start + tap * self.summed_strides[axis]
                )
        elif kind == "one":
            yield start, k_steps
        elif kind == "overlapping":
            for term in code.range(first, end, k_step, carry, never_empty=True):
                yield start + term.at_most(end - k_step), 1
        else:
            iteration = k_steps * k_step
            whole = start + (end // iteration * iteration if kind == "remainder" else end)
            for offset in code.range(
                start + first, whole, iteration, carry, never_empty=kind == "whole"
            ):
                yield offset, k_steps
            if kind == "remainder":
                for offset in code.range(whole, start + end, k_step, carry):
                    yield offset, 1

    def row_stores(
        self,
        panel: _Panel,
        place: EpilogueCursor,
        results: Sequence[Term],
        masks: Sequence[LaneMask | None],
    ) -> Iterator[PendingStore]:
        for index, (total, mask) in enumerate(zip(results, masks, strict=True)):
            lane = index * self.code.lanes
            if panel.offsets is not None:
                total += (panel.offsets + lane).load()
            yield PendingStore(place, panel.column + lane, total, mask)

    def masks(self, panel: _Panel, tail: int) -> list[LaneMask | None]:
        """The masks for a row's vectors, of which the last `tail` may pass the last column."""
        lanes = self.code.lanes
        count = ceil_div(self.args.microkernel.width, lanes)
        left = self.columns - panel.column
        return [
            None if n < count - tail else self.code.mask(left - n * lanes) for n in range(count)
        ]


class _RegisterDriver(_Driver):
    """Each row has its own pointer, so any window works. A partial tile repeats its last row."""

    def __init__(
        self, code: KernelCode, args: GemmArguments, microkernel: RegisterMicrokernel
    ) -> None:
        super().__init__(code, args)
        self.microkernel = microkernel

    def generate(self) -> None:
        code = self.code
        tall, short = self.microkernel.rows, max(2, self.microkernel.rows * 2 // 5)
        for span in self.spans():
            rest = span.high - (span.high - span.low) % tall
            tiles = (rest - span.low) // tall + (span.high - rest).ceil_div(short)
            for panel, following in self.panels(span):
                prefetcher = _Prefetcher(code, self.args, following, tiles)
                for row in code.range(span.low, rest, tall, prefetcher.carry):
                    self._tile(span, panel, prefetcher, row, tall, last=None)
                for row in code.range(rest, span.high, short, prefetcher.carry):
                    self._tile(span, panel, prefetcher, row, short, last=span.high - 1)

    def _tile(
        self,
        span: _RowSpan,
        panel: _Panel,
        prefetcher: _Prefetcher,
        row: Term,
        height: int,
        last: Term | None,
    ) -> None:
        code, microkernel = self.code, self.microkernel
        pointers = self._row_pointers(panel, row, height, last)
        sums = self._first_sums(panel) * height
        if self.args.blocks:
            with code.when(code.number(panel.first) > 0, sums):
                sums[:] = [
                    place.load() for place in self._partial_sums(span, panel, row, height, last)
                ]
        for offset, extra, right in self.k_steps(panel, prefetcher, sums):
            if extra == 0:
                starts = [pointer + offset for pointer in pointers]
            sums[:] = microkernel.accumulate(code, sums, [x + extra for x in starts], right)
        if not self.args.blocks:
            self._store(panel, sums, row, height, last)
            return
        is_whole = panel.end.equals(self.summed_sizes[0])
        with code.when(is_whole):
            self._store(panel, sums, row, height, last)
        with code.when(~is_whole):
            for place, total in zip(self._partial_sums(span, panel, row, height, last), sums):
                place.store(total)

    @property
    def _starts_from_offsets(self) -> bool:
        """Whether the accumulators can start from the zero point offsets, which saves an add."""
        return self.microkernel.width == self.microkernel.vectors * self.code.lanes

    def _first_sums(self, panel: _Panel) -> list[Term]:
        lanes, count = self.code.lanes, self.microkernel.vectors
        if panel.offsets is not None and self._starts_from_offsets:
            return [(panel.offsets + n * lanes).load() for n in range(count)]
        return [self.code.vector(0, element_of(self.microkernel.dot.sums))] * count

    def _row_pointers(
        self, panel: _Panel, row: Term, height: int, last: Term | None
    ) -> list[Pointer]:
        wrap, pointers = self.args.wrap, [self.row_start(panel, row)]
        x = row % wrap.width if wrap else row
        for index in range(1, height):
            distance = self.row_stride
            if wrap:
                ends_line = (x + 1).equals(wrap.width)
                x = ends_line.select(0, x + 1)
                distance = ends_line.select(distance + wrap.jump, distance)
            if last is not None:
                distance = (row + index > last).select(0, distance)
            pointers.append(pointers[-1] + distance)
        return [pointer.opaque() for pointer in pointers]

    def _partial_sums(
        self, span: _RowSpan, panel: _Panel, row: Term, height: int, last: Term | None
    ) -> Iterator[Pointer]:
        assert self.args.blocks is not None
        for index in range(height):
            number = row + index if last is None else (row + index).at_most(last)
            start = self.args.blocks.partial_sums.at(*span.batch, number, panel.number)
            for vector in range(self.microkernel.vectors):
                yield start + vector * self.code.lanes

    def _store(
        self, panel: _Panel, sums: Sequence[Term], row: Term, height: int, last: Term | None
    ) -> None:
        vectors = self.microkernel.vectors
        if self._starts_from_offsets:
            panel = panel._replace(offsets=None)
        places = panel.epilogue.run_of_pixels(self.row_axis, row, height, last)
        masks = self.masks(panel, self.microkernel.tail_vectors)
        stores: list[PendingStore] = []
        for index, place in enumerate(places):
            results = self.microkernel.results(sums[index * vectors : (index + 1) * vectors])
            stores += self.row_stores(panel, place, results, masks)
        store_all(self.code, stores)


class _Group(NamedTuple):
    """A microkernel reads its rows from `start`. Those from `low` up to `high` are stored."""

    start: Term
    low: Term
    high: Term


class _MemoryDriver(_Driver):
    """For AMX, which loads rows at one stride, so a group of rows must stay within a line.

    A line is an image line if rows wrap, and otherwise the whole span. Its groups are of one
    height, and the last is moved back to end with the line, so that nothing is read beyond it.
    """

    def __init__(
        self, code: KernelCode, args: GemmArguments, microkernel: MemoryMicrokernel
    ) -> None:
        super().__init__(code, args)
        self.microkernel = microkernel

    def generate(self) -> None:
        code, groups = self.code, self.microkernel.groups
        for span in self.spans():
            if self.args.wrap:
                origin, line = code.number(0), self.args.wrap.width
                per_line = line.ceil_div(self.microkernel.rows // groups)
            else:
                origin, line = span.low, span.high - span.low
                per_line = line.ceil_div(self.microkernel.rows) * groups
            lines = _Lines(origin, line, per_line, height=line.ceil_div(per_line))
            first, end = lines.group_of(span.low), lines.group_of(span.high - 1) + 1
            with self.microkernel.accumulator(code, lines.height) as accumulator:
                for panel, following in self.panels(span):
                    tiles = (end - first).ceil_div(groups)
                    prefetcher = _Prefetcher(code, self.args, following, tiles)
                    for number in code.range(first, end, groups, prefetcher.carry):
                        tile = [lines.group(number + n, end, span) for n in range(groups)]
                        self._tile(panel, prefetcher, accumulator, tile)

    def _tile(
        self, panel: _Panel, prefetcher: _Prefetcher, accumulator: Accumulator, tile: list[_Group]
    ) -> None:
        code, width = self.code, self.microkernel.width
        starts = [self.row_start(panel, group.start) for group in tile]
        accumulator.clear()
        for offset, extra, right in self.k_steps(panel, prefetcher, []):
            accumulator.accumulate([x + offset + extra for x in starts], self.row_stride, right)
        masks = self.masks(panel, tail=width // code.lanes)
        for group, sums in zip(tile, accumulator.spill()):
            for row in code.range(group.low, group.high):
                start = sums + (row - group.start) * width
                results = [(start + lane).load() for lane in range(0, width, code.lanes)]
                place = panel.epilogue.at_pixel(self.row_axis, row)
                store_all(code, list(self.row_stores(panel, place, results, masks)))


class _Lines(NamedTuple):
    origin: Term  # the row that the first line starts with
    length: Term
    groups: Term  # in each
    height: Term  # of a group

    def group_of(self, row: Term) -> Term:
        row -= self.origin
        return row // self.length * self.groups + row % self.length // self.height

    def group(self, number: Term, end: Term, span: _RowSpan) -> _Group:
        """Groups from `end` on are padding: they reread the last real one, and store nothing."""
        real = number.at_most(end - 1)
        line, x = self.origin + real // self.groups * self.length, real % self.groups * self.height
        start = line + x.at_most(self.length - self.height)
        high = (number < end).select((start + self.height).at_most(span.high), 0)
        return _Group(start, (line + x).at_least(span.low), high)
