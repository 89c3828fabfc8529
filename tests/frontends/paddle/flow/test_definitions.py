"""Results worked out by hand, where no release of Paddle can give them."""

import math

import numpy as np
import pytest

import oarlock
from frontends.paddle.flow.programs import Writer, ragged

ENGINES = ["reference", "native", "onnxruntime"]
X = ragged([[1], [2], [3], [4]], [0, 3, 4])
Y = ragged([[10], [20], [30], [40]], [0, 2, 4])


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def w():
    writer = Writer()
    writer.input("x", [-1, 1], levels=1)
    writer.input("y", [-1, 1], levels=1)
    return writer


def result(w, engine, output):
    return np.asarray(w.runner(engine, output)(x=X, y=Y)[0])


def fused_gru(w, h0=None, scratch=None, **attrs):
    """The update gate is always 0.75 and the candidate is the input."""
    weights = {"WeightX": [[0, 0, 1]], "WeightH": [[0, 0, 0]], "Bias": [[math.log(3), 0, 0]]}
    slots = {"X": "x"} | {slot: w.weight(values) for slot, values in weights.items()}
    slots |= {} if h0 is None else {"H0": h0}
    outputs = {"Hidden": w.variable()} | ({} if scratch is None else {"ReorderedH0": scratch})
    return w.op("fusion_gru", slots, outputs, activation="identity", **attrs)


def test_fusion_gru_honors_origin_mode(w, engine):
    got = result(w, engine, fused_gru(w, origin_mode=True))
    np.testing.assert_allclose(got.ravel(), [0.25, 0.6875, 1.265625, 1], rtol=1e-6)


@pytest.mark.parametrize("absent", [None, "", "@EMPTY@", "undeclared"])
def test_every_way_to_leave_a_slot_out_means_the_same(w, absent):
    got = result(w, "reference", fused_gru(w, h0=absent, scratch=absent))
    np.testing.assert_allclose(got.ravel(), [0.75, 1.6875, 2.671875, 3], rtol=1e-6)


def test_two_names_in_a_slot_for_one_are_an_error(w):
    with pytest.raises(oarlock.OarlockError, match="input h0 takes one tensor, got 2"):
        result(w, "reference", fused_gru(w, h0="x y"))


def test_an_initial_state_for_another_batch_is_an_error(w):
    with pytest.raises(oarlock.OarlockError, match=r"initial state of shape \[2, 1\]"):
        result(w, "reference", fused_gru(w, h0="y"))


def test_sequence_softmax_does_not_overflow(w, engine):
    got = result(w, engine, w.op("sequence_softmax", {"X": w.scale("y", 0, 500)}))
    assert got.ravel().tolist() == [0.5] * 4


@pytest.mark.parametrize(
    ("kind", "expected"), [(1, [11, 22, 3, 34]), (2, [-9, -18, 3, -26]), (3, [10, 40, 3, 120])]
)
def test_sequence_arithmetic(w, kind, expected, engine):
    output = w.op("sequence_arithmetic", {"X": "x", "Y": "y"}, op_type=kind)
    assert result(w, engine, output).ravel().tolist() == expected


def test_sequence_pool_concat(w, engine):
    output = w.op("sequence_pool_concat", {"X": "x y"}, pooltype=["AVERAGE", "LAST"])
    assert result(w, engine, output).tolist() == [[2, 20], [4, 40]]


def test_sequence_reverse_embedding(w, engine):
    slots = {"Ids": w.op("cast", {"X": "x"}, out_dtype=3), "W": w.weight([[5], [6], [7], [8], [9]])}
    output = w.op("sequence_reverse_embedding", slots, padding_idx=2)
    assert result(w, engine, output).tolist() == [[8], [0], [6], [9]]


@pytest.mark.parametrize(
    ("bounds", "message"),
    [((0, 5, 0), "step 0"), ((5, 0, 1), "leads away"), ((0, np.inf, 1), "inf")],
)
def test_a_range_that_never_ends_is_an_error(bounds, message):
    w = Writer()
    slots = {slot: w.input(slot, [1]) for slot in ("Start", "End", "Step")}
    run = w.runner("reference", w.op("range", slots))
    with pytest.raises(oarlock.OarlockError, match=message):
        run(**{slot: [bound] for slot, bound in zip(slots, bounds)})


def test_concat_on_a_fed_axis_that_is_out_of_range_is_an_error(w):
    output = w.op("concat", {"X": "x y", "AxisTensor": w.input("axis", [1], "int32")})
    with pytest.raises(oarlock.OarlockError, match="cannot be joined along the axis"):
        w.runner("reference", output)(x=X, y=Y, axis=[2])
