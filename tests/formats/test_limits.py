import struct

import pytest

from formats import writer
from formats.writer import JSON, PAIR, PARAMS, PDMODEL, op, pir_op, pir_program, tar
from oarlock.errors import InputError, LimitError
from oarlock.formats import read_model


def nested_pdmodel(depth):
    blocks = [[op("while", {}, {}, sub_block=i + 1)] for i in range(1, depth)] + [[]]
    return writer.program({"x": [2]}, [op("while", {}, {}, sub_block=1)], ["x"], blocks=blocks)


def nested_json(depth):
    ops = []
    for _ in range(depth):
        ops = [pir_op("1.while", regions=[ops])]
    return pir_program(ops, 1)


@pytest.mark.parametrize(
    ("variable", "ceiling", "source", "params"),
    [
        ("FILE_BYTES", 20, PDMODEL, PARAMS),
        ("PROGRAM_BYTES", 20, JSON, PARAMS),
        ("TENSOR_BYTES", 7, PDMODEL, PARAMS),
        ("OPS", 2, PDMODEL, PARAMS),
        ("OPS", 2, JSON, PARAMS),
        ("NESTING", 2, nested_pdmodel(3), None),
        ("NESTING", 2, nested_json(3), None),
        ("ARCHIVE_BYTES", 1 << 20, tar({**PAIR, "zeros": bytes(2 << 20)}, "gz"), None),
        ("ARCHIVE_MEMBERS", 1, tar(PAIR), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_limit_can_be_moved_and_names_its_variable(
    monkeypatch, variable, ceiling, source, params
):
    assert read_model(source, params).outputs
    monkeypatch.setenv(f"OARLOCK_MAX_{variable}", str(ceiling))
    with pytest.raises(LimitError, match=f"limit of {ceiling:,}.*OARLOCK_MAX_{variable}"):
        read_model(source, params)


@pytest.mark.parametrize("model", [nested_pdmodel(5000), nested_json(40)], ids=["pdmodel", "json"])
def test_deep_nesting_is_refused_by_default(model):
    with pytest.raises(LimitError, match="nesting"):
        read_model(model)


@pytest.mark.parametrize("dims", [[1 << 40], [0, 1 << 62, 1 << 62]])
def test_a_huge_weight_is_refused_before_it_is_read(dims):
    model = writer.program({}, [], ["w"], [writer.var("w", dims, persistable=True)])
    description = writer.tensor_description("float32", dims)
    with pytest.raises(LimitError, match="weight 'w'"):
        read_model(model, struct.pack("<IQIi", 0, 0, 0, len(description)) + description)


def test_a_limit_must_be_a_number(monkeypatch):
    monkeypatch.setenv("OARLOCK_MAX_OPS", "many")
    with pytest.raises(InputError, match="OARLOCK_MAX_OPS must be a whole number"):
        read_model(PDMODEL, PARAMS)
