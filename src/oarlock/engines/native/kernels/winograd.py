"""Winograd convolution.

The input transform, one GEMM for each position in a tile, and the output transform are three
launches. They form a chain, so a strip of tiles stays in cache.

With a dilation, a tile samples every n-th pixel. A larger window is a sum of 3x3 parts. Its tiles
have side 3, so that each part reads a neighboring tile, and no tile is transformed twice.

On 8-bit integers it is exact. Both transforms fit 16 bits, and the result is an integer multiple of
the true one.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from oarlock.core import pages
from oarlock.core.types import FLOAT32, INT32, INT64, Array, DType
from oarlock.engines.native.base.dtypes import INT16
from oarlock.engines.native.base.memory import WeightStore
from oarlock.engines.native.base.sizes import Size, Sizes, ceil_div, product, round_up, smaller
from oarlock.engines.native.base.target import Budgets, Target
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.pointers import LaneMask, Pointer
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.epilogue import Epilogue, EpilogueArguments
from oarlock.engines.native.kernels.gemm.dots import FMA, Dot
from oarlock.engines.native.kernels.gemm.launch import launch_gemm
from oarlock.engines.native.kernels.gemm.panels import pack
from oarlock.engines.native.kernels.gemm.vector import vector_microkernel
from oarlock.engines.native.kernels.windows import AddressTable, PaddedImage
from oarlock.engines.native.kernels.winograd_transforms import (
    backward,
    divided,
    factors,
    filter_transform,
    forward,
    on_columns,
)
from oarlock.engines.native.schedule.launches import Launches, Reaches, Work, reaching


def is_exact(weight: Array, dilation: int, budgets: Budgets) -> bool:
    """For int8 weights: whether every sum fits int32, scaled by the transforms' power of two."""
    twos, _ = factors(tile_side(len(weight), weight.shape[1], dilation, budgets))
    largest = 255 * np.abs(weight.astype(INT64)).sum((1, 2, 3)).max()
    return bool(largest << twos < 2**31)


