import json
import math
import os
import struct

import numpy as np
import pytest

from formats import writer
from formats.writer import JSON, PARAMS, PDMODEL, W, field, op, pir_op, pir_parameter, pir_program
from oarlock.errors import ModelError, UnsupportedError
from oarlock.formats.program import VariableAttribute
from oarlock.formats.read import read_model


def with_weights(arrays):
    declared, joined = writer.weights(arrays)
    return writer.program({"x": [2]}, [], ["x"], declared), joined


def test_ports_follow_their_columns():
    read = read_model(
        writer.program({"b": [-1, 3], "a": np.zeros(2, "int64")}, [], ["a", "b", "a"])
    )
    described = [(port.name, port.variable.dtype, port.variable.dims) for port in read.inputs]
    assert described == [("b", "float32", (-1, 3)), ("a", "int64", (2,))]
    assert [port.name for port in read.outputs] == ["a", "b", "a"]
    assert (read.block.operations, read.version) == ([], (2, 6, 2))


def test_attributes_of_each_type():
    plain = {"i": -3, "f": 0.5, "s": "文", "b": True, "ints": [1, -1], "strings": ["a", ""]}
    encoded = {
        "long": field(2, 9) + field(13, -(2**40)),
        "packed": field(2, 3) + field(6, b"\x01\x02"),
        "empty": field(2, 4),
        "double": field(2, 15) + b"\x99\x01" + struct.pack("<d", 0.1),
        "scalar": field(2, 16) + field(20, field(1, 2) + field(3, 2**60 + 1)),
        "tensors": field(2, 14) + field(18, ["p", "q"]),
    }
    read = read_model(writer.program({"x": [2]}, [op("any", {}, {}, **plain, **encoded)], ["x"]))
    assert read.block.operations[0].attrs == plain | {
        "long": -(2**40),
        "packed": [1, 2],
        "empty": [],
        "double": 0.1,
        "scalar": 2**60 + 1,
        "tensors": VariableAttribute(("p", "q")),
    }


def test_blocks_nest_under_their_ops():
    blocks = [[op("inner", {}, {})], [op("middle", {}, {}, sub_block=1)]]
    outer = [op("outer", {}, {}, sub_block=2), op("after", {}, {})]
    read = read_model(writer.program({"x": [2]}, outer, ["x"], blocks=blocks))
    assert [each.type for each in read.block.walk()] == ["outer", "middle", "inner", "after"]


@pytest.mark.parametrize("number", [0, 1, 2, -1])
def test_a_block_cannot_hold_itself_or_be_missing(number):
    blocks = [[op("while", {}, {}, sub_block=number)]]
    looped = writer.program({"x": [2]}, [op("while", {}, {}, sub_block=1)], ["x"], blocks=blocks)
    with pytest.raises(ModelError, match=f"names block {number}"):
        read_model(looped)


def test_joined_weights_are_in_code_point_order():
    names = ["w_2", "a", "w_10", "B"]
    model, _ = with_weights(dict.fromkeys(names, W))
    read = read_model(model, b"".join(writer.record(W + i) for i in range(4)))
    order = {name: (array - W)[0] for name, array in read.weights.items()}
    assert order == {"B": 0, "a": 1, "w_10": 2, "w_2": 3}


def test_large_weights_are_mapped_and_read_only(tmp_path):
    large = np.arange(2 << 20, dtype="float32")
    model, joined = with_weights({"w": large})
    writer.lay_out(tmp_path, {"m.pdmodel": model, "m.pdiparams": joined})
    weight = read_model(tmp_path).weights["w"]
    np.testing.assert_array_equal(weight, large)
    assert not weight.flags.writeable
    with open(tmp_path / "m.pdiparams", "r+b") as file:
        file.seek(-4, 2)
        file.write(struct.pack("<f", -7))
    assert (weight[-1] == -7) == (os.name != "nt")  # Windows would lock a mapped file.


@pytest.mark.parametrize("model", [PDMODEL, JSON])
@pytest.mark.parametrize(
    ("params", "message"),
    [
        (writer.record(np.zeros(3, "float32")), r"'w'.*expects float32 \[2\].*has float32 \[3\]"),
        (writer.record(np.zeros(2, "int32")), r"expects float32 \[2\].*has int32 \[2\]"),
        (PARAMS * 2, "32 bytes left after the program's 1 weights"),
        (PARAMS[:-1], "'w'.*cut short.*8 bytes are needed, but 7 are left"),
        (b"some other file entirely", "not a Paddle weights file"),
    ],
)
def test_each_record_is_checked(model, params, message):
    with pytest.raises(ModelError, match=message):
        read_model(model, params)


