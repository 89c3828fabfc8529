"""Loops on the native engine."""

import numpy as np
import pytest

from native.agreement import agree, kernels, noise
from oarlock.core.graph import Value
from oarlock.core.ops.control import Loop
from oarlock.core.ops.slicing import SetSlice
from oarlock.core.types import TensorType
from oarlock.errors import OperandError


def decoder(g, history, steady, turns):
    """Each turn writes a row that depends on all before it, and on a product that never changes."""
    first = [g.ints([0]), history]
    types = [TensorType(value.dtype, value.shape) for value in first]
    with g.region(list(map(Value, types))) as body:
        turn, rows = body.inputs
        fixed = g.matmul(steady, g.constant(noise(4, 6)))
        row = g.apply("tanh", g.add(g.reduce("sum", rows, [0], True), fixed))
        following = g.add(turn, 1)
        written = g.emit(SetSlice((0,)), rows, row, turn, following, g.ints([1]))
        body.outputs = [g.apply("less", following, turns), following, written]
    return g.emit_regions(Loop(), [g.apply("greater", turns, 0), *first], [body], types)[1]


def inputs(turns, steady=(1, 4)):
    return [noise(40, 6) / 9, noise(*steady), np.array([turns])]


def test_a_steady_loop_is_planned_once_and_stays_native(plannings):
    engine = agree(decoder, inputs(2))
    planned = len(plannings)
    (longer,) = engine.run(inputs(45))  # The last five turns write into empty slices.
    assert len(plannings) == planned
    np.testing.assert_array_equal(longer, agree(decoder, inputs(45)).run(inputs(45))[0])
    assert not any(kernel.startswith("NumPy") for kernel in kernels(engine, inputs(3)))


def test_invariant_work_is_done_once_and_only_if_the_loop_runs():
    engine = agree(decoder, inputs(5), inputs(0, steady=(1, 7)))
    assert sum(step.flops for step in engine.profile(inputs(5))) == 2 * 4 * 6
    with pytest.raises(OperandError, match="cannot multiply"):
        engine.run(inputs(1, steady=(1, 7)))


@pytest.mark.parametrize("rows", [1, 3])
def test_slices_whose_bounds_come_with_the_run(rows):
    def build(g, x, update, start, end):
        return g.emit(SetSlice((1,)), x, update, start, end, g.ints([1]))

    def sample(start, end):
        return [noise(2, 7, 5), noise(rows, 1), np.array([start]), np.array([end])]

    engine = agree(build, sample(1, 4), sample(-3, 2**62), sample(-99, -4))
    if rows == 1:
        agree(build, sample(5, 2), sample(0, 7))
    else:
        with pytest.raises(OperandError, match="cannot write 3 rows into a slice of 2"):
            engine.run(sample(5, 9))
