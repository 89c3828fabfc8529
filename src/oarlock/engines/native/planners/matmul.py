"""Matrix products, with a weight that is packed once or with another activation."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.ops.matmul import MatMul
from oarlock.core.types import TensorType
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.kernels.elementwise import adjacent, copy
from oarlock.engines.native.kernels.gemm import Panels, choose_tile, gemm, pack
from oarlock.engines.native.plan.launches import Launches
from oarlock.engines.native.plan.sizes import ceil_div
from oarlock.engines.native.plan.views import View
from oarlock.engines.native.planners.base import Planner, Result, plans


@plans(MatMul)
class MatMulPlanner(Planner):
    fuses = True

    def __init__(self, op: MatMul, operands: Sequence[TensorType], target: Target) -> None:
        super().__init__(op, operands, target)
        right = operands[1]
        self._weight, self._depth = None, right.shape[-2]
        self._tile = choose_tile(target, right.shape[-1], right.shape[-2])
        if right.constant is not None and right.rank == 2 and right.size:
            self._weight, self.packed = pack(target, right.constant[None]), (1,)

    def plan(self, p: Launches, result: Result, a: View, *b: View) -> View:
        rows = result.shape[:-1]
        out, sink = result.sink(range(len(result.shape)))
        left = adjacent(p, a).broadcast((*rows, a.shape[-1]))
        gemm(p, "matmul", left, self._weight or self._panels(p, *b, rows=rows), sink, len(rows))
        return out

    def _panels(self, p: Launches, b: View, *, rows: tuple[int, ...]) -> Panels:
        *batch, depth, columns = b.shape
        width = self._tile.vectors * p.target.lanes
        panels = ceil_div(columns, width)
        if self._tile.masked or b.strides[-1] != 1:
            # The kernel reads whole panels, so the rows are given room for that.
            roomy = p.allocate((*batch, depth, panels * width))
            copy(p, b, roomy.narrowed(len(batch) + 1, 0, columns))
            b = roomy
        view = b.restrided(
            (*batch, 1, panels, depth, width), (*b.strides[:-2], 0, width, b.strides[-2], 1)
        )
        return Panels(view.broadcast((*rows, panels, depth, width)), self._tile, False, self._depth)
