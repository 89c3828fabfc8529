"""`precision="int8"` rounds each activation to its own row's grid, and then loses nothing.

Weights are 0 or ±1, which 8 bits hold exactly. Activations span 254 steps of a power of two, and
lie within 0.3 of a step. So the result must be the float layer's on the steps themselves.
"""

import math
import os

import numpy as np
import pytest

from oarlock.core.interpreter import Interpreter
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.matmul import MatMul
from oarlock.engines import Options, create_engine
from oarlock.errors import OperandError
from properties.budgets import SMALL_BUDGETS, use_budgets
from properties.guards import HAS_GUARDS, guard_native_engine, guarded_copy
from properties.test_low_precision import FOR_INTEGERS, Case, cases, image

CHANNELS = (32, 36, 48, 64, 67, 72, 96, 130)
FILTERS = (24, 32, 33, 64, 72, 130)


def weight(c, filters, channels, *window):
    """Of two neighboring channels, a filter has one, so that no pair can saturate."""
    signs = c.numbers.choice(np.float32([-1, 1]), (filters, channels, *window))
    signs[::2, ::2] = signs[1::2, 1::2] = 0
    return signs


def dense(c):
    """Each of these gives its result, and whether each row has a range of its own."""
    depth = c.pick(*CHANNELS, 312)
    x = c.input([*c.pick("x", "nx", "yx"), depth])
    matrix = c.constant(weight(c, c.pick(*FILTERS), depth).T.copy())
    return c.emit(MatMul(), x, matrix), True


def pointwise(c):
    axes, depth, stride = c.pick(1, 2, 2), c.pick(*CHANNELS), c.pick(1, 1, 2)
    op = Conv((stride,) * axes, ((0, 0),) * axes, (1,) * axes)
    filters = weight(c, c.pick(*FILTERS), depth, *[1] * axes)
    return c.emit(op, image(c, depth, axes), c.constant(filters)), True


def windowed(c):
    axes, groups = c.pick(1, 2, 2, 2), c.pick(1, 1, 2)
    depth = c.pick(*(n for n in (16, 18, *CHANNELS) if groups == 1 or n % 4 == 0))
    window = [c.pick(2, 3, 3, 5), c.pick(1, 2, 3)][:axes]
    strides, dilations = (tuple(c.pick(1, 1, 2) for _ in window) for _ in "ab")
    pads = tuple((c.pick(0, n // 2), c.pick(0, n // 2, 2)) for n in window)
    op = Conv(strides, pads, dilations, groups)
    filters = weight(c, groups * c.pick(*FILTERS), depth, *window)
    return c.emit(op, image(c, depth * groups, axes), c.constant(filters)), False


def on_a_grid(c, shape, by_row):
    """Values on the steps, and the same off them. The last two channels hold each row's range."""
    axis = next(n for n, size in enumerate(c.shapes[0]) if isinstance(size, int))
    rows = [size for n, size in enumerate(shape) if n != axis]
    ranges = [*(rows if by_row else [rows[0], *[1] * (len(rows) - 1)]), 1]
    lowest, step = -c.numbers.integers(0, 255, ranges), 2.0 ** c.numbers.integers(-9, 9, ranges)
    steps = lowest + c.numbers.integers(1, 254, (*rows, shape[axis]))
    steps[..., -2:] = lowest + np.array([0, 254])
    offsets = c.numbers.uniform(-0.3, 0.3, steps.shape)
    offsets[..., -2:] = 0
    return [
        np.moveaxis(values * step, -1, axis).astype(np.float32, order="C")
        for values in (steps, steps + offsets)
    ]


@pytest.mark.parametrize(
    ("layer", "seed", "emulated", "shapes"), [*cases([dense, pointwise, windowed], FOR_INTEGERS)]
)
def test_every_instruction_set_rounds_to_the_same_grid(monkeypatch, layer, seed, emulated, shapes):
    c = Case(seed * 1000 + sum(map(ord, emulated)), is_integer=False)
    monkeypatch.setenv("OARLOCK_TWINS", emulated)
    monkeypatch.setenv("OARLOCK_VECTORS", c.pick(*shapes))
    monkeypatch.setattr("oarlock.passes.dynamic_quantization._LARGE_HEAD", 0)
    monkeypatch.setattr("oarlock.passes.dynamic_quantization._STEM_LAYERS", 0)
    monkeypatch.setattr("oarlock.engines.native.selection.dynamic_quantize._WORTHWHILE", math.inf)
    use_budgets(monkeypatch, **{k: n for k, n in SMALL_BUDGETS.items() if c.pick(True, False)})
    at_end = c.pick(True, True, False)
    if HAS_GUARDS:
        guard_native_engine(monkeypatch, at_end, separate=c.pick(True, False))
    y, by_row = layer(c)
    c.graph.outputs = [y]
    print(c.graph, os.environ["OARLOCK_VECTORS"], flush=True)
    engine = create_engine("native", c.graph, Options(c.pick(1, 2, 3), None, "int8"))
    reference, checked = Interpreter(c.graph), 0
    while checked < 3:
        exact, given = on_a_grid(c, c.sample()[0].shape, by_row)
        try:
            (wanted,) = reference.run([exact])
        except OperandError:  # smaller than the window
            continue
        (got,) = engine.run([guarded_copy(given, at_end) if HAS_GUARDS else given])
        np.testing.assert_allclose(got, wanted, rtol=1e-6, strict=True)
        checked += 1
    assert not [each for each in engine.plannings() if "cannot be traced" in each.reason]
