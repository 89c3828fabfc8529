"""Matrix products, with a weight that is packed once or with another activation."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.ops.matmul import MatMul
from oarlock.core.types import FLOAT32, TensorType
from oarlock.engines.native.base.sizes import Sizes, ceil_div
from oarlock.engines.native.base.views import View
from oarlock.engines.native.kernels.elementwise import adjacent, copy
from oarlock.engines.native.kernels.matrix.dots import FMA
from oarlock.engines.native.kernels.matrix.panels import Panels, pack
from oarlock.engines.native.kernels.matrix.product import multiply
from oarlock.engines.native.kernels.matrix.vector import vector_microkernel
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import Launcher, Result, Setup, serves


@serves(MatMul)
class MatMulLauncher(Launcher):
    fuses = True

    def __init__(self, op: MatMul, operands: Sequence[TensorType], setup: Setup) -> None:
        super().__init__(op, operands, setup)
        right = operands[1]
        self._depth, columns = right.shape[-2:]
        self._weight = None
        if right.constant is not None and right.rank == 2 and right.size:
            self._microkernel = vector_microkernel(
                FMA, setup.target, columns, self._depth, self._depth or 1
            )
            self._weight = pack(right.constant[None, None], self._microkernel, setup.store)
            self.packed = (1,)
        else:
            self._microkernel = vector_microkernel(FMA, setup.target, columns, self._depth)

    def launch(self, launches: Launches, result: Result, a: View, *b: View) -> View:
        rows = result.shape[:-1]
        out, sink = result.sink(range(len(result.shape)))
        left = adjacent(launches, a, FLOAT32).broadcast((*rows, a.shape[-1]))
        right = self._weight or self._in_place(launches, b[0], rows)
        multiply(launches, "matmul", left, right, sink, len(rows))
        return out

    def _in_place(self, launches: Launches, b: View, rows: Sizes) -> Panels:
        *batch, depth, columns = b.shape
        width = self._microkernel.width
        panels = ceil_div(columns, width)
        if self._microkernel.ragged_vectors or b.strides[-1] != 1 or b.dtype != FLOAT32:
            # The kernel reads whole panels, so the rows are given room for that.
            roomy = launches.allocate((*batch, depth, panels * width), FLOAT32)
            copy(launches, b, roomy.narrowed(b.rank - 1, 0, columns))
            b = roomy
        view = b.restrided(
            (*batch, 1, panels, depth, width), (*b.strides[:-2], 0, width, b.strides[-2], 1)
        )
        spread = view.broadcast((*rows, panels, depth, width))
        return Panels(spread, self._microkernel, is_weight=False, run=self._depth)
