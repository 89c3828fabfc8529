"""3x3 convolution by Winograd's minimal filtering, F(4x4, 3x3) or F(2x2, 3x3).

Tiles of the input are transformed, multiplied by the transformed weights at each of the tile's
places, and transformed back. The three launches chain, so a strip of tiles stays in cache.

On 8-bit integers it is exact. Both transforms fit 16 bits, and the result comes out as a whole
multiple of the right one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from oarlock.core.types import FLOAT32, INT32, INT64, Array, DType
from oarlock.engines.native.base.dtypes import INT16
from oarlock.engines.native.base.memory import WeightStore
from oarlock.engines.native.base.sizes import Size, ceil_div, product, round_up
from oarlock.engines.native.base.target import Budgets, Target
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import F32
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.pointers import Mask, Pointer
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.matrix.dots import FMA, Dot
from oarlock.engines.native.kernels.matrix.panels import pack
from oarlock.engines.native.kernels.matrix.product import multiply
from oarlock.engines.native.kernels.matrix.vector import vector_microkernel
from oarlock.engines.native.kernels.sink import Sink, SinkArguments
from oarlock.engines.native.kernels.windows import AddressTable, PaddedImage
from oarlock.engines.native.schedule.launches import Launches, Work, reaching

# By the side of a tile: the filter's transform in whole numbers, and what they are divided by.
_FILTER_TRANSFORMS = {
    2: (np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]), 2),
    4: (np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]), 24),
}
_LAST_ROW_FACTOR = 4  # Integers leave it out of the large transform's last row, until the end.


def _forward(d: Sequence[Term]) -> list[Term]:
    if len(d) == 4:
        return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]
    a, b = d[2].fma(-4, d[4]), d[1].fma(-4, d[3])
    c, e = d[4] - d[2], d[3] - d[1]
    return [
        (d[0] - d[2]).fma(4, c),
        a + b,
        a - b,
        e.fma(2, c),
        e.fma(-2, c),
        e.fma(-4, d[5] - d[3]),
    ]


def _backward(m: Sequence[Term]) -> list[Term]:
    plus, minus = m[1] + m[2], m[1] - m[2]
    if len(m) == 4:
        return [m[0] + plus, minus - m[3]]
    u, v = m[3] + m[4], m[3] - m[4]
    last = m[5] if m[5].element == F32 else m[5] * _LAST_ROW_FACTOR
    return [m[0] + plus + u, v.fma(2, minus), u.fma(4, plus), v.fma(8, minus) + last]


def _divided(total: Term, side: int) -> Term:
    """An integer sum, which may have wrapped around, by the factor that the transforms left."""
    if total.element == F32:
        return total
    twos, odd = _factors(side)
    return (total * pow(odd, -1, 2**32)) >> twos


def _factors(side: int) -> tuple[int, int]:
    """That factor, as a power of two's exponent and an odd number."""
    factor = _FILTER_TRANSFORMS[side][1] ** 2
    twos = (factor & -factor).bit_length() - 1
    return twos, factor >> twos


def is_exact(weight: Array, budgets: Budgets) -> bool:
    """For int8 weights: whether no sum, with the twos of that factor, can pass int32."""
    twos, _ = _factors(tile_side(len(weight), weight.shape[1], budgets))
    largest = 255 * np.abs(weight.astype(INT64)).sum((1, 2, 3)).max()
    return bool(largest << twos < 2**31)


def _on_columns(
    transform: Callable[[Sequence[Term]], list[Term]], side: int, load: Callable[[int, int], Term]
) -> list[tuple[Term, ...]]:
    return list(zip(*(transform([load(y, x) for y in range(side)]) for x in range(side))))


class Winograd:
    def __init__(
        self, weight: Array, dot: Dot, target: Target, store: WeightStore, zero_point: int = 0
    ) -> None:
        """`dot` is FMA, or one that takes 16-bit integers on its left."""
        filters, channels = weight.shape[:2]
        self._side, self._zero_point = tile_side(filters, channels, target.budgets), zero_point
        transform, divisor = _FILTER_TRANSFORMS[self._side]
        if dot == FMA:
            transform = transform / divisor
        else:
            dot, transform = dot._replace(right=INT16), transform.copy()
            transform[5:] //= _LAST_ROW_FACTOR
        spread = np.kron(transform, transform).astype(FLOAT32)
        taps = np.ascontiguousarray(weight.reshape(filters, channels, 9).T, FLOAT32).reshape(9, -1)
        # einsum, because a BLAS call would leave its threads spinning beside ours.
        matrices = np.einsum("pt,tw->pw", spread, taps).reshape(-1, 1, channels, filters)
        self._panels = pack(
            matrices, vector_microkernel(dot, target, filters, channels, channels), store
        )

    def launch(self, launches: Launches, x: View, sink: Sink, corner: tuple[Size, Size]) -> None:
        """`corner` is the padding above and to the left."""
        images, height, width, filters = sink.out.shape
        side, lanes, channels = self._side, launches.target.lanes, x.shape[3]
        grid = images, ceil_div(height, side), ceil_div(width, side)
        tiles, places = product(grid), (side + 2) ** 2
        dot = self._panels.microkernel.dot
        spread = _tile_buffer(launches, tiles, places, round_up(channels, dot.terms), dot.left)
        products = _tile_buffer(launches, tiles, places, filters, dot.sums)

        image = PaddedImage.of(x, self._zero_point, *corner)
        launches.add(
            "winograd in",
            _spread(
                side=side,
                ragged=channels % lanes != 0,
                grid=grid,
                tiles=spread,
                image=image,
                zero_point=self._zero_point,
            ),
            Work(tiles, 3 * places * ceil_div(channels, lanes), pixels=1),
            spread,
            by_pixel=[spread],
            pixel_axes=1,
            reaches=reaching(x, grid[1], grid[2], side, side + 2, top=corner[0]),
        )
        multiply(launches, "winograd", spread, self._panels, Sink.into(products), 1, least_rows=24)
        encoded = sink.encode(pixel_axis=2)
        launches.add(
            "winograd out",
            _collect(
                side=side, ragged=filters % lanes != 0, grid=grid, tiles=products, sink=encoded
            ),
            Work(tiles, 3 * places * ceil_div(filters, lanes), pixels=1),
            sink.out,
            by_pixel=[products],
            pixel_axes=1,
            reaches=reaching(sink.out, grid[1], grid[2], side, side),
        )


