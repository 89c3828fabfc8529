"""Bfloat16 at a model's edges, and its rounding against that of ml_dtypes."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import oarlock
from formats import writer
from oarlock.core.ops.bfloat16 import RoundToBfloat16
from writers.onnx import graphs

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
W = np.array([1.5, -2, 2.0**100], BFLOAT16)
DECLARED, PARAMS = writer.weights({"w": W})
MODEL = writer.program({}, [], ["w"], DECLARED)


@pytest.mark.parametrize(
    "files",
    [{"a.pdmodel": MODEL, "a.pdiparams": PARAMS}, {"__model__": MODEL, "w": PARAMS}],
    ids=["joined", "loose"],
)
def test_an_output_comes_as_float32(files, tmp_path):
    model = pickle.loads(pickle.dumps(oarlock.load(writer.lay_out(tmp_path, files))))
    (result,) = model.run({})
    assert result.dtype == model.outputs[0].dtype == np.float32
    assert result.tolist() == [1.5, -2, 2.0**100]


def test_other_weights_of_two_bytes_are_refused():
    with pytest.raises(oarlock.OarlockError, match="expects bfloat16"):
        oarlock.load(MODEL, writer.record(np.zeros(3, "int16")))


def test_an_input_is_refused():
    with pytest.raises(oarlock.OarlockError, match="input x is bfloat16"):
        oarlock.load(writer.program({"x": W}, [], ["x"]))


@pytest.mark.parametrize("truncates", [False, True])
def test_every_number_and_the_ties_between_them(truncates):
    upper = np.arange(1 << 16, dtype="uint32")[:, None] << 16
    x = (upper | np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])).view("float32")
    with np.errstate(all="ignore"):
        cut = np.where(np.isnan(x), x, upper.view("float32"))
        expected = cut if truncates else x.astype(BFLOAT16).astype("float32")
    op = RoundToBfloat16(truncates)
    np.testing.assert_array_equal(op.compute(x), expected)
    exported = graphs.export(lambda g, x: g.emit(op, x), [x])
    np.testing.assert_array_equal(graphs.run(exported, [x])[0], expected)
