"""Users store pickles, so every later release must open those of versions 1 and 2."""

import pickle
import pickletools
import shutil
from pathlib import Path

import numpy as np
import pytest

import oarlock
from model import handmade
from oarlock.model.model import program_of

X = handmade.whole_numbers(1, 1, 3, 8, 8)
PROGRAM, WEIGHTS = handmade.convolution()


def assert_right(runner):
    np.testing.assert_array_equal(runner.run({"x": X})[0], handmade.convolved(X))


def test_version_1_opens():
    stored = pickle.loads(Path(__file__).with_name("version_1.pickle").read_bytes())
    assert_right(stored["model"])
    assert_right(stored["predictor"])
    assert program_of(stored["model"]).side_files == {"inference.yml": b"Global: {}\n"}
    assert stored["inputs"] == stored["model"].inputs
    assert (np.asarray(stored["ragged"]).tolist(), stored["ragged"].lod) == ([7, 8], [[0, 1, 2]])


def test_version_2_opens_with_its_outputs():
    model = pickle.loads(Path(__file__).with_name("version_2.pickle").read_bytes())
    assert [info.name for info in model.outputs] == ["y", "c"]
    assert_right(model)


def test_version_2_is_written():
    assert oarlock.load(PROGRAM, WEIGHTS).__getstate__()["version"] == 2


def test_a_pickle_names_public_classes_only():
    model = oarlock.load(PROGRAM, WEIGHTS)
    everything = [model, model.compile("reference"), model.inputs, oarlock.LoDTensor([1], [[0, 1]])]
    steps = pickletools.genops(pickle.dumps(everything, protocol=2))
    named = {text for step, text, _ in steps if step.name == "GLOBAL" and "oarlock" in text}
    assert named == {f"oarlock {n}" for n in ("Model", "Predictor", "TensorInfo", "LoDTensor")}


@pytest.mark.parametrize(
    ("program", "weights", "params"),
    [
        ("m.pdmodel", "m.pdiparams", None),
        ("m.pdmodel", "elsewhere/any", "elsewhere/any"),
        ("__model__", "__params__", None),
        ("__model__", "stray", None),
        ("__model__", "w", None),
        ("__model__", "elsewhere/w", "elsewhere"),
    ],
)
def test_a_pickle_needs_no_files(tmp_path, program, weights, params):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / program).write_bytes(PROGRAM)
    (tmp_path / weights).write_bytes(WEIGHTS)
    pickled = pickle.dumps(oarlock.load(tmp_path / program, params and tmp_path / params))
    shutil.rmtree(tmp_path)
    assert_right(pickle.loads(pickle.dumps(pickle.loads(pickled))))


def test_a_predictor_keeps_its_settings():
    predictor = pickle.loads(pickle.dumps(oarlock.load(PROGRAM, WEIGHTS).compile("reference", 3)))
    assert predictor._settings == {"engine": "reference", "threads": 3, "providers": None}
    assert_right(predictor)


def test_a_later_version_is_refused():
    with pytest.raises(oarlock.OarlockError, match=r"version 99.*Upgrade"):
        object.__new__(oarlock.Model).__setstate__({"version": 99})
