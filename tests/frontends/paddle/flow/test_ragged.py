"""Offsets at a model's edges, and ragged operands that an op cannot take."""

import numpy as np
import onnxruntime
import pytest

import oarlock
from frontends.paddle.flow.programs import Writer, ragged

ROWS = [[1, 2], [3, 4], [5, 6]]


def writer(levels):
    w = Writer()
    w.input("x", [-1, 2], levels=levels)
    return w


def pooled(w, x="x"):
    return w.op("sequence_pool", {"X": x}, pooltype="SUM")


@pytest.mark.parametrize("declared", [0, 1])
@pytest.mark.parametrize("lod", [[], [[0, 1, 3]], [[0, 2], [0, 1, 3]]])
def test_offsets_that_only_pass_through_may_be_any_or_none(declared, lod, engine):
    w = writer(declared)
    (got,) = w.runner(engine, w.scale("x", 2))(x=ragged(ROWS, *lod) if lod else ROWS)
    assert np.asarray(got).tolist() == [[2, 4], [6, 8], [10, 12]]
    assert getattr(got, "lod", []) == lod


def test_offsets_that_only_make_other_offsets_may_be_left_out(engine):
    w = writer(1)
    run = w.runner(engine, w.op("concat", {"X": "x x"}, axis=0))
    assert run(x=ragged(ROWS, [0, 1, 3]))[0].lod == [[0, 1, 3, 4, 6]]
    (plain,) = run(x=ROWS)
    assert isinstance(plain, np.ndarray)
    assert plain.tolist() == ROWS * 2


@pytest.mark.parametrize("declared", [0, 1])
def test_an_input_that_an_op_needs_ragged_must_be_so(declared, engine):
    w = writer(declared)
    output = pooled(w, w.scale("x", 2))
    assert w.model(output).inputs[0].lod_level == 1
    run = w.runner(engine, output)
    assert run(x=ragged(ROWS, [0, 1, 3]))[0].tolist() == [[2, 4], [16, 20]]
    with pytest.raises(oarlock.OarlockError, match=r"input x is ragged.*got a plain array"):
        run(x=ROWS)
    with pytest.raises(oarlock.OarlockError, match="1 level of offsets, got 2"):
        run(x=ragged(ROWS, [0, 2], [0, 1, 3]))


def test_an_op_that_drops_offsets_cannot_feed_a_sequence_op():
    w = writer(1)
    with pytest.raises(oarlock.OarlockError, match=r"sequence_pool.*levels of LoD, got 0"):
        w.runner("reference", pooled(w, w.op("transpose2", {"X": "x"}, axis=[1, 0])))


def test_offsets_that_no_longer_fit_the_rows_are_not_used(engine):
    w = writer(1)
    doubled = w.op("expand", {"X": "x"}, expand_times=[2, 1])
    assert isinstance(w.runner(engine, doubled)(x=ragged(ROWS, [0, 3]))[0], np.ndarray)
    with pytest.raises(oarlock.OarlockError, match="offsets end at its last row"):
        w.runner(engine, pooled(w, doubled))(x=ragged(ROWS, [0, 3]))


@pytest.mark.parametrize(
    ("offsets", "message"),
    [([1, 3], "start at 0"), ([0, 2, 1, 3], "never decrease"), ([0, 2], "end at its last row")],
)
def test_bad_offsets_given_as_data_are_an_error(offsets, message, engine):
    w = writer(0)
    reset = w.op("lod_reset", {"X": "x", "Y": w.input("offsets", [-1], "int32")})
    with pytest.raises(oarlock.OarlockError, match=message):
        w.runner(engine, pooled(w, reset))(x=ROWS, offsets=offsets)


@pytest.mark.parametrize(
    ("op_type", "slots", "attrs", "message"),
    [
        ("sequence_reshape", {}, {"new_dim": 3}, "does not divide into rows of 3"),
        ("sequence_pad", {"PadValue": [0]}, {"padded_length": 1}, "longer than padded_length"),
        ("sequence_unpad", {"Length": [1, 3, 1]}, {}, "longer than the padded"),
        ("sequence_unpad", {"Length": [1, 1]}, {}, "one length a sequence"),
        ("sequence_slice", {"Offset": [0, 1], "Length": [1, 2]}, {}, "outside its sequence"),
        ("sequence_expand_as", {"Y": "x"}, {}, "one row or sequence for each sequence"),
        ("sequence_pool", {}, {"pooltype": "MEDIAN"}, "pooltype = 'MEDIAN'"),
        ("sequence_conv", {"Filter": [[1]]}, {"contextStride": 2}, "stride = 2"),
    ],
)
def test_sequence_ops_refuse_what_does_not_fit(op_type, slots, attrs, message, engine):
    w = writer(1)
    slots = {slot: x if x == "x" else w.weight(x, "int64") for slot, x in slots.items()}
    output = w.op(op_type, {"X": "x", **slots}, **attrs)
    with pytest.raises(oarlock.OarlockError, match=message):
        w.runner(engine, output)(x=ragged(ROWS, [0, 1, 3]))


def test_onnx_takes_the_offsets_it_needs_and_gives_them_last():
    w = writer(2)
    w.input("passing", [-1, 2], levels=1)
    model = w.model(w.assign(pooled(w), w.variable("sums")), "passing").to_onnx()
    assert [port.name for port in model.graph.input] == ["x", "passing", "x.lod1", "x.lod"]
    assert [port.name for port in model.graph.output][::2] == ["sums", "sums.lod"]
    rows = np.array(ROWS, np.float32)
    offsets = {"x.lod1": np.array([0, 0, 2], np.int64), "x.lod": np.array([0, 1, 3], np.int64)}
    session = onnxruntime.InferenceSession(model.SerializeToString())
    sums, _, lod = session.run(None, {"x": rows, "passing": rows, **offsets})
    assert (sums.tolist(), lod.tolist()) == ([[1, 2], [8, 10]], [0, 0, 2])
