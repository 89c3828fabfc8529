"""Results belong to the caller, whatever an engine hands back."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest

import oarlock
from model import handmade
from model.handmade import op
from oarlock.errors import LimitError
from oarlock.model.predictor import compiled_of

ENGINES = ["native", "reference", "onnxruntime"]


@pytest.mark.parametrize("engine", ENGINES)
def test_results_share_memory_with_nothing(engine):
    weight = handmade.whole_numbers(0, 2, 3)
    ops = [
        op("relu", {"X": "x"}, {"Out": "y"}),
        op("reshape2", {"X": "y"}, {"Out": "flat"}, shape=[-1]),
        op("transpose2", {"X": "x"}, {"Out": "turned"}, axis=[1, 0]),
        op("relu", {"X": "w"}, {"Out": "folded"}),
    ]
    outputs = "x y y flat turned w folded"
    model = oarlock.load(*handmade.files({"x": ("float32", (2, 3))}, ops, outputs, {"w": weight}))
    predictor, x = model.compile(engine), handmade.whole_numbers(1, 2, 3)
    y = np.maximum(x, 0)
    expected = [x.copy(), y, y, y.ravel(), x.T.copy(), weight, np.maximum(weight, 0)]
    for _ in range(2):
        results = predictor.run({"x": x})
        assert not any(np.shares_memory(*pair) for pair in combinations([x, *results], 2))
        for result, wanted in zip(results, expected, strict=True):
            np.testing.assert_array_equal(result, wanted, strict=True)
            assert result.flags.c_contiguous
            result[...] = 99


@pytest.mark.parametrize("engine", ENGINES)
def test_later_runs_change_neither_earlier_results_nor_inputs(engine):
    predictor = oarlock.load(*handmade.convolution()).compile(engine)
    inputs = [handmade.whole_numbers(seed, 1, 3, 8, 8 + seed % 2) for seed in range(6)]
    originals = [x.copy() for x in inputs]
    results = [predictor.run({"x": x})[0] for x in inputs]
    for x, original, y in zip(inputs, originals, results):
        np.testing.assert_array_equal(x, original)
        np.testing.assert_array_equal(y, handmade.convolved(original))


def test_a_loop_that_assigns_to_its_input_leaves_the_callers_array():
    x = np.float32([1])
    assert oarlock.load(*handmade.count_to_ten()).run({"x": x, "step": [4]})[0].tolist() == [13]
    assert x.tolist() == [1]


def run_on(engine_run, fresh=()):
    predictor = oarlock.load(*handmade.echo()).compile("reference")
    engine = SimpleNamespace(run=lambda inputs, deadline: engine_run(), fresh_outputs=fresh)
    compiled_of(predictor).engine = engine
    return predictor.run({"x": np.zeros((1, 3))})


def test_only_what_an_engine_calls_fresh_is_handed_over_as_it_is():
    made = [np.zeros(6), np.zeros(6)]
    results = run_on(lambda: made, fresh={1})
    assert not np.shares_memory(results[0], made[0])
    assert results[1] is made[1]


def test_running_out_of_memory_is_a_limit_error():
    with pytest.raises(LimitError, match="does not fit in memory"):
        run_on(lambda: [np.empty(2**60, np.uint8)])