class Winograd:
    def __init__(
        self,
        weight: Array,
        dot: Dot,
        target: Target,
        store: WeightStore,
        zero_point: int = 0,
        dilation: int = 1,
    ) -> None:
        """`dot` is FMA or, for a 3x3 window, one that takes 16-bit integers on its left."""
        filters, channels, *window = weight.shape
        self._zero_point, self._dilation = zero_point, dilation
        self._parts = down, across = ceil_div(window[0], 3), ceil_div(window[1], 3)
        is_whole = self._parts == (1, 1)
        self._side = tile_side(filters, channels, dilation, target.budgets) if is_whole else 3
        transform = filter_transform(self._side, is_integer=dot != FMA)
        if dot != FMA:
            dot = dot._replace(right=INT16)
        spread = np.kron(transform, transform).astype(FLOAT32)
        if not is_whole:
            weight = np.pad(weight, [(0, 0), (0, 0), *((0, -taps % 3) for taps in window)])
        parts = weight.reshape(filters, channels, down, 3, across, 3).transpose(3, 5, 2, 4, 1, 0)
        taps = pages.transient(parts.shape, FLOAT32)
        taps[...] = parts
        matrices = pages.transient((len(spread), down * across, channels, filters), FLOAT32)
        # einsum, because a BLAS call would leave its threads spinning beside ours.
        np.einsum("pt,tw->pw", spread, taps.reshape(9, -1), out=matrices.reshape(len(spread), -1))
        depth = down * across * channels
        self._panels = pack(
            matrices, vector_microkernel(dot, target, filters, depth, channels), store
        )

    def launch(
        self, launches: Launches, x: View, epilogue: Epilogue, corner: tuple[Size, Size]
    ) -> None:
        """`corner` is the padding above and to the left."""
        images, height, width, filters = epilogue.out.shape
        side, (down, across) = self._side, self._parts
        grid = images, self._tiles_along(height), self._tiles_along(width)
        read_grid = images, grid[1] + down - 1, grid[2] + across - 1
        spread = self._input_transform(launches, x, read_grid, corner)
        tiles, places, lanes = product(grid), spread.shape[1], launches.target.lanes
        products = _tile_buffer(launches, tiles, places, filters, self._panels.microkernel.dot.sums)
        if self._parts == (1, 1):
            sums = Epilogue.into(products)
            launch_gemm(launches, "winograd", spread, self._panels, sums, 1, min_rows=24)
        else:
            self._multiply_parts(launches, _on_grid(spread, read_grid), _on_grid(products, grid))
        call = _output_transform(
            side=side,
            dilation=self._dilation,
            has_tail=filters % lanes != 0,
            grid=grid,
            tiles=products,
            epilogue=epilogue.encode(pixel_axis=2),
        )
        launches.add(
            "winograd out",
            call,
            Work(tiles, 3 * places * ceil_div(filters, lanes), pixels=1),
            epilogue.out,
            by_pixel=[products],
            pixel_axes=1,
            reaches=self._reaches(epilogue.out, grid, side),
        )

    def _tiles_along(self, size: Size) -> Size:
        """A block of `dilation` interleaved tiles covers side * dilation pixels."""
        block = self._side * self._dilation
        return size // block * self._dilation + smaller(size % block, self._dilation)

    def _reaches(self, image: View, grid: Sizes, extent: int, top: Size = 0) -> Reaches:
        if self._dilation > 1:  # Its lines of tiles do not advance evenly.
            return {}
        return reaching(image, grid[1], grid[2], self._side, extent, top)

    def _input_transform(
        self, launches: Launches, x: View, grid: Sizes, corner: tuple[Size, Size]
    ) -> View:
        span, lanes, channels = self._side + 2, launches.target.lanes, x.shape[3]
        tiles, dot = product(grid), self._panels.microkernel.dot
        spread = _tile_buffer(launches, tiles, span**2, round_up(channels, dot.terms), dot.left)
        call = _input_transform(
            side=self._side,
            dilation=self._dilation,
            has_tail=channels % lanes != 0,
            grid=grid,
            tiles=spread,
            image=PaddedImage.of(x, self._zero_point, *corner),
            zero_point=self._zero_point,
        )
        launches.add(
            "winograd in",
            call,
            Work(tiles, 3 * span**2 * ceil_div(channels, lanes), pixels=1),
            spread,
            by_pixel=[spread],
            pixel_axes=1,
            reaches=self._reaches(x, grid, span, top=corner[0]),
        )
        return spread

    def _multiply_parts(self, launches: Launches, spread: View, products: View) -> None:
        """For a large window: at each tile position, a convolution over the grid of tiles."""
        images, down, across, places, _ = products.shape
        image_stride, line_stride, tile_stride, place_stride, _ = spread.strides
        left = spread.restrided(
            (images, down, across, places, *self._parts, spread.shape[-1]),
            (image_stride, line_stride, tile_stride, place_stride, line_stride, tile_stride, 1),
        )
        reaches = reaching(spread, down, across, 1, self._parts[0])
        sums = Epilogue.into(products)
        launch_gemm(launches, "winograd", left, self._panels, sums, 3, min_rows=48, reaches=reaches)


def _on_grid(tiles: View, grid: Sizes) -> View:
    return tiles.split(0, grid[0] * grid[1], grid[2]).split(0, grid[0], grid[1])


def tile_side(filters: int, channels: int, dilation: int, budgets: Budgets) -> int:
    """It ignores the image's size, so that a new size packs and compiles nothing."""
    if filters * channels <= budgets.winograd_large_tile_weights:
        return 4
    return 2 if dilation == 1 else 3  # Layers are dilated to keep the image large.


def winograd_cycles(filters: int, channels: int, dilation: int, target: Target) -> float:
    """A rough cost for one pixel, to compare with a direct convolution's."""
    # Small tiles serve wide layers, whose many weights come from memory.
    multiplies = {4: 2.25, 3: 25 / 9, 2: 4 * 1.5}[
        tile_side(filters, channels, dilation, target.budgets)
    ]
    return (FMA.cycles * multiplies * filters * channels + 8 * (filters + channels)) / target.lanes


