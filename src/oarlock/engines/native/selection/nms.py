"""Non-maximum suppression stays in Python, as ops that call kernels for their inner loops."""

from __future__ import annotations

from oarlock.core.frozen import frozen
from oarlock.core.ops.nms import MatrixDecay, Nms
from oarlock.core.types import FLOAT32, Array
from oarlock.engines.native.base.target import InstructionSet
from oarlock.engines.native.kernels.nms import MOST_SCORES, decay_factors, survivors


@frozen
class NativeNms(Nms):
    isa: InstructionSet | None = None

    @property
    def name(self) -> str:
        return "nms"

    def survivors_of(self, boxes: Array, scores: Array) -> Array:
        suits = scores.dtype == FLOAT32 and 0 < scores.size < MOST_SCORES
        if self.isa is None or self.threshold is None or not suits:
            return super().survivors_of(boxes, scores)
        return survivors(self.isa, self, boxes, scores)


@frozen
class NativeMatrixDecay(MatrixDecay):
    isa: InstructionSet | None = None

    @property
    def name(self) -> str:
        return "matrix_decay"

    def decay_of(self, corners: Array) -> Array:
        if self.isa is None or corners.dtype != FLOAT32:
            return super().decay_of(corners)
        return decay_factors(self.isa, self, corners)
