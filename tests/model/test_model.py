"""Loading and compiling, and models whose files change afterwards."""

import os
import pickle
import shutil

import numpy as np
import pytest

import oarlock
from model import handmade
from model.handmade import op
from oarlock import OarlockError
from oarlock.frontends import programs

X = handmade.whole_numbers(1, 1, 3, 8, 8)


def test_inputs_and_outputs_are_described():
    model = oarlock.load(*handmade.convolution())
    assert model.inputs == [oarlock.TensorInfo("x", np.dtype("float32"), (-1, 3, 8, 8), 0)]
    assert model.outputs == [oarlock.TensorInfo("y", np.dtype("float32"), (-1, 16, -1, -1), 0)]


def test_load_lists_every_unsupported_op():
    ops = [op(name, {"X": "x"}, {"Out": "x"}) for name in ("warp", "relu", "weft", "warp")]
    with pytest.raises(OarlockError, match=r"warp \(2\), weft \(1\)"):
        oarlock.load(*handmade.files({"x": ("float32", [1])}, ops, "x"))


def test_a_model_is_lowered_once_however_often_it_is_compiled(monkeypatch):
    lowerings = []
    lower = programs.lower_program
    monkeypatch.setattr(programs, "lower_program", lambda p: lowerings.append(p) or lower(p))
    model = oarlock.load(*handmade.convolution())
    model.run({"x": X})
    model.run({"x": X})
    assert len(lowerings) == 1
    for runner in [model.compile("reference"), model.compile(), model]:
        np.testing.assert_array_equal(runner.run({"x": X})[0], handmade.convolved(X))
    assert len(lowerings) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"engine": "cuda"}, "unknown engine 'cuda'.*native"),
        ({"threads": 0}, "threads"),
        ({"threads": 1.5}, "threads"),
        ({"providers": ["CUDAExecutionProvider"]}, "for the onnxruntime engine"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(OarlockError, match=message):
        oarlock.load(*handmade.echo()).compile(**settings)


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "5"])
def test_bad_timeout(timeout):
    with pytest.raises(OarlockError, match="positive number of seconds"):
        oarlock.load(*handmade.echo()).run({"x": [[1, 2, 3]]}, timeout)


TABLE = handmade.whole_numbers(3, 1100, 1000)  # large enough to be mapped, not read
ROW = handmade.whole_numbers(4, 1, 1100)


@pytest.fixture
def weights_file(tmp_path):
    ops = [
        op("matmul_v2", {"X": "x", "Y": "table"}, {"Out": "y"}),
        op("lookup_table_v2", {"Ids": "ids", "W": "table"}, {"Out": "rows"}),
    ]
    inputs = {"x": ("float32", (-1, 1100)), "ids": ("int64", (-1,))}
    program, weights = handmade.files(inputs, ops, "y rows", {"table": TABLE})
    (tmp_path / "model.pdmodel").write_bytes(program)
    path = tmp_path / "model.pdiparams"
    path.write_bytes(weights)
    os.utime(path, (0, 0))
    return path


def overwrite(path):
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))


def truncate(path):
    path.write_bytes(b"")


def replace(path):
    path.with_name("new").write_bytes(b"other weights")
    path.with_name("new").replace(path)


def assert_right(runner):
    product, rows = runner.run({"x": ROW, "ids": [1099, 0]})
    np.testing.assert_array_equal(product, ROW @ TABLE)
    np.testing.assert_array_equal(rows, TABLE[[1099, 0]])


@pytest.mark.parametrize("engine", ["native", "reference", "onnxruntime"])
def test_a_predictor_outlives_its_files(weights_file, engine):
    predictor = oarlock.load(weights_file).compile(engine)
    for damage in (overwrite, truncate):
        damage(weights_file)
        assert_right(predictor)


@pytest.mark.parametrize("damage", [overwrite, truncate])
def test_a_model_never_uses_weights_that_changed_under_it(weights_file, damage):
    model = oarlock.load(weights_file)
    damage(weights_file)
    if os.name == "nt":  # There the model has read the file, not mapped it.
        assert_right(model)
        assert_right(pickle.loads(pickle.dumps(model)))
        return
    for use in (model.compile, model.to_onnx, model.__getstate__):
        with pytest.raises(OarlockError, match=r"model\.pdiparams has changed.*Load it again"):
            use()


def save_anew(path):
    shutil.rmtree(path.parent)
    path.parent.mkdir()
    path.write_bytes(b"other weights")


@pytest.mark.parametrize("remove", [replace, os.unlink, save_anew])
def test_a_model_outlives_a_file_that_is_replaced_or_deleted(weights_file, remove):
    model = oarlock.load(weights_file)
    remove(weights_file)
    assert_right(model)