def tile_side(filters: int, channels: int, budgets: Budgets) -> int:
    """It ignores the image's size, so that a new size packs and compiles nothing."""
    return 4 if filters * channels <= budgets.winograd_large_tile_weights else 2


def winograd_cycles(filters: int, channels: int, target: Target) -> float:
    """A rough cost for one pixel, to set beside a microkernel's."""
    # Small tiles serve wide layers, whose many weights come from memory.
    multiplies = {4: 2.25, 2: 4 * 1.5}[tile_side(filters, channels, target.budgets)]
    return (FMA.cycles * multiplies * filters * channels + 8 * (filters + channels)) / target.lanes


def _tile_buffer(
    launches: Launches, tiles: Size, places: int, channels: Size, dtype: DType
) -> View:
    """[tile, place, channel], in whole vectors. An odd one keeps tiles in different cache sets."""
    lanes = launches.target.lanes
    width = round_up(channels, lanes)
    rows = launches.allocate((tiles, places * width + lanes), dtype)
    return rows.restrided((tiles, places, channels), (rows.strides[0], width, 1))


class _Transform(Record):
    side = fields.fixed(int)  # of a tile of the output
    ragged = fields.fixed(bool)  # whether the channels leave part of a vector
    grid = fields.integers(3)  # images, and tiles down and across
    tiles = fields.tensor(FLOAT32, INT16, INT32, rank=3)

    def each_tile(self, code: KernelCode) -> Iterator[tuple[Term, Term, Term, Pointer]]:
        """Its image, the y and x of its corner, and its place among the tiles."""
        _, down, across = self.grid
        for (image, row), low, high in code.spans(self.grid):
            for column in code.range(low, high):
                tile = self.tiles.at((image * down + row) * across + column)
                yield image, row * self.side, column * self.side, tile


class _Spread(_Transform):
    image = fields.nested(PaddedImage)
    zero_point = fields.fixed(int)


class _Collect(_Transform):
    sink = fields.nested(SinkArguments)


def _pixel(
    args: _Spread, table: AddressTable, channel: Term, mask: Mask | None, row: int, column: int
) -> Term:
    return (table.place(row, column) + channel).load(mask).to(
        args.tiles.start.element
    ) - args.zero_point


@kernel(_Spread)
def _spread(code: KernelCode, args: _Spread) -> None:
    span, channels = args.side + 2, args.image.x.shape[3]
    table = AddressTable(code, args.image, span, range(span))
    tile_stride, place_stride, _ = args.tiles.strides
    for image, y, x, tile in args.each_tile(code):
        table.aim(image, y, x, span)
        for channel, mask in code.heavy_vectors(channels, args.ragged):
            # The next tile is fetched in address order, which the processor could not guess.
            code.prefetch(tile + tile_stride + channel * span**2, span**2 * code.lanes)
            for line in range(2, span):
                ahead = table.place(line, span - 1) + channels
                code.prefetch(ahead + channel * args.side, args.side * code.lanes)
            place = tile + channel
            for row in _on_columns(_forward, span, partial(_pixel, args, table, channel, mask)):
                for value in _forward(row):
                    place.store(value)
                    place += place_stride


def _product(start: Pointer, place_stride: Term, span: int, row: int, column: int) -> Term:
    return (start + place_stride * (row * span + column)).load()


@kernel(_Collect)
def _collect(code: KernelCode, args: _Collect) -> None:
    _, height, width, filters = args.sink.shape
    span, sink = args.side + 2, args.sink.cursor(code)
    for image, y, x, tile in args.each_tile(code):
        for channel, mask in code.heavy_vectors(filters, args.ragged):
            load = partial(_product, tile + channel, args.tiles.strides[1], span)
            # Pixels past an edge land on the last one, which is then written over.
            for i, row in reversed(list(enumerate(_on_columns(_backward, span, load)))):
                line = sink.at([image, (y + i).at_most(height - 1)])
                for j, value in reversed(list(enumerate(_backward(row)))):
                    line.at_pixel(2, (x + j).at_most(width - 1)).store(
                        channel, _divided(value, args.side), mask
                    )
