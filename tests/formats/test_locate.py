import os
import subprocess
import sys

import numpy as np
import pytest

from formats.writer import JSON, PAIR, PARAMS, PDMODEL, W, lay_out, program, tar, weights
from oarlock.errors import InputError, ModelError
from oarlock.formats.read import read_model

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
WEB_PAGE = b"\n<!DOCTYPE html>\n<html><title>404</title></html>"
CHECKPOINT = b"\x80\x02}q\x00."


def inside(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def assert_is_the_model(read):
    assert [port.name for port in read.inputs + read.outputs] == ["x", "y"]
    np.testing.assert_array_equal(read.weights["w"], W)


@pytest.mark.parametrize(
    ("files", "path"),
    [
        (PAIR, ""),
        (PAIR, "inference.pdmodel"),
        (PAIR, "inference.pdiparams"),
        (PAIR, "inference"),
        (inside("download/det_infer", PAIR), ""),
        (inside("模型 一", PAIR), "模型 一"),
        ({**PAIR, "._inference.pdmodel": b"\0\5", "config.json": b'{"a": 1}'}, ""),
        ({**PAIR, "inference.pdiparams.info": CHECKPOINT, "best.pdparams": CHECKPOINT}, ""),
        ({"v1.2.json": JSON, "v1.2.pdiparams": PARAMS}, "v1.2"),
        ({"v1.2.json": JSON, "v1.2.pdiparams": PARAMS}, "v1.2.pdiparams"),
        ({"misnamed.pdmodel": JSON, "misnamed.pdiparams": PARAMS}, ""),
        ({"__model__": PDMODEL, "w": PARAMS}, ""),
        ({"__model__.json": JSON, "w": PARAMS}, ""),
        ({"__model__": PDMODEL, "__params__": PARAMS}, "__params__"),
        ({"__model__": PDMODEL, "anything": PARAMS}, ""),
        ({"model": PDMODEL, "params": PARAMS}, ""),
        ({"a.tar": tar(inside("det_infer", PAIR))}, "a.tar"),
        ({"a.tar.gz": tar(inside("./det_infer", PAIR), "gz")}, "a.tar.gz"),
        ({"no-suffix": tar({**PAIR, "__MACOSX/x.pdmodel": b"?"}, "xz")}, "no-suffix"),
        ({"a.tar": tar({"m/__model__": PDMODEL, "m/w": PARAMS})}, "a.tar"),
    ],
)
def test_finds_the_model(tmp_path, files, path):
    assert_is_the_model(read_model(lay_out(tmp_path, files) / path))


def test_takes_bytes_and_paths_in_any_mixture(tmp_path):
    lay_out(tmp_path, {"program": PDMODEL, "elsewhere/w": PARAMS})
    assert_is_the_model(read_model(PDMODEL, PARAMS))
    assert_is_the_model(read_model(bytearray(JSON), str(tmp_path / "elsewhere/w")))
    assert_is_the_model(read_model(tmp_path / "program", memoryview(PARAMS)))
    assert_is_the_model(read_model(tmp_path / "program", tmp_path / "elsewhere"))
    assert_is_the_model(read_model(tar(PAIR, "gz")))


def test_both_spellings_of_one_model_are_not_two_models(tmp_path):
    assert read_model(lay_out(tmp_path, {**PAIR, "inference.json": JSON})).dialect == "pir"
    assert read_model(tmp_path / "inference.pdmodel").dialect == "legacy"


def test_side_files_come_along(tmp_path):
    files = {**PAIR, "inference.yml": b"a: 1", "notes.yml": b"b: 2"}
    assert read_model(lay_out(tmp_path, files)).side_files == {"inference.yml": b"a: 1"}
    assert read_model(tar(inside("m", files))).side_files == {"inference.yml": b"a: 1"}


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        ({}, "nothing", "no model at .*nothing"),
        ({"readme.txt": b"hello"}, "", "no model in"),
        ({"inference.pdmodel": PDMODEL}, "", "expected inference.pdiparams beside it"),
        ({"a.pdmodel": PDMODEL, "b.pdiparams": PARAMS}, "", "expected a.pdiparams"),
        ({"a.pdiparams": PARAMS}, "a.pdiparams", "holds weights only"),
        ({**PAIR, "inference.pdiparams": LFS_POINTER}, "", r"pdiparams is a Git LFS.*git lfs pull"),
        ({**PAIR, "inference.pdmodel": LFS_POINTER}, "", "pdmodel is a Git LFS pointer"),
        ({"m.json": LFS_POINTER, "m.pdiparams": PARAMS}, "", "m.json is a Git LFS pointer"),
        ({**PAIR, "inference.pdiparams": WEB_PAGE}, "", "is a web page.*Download"),
        ({"a.tar": WEB_PAGE}, "a.tar", "is a web page"),
        ({**PAIR, "inference.pdiparams": b""}, "", "pdiparams is empty"),
        ({"best.pdparams": CHECKPOINT}, "", "training checkpoint.*paddle.jit.save"),
        ({"best.pdparams": CHECKPOINT}, "best.pdparams", "training checkpoint"),
        ({"a.pdmodel": PDMODEL, "a.pdparams": CHECKPOINT}, "", "a.pdparams is a training"),
        ({"a.onnx": b"\x08\x07\x12\x01p"}, "a.onnx", "damaged or incomplete ONNX model"),
        ({"a.zip": b"PK\3\4"}, "a.zip", "Unpack it first"),
        ({"a.pdmodel": b"\x91\xe3 secret"}, "", "starts with 91 e3 20 73 65 63 72 65.*encrypted"),
        ({"a.pdmodel": b"Not found"}, "", 'starts with "Not foun"'),
        ({**PAIR, "b.pdmodel": PDMODEL}, "", r"2 models \(b.pdmodel, inference.pdmodel\)"),
        (inside("det", PAIR) | inside("rec", PAIR), "", r"2 models \(det/inference.pdmodel, rec/"),
        ({"a.tar": tar(PAIR)[:600]}, "a.tar", "damaged or incomplete archive"),
        ({"a.tgz": tar(PAIR, "gz")[:-20]}, "a.tgz", "damaged or incomplete archive"),
    ],
)
def test_says_what_is_wrong(tmp_path, files, path, message):
    with pytest.raises(ModelError, match=message):
        read_model(lay_out(tmp_path, files) / path)


