"""Softmax and layer norm, along the last axis."""

from __future__ import annotations

import math
from functools import partial

from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields, vector_math
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.elements import F32
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.kernels.epilogue import Epilogue
from oarlock.engines.native.kernels.rows import Rows, fold, launch_rows, row_sum
from oarlock.engines.native.schedule.launches import Launches


class _Softmax(Rows):
    log = fields.fixed(bool)


def softmax(launches: Launches, x: View, out: View, log: bool) -> None:
    """`out` is of float32, since it holds the powers until their sum is known."""
    launch_rows(launches, "softmax", partial(_softmax, log=log), x, Epilogue.into(out), 12)


@kernel(_Softmax)
def _softmax(code: KernelCode, args: _Softmax) -> None:
    for row, out in args.each_row(code):
        largest = fold(code, row, args.length, Term.at_least, code.vector(-math.inf))
        total = [code.vector(0)]
        for lane, mask in code.vectors(args.length, carry=total):
            power = vector_math.exp((row + lane).floats(mask) - largest, is_decay=True)
            total[0] += mask.bits.select(power, 0) if mask else power
            if not args.log:
                (out.pointer + lane).store(power, mask)
        summed = total[0].across_lanes(Term.__add__)
        factor = vector_math.log(summed) if args.log else 1 / summed
        for lane, mask in code.vectors(args.length):
            if args.log:
                out.store(lane, (row + lane).floats(mask) - largest - factor, mask)
            else:
                out.store(lane, (out.pointer + lane).load(mask) * factor, mask)


class _LayerNorm(Rows):
    epsilon = fields.fixed(float)


def layer_norm(launches: Launches, x: View, epilogue: Epilogue, epsilon: float) -> None:
    launch_rows(
        launches, "layer norm", partial(_layer_norm, epsilon=float(epsilon)), x, epilogue, 8
    )


def _squared_distance(mean: Term, value: Term, lane: Term) -> Term:
    distance = value.to(F32) - mean
    return distance * distance


@kernel(_LayerNorm)
def _layer_norm(code: KernelCode, args: _LayerNorm) -> None:
    count = args.length.to(F32).splat()
    for row, out in args.each_row(code):
        mean = row_sum(code, row, args.length, F32) / count
        squares = row_sum(code, row, args.length, F32, partial(_squared_distance, mean))
        scale = 1 / (squares / count + args.epsilon).intrinsic("sqrt")
        for lane, mask in code.vectors(args.length):
            out.store(lane, ((row + lane).floats(mask) - mean) * scale, mask)
