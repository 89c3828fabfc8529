"""Reports a fault unless every element of a tensor is true."""

from __future__ import annotations

from oarlock.core.types import BOOL
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields
from oarlock.engines.native.codegen.code import KernelCode
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.records import Record
from oarlock.engines.native.schedule.launches import Launches, Work, literal


class _Require(Record):
    holds = fields.tensor(BOOL, rank=1)
    fault = fields.integer()


def require(launches: Launches, holds: View, message: str) -> None:
    fault = launches.fault(literal(message))
    nothing = launches.allocate((0,), BOOL)
    launches.add("check", _require(holds=holds, fault=fault), Work(1, holds.size), nothing)


@kernel(_Require)
def _require(code: KernelCode, args: _Require) -> None:
    for index in code.range(0, args.holds.shape[0]):
        code.report(args.holds.at(index).get().equals(0), args.fault)
