"""Random arithmetic on sizes gives its NumPy meaning, whether a plan is fresh or replayed."""

import os
import random

import numpy as np
import pytest

from engines.native.agreement import native, noise
from oarlock.core.interpreter import Interpreter
from oarlock.core.liveness import prune
from oarlock.core.ops.arange import Range
from oarlock.core.ops.elementwise import Where
from oarlock.core.ops.indexing import Gather
from oarlock.core.ops.reduction import CumSum
from oarlock.core.ops.slicing import Slice
from oarlock.errors import OperandError
from writers.onnx.graphs import graph_of

SEEDS = range(*map(int, os.environ.get("PROPERTY_SEEDS", "0:25").split(":")))
FUNCTIONS = ["add", "sub", "mul", "div", "floor_div", "mod", "max", "min"]
COMPARISONS = ["equal", "less", "greater", "less_equal"]


def random_number(g, draw, numbers):
    """One more int64 of shape [1], from earlier ones."""
    a, b = draw.choice(numbers), draw.choice([*numbers, g.constant([draw.randint(-3, 9)], "int64")])
    kind = draw.random()
    if kind < 0.2:
        return g.emit(Where(), g.apply(draw.choice(COMPARISONS), a, b), a, draw.choice(numbers))
    if kind < 0.3:
        return g.cast(g.cast(a, draw.choice(["int32", "float32"])), "int64")
    return g.apply(draw.choice(FUNCTIONS), a, b)


def random_use(g, draw, x, a, b):
    """Something that takes two numbers as bounds, sizes or data."""
    one, table = g.constant([1], "int64"), g.constant(noise(64))
    small = g.apply("mod", a, g.constant([12], "int64"))
    places = g.emit(Range(), *(g.reshape(n, []) for n in (one, small, one)))
    column = g.reshape(g.slice(x, [1], [0], [1]), [-1, 1])
    uses = [
        lambda: g.emit(Slice((0,)), x, a, b, one),
        lambda: g.add(column, g.emit(Slice((0,)), table, a, b, one)),
        lambda: g.mul(x, g.cast(a, "float32")),
        lambda: g.add(column, g.emit(Gather(0), table, g.emit(CumSum(0), places))),
        lambda: g.concat([x, g.expand(g.cast(b, "float32"), [small, g.dim(x, 1)])], 0),
        lambda: g.add(places, b),
    ]
    return draw.choice(uses)()


@pytest.mark.parametrize("seed", SEEDS)
def test_shape_arithmetic_agrees(seed):
    def build(g, x, given):
        draw = random.Random(seed)
        sources = [g.dim(x, 0), g.dim(x, 1), given][: draw.randint(2, 3)]
        numbers = [g.reshape(source, [1]) for source in sources]
        for _ in range(draw.randint(0, 4)):
            numbers.append(random_number(g, draw, numbers))
        return [random_use(g, draw, x, numbers[-1], draw.choice(numbers)) for _ in range(2)]

    sizes = np.random.default_rng(seed).integers([1, 1, -4], 14, (25, 3))
    samples = [[noise(rows, columns), np.array([given])] for rows, columns, given in sizes]
    graph = graph_of(build, samples[0])
    prune(graph)  # The engine does not work out, and so cannot refuse, a number that is never used.
    engine, reference = native(build, samples[0]), Interpreter(graph)
    for inputs in samples:
        try:
            expected = reference.run(inputs)
        except OperandError:
            with pytest.raises(OperandError):
                engine.run(inputs)
            continue
        for got, wanted in zip(engine.run(inputs), expected, strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)
    assert not [each for each in engine.plannings() if "cannot be traced" in each.reason]
