"""Packs a right operand that is an activation, for instructions with several terms a lane."""

from __future__ import annotations

from oarlock.core.types import BFLOAT16
from oarlock.engines.native.base.dtypes import FLOATS, INT8
from oarlock.engines.native.base.sizes import ceil_div, product
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import unsigned
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.kernels.gemm.microkernel import Microkernel
from oarlock.engines.native.schedule.launches import Launches, Work


class _Interleave(Record):
    terms = fields.fixed(int)  # in a lane
    width = fields.fixed(int)
    right = fields.tensor(*FLOATS, INT8)  # [*batch, term, column], adjacent along the columns
    panels = fields.tensor(BFLOAT16, INT8)  # [*batch, panel, lane's worth of terms, element]


def interleave(launches: Launches, right: View, microkernel: Microkernel) -> View:
    """Pack `right` as [*batch, panel, K step, element], padded with zeros in K and N."""
    *batch, depth, columns = right.shape
    terms, width, k_step = microkernel.dot.terms, microkernel.width, microkernel.k_step
    count, k_steps = ceil_div(columns, width), ceil_div(depth, k_step)
    panels = launches.allocate(
        (*batch, count, k_steps * (k_step // terms), terms * width), microkernel.dot.right
    )
    call = _interleave(terms=terms, width=width, right=right, panels=panels)
    work = Work(product(batch) * count, 3 * k_steps * k_step * width // launches.target.lanes)
    launches.add("interleave", call, work, panels)
    return panels.restrided(
        (*batch, count, k_steps, k_step * width), (*panels.strides[:-2], k_step * width, 1)
    )


@kernel(_Interleave)
def _interleave(code: KernelCode, args: _Interleave) -> None:
    *_, depth, columns = args.right.shape
    element = args.panels.start.element
    lane = unsigned(element.bits * args.terms)
    for batch, low, high in code.spans(args.panels.shape[:-2]):
        for panel in code.range(low, high):
            source, target = (
                args.right.at(*batch) + panel * args.width,
                args.panels.at(*batch, panel),
            )
            for line in code.range(0, args.panels.shape[-2]):
                for start in range(0, args.width, code.lanes):
                    joined = code.vector(0, lane)
                    for term in range(args.terms):
                        row = line * args.terms + term
                        mask = code.mask(
                            (row < depth).select(columns - panel * args.width - start, 0)
                        )
                        loaded = (source + row * args.right.strides[-2] + start).load(mask)
                        bits = loaded.to(element).bits_as(unsigned(element.bits))
                        joined |= bits.to(lane) << (term * element.bits)
                    ((target + line * args.panels.strides[-2]).cast(lane) + start).store(joined)
