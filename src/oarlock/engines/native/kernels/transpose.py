"""Copies between layouts that run along different axes, in square blocks of registers."""

from __future__ import annotations

from oarlock.engines.native.base.sizes import ceil_div, product, round_up
from oarlock.engines.native.base.views import View, collapse
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import F32, I32
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.schedule.launches import Launches, Work


class _Transpose(Record):
    source = fields.tensor()  # [*outer, row, column], adjacent along the columns
    out = fields.tensor()  # the same shape, adjacent along the rows


def transpose(launches: Launches, source: View, out: View, across: int) -> None:
    """`out` is adjacent along its last axis, and `source` along `across`. It converts dtypes."""
    last, lanes = out.rank - 1, launches.target.lanes
    order = [*(axis for axis in range(last) if axis != across), last, across]
    source, out = collapse([source.transposed(order), out.transposed(order)], last - 1, rank=2)
    *outer, rows, columns = out.shape
    work = Work(product(outer) * ceil_div(rows, lanes), cycles=6 * round_up(columns, lanes))
    launches.add("transpose", _transpose(source=source, out=out), work, out)


def transposed(vectors: list[Term]) -> list[Term]:
    """Swaps the off-diagonal quarters of ever smaller squares."""
    lanes = len(vectors)
    half = lanes // 2
    while half:
        low = [i + lanes - half if i & half else i for i in range(lanes)]
        high = [i + lanes if i & half else i + half for i in range(lanes)]
        vectors = [
            vectors[i & ~half].shuffle(vectors[i | half], high if i & half else low)
            for i in range(lanes)
        ]
        half //= 2
    return vectors


@kernel(_Transpose)
def _transpose(code: KernelCode, args: _Transpose) -> None:
    *outer_shape, rows, columns = args.out.shape
    lanes, element = code.lanes, args.out.start.element
    # Shuffles are quickest on elements of 32 bits.
    shuffled = F32 if args.source.start.element.kind in ("float", "bfloat") else I32
    for outer, low, high in code.spans([*outer_shape, rows.ceil_div(lanes)]):
        reading, writing = args.source.at(*outer), args.out.at(*outer)
        for row in code.range(low * lanes, high * lanes, lanes):
            row_mask = code.mask(rows - row)
            for column in code.range(0, columns, lanes):
                column_mask = code.mask(columns - column)
                block = []
                for i in range(lanes):
                    start = reading + (row + i).at_most(rows - 1) * args.source.strides[-2]
                    block.append((start + column).load(column_mask).to(shuffled))
                # Lines past the edge land on the last one, which is then written over.
                for i, line in reversed(list(enumerate(transposed(block)))):
                    start = writing + (column + i).at_most(columns - 1) * args.out.strides[-1]
                    (start + row).store(line.to(element), row_mask)
