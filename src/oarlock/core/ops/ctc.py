"""What greedy CTC decoding needs of a recognizer's probabilities, which is far less than all."""

from __future__ import annotations

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import FLOAT32, INT64, Array, TensorType, check_dtypes
from oarlock.errors import OperandError

# The numbers in the state of a `RunningSoftmax`.
LARGEST, TOTAL, INDEX, LAST = range(4)


@frozen
class GreedyCtc(Op):
    """(probabilities) → the highest, its class, and the last class's, along the last axis."""

    def infer(self, x: TensorType) -> tuple[TensorType, ...]:
        if x.shape[-1] == 0:
            raise OperandError(f"{x} has no classes")
        probability = TensorType(check_dtypes(x, kinds="f"), x.shape[:-1])
        return probability, TensorType(INT64, x.shape[:-1]), probability

    def compute(self, x: Array) -> tuple[Array, ...]:
        best = x.argmax(axis=-1)
        return np.take_along_axis(x, best[..., None], -1)[..., 0], best.astype(INT64), x[..., -1]


@frozen
class RunningSoftmax(Op):
    """(logits, state?) → the state of an online softmax, after the classes from `first` on.

    On its last axis, a state has the largest logit, the total of exp(logit - largest), the class
    of the first largest, and the last logit.
    """

    first: int

    def infer(self, logits: TensorType, *state: TensorType) -> TensorType:
        return TensorType(FLOAT32, (*logits.shape[:-1], 4))

    def compute(self, logits: Array, *state: Array) -> Array:
        before = state[0] if state else np.array([-np.inf, 0, 0, 0], FLOAT32)
        own = logits.max(axis=-1)
        largest = np.maximum(own, before[..., LARGEST])
        total = np.exp(logits - largest[..., None]).sum(axis=-1)
        total += before[..., TOTAL] * np.exp(before[..., LARGEST] - largest)
        index = np.where(
            own > before[..., LARGEST], logits.argmax(axis=-1) + self.first, before[..., INDEX]
        )
        return np.stack([largest, total, index, logits[..., -1]], -1).astype(FLOAT32)
