"""Ops that read at indices held in a tensor."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.op import Op
from oarlock.core.ops.indexing import Gather, GatherElements, GatherNd
from oarlock.core.types import INT32, INT64, TensorType
from oarlock.engines.native.base.sizes import peek, pin, product
from oarlock.engines.native.base.views import View
from oarlock.engines.native.kernels.elementwise import adjacent
from oarlock.engines.native.kernels.gather import gather, gather_elements, gather_nd
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import Launcher, LaunchOutput, serves
from oarlock.engines.native.selection.movement import reshaped


class _IndexingLauncher(Launcher):
    takes_bfloat16 = True

    @classmethod
    def accepts(cls, op: Op, operands: Sequence[TensorType]) -> bool:
        return operands[1].dtype in (INT32, INT64) and operands[0].dtype.itemsize <= 8


@serves(Gather)
class GatherLauncher(_IndexingLauncher):
    def launch(self, launches: Launches, result: LaunchOutput, x: View, indices: View) -> View:
        axis = self.op.axis % x.rank
        outer, inner = product(x.shape[:axis]), product(x.shape[axis + 1 :])
        x = adjacent(launches, reshaped(launches, x, (outer, x.shape[axis], inner)))
        out = launches.allocate((outer, indices.size, inner), x.dtype)
        gather(launches, x, reshaped(launches, indices, (indices.size,)), out, self.op.wraps)
        return reshaped(launches, out, result.shape)


@serves(GatherNd)
class GatherNdLauncher(_IndexingLauncher):
    def pinned(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        x, indices = operands
        depth = pin(indices.shape[-1] or 0, "the length of an index")
        return x, TensorType(indices.dtype, (*indices.shape[:-1], depth), indices.constant)

    def launch(self, launches: Launches, result: LaunchOutput, x: View, indices: View) -> View:
        depth, rows = peek(indices.shape[-1]), product(indices.shape[:-1])
        inner = product(x.shape[depth:])
        x = adjacent(launches, reshaped(launches, x, (*x.shape[:depth], inner)))
        out = launches.allocate((rows, inner), x.dtype)
        gather_nd(launches, x, reshaped(launches, indices, (rows, depth)), out)
        return reshaped(launches, out, result.shape)


@serves(GatherElements)
class GatherElementsLauncher(_IndexingLauncher):
    def launch(self, launches: Launches, result: LaunchOutput, x: View, indices: View) -> View:
        out = launches.allocate(result.shape, x.dtype)
        gather_elements(launches, x, indices, out, self.op.axis % x.rank)
        return out
