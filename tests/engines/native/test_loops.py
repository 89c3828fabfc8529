"""Loops on the native engine."""

import numpy as np
import pytest

from engines.native.agreement import agree, kernels, noise
from oarlock.core.graph import Value
from oarlock.core.ops.control import Loop
from oarlock.core.ops.slicing import SetSlice
from oarlock.core.types import TensorType
from oarlock.engines.native.base.host import current_target
from oarlock.engines.native.optimize import optimized
from oarlock.engines.native.selection.movement import SetRangeInPlace
from oarlock.errors import OperandError
from writers.onnx.graphs import graph_of


def decoder(g, history, steady, iterations):
    """Each iteration writes a row that depends on all before it, and on an invariant matmul."""
    first = [g.ints([0]), history]
    types = [TensorType(value.dtype, value.shape) for value in first]
    with g.region(list(map(Value, types))) as body:
        iteration, rows = body.inputs
        fixed = g.matmul(steady, g.constant(noise(4, 6)))
        row = g.apply("tanh", g.add(g.reduce("sum", rows, [0], True), fixed))
        following = g.add(iteration, 1)
        written = g.emit(SetSlice((0,)), rows, row, iteration, following, g.ints([1]))
        body.outputs = [g.apply("less", following, iterations), following, written]
    return g.emit_regions(Loop(), [g.apply("greater", iterations, 0), *first], [body], types)[1]


def inputs(iterations, steady=(1, 4)):
    return [noise(40, 6) / 9, noise(*steady), np.array([iterations])]


def test_a_steady_loop_is_planned_once_and_stays_native(plannings):
    engine = agree(decoder, inputs(2))
    planned = len(plannings)
    (longer,) = engine.run(inputs(45))  # The last five iterations write into empty slices.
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


def filling(iteration_body):
    """A loop that carries a buffer and one more tensor. `iteration_body` gives the next of each."""

    def build(g, buffer, other, iterations):
        first = [g.ints([0]), buffer, other]
        types = [TensorType(value.dtype, (None,) * value.rank) for value in first]
        types[0] = TensorType(first[0].dtype, (1,))
        with g.region(list(map(Value, types))) as body:
            iteration, rows, extra = body.inputs
            following = g.add(iteration, 1)

            def write(into, row):
                return g.emit(SetSlice((0,)), into, row, iteration, following, g.ints([1]))

            body.outputs = [g.apply("less", following, iterations), following]
            body.outputs += iteration_body(g, rows, extra, iteration, write)
        return g.emit_regions(Loop(), [g.apply("greater", iterations, 0), *first], [body], types)[
            1:
        ]

    return build


def _from_the_row_before(g, rows, extra, iteration, write):
    row = g.add(g.gather(rows, g.sub(iteration, 1)), 1)
    return write(write(rows, g.mul(row, 9)), row), extra


def _reads_what_is_written(g, rows, extra, iteration, write):
    written = write(rows, g.add(g.narrow(extra, 0, 0, 1), 1))
    return written, g.reduce("sum", g.narrow(written, 0, 0, g.add(iteration, 1)), [0], True)


def _keeps_the_old_buffer(g, rows, extra, iteration, write):
    return write(rows, g.cast(g.unsqueeze(iteration, [1]), "float32")), rows


def _reads_the_old_buffer_later(g, rows, extra, iteration, write):
    written = write(rows, g.cast(g.unsqueeze(iteration, [1]), "float32"))
    return written, g.sub(written, rows)


def _keeps_a_view(g, rows, extra, iteration, write):
    written = write(rows, g.cast(g.unsqueeze(iteration, [1]), "float32"))
    return written, g.narrow(written, 0, iteration, g.add(iteration, 2))


def _writes_a_view_of_itself(g, rows, extra, iteration, write):
    return write(rows, g.slice(rows, [0, 1], [0, -1], [1, -99], [1, -1])), extra


@pytest.mark.parametrize(
    ("iteration_body", "in_place"),
    [
        (_from_the_row_before, True),
        (_reads_what_is_written, True),
        (_keeps_the_old_buffer, False),
        (_reads_the_old_buffer_later, False),
        (_keeps_a_view, False),
        (_writes_a_view_of_itself, False),
    ],
)
def test_a_carried_buffer_is_written_in_place_only_where_nothing_can_tell(iteration_body, in_place):
    sample = [noise(9, 6), noise(9, 6, seed=1), np.array([7])]
    agree(filling(iteration_body), sample, sample)
    np.testing.assert_array_equal(sample[0], noise(9, 6))
    graph = optimized(graph_of(filling(iteration_body), sample), current_target())
    assert any(type(node.op) is SetRangeInPlace for node in graph.walk()) == in_place
