"""ONNX has no packed sequences, so mappers pad them, work on all at once, and pack them again."""

from __future__ import annotations

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.ops.indexing import NonZero
from oarlock.writers.onnx.builder import OnnxBuilder


def made_by(x: Value, op_type: str) -> list[Value]:
    """The operands of the node of this type that made x, or nothing if another kind did."""
    node = x.producer
    while node is not None and node.op.name == "Identity":
        node = node.inputs[0].producer
    return node.inputs if node is not None and node.op.name == op_type else []


def _is_arange(x: Value) -> bool:
    """Whether x has one of the forms that `OnnxBuilder.arange` gives."""
    if bounds := made_by(x, "Range"):
        return [bound.constant for bound in bounds[::2]] == [0, 1]
    for op_type in ("Squeeze", "NonZero", "Expand"):
        if not (operands := made_by(x, op_type)):
            return False
        x = operands[0]
    return x.constant is not None and bool(x.constant.all())


def _common_length(g: OnnxBuilder, offsets: Value) -> Value | None:
    """The length of every sequence, if the offsets were made as multiples of one."""
    if offsets.constant is not None:
        lengths = np.unique(np.diff(offsets.constant))
        return g.constant(lengths) if len(lengths) == 1 else None
    counter, length = made_by(offsets, "Mul") or (offsets, offsets)
    if counter.constant is not None:
        counts_up = np.array_equal(counter.constant, np.arange(counter.constant.size))
    else:
        counts_up = _is_arange(counter)
    return g.flatten(length) if counts_up and length.type.size == 1 else None


class Padding:
    """The layout [steps, sequences, …] of the rows that `offsets` describes.

    With `mirrors`, sequences of several lengths are laid out from their last rows to their first.
    """

    def __init__(self, g: OnnxBuilder, offsets: Value, mirrors: bool = False) -> None:
        self._g, self._rows = g, g.gather(offsets, g.ints([-1]))
        self.count = g.sub(g.dim(offsets, 0), 1)
        common = _common_length(g, offsets)
        self.is_dense = common is not None
        self.is_mirrored = mirrors and not self.is_dense
        self._starts = g.narrow(offsets, 0, 0, -1)
        self.lengths = g.sub(g.narrow(offsets, 0, 1), self._starts)
        self.steps = common or g.reduce("max", g.ints([1, self.lengths]), keepdims=True)

    def going(self, step: Value) -> Value:
        """A mask [sequences, 1] of the sequences that are long enough to have this step."""
        return self._g.unsqueeze(self._g.apply("less", step, self.lengths), [1])

    def last(self, x: Value) -> Value:
        """Each sequence's final step of a padded x; any step of one that has none."""
        g = self._g
        step = g.apply("max", g.sub(self.lengths, 1), 0)
        places = g.add(g.mul(step, self.count), g.arange(self.count))
        shape = [g.mul(self.count, self.steps), g.narrow(g.shape(x), 0, 2)]
        return g.gather(g.reshape(x, shape, False), places, wraps=False)

    def pad(self, x: Value, filler: float = 0) -> Value:
        g, row_shape = self._g, self._g.narrow(self._g.shape(x), 0, 1)
        if self.is_dense:
            return g.move_axis(g.reshape(x, [self.count, self.steps, row_shape], False), 0, 1)
        x = g.reshape(x, [self._rows, row_shape], False)  # It fails unless the offsets cover x.
        step = g.unsqueeze(g.arange(self.steps), [1])
        within = g.sub(g.sub(self.lengths, 1), step) if self.is_mirrored else step
        present = g.apply("less", step, self.lengths)
        indices = g.where(present, g.add(self._starts, within), self._rows)
        return g.gather(g.concat([x, g.full([1, row_shape], filler, x.dtype)], 0), indices)

    def pack(self, x: Value) -> Value:
        g = self._g
        shape = [g.mul(self.count, self.steps), g.narrow(g.shape(x), 0, 2)]
        rows = g.reshape(g.move_axis(x, 0, 1), shape, False)
        if self.is_dense:
            return rows
        present = g.apply("less", g.arange(self.steps), g.unsqueeze(self.lengths, [1]))
        places = g.flatten(g.emit(NonZero(), g.flatten(present)))
        if self.is_mirrored:
            lasts = g.add(g.mul(g.arange(self.count), self.steps), g.sub(self.lengths, 1))
            mirror = g.sub(g.unsqueeze(lasts, [1]), g.arange(self.steps))
            places = g.gather(g.flatten(mirror), places, wraps=False)
        return g.gather(rows, places, wraps=False)
