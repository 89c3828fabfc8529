"""The fast Walsh-Hadamard transform of each block of a row, in registers."""

from __future__ import annotations

from functools import partial

from oarlock.core.ops.linear import HADAMARD_SIZE
from oarlock.core.types import FLOAT32
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import Code, KernelCode
from oarlock.engines.native.codegen.elements import F32
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.epilogue import Epilogue
from oarlock.engines.native.kernels.rows import Rows, launch_rows
from oarlock.engines.native.schedule.launches import Launches


class _Hadamard(Rows):
    signs = fields.pointer(FLOAT32)


def hadamard(launches: Launches, x: View, signs: View, epilogue: Epilogue) -> None:
    launch_rows(launches, "hadamard", partial(_hadamard, signs=signs), x, epilogue, 4)


@kernel(_Hadamard)
def _hadamard(code: KernelCode, args: _Hadamard) -> None:
    whole, padded = args.length & -HADAMARD_SIZE, args.epilogue.shape[-1]
    for row, out in args.each_row(code):
        for first, end, is_whole in ((code.number(0), whole, True), (whole, padded, False)):
            for start in code.range(first, end, HADAMARD_SIZE):
                lanes = [start + lane for lane in range(0, HADAMARD_SIZE, code.lanes)]
                block = [
                    (row + lane).floats(None if is_whole else code.mask(args.length - lane))
                    * (args.signs + lane).load()
                    for lane in lanes
                ]
                for lane, vector in zip(lanes, _transformed(code, block)):
                    out.store(lane, vector)


def _transformed(code: Code, block: list[Term]) -> list[Term]:
    """Each round replaces the pairs at one distance by their sum and their difference."""
    lanes = range(code.lanes)
    for distance in (2**n for n in range(code.lanes.bit_length() - 1)):
        signs = code.integers([-1 if lane & distance else 1 for lane in lanes]).to(F32)
        block = [x.fma(signs, x.pick([lane ^ distance for lane in lanes])) for x in block]
    for distance in (2**n for n in range(len(block).bit_length() - 1)):
        block = [
            block[n ^ distance] - x if n & distance else x + block[n ^ distance]
            for n, x in enumerate(block)
        ]
    return block
