"""Tensors in JSON, read and written in tiny blocks, against the standard library and NumPy."""

import json
import random

import numpy as np
import pytest

from oarlock.errors import OarlockError
from oarlock.serving import json_reader, json_writer
from oarlock.serving.schema import RequestJson


@pytest.fixture(autouse=True)
def _tiny_blocks(monkeypatch):
    monkeypatch.setattr(json_reader, "_BLOCK_BYTES", 90)
    monkeypatch.setattr(json_writer, "_BLOCK_VALUES", 5)
    monkeypatch.setattr(json_writer, "_BLOCK_BYTES", 3)


def random_array(rng):
    shape = [rng.choice([1, 1, 2, 3, 5]) for _ in range(rng.randint(1, 3))]
    shape[-1] *= rng.random() > 0.1
    values = rng.choices([0, 1, -2.5, 1e-7, 3e20, np.nan, np.inf, -np.inf], k=np.prod(shape))
    return np.array(values, float).reshape(shape)


def read(data, shape):
    text = f'{{"inputs":[{{"data" : {data},"name":"x","datatype":"FP64","shape":{shape}}}]}}'
    parsed = RequestJson(text.encode())
    given = parsed.data_of(parsed.request.inputs[0])
    return json_reader.read_array(given, np.dtype(float), shape, "x", lambda: None)


def test_data_is_read_exactly_when_it_is_json_of_the_right_shape():
    rng, outcomes = random.Random(0), []
    for _ in range(6000):
        array = random_array(rng)
        given = rng.choice([array, array.ravel()]).tolist()
        text = list(json.dumps(given, indent=rng.choice([None, 1])))
        for _ in range(rng.choice([0, 1, 1, 2])):
            moved = text.pop(rng.randrange(len(text))) if text and rng.random() < 0.7 else ""
            text.insert(rng.randint(0, len(text)), rng.choice([moved, moved, *'[], 1"-']))
        text = "".join(text)
        try:
            expected = np.array(json.loads(text, parse_int=float))
            is_valid = array.shape == expected.shape or (
                expected.ndim < 2 and expected.size == array.size
            )
            is_valid &= np.isinf(expected).sum() == text.count("Infinity")  # no overflow
        except (ValueError, TypeError):
            is_valid = False
        outcomes.append(is_valid)
        if is_valid:
            np.testing.assert_array_equal(read(text, list(array.shape)), expected.ravel(), text)
        else:
            with pytest.raises(OarlockError):
                read(text, list(array.shape))
    assert 0.3 < np.mean(outcomes) < 0.7


def written(value):
    return json.loads(b"".join(json_writer.json_pieces(value)))


def test_arrays_are_written_as_their_lists():
    rng = random.Random(0)
    for _ in range(300):
        array = random_array(rng)
        record = written([{"a": {'"é': array}, "b": [1]}, {}])
        assert json.dumps(record) == json.dumps([{"a": {'"é': array.tolist()}, "b": [1]}, {}])


def test_other_dtypes_and_png_files_are_written():
    assert written({"z": np.array([1 + 2j]), "b": np.array(True), "png": b"abcd"}) == {
        "z": [[1, 2]],
        "b": True,
        "png": "data:image/png;base64,YWJjZA==",
    }