def test_too_few_records():
    with pytest.raises(ModelError, match="holds 1 weights, but the program has 2"):
        read_model(with_weights({"a": W, "b": W})[0], PARAMS)


def test_missing_loose_weights_are_named(tmp_path):
    writer.lay_out(tmp_path, {"__model__": with_weights({"a": W, "b": W})[0], "a": PARAMS})
    with pytest.raises(ModelError, match="1 of 2 weights: b"):
        read_model(tmp_path)


def test_types_that_numpy_lacks_are_refused():
    dtype = "float8_e4m3fn"
    model = writer.program({}, [], ["w"], [writer.var("w", [1], dtype, persistable=True)])
    params = struct.pack("<IQIi", 0, 0, 0, 4) + writer.tensor_description(dtype, [1]) + b"a"
    with pytest.raises(UnsupportedError, match="'w' has an element type"):
        read_model(model, params)


def test_no_cut_program_is_taken_for_a_whole_one():
    last_field = len(field(4, field(1, 2006002)))
    for model in (PDMODEL[:-last_field], JSON):
        for length in range(len(model)):
            with pytest.raises(ModelError):
                read_model(model[:length], PARAMS)


@pytest.mark.parametrize(("version", "release"), [(1, (3, 0, 0)), (4, (3, 3, 0))])
def test_pir_structure(version, release):
    branches = [[pir_op("2.yield", [value])] for value in (1, 3)]
    ops = [
        pir_parameter("add_3", 2, [2]),
        pir_parameter("rnn.dropout_state__non_persistable", 9, []),
        pir_op("1.add_", [1, 0, 2], {3: [-1, 2]}),
        pir_op("0.combine", [3], {4: []}),
        pir_op("1.if", [1], {5: [-1, 2]}, regions=branches),
    ]
    read = read_model(pir_program(ops, 5, version), PARAMS)
    add, combine, choice = read.block.operations
    assert [add.type, combine.type, choice.type] == ["add_", "builtin.combine", "if"]
    assert add.inputs == {"0": ("x",), "1": (), "2": ("add_3",)}
    assert add.outputs["0"] != ("add_3",)
    assert [block.results for block in choice.blocks] == [("x",), add.outputs["0"]]
    assert (read.outputs[0].name, read.outputs[0].variable.name) == ("y", "if_5")
    assert (list(read.weights), read.version) == (["add_3"], release)


def test_pir_floats():
    attrs = {
        "narrow": ("0.a_f32", 0.1),
        "wide": ("0.a_f64", 0.1),
        "list": ("0.a_array", [{"#": "0.a_f32", "VD": "-INF"}, {"#": "0.a_f32", "D": 2}]),
    }
    read = read_model(pir_program([pir_op("1.any", **attrs)], 1))
    expected = {"narrow": 0.10000000149011612, "wide": 0.1, "list": [-math.inf, 2]}
    assert read.block.operations[0].attrs == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_pir_saved_again_by_an_editor(tmp_path, encoding):
    text = json.dumps(json.loads(JSON), indent=4).replace("\n", "\r\n") + "\r\n"
    writer.lay_out(tmp_path, {"m.json": text.encode(encoding), "m.pdiparams": PARAMS})
    assert read_model(tmp_path).block == read_model(JSON, PARAMS).block


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (pir_program([], 1, version=5), UnsupportedError, "version 5"),
        (pir_program([], 7), ModelError, "%7 is used before"),
        (pir_program([{"#": "1.relu"}], 1), ModelError, "structure of a program"),
        (pir_program([pir_op("1.a", n=("0.a_i32", "3"))], 1), ModelError, "'3' is no 0.a_i32"),
        (pir_program([pir_op("1.a", n=("9.a_new", 3))], 1), UnsupportedError, "9.a_new"),
        (b'{"architectures": []}', ModelError, "not a Paddle program"),
        (b'{"a":' + b"[" * 100_000, ModelError, "nested too deeply"),
    ],
    ids=range(7),
)
def test_bad_pir(model, error, message):
    with pytest.raises(error, match=message):
        read_model(model)
