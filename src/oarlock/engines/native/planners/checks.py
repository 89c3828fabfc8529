"""Run-time checks. Kernels are safe on any data, so a segment may finish before one is reported."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.ops.control import Require
from oarlock.core.types import TensorType
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.jit import Kernel
from oarlock.engines.native.plan.launches import Launches, Work
from oarlock.engines.native.plan.views import View
from oarlock.engines.native.planners.base import Planner, Result, plans
from oarlock.engines.native.planners.movement import reshaped
from oarlock.passes.upsampling import ExpectSize


@plans(Require)
class RequirePlanner(Planner):
    takes_empty = gives_empty = True

    @classmethod
    def accepts(cls, op: Require, operands: Sequence[TensorType]) -> bool:
        return True

    def plan(self, p: Launches, result: Result, x: View, holds: View) -> View:
        if holds.size:
            flat = reshaped(p, holds, (holds.size,))
            fault = p.fault(self.op.message.replace("{", "{{").replace("}", "}}"))
            arguments = flat, flat.strides[0], flat.size, fault
            p.add("check", _require(p.target), arguments, Work(1, flat.size), p.allocate((0,)))
        return x


@plans(ExpectSize)
class ExpectSizePlanner(Planner):
    def plan(self, p: Launches, result: Result, x: View, other: View) -> View:
        return x


@Kernel
def _require(k: Code) -> None:
    holds, (stride, count, fault) = k.pointer("i8"), k.sizes(3)
    for index in k.range(0, count):
        k.report((holds + index * stride).get().equals(0), fault)
