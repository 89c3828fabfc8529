"""The ways in which an ONNX model is held, and what a damaged or hostile file cannot do."""

import os
import pickle
import random

import numpy as np
import onnx
import pytest

import oarlock
from formats import writer
from frontends.onnx.models import parse
from model import handmade
from oarlock.errors import InputError, LimitError, ModelError

WEIGHT = np.arange(6, dtype="float32").reshape(3, 2)
X, Y = np.ones((1, 3), "float32"), [[6, 9]]


def product():
    return parse("(float[n,3] x) => (float[n,2] y) { y = MatMul(x, w) }", w=WEIGHT)


def gives(source, params=None):
    return oarlock.load(source, params).run({"x": X})[0].tolist()


def with_data_in(location, **entries):
    model = product()
    (tensor,) = model.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return model.SerializeToString()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "m").mkdir()
    return tmp_path / "m"


def test_a_file_a_prefix_a_folder_an_archive_or_bytes(folder):
    data = product().SerializeToString()
    (folder / "Net.ONNX").write_bytes(data)
    (folder.parent / "a.tar").write_bytes(writer.tar({"deep/net.onnx": data}))
    (folder.parent / "a.bin").write_bytes(data)
    (folder.parent / "b.onnx").write_bytes(data)
    names = ("m", "m/Net.ONNX", "a.tar", "a.bin", "b")
    assert [gives(source) for source in (data, *(folder.parent / n for n in names))] == [Y] * 6


def test_a_paddle_program_goes_first_even_further_down(folder):
    (folder / "inference.onnx").write_bytes(product().SerializeToString())
    (folder / "other.onnx").write_bytes(b"")
    assert gives(folder) == Y
    (folder / "paddle").mkdir()
    for name, data in zip(("a.pdmodel", "a.pdiparams"), handmade.convolution()):
        (folder / "paddle" / name).write_bytes(data)
    assert "pdmodel" in repr(oarlock.load(folder))


def test_two_models_in_a_folder_are_named(folder):
    for name in ("det.onnx", "rec.onnx"):
        (folder / name).write_bytes(product().SerializeToString())
    with pytest.raises(ModelError, match=r"2 models \(det.onnx, rec.onnx\)"):
        oarlock.load(folder)


def test_a_pickle_holds_the_external_data(folder):
    (folder / "m.onnx").write_bytes(with_data_in("./data/w", offset=3, length=24))
    (folder / "data").mkdir()
    (folder / "data/w").write_bytes(b"abc" + WEIGHT.tobytes() + b"more")
    pickled = pickle.dumps(oarlock.load(folder).compile("reference"))
    assert gives((folder / "m.onnx").read_bytes(), folder) == Y
    (folder / "data/w").unlink()
    assert pickle.loads(pickled).run({"x": X})[0].tolist() == Y
    with pytest.raises(ModelError, match="expected data/w in"):
        oarlock.load(folder)


@pytest.mark.parametrize("location", ["../secret", "..\\secret", "{}/secret", "a/../../secret", ""])
def test_external_data_stays_in_the_folder(folder, location):
    (folder.parent / "secret").write_bytes(WEIGHT.tobytes())
    (folder / "m.onnx").write_bytes(with_data_in(location.format(folder.parent)))
    with pytest.raises(ModelError, match="outside the model's folder"):
        oarlock.load(folder)


@pytest.mark.skipif(os.name == "nt", reason="Windows lets only administrators make links")
def test_a_link_may_lead_only_to_where_the_model_itself_lies(folder):
    blobs = folder.parent / "blobs"
    blobs.mkdir()
    (blobs / "1").write_bytes(with_data_in("w"))
    (blobs / "2").write_bytes(WEIGHT.tobytes())
    (folder / "w").symlink_to(blobs / "2")
    (folder / "cached.onnx").symlink_to(blobs / "1")
    (folder / "plain.onnx").write_bytes(with_data_in("w"))
    assert gives(folder / "cached.onnx") == Y
    with pytest.raises(ModelError, match="link that leads out"):
        oarlock.load(folder / "plain.onnx")


@pytest.mark.parametrize("entries", [{"offset": 8}, {"length": 8}, {"offset": -1}, {"length": "x"}])
def test_external_data_must_be_where_the_model_says(folder, entries):
    (folder / "w").write_bytes(WEIGHT.tobytes())
    with pytest.raises(ModelError, match=r"needs 24|no valid place"):
        oarlock.load(with_data_in("w", **entries), folder)


def test_declared_sizes_are_binding():
    model = oarlock.load(
        parse("(float[1,n] x) => (float[1,n] y) { y = Relu(x) }").SerializeToString()
    )
    with pytest.raises(InputError, match=r"shape \[2, 3\], but the model is fixed to \[1, -1\]"):
        model.run({"x": np.ones((2, 3))})
    with pytest.raises(InputError, match="fixed"):
        model.to_onnx(input_shapes={"x": [-1, 3]})
    assert (
        model.to_onnx(input_shapes={"x": [1, 3]})
        .graph.input[0]
        .type.tensor_type.shape.dim[1]
        .dim_value
        == 3
    )


def test_a_weight_that_is_listed_as_an_input_stays_a_weight():
    graph = "(float[n,3] x, float[3,2] w) => (float[n,2] y) { y = MatMul(x, w) }"
    assert gives(parse(graph, w=WEIGHT).SerializeToString()) == Y


def test_limits(monkeypatch):
    huge = product()
    huge.graph.initializer[0].dims[:] = [1 << 20, 1 << 20]
    with pytest.raises(LimitError, match="OARLOCK_MAX_TENSOR_BYTES"):
        oarlock.load(huge.SerializeToString())
    nodes = "y = Identity(c)"
    for _ in range(4):
        inner = f"g () => (bool y) {{ {nodes} }}"
        nodes = f"y = If<then_branch={inner}, else_branch={inner}>(c)"
    nested = parse(f"(bool c) => (bool y) {{ {nodes} }}").SerializeToString()
    assert oarlock.load(nested).run({"c": True}) == [True]
    for variable in ("OARLOCK_MAX_NESTING", "OARLOCK_MAX_OPS"):
        with monkeypatch.context() as patch, pytest.raises(LimitError, match=variable):
            patch.setenv(variable, "3")
            oarlock.load(nested)


def test_a_file_that_is_cut_anywhere_is_an_error(folder):
    data = product().SerializeToString()
    for size in range(len(data)):
        (folder / "m.onnx").write_bytes(data[:size])
        with pytest.raises(ModelError, match=r"m\.onnx"):
            oarlock.load(folder)


def test_changed_bytes_give_a_result_or_an_error():
    dice, data = random.Random(0), product().SerializeToString()
    refused = 0
    for _ in range(1500):
        changed = bytearray(data)
        changed[dice.randrange(len(data))] = dice.randrange(256)
        try:
            oarlock.load(changed).compile("reference").run({"x": X})
        except oarlock.OarlockError:
            refused += 1
    assert 500 < refused < 1400
