"""Run-time checks. Kernels are safe on any data, so a failure is raised after the segment ends."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.ops.control import Require
from oarlock.core.types import TensorType
from oarlock.engines.native.base.views import View
from oarlock.engines.native.kernels.require import require
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import Launcher, LaunchOutput, serves
from oarlock.engines.native.selection.movement import reshaped
from oarlock.passes.upsampling import ExpectSize


@serves(Require)
class RequireLauncher(Launcher):
    takes_empty = gives_empty = True

    @classmethod
    def accepts(cls, op: Require, operands: Sequence[TensorType]) -> bool:
        return True

    def launch(self, launches: Launches, result: LaunchOutput, x: View, holds: View) -> View:
        if holds.size:
            require(launches, reshaped(launches, holds, (holds.size,)), self.op.message)
        return x


@serves(ExpectSize)
class ExpectSizeLauncher(Launcher):
    takes_bfloat16 = True

    def launch(self, launches: Launches, result: LaunchOutput, x: View, other: View) -> View:
        return x
