"""A graph under construction that knows each value's contents for one example input."""

import random

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.interpreter import evaluate
from oarlock.core.types import FLOAT32, TensorType
from oarlock.errors import OperandError

# Ones, primes, and sizes on either side of each vector width.
CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 67)
SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 11, 13, 16, 17, 23, 29, 37)
_MOST_ELEMENTS = 200_000


class Draft(Builder):
    def __init__(self, seed):
        super().__init__()
        self.random = random.Random(seed)
        self._numbers = np.random.RandomState(self.random.getrandbits(32))
        self._examples = {}

    def pick(self, *options):
        return self.random.choice(options)

    def picks(self, count, *options):
        return tuple(self.pick(*options) for _ in range(count))

    def noise(self, shape):
        return np.asarray(self._numbers.standard_normal(shape), FLOAT32)

    def weight(self, shape, fan_in=1):
        return self.constant(self.noise(shape) / max(fan_in, 1) ** 0.5, FLOAT32)

    def input(self, shape, free=()):
        """An input whose axes in `free` are told only by the run."""
        dims = tuple(None if axis in free else size for axis, size in enumerate(shape))
        value = Value(TensorType(FLOAT32, dims), f"x{len(self.graph.inputs)}")
        self.graph.inputs.append(value)
        self._examples[value] = self.noise(shape)
        return value

    def example(self, value):
        return self._examples.get(value, value.constant)

    def sizes(self, value):
        return self.example(value).shape

    def emit_all(self, op, *operands):
        results = super().emit_all(op, *operands)
        if node := results[0].producer:
            with np.errstate(all="ignore"):
                examples = evaluate(node, [self.example(value) for value in operands])
            if examples[0].size > _MOST_ELEMENTS:
                raise OperandError("too large for a quick test")
            self._examples.update(zip(results, examples))
        return results

    def grow(self, x, layers, count):
        """A chain of layers drawn from `layers`, with every value on the way."""
        values = [x]
        for _ in range(100):
            nodes, inputs = len(self.graph.nodes), len(self.graph.inputs)
            try:
                values.append(self.pick(*layers)(self, values[-1]))
            except OperandError:  # The settings drawn do not suit this shape.
                del self.graph.nodes[nodes:], self.graph.inputs[inputs:]
            if len(values) > count:
                break
        return values

    def samples(self):
        """The example, inputs with other dynamic sizes, an empty batch, and the example again."""
        inputs = self.graph.inputs
        example = [self.example(value) for value in inputs]
        yield example
        for batch in (self.pick(1, 2, 3), 1, 0):
            others = (batch, *self.picks(5, *SIZES))
            yield [self.noise([n or others[i] for i, n in enumerate(x.shape)]) for x in inputs]
        yield example
