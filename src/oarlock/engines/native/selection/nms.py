"""Non-maximum suppression. Its results fill the front of buffers that are large enough for any."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.builder import Builder
from oarlock.core.frozen import frozen
from oarlock.core.graph import Node, Value
from oarlock.core.op import Op
from oarlock.core.ops.nms import MatrixDecay, Nms
from oarlock.core.types import FLOAT32, INT64, TensorType, product
from oarlock.engines.native.base.views import View
from oarlock.engines.native.kernels.heap import MOST_KEYS
from oarlock.engines.native.kernels.matrix_nms import decay
from oarlock.engines.native.kernels.nms import suppress
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import Launcher, LaunchOutput, serves
from oarlock.errors import UnsupportedError


@frozen
class PaddedNms(Op):
    """An `Nms` whose first two results have rows to spare, which hold anything."""

    nms: Nms

    @property
    def name(self) -> str:
        return "nms"

    def infer(self, boxes: TensorType, scores: TensorType) -> tuple[TensorType, ...]:
        rows, picks, counts = self.nms.infer(boxes, scores)
        images, classes, count = scores.shape
        most = product((classes, count if self.nms.candidates is None else self.nms.candidates))
        room = product((images, most if self.nms.survivors is None else self.nms.survivors))
        if room is not None and room > _SPARE_ROWS:
            room = scores.size and min(room, scores.size)
        padded = (TensorType(x.dtype, (room, x.shape[1])) for x in (rows, picks))
        return *padded, counts


_SPARE_ROWS = 1 << 16  # With fewer, comparing with the number of scores would only add a guard.


def split_nms(node: Node, g: Builder) -> list[Value] | None:
    """The next segment reads the number of survivors, and cuts the buffers to that."""
    is_ranked = all(value.type.dims is not None for value in node.inputs)
    is_folded = all(value.constant is not None for value in node.inputs)
    if type(node.op) is not Nms or node.output.dtype != FLOAT32 or is_folded or not is_ranked:
        return None
    rows, picks, counts = g.emit_all(PaddedNms(node.op), *node.inputs)
    total = g.reduce("sum", counts, [0], keepdims=True)
    return [g.narrow(rows, 0, 0, total), g.narrow(picks, 0, 0, total), counts]


def _check_size(scores: View) -> None:
    if scores.shape[1] * scores.shape[2] > MOST_KEYS:
        raise UnsupportedError(f"NMS over more than {MOST_KEYS:,} scores is not supported")


@serves(PaddedNms)
class NmsLauncher(Launcher):
    takes_empty = True

    def launch(
        self, launches: Launches, result: LaunchOutput, boxes: View, scores: View
    ) -> Sequence[View]:
        _check_size(scores)
        rows = launches.allocate(result.shape, FLOAT32)
        picks = launches.allocate((rows.shape[0], 3), INT64)
        counts = launches.allocate(scores.shape[:1], INT64)
        suppress(launches, self.op.nms, boxes, scores, rows, picks, counts)
        return rows, picks, counts


@serves(MatrixDecay)
class MatrixDecayLauncher(Launcher):
    def launch(self, launches: Launches, result: LaunchOutput, boxes: View, scores: View) -> View:
        _check_size(scores)
        out = launches.allocate(result.shape, FLOAT32)
        decay(launches, self.op, boxes, scores, out)
        return out
