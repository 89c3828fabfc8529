"""Bilinear `grid_sample` on an NHWC image."""

from __future__ import annotations

from oarlock.core.ops.sampling import GridSample
from oarlock.core.types import FLOAT32
from oarlock.engines.native.base.dtypes import FLOATS
from oarlock.engines.native.base.sizes import ceil_div, product
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import F32, I64
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.epilogue import Epilogue, EpilogueArguments
from oarlock.engines.native.kernels.sampling import blended
from oarlock.engines.native.kernels.windows import outside_pixel
from oarlock.engines.native.schedule.launches import Launches, Work


class _GridSample(Record):
    op = fields.fixed(GridSample)  # Its padding is zeros or the border.
    x = fields.tensor(*FLOATS, rank=4)
    outside = fields.tensor(like="x", rank=1)
    grid = fields.tensor(FLOAT32, rank=4)  # [image, y, x, 2]
    epilogue = fields.nested(EpilogueArguments)


def grid_sample(
    launches: Launches, op: GridSample, x: View, grid: View, epilogue: Epilogue
) -> None:
    call = _grid_sample(
        op=op, x=x, outside=outside_pixel(x, 0), grid=grid, epilogue=epilogue.encode(2)
    )
    cycles = 24 + 4 * ceil_div(x.shape[3], launches.target.lanes)
    work = Work(product(grid.shape[:3]), cycles, pixels=1)
    launches.add(
        "grid sample", call, work, epilogue.out, by_pixel=[grid, *epilogue.views], pixel_axes=3
    )


@kernel(_GridSample)
def _grid_sample(code: KernelCode, args: _GridSample) -> None:
    _, height, width, channels = args.x.shape
    epilogue = args.epilogue.cursor(code)

    def pixel(image: Term, row: Term, column: Term) -> Pointer:
        inside, place = row.within(height) & column.within(width), args.x.at(image, row, column)
        return place.moved_to(inside.select(place.address, args.outside.start.address))

    for (image, y), low, high in code.spans(args.grid.shape[:3]):
        line = epilogue.at([image, y])
        for x in code.range(low, high):
            columns, x_shares = _neighbors(args.op, args.grid.at(image, y, x, 0).get(), width)
            rows, y_shares = _neighbors(args.op, args.grid.at(image, y, x, 1).get(), height)
            corners = [[pixel(image, row, column) for column in columns] for row in rows]
            place = line.at_pixel(2, x)
            for lane, mask in code.vectors(channels):
                seen = [[(corner + lane).floats(mask) for corner in row] for row in corners]
                place.store(lane, blended([blended(row, x_shares) for row in seen], y_shares), mask)


def _neighbors(op: GridSample, coordinate: Term, size: Term) -> tuple[list[Term], list[Term]]:
    """The two nearest indices, which may lie outside the axis, and their weights."""
    length = size.to(F32)
    span, margin = (length - 1, 0.0) if op.align_corners else (length, 0.5)
    place = coordinate if op.in_pixels else (coordinate + 1).rounded_product(span * 0.5) - margin
    if op.padding == "border":
        place = place.at_least(0).at_most(length - 1)
    else:
        place = place.at_least(-1).at_most(length)
    below = place.intrinsic("floor")
    index = below.to(I64)  # From a NaN it is any number, but the shares are NaN too.
    return [index, index + 1], [(below + 1 - place).splat(), (place - below).splat()]
