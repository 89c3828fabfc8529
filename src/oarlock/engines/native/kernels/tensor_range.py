"""Finds the one 8-bit range of a whole tensor, as ONNX's dynamic quantization defines it."""

from __future__ import annotations

from oarlock.core.types import FLOAT32
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import F32
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.dynamic_quantize import line_extremes, no_extremes, widen
from oarlock.engines.native.schedule.launches import Launches, Work


def tensor_range(launches: Launches, x: View) -> tuple[View, View]:
    """The scale and the zero point of `x`, which is NHWC."""
    extremes, out = line_extremes(launches, x, None), launches.allocate((2,), FLOAT32)
    call = _range(extremes=extremes, count=extremes.size, out=out)
    launches.add("range", call, Work(1, 40 + extremes.size // launches.target.lanes), out)
    scale, zero = (out.narrowed(0, n, 1).restrided((), ()) for n in (0, 1))
    return scale, zero


class _TensorRange(Record):
    extremes = fields.pointer(FLOAT32)
    count = fields.integer()
    out = fields.pointer(FLOAT32)


@kernel(_TensorRange)
def _range(code: KernelCode, args: _TensorRange) -> None:
    extremes = no_extremes(code)
    for lane, mask in code.vectors(args.count, carry=extremes):
        widen(extremes, (args.extremes + lane).load(mask))
    high, low = (each.across_lanes(Term.at_least).lane(0).bits_as(F32) for each in extremes)
    scale = high.equals(low).select(1, (high - low) / 255)
    args.out.set(scale)
    (args.out + 1).set((-low / scale).at_most(255).intrinsic("rint"))
