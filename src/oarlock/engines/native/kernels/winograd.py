"""3x3 convolution by Winograd's minimal filtering, F(4x4, 3x3) or F(2x2, 3x3).

Tiles of the input are transformed, multiplied by the transformed weights at each of the tile's
places, and transformed back. The three launches chain, so a strip of tiles stays in cache.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from oarlock.core.types import Array
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.jit import Kernel
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.gemm import gemm, pack
from oarlock.engines.native.kernels.sink import Cursor, Sink, SinkSpec
from oarlock.engines.native.kernels.windows import Windows, image_arguments
from oarlock.engines.native.plan.launches import Launches, Work, reaching
from oarlock.engines.native.plan.sizes import ceil_div, round_up
from oarlock.engines.native.plan.views import View

# Larger tiles multiply less but quadruple the weights, and wide layers work on small images.
# The choice ignores the image's size, so that a new size packs and compiles nothing.
_LARGE_TILE_LIMIT = 256 * 256

_FILTER_TRANSFORMS = {
    2: np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2,
    4: np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
}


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
    return [m[0] + plus + u, v.fma(2, minus), u.fma(4, plus), v.fma(8, minus) + m[5]]


def _on_columns(
    transform: Callable[[Sequence[Term]], list[Term]], side: int, load: Callable[[int, int], Term]
) -> list[tuple[Term, ...]]:
    return list(zip(*(transform([load(y, x) for y in range(side)]) for x in range(side))))


class Winograd:
    def __init__(self, target: Target, weight: Array) -> None:
        filters, channels = weight.shape[:2]
        self._step = 4 if filters * channels <= _LARGE_TILE_LIMIT else 2
        transform = _FILTER_TRANSFORMS[self._step]
        spread = np.kron(transform, transform).astype(np.float32)
        taps = np.ascontiguousarray(weight.reshape(filters, channels, 9).T).reshape(9, -1)
        # einsum, because a BLAS call would leave its threads spinning beside ours.
        matrices = np.einsum("pt,tw->pw", spread, taps)
        self._panels = pack(target, matrices.reshape(-1, channels, filters))

    def launch(self, p: Launches, x: View, sink: Sink, top: int, left: int) -> None:
        images, height, width, filters = sink.out.shape
        step, lanes, channels = self._step, p.target.lanes, x.shape[3]
        grid = images, ceil_div(height, step), ceil_div(width, step)
        tiles, places = grid[0] * grid[1] * grid[2], (step + 2) ** 2
        spread, products = (_tile_buffer(p, tiles, places, n) for n in (channels, filters))

        arguments = [
            *image_arguments(x, 0, top, left),
            *grid,
            spread,
            *spread.strides[:2],
        ]
        kernel = _spread(p.target, step, channels % lanes != 0)
        work = Work(tiles, 3 * places * ceil_div(channels, lanes), pixels=1)
        reaches = reaching(x, *grid[1:], step, step + 2, top)
        p.add("winograd in", kernel, arguments, work, spread, [spread], 1, reaches)

        gemm(p, "winograd", spread, self._panels, Sink.into(products), 1, least=24)

        arguments = [products, *products.strides[:2], *grid, height, width, filters]
        kernel = _collect(p.target, step, filters % lanes != 0, sink.spec(2))
        work = Work(tiles, 3 * places * ceil_div(filters, lanes), pixels=1)
        arguments += sink.arguments()
        reaches = reaching(sink.out, *grid[1:], step, step)
        p.add("winograd out", kernel, arguments, work, sink.out, [products], 1, reaches)


def _tile_buffer(p: Launches, tiles: int, places: int, channels: int) -> View:
    """[tile, place, channel], in whole vectors. An odd one keeps tiles in different cache sets."""
    lanes = p.target.lanes
    width = round_up(channels, lanes)
    rows = p.allocate((tiles, places * width + lanes))
    return rows.restrided((tiles, places, channels), (rows.strides[0], width, 1))


@Kernel
def _spread(k: Code, step: int, ragged: bool) -> None:
    side = step + 2
    windows, grid = Windows(k, side, range(side)), k.sizes(3)
    out, (tile_stride, place_stride) = k.pointer(), k.sizes(2)
    for (image, y), low, high in k.spans(grid):
        for x in k.range(low, high):
            windows.aim(image, y * step, x * step, side)
            tile = out + ((image * grid[1] + y) * grid[2] + x) * tile_stride
            for channel, mask in k.heavy_vectors(windows.channels, ragged):

                def load(row: int, column: int) -> Term:
                    return (windows.place(row, column) + channel).load(mask)  # noqa: B023

                # The next tile is fetched in address order, which the processor could not guess.
                k.prefetch(tile + tile_stride + channel * side**2, side**2 * k.lanes)
                for line in range(side - step, side):
                    ahead = windows.place(line, side - 1) + windows.channels
                    k.prefetch(ahead + channel * step, step * k.lanes)
                place = tile + channel
                for row in _on_columns(_forward, side, load):
                    for value in _forward(row):
                        place.store(value)
                        place += place_stride


@Kernel
def _collect(k: Code, step: int, ragged: bool, spec: SinkSpec) -> None:
    side = step + 2
    products, (tile_stride, place_stride) = k.pointer(), k.sizes(2)
    grid, (height, width, filters) = k.sizes(3), k.sizes(3)
    sink = Cursor(k, spec)
    for (image, y), low, high in k.spans(grid):
        for x in k.range(low, high):
            tile = products + ((image * grid[1] + y) * grid[2] + x) * tile_stride
            for channel, mask in k.heavy_vectors(filters, ragged):

                def load(row: int, column: int) -> Term:
                    return (tile + channel + place_stride * (row * side + column)).load()  # noqa: B023

                # Pixels past an edge land on the last one, which is then written over.
                for i, row in reversed(list(enumerate(_on_columns(_backward, side, load)))):
                    line = sink.at([image, (y * step + i).at_most(height - 1)])
                    for j, value in reversed(list(enumerate(_backward(row)))):
                        place = line.at_pixel(2, (x * step + j).at_most(width - 1))
                        place.store(channel, value, mask)
