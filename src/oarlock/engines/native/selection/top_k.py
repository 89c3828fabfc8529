"""Top-k, on elements of 32 bits."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.ops.reduction import TopK
from oarlock.core.types import FLOAT32, INT32, INT64, TensorType
from oarlock.engines.native.base.views import View, inverse
from oarlock.engines.native.kernels.heap import MOST_KEYS
from oarlock.engines.native.kernels.top_k import top_k
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import Launcher, LaunchOutput, serves
from oarlock.errors import UnsupportedError


@serves(TopK)
class TopKLauncher(Launcher):
    known = slice(1, None)
    takes_traced = True

    @classmethod
    def accepts(cls, op: TopK, operands: Sequence[TensorType]) -> bool:
        return operands[0].dtype in (FLOAT32, INT32)

    def launch(
        self, launches: Launches, result: LaunchOutput, x: View, k: View
    ) -> tuple[View, ...]:
        axis = self.op.axis % x.rank
        if x.shape[axis] > MOST_KEYS:
            raise UnsupportedError(f"top-k over more than {MOST_KEYS:,} elements is not supported")
        order = [*(other for other in range(x.rank) if other != axis), axis]
        shape = tuple(result.shape[each] for each in order)
        values, indices = (launches.allocate(shape, dtype) for dtype in (x.dtype, INT64))
        top_k(launches, self.op.largest, x.transposed(order), values, indices)
        return values.transposed(inverse(order)), indices.transposed(inverse(order))
