"""Data that follows from sizes, and bounds or offsets that come with a run, replay one trace."""

import numpy as np
import pytest

from engines.native.agreement import agree, native, noise
from oarlock.core.ops.arange import Range
from oarlock.core.ops.indexing import Gather
from oarlock.core.ops.recurrent import Gru
from oarlock.core.ops.reduction import CumSum
from oarlock.core.ops.slicing import END, Slice
from oarlock.errors import OperandError


def positions(g, x):
    """As ERNIE counts them: the running sum of ones."""
    ones = g.expand(g.constant(1, "int64"), [g.dim(x, 0)])
    return g.sub(g.emit(CumSum(0), ones), ones)


def causal_mask(g, x):
    places = g.emit(Range(), *(g.reshape(n, []) for n in bounds(g, x)))
    return g.cast(g.apply("less", g.unsqueeze(places, [1]), places), "float32")


def bounds(g, x):
    return g.constant(0, "int64"), g.dim(x, 0), g.constant(1, "int64")


def rows_of_a_table(g, x):
    return g.slice(g.constant(noise(32, 8)), [0], [0], [g.dim(x, 0)])


def halves(g, x):
    rows = g.apply("max", g.dim(x, 0), g.constant(4, "int64"))
    return g.reshape(
        x, [g.apply("div", g.mul(rows, g.constant(4, "int64")), g.constant(2, "int64")), 4]
    )


FROM_SIZES = {
    "positions": lambda g, x: g.add(
        x, g.emit(Gather(0), g.constant(noise(32, 8)), positions(g, x))
    ),
    "a mask": lambda g, x: g.matmul(causal_mask(g, x), x),
    "rows of a table": lambda g, x: g.add(x, rows_of_a_table(g, x)),
    "a part of those": lambda g, x: g.concat([x, g.apply("exp", rows_of_a_table(g, x))], 1),
    "a size as a number": lambda g, x: g.div(x, g.cast(g.dim(x, 0), "float32")),
    "a size as an integer": lambda g, x: g.add(g.cast(x, "int64"), g.dim(x, 0)),
    "a quotient as a size": lambda g, x: g.apply("relu", halves(g, x)),
    "an output": positions,
}


@pytest.mark.usefixtures("guard_pages")
@pytest.mark.parametrize("name", FROM_SIZES)
def test_data_that_follows_from_sizes_is_traced(name, plannings):
    samples = [[noise(rows, 8)] for rows in range(10, 30)]
    engine = agree(FROM_SIZES[name], *samples)
    assert len(plannings) <= len(samples) // 3
    fresh = native(FROM_SIZES[name], samples[-1])
    np.testing.assert_array_equal(engine.run(samples[-1])[0], fresh.run(samples[-1])[0])


def test_a_replay_refuses_a_position_beyond_the_table():
    engine = agree(FROM_SIZES["positions"], *([noise(rows, 8)] for rows in (30, 31, 32)))
    with pytest.raises(OperandError, match=r"gather.*32"):
        engine.run([noise(33, 8)])


def ragged_gru(g, gates, offsets):
    first = g.expand(
        g.constant(0, "float32"), [g.sub(g.dim(offsets, 0), g.constant(1, "int64")), 4]
    )
    return g.emit_all(Gru(), gates, offsets, g.constant(noise(4, 12)), first)


def ragged_batch(seed, sequences=7):
    offsets = np.cumsum([0, *np.random.default_rng(seed).integers(0, 9, sequences)])
    return [noise(offsets[-1], 12), offsets]


@pytest.mark.usefixtures("guard_pages")
def test_new_ragged_batches_replay_a_trace(plannings):
    agree(ragged_gru, *map(ragged_batch, range(20)), threads=2)
    assert len(plannings) <= 4


@pytest.mark.parametrize(
    ("place", "change", "message"),
    [(-1, 1, "there are"), (-1, -1, "there are"), (0, -1, "start at 0"), (3, 99, "never decrease")],
)
def test_a_replay_refuses_wrong_offsets(place, change, message):
    engine = agree(ragged_gru, *map(ragged_batch, range(4)))
    gates, offsets = ragged_batch(3)
    offsets[place] += change
    with pytest.raises(OperandError, match=f"gru.*{message}"):
        engine.run([gates, offsets])


@pytest.mark.usefixtures("guard_pages")
def test_bounds_that_come_with_the_run_are_traced(plannings):
    def build(g, x, start, end, step):
        return g.apply("relu", g.emit(Slice((0,)), x, start, end, step))

    def sample(*bounds):
        return [noise(40, 8), *(np.array([bound]) for bound in bounds)]

    usual = [sample(start, start + 9 + start % 4, 1) for start in range(1, 20)]
    agree(build, *usual)
    assert len(plannings) <= 3
    odd = [
        (-5, 99, 1),
        (30, 2, -3),
        (5, 5, 1),
        (7, 3, 1),
        (2, END, 2),
        (-99, -1, 7),
        (-1, -END, -1),
    ]
    agree(build, *usual[:2], *(sample(*bounds) for bounds in odd))