def _tile_buffer(
    launches: Launches, tiles: Size, places: Size, channels: Size, dtype: DType
) -> View:
    """[tile, position, channel], padded to whole vectors. One more avoids cache set conflicts."""
    lanes = launches.target.lanes
    width = round_up(channels, lanes)
    rows = launches.allocate((tiles, places * width + lanes), dtype)
    return rows.restrided((tiles, places, channels), (rows.strides[0], width, 1))


class _Transform(Record):
    side = fields.fixed(int)  # of a tile of the output
    dilation = fields.fixed(int)
    has_tail = fields.fixed(bool)  # whether the channels end in a partial vector
    grid = fields.integers(3)  # images, and tiles down and across
    tiles = fields.tensor(FLOAT32, INT16, INT32, rank=3)

    def each_tile(self, code: KernelCode) -> Iterator[tuple[Term, Term, Term, Pointer]]:
        """Yields each tile's image, the y and x of its corner, and its address in `tiles`."""
        _, down, across = self.grid
        for (image, row), low, high in code.spans(self.grid):
            for column in code.range(low, high):
                tile = self.tiles.at((image * down + row) * across + column)
                yield image, self._corner(row), self._corner(column), tile

    def _corner(self, number: Term) -> Term:
        if self.dilation == 1:
            return number * self.side
        return number // self.dilation * (self.side * self.dilation) + number % self.dilation

    def last_pixel(self, corner: Term, size: Term) -> Term:
        """On one axis, the last pixel in the image that the tile at `corner` could cover."""
        return size - 1 if self.dilation == 1 else size - 1 - (size - 1 - corner) % self.dilation


class _InputTransform(_Transform):
    image = fields.nested(PaddedImage)
    zero_point = fields.fixed(int)


class _OutputTransform(_Transform):
    epilogue = fields.nested(EpilogueArguments)


def _pixel(
    args: _InputTransform,
    table: AddressTable,
    channel: Term,
    mask: LaneMask | None,
    row: int,
    column: int,
) -> Term:
    return (table.place(row, column * args.dilation) + channel).load(mask).to(
        args.tiles.start.element
    ) - args.zero_point


@kernel(_InputTransform)
def _input_transform(code: KernelCode, args: _InputTransform) -> None:
    span, channels, step = args.side + 2, args.image.x.shape[3], args.dilation
    table = AddressTable(code, args.image, span, range(0, span * step, step))
    tile_stride, place_stride, _ = args.tiles.strides
    for image, y, x, tile in args.each_tile(code):
        table.aim(image, y, x, span, step)
        for channel, mask in code.heavy_vectors(channels, args.has_tail):
            # The next tile is fetched in address order, which the processor could not guess.
            code.prefetch(tile + tile_stride + channel * span**2, span**2 * code.lanes)
            for line in range(2, span):
                ahead = table.place(line, (span - 1) * step) + channels
                code.prefetch(ahead + channel * args.side, args.side * code.lanes)
            place = tile + channel
            for row in on_columns(forward, span, partial(_pixel, args, table, channel, mask)):
                for value in forward(row):
                    place.store(value)
                    place += place_stride


def _product(start: Pointer, place_stride: Term, span: int, row: int, column: int) -> Term:
    return (start + place_stride * (row * span + column)).load()


@kernel(_OutputTransform)
def _output_transform(code: KernelCode, args: _OutputTransform) -> None:
    _, height, width, filters = args.epilogue.shape
    span, epilogue = args.side + 2, args.epilogue.cursor(code)
    for image, y, x, tile in args.each_tile(code):
        last_y, last_x = args.last_pixel(y, height), args.last_pixel(x, width)
        for channel, mask in code.heavy_vectors(filters, args.has_tail):
            load = partial(_product, tile + channel, args.tiles.strides[1], span)
            # Pixels past an edge land on the last one, which is then written over.
            for i, row in reversed(list(enumerate(on_columns(backward, span, load)))):
                line = epilogue.at([image, (y + i * args.dilation).at_most(last_y)])
                for j, value in reversed(list(enumerate(backward(row)))):
                    line.at_pixel(2, (x + j * args.dilation).at_most(last_x)).store(
                        channel, divided(value, args.side), mask
                    )
