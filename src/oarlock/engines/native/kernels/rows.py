"""What the kernels that work along the last axis share: one unit of work is one row."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from oarlock.core.types import BOOL, INT32, INT64
from oarlock.engines.native.base.dtypes import FLOATS
from oarlock.engines.native.base.sizes import ceil_div, product
from oarlock.engines.native.base.views import View, collapse
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import Code, KernelCode
from oarlock.engines.native.codegen.elements import Element
from oarlock.engines.native.codegen.kernel import KernelCall
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.epilogue import Epilogue, EpilogueArguments, EpilogueCursor
from oarlock.engines.native.schedule.launches import Launches, Work

Combine = Callable[[Term, Term], Term]
BLOCK_VECTORS = 128  # summed apart from the total, so that long rows lose little precision


class Rows(Record):
    x = fields.tensor(*FLOATS, INT32, INT64, BOOL)  # adjacent along its last axis
    epilogue = fields.nested(EpilogueArguments)  # It has x's other axes, then one more.

    @property
    def length(self) -> Term:
        return self.x.shape[-1]

    def each_row(self, code: KernelCode) -> Iterator[tuple[Pointer, EpilogueCursor]]:
        epilogue = self.epilogue.cursor(code)
        for outer, low, high in code.spans(self.x.shape[:-1]):
            start, places = self.x.at(*outer), epilogue.at(outer)
            for row in code.range(low, high):
                yield start + row * self.x.strides[-2], places.at([row], len(outer))


def launch_rows(
    launches: Launches,
    label: str,
    call: Callable[..., KernelCall],
    x: View,
    epilogue: Epilogue,
    cycles_per_vector: int,
) -> None:
    """`call` is a kernel whose record extends `Rows`, with its other fields already given."""
    x, *views = collapse([x, *epilogue.views], x.rank - 1, rank=3)
    *grid, length = x.shape
    cycles = 12 + cycles_per_vector * ceil_div(length, launches.target.lanes)
    launches.add(
        label,
        call(x=x, epilogue=epilogue.with_views(views).encode()),
        Work(product(grid), cycles, pixels=1),
        epilogue.out,
        by_pixel=[x, *views],
        pixel_axes=len(grid),
    )


def fold(
    code: Code,
    row: Pointer,
    length: Term,
    combine: Combine,
    neutral: Term,
    prepare: Callable[[Term, Term], Term] | None = None,
) -> Term:
    """The whole row combined, in every lane. `prepare` is given each vector and its place."""
    total = [neutral]
    for lane, mask in code.vectors(length, carry=total):
        value = (row + lane).load(mask)
        value = prepare(value, lane) if prepare else value.to(neutral.element)
        total[0] = combine(total[0], mask.bits.select(value, neutral) if mask else value)
    return total[0].across_lanes(combine)


def row_sum(
    code: Code,
    row: Pointer,
    length: Term,
    element: Element,
    prepare: Callable[[Term, Term], Term] | None = None,
) -> Term:
    zero, block = code.vector(0, element), BLOCK_VECTORS * code.lanes
    total = [zero]
    for start in code.range(0, length, block, total, never_empty=True):
        count = (length - start).at_most(block)
        total[0] += fold(code, row + start, count, Term.__add__, zero, prepare)
    return total[0]
