"""Copies between layouts that run along different axes, in square blocks of registers."""

from __future__ import annotations

from oarlock.engines.native.codegen.code import Code, dot
from oarlock.engines.native.codegen.jit import Kernel
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.plan.launches import Arguments, Launches, Work
from oarlock.engines.native.plan.sizes import ceil_div
from oarlock.engines.native.plan.views import View, collapse


def transpose(p: Launches, source: View, out: View, across: int) -> None:
    """Of 4-byte elements. `out` is adjacent along its last axis, and `source` along `across`."""
    last = len(out.shape) - 1
    order = [*(axis for axis in range(last) if axis != across), last, across]
    source, out = collapse([source.transposed(order), out.transposed(order)], last - 1, 2)
    *outer, rows, columns = out.shape
    lanes = p.target.lanes
    blocks = ceil_div(rows, lanes)
    arguments: Arguments = [
        source,
        *source.strides[:-1],
        out,
        *out.strides,
        *outer,
        blocks,
        rows,
        columns,
    ]
    work = Work(out.size // (rows * columns) * blocks, ceil_div(columns, lanes) * lanes * 6)
    p.add("transpose", _transpose(p.target, len(outer)), arguments, work, out)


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


@Kernel
def _transpose(k: Code, rank: int) -> None:
    source, source_strides = k.pointer(), k.sizes(rank + 1)
    out, out_strides = k.pointer(), k.sizes(rank + 2)
    grid, (rows, columns) = k.sizes(rank + 1), k.sizes(2)
    for outer, low, high in k.spans(grid):
        reading, writing = source + dot(outer, source_strides), out + dot(outer, out_strides)
        for row in k.range(low * k.lanes, high * k.lanes, k.lanes):
            row_mask = k.mask(rows - row)
            for column in k.range(0, columns, k.lanes):
                column_mask = k.mask(columns - column)
                block = [
                    (reading + (row + i).at_most(rows - 1) * source_strides[-1] + column).load(
                        column_mask
                    )
                    for i in range(k.lanes)
                ]
                # Lines past the edge land on the last one, which is then written over.
                for i, line in reversed(list(enumerate(transposed(block)))):
                    place = (column + i).at_most(columns - 1) * out_strides[-1]
                    (writing + place + row).store(line, row_mask)