def test_bytes_need_their_weights():
    with pytest.raises(ModelError, match="pass them as `params`"):
        read_model(PDMODEL)


def test_a_source_of_another_type_is_refused():
    with pytest.raises(InputError, match="path or bytes, but got int"):
        read_model(3)


@pytest.mark.parametrize("name", ["../w", "sub/../../w", "..\\w", "{outside}"])
def test_a_weight_name_cannot_leave_the_folder(tmp_path, name):
    name = name.format(outside=tmp_path / "w")
    escaping = program({"x": [2]}, [], ["x"], weights({name: W})[0])
    lay_out(tmp_path, {"w": PARAMS, "m/__model__": escaping, "m/sub/other": b""})
    with pytest.raises(ModelError, match="leads out of"):
        read_model(tmp_path / "m")


@pytest.mark.parametrize("name", ["../evil", "/evil", "m/../../evil"])
def test_an_archive_member_cannot_leave_it(name):
    with pytest.raises(ModelError, match="leads out of it"):
        read_model(tar({**PAIR, name: b"x"}))


def test_links_in_an_archive_are_not_followed(tmp_path):
    target = lay_out(tmp_path, PAIR) / "inference.pdiparams"
    with pytest.raises(ModelError, match=r"weights of .* are missing"):
        read_model(tar({**PAIR, "inference.pdiparams": str(target)}))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "m.pdmodel")
    with pytest.raises(ModelError, match="is not a file"):
        read_model(tmp_path / "m.pdmodel")


def test_chinese_names_under_a_c_locale(tmp_path):
    named = program({"x": [2]}, [], ["x"], weights({"权重": W})[0])
    lay_out(tmp_path, {"模型/__model__": named, "模型/权重": PARAMS, "模型/other": PARAMS})
    code = f"""
from oarlock.formats.read import read_model
print(read_model({str(tmp_path / "模型")!a}).weights[{"权重"!a}].tolist())
"""
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | locale, capture_output=True, text=True
    )
    assert done.stdout.strip() == "[1.5, -2.0]", done.stderr
