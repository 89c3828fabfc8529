"""The Open Inference Protocol, in requests written out by hand. with_triton.py uses a client."""

import json
import struct

import numpy as np
import pytest

from model import handmade
from serving.servers import saved, serving, tensor

INFER = "/v2/models/mixed/infer"
LENGTH = "Inference-Header-Content-Length"
X, IDS = tensor("x", [1, 2, 3, 4], [2, 2]), tensor("ids", [2**40, -1], [2], "INT64")


def mixed():
    ops = [handmade.op("elementwise_add", {"X": "x", "Y": "x"}, {"Out": "twice"})]
    return handmade.files({"x": ("float32", (-1, 2)), "ids": ("int64", (-1,))}, ops, "twice ids")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(saved(tmp_path_factory.mktemp("models") / "mixed", mixed())) as started:
        yield started


def as_bytes(entry, size):
    return {**entry, "data": None, "parameters": {"binary_data_size": size}}


def with_bytes(request, data):
    text = json.dumps(request).encode()
    return text + data, {LENGTH: str(len(text))}


def test_the_model_is_named_after_its_folder_and_described(server):
    inputs = [
        {"name": "x", "datatype": "FP32", "shape": [-1, 2]},
        {"name": "ids", "datatype": "INT64", "shape": [-1]},
    ]
    for path in ("/v2/models/mixed", "/v2/models/mixed/versions/1"):
        described = server.ask(path).json
        assert (described["name"], described["inputs"]) == ("mixed", inputs)
        assert [output["name"] for output in described["outputs"]] == ["twice", "ids"]
        assert server.ask(f"{path}/ready").json == {"name": "mixed", "ready": True}
    assert "binary_tensor_data" in server.ask("/v2").json["extensions"]
    assert server.ask("/v2/models/other").refusal == (
        404,
        "there is no model 'other', only 'mixed'",
    )
    assert server.ask("/v2/models/mixed/versions/2/ready").status == 404
    assert server.ask("/v2/models/other/infer", {"inputs": [X, IDS]}).status == 404


@pytest.mark.parametrize("data", [[1, 2, 3, 4], [[1.0, 2.0], [3.0, 4.0]]], ids=["flat", "nested"])
def test_tensors_in_json(server, data):
    assert server.ask(INFER, {"id": "7", "inputs": [IDS, {**X, "data": data}]}).json == {
        "model_name": "mixed",
        "model_version": "1",
        "id": "7",
        "outputs": [tensor("twice", [2, 4, 6, 8], [2, 2]), IDS],
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_an_editor_saves_it_changes_nothing(server, encoding):
    text = json.dumps({"inputs": [X, IDS]}, indent="\t").replace("\n", "\r\n")
    assert server.ask(INFER, text.encode(encoding)).json["outputs"][1] == IDS


def test_a_float_among_integers_rounds_none_of_them(server):
    ids = tensor("ids", [2**53 + 1, 1.0], [2], "INT64")
    assert server.ask(INFER, {"inputs": [X, ids]}).json["outputs"][1]["data"] == [2**53 + 1, 1]


def test_a_float_written_without_a_point_is_rounded_like_any_other(server):
    x = tensor("x", [2**24 + 1, 2**70], [1, 2])  # as JavaScript writes them
    assert server.ask(INFER, {"inputs": [x, IDS]}).json["outputs"][0]["data"] == [2**25, 2**71]


def test_text_that_looks_like_data_stays_text(server):
    name = 'NaN "data": [1, 2] \\"data":[3]'
    assert server.ask(INFER, {"id": name, "inputs": [X, IDS]}).json["id"] == name


def test_a_syntax_error_is_placed_in_the_text_as_it_was_sent(server):
    body = json.dumps({"inputs": [X, IDS], "id": None}).replace("null", "?").encode()
    assert f"(byte {body.index(b'?')})" in server.ask(INFER, body).json["error"]


@pytest.mark.parametrize("ids_as_bytes", [False, True])
def test_a_large_answer_arrives_whole(server, ids_as_bytes):
    x = np.random.default_rng(0).standard_normal((300_000, 2)).astype(np.float16)
    x[-1] = np.nan, -np.inf
    ids = np.arange(200_000, dtype=np.int32)
    request = {
        "inputs": [
            as_bytes(tensor("x", None, x.shape, "FP16"), x.nbytes),
            tensor("ids", ids.tolist(), ids.shape, "INT32"),
        ],
        "outputs": [
            {"name": "twice"},
            {"name": "ids", "parameters": {"binary_data": ids_as_bytes}},
        ],
    }
    answer = server.ask(INFER, *with_bytes(request, x.tobytes()))
    length = int(answer.headers.get(LENGTH, len(answer.body)))
    twice, echoed = json.loads(answer.body[:length])["outputs"]
    assert np.array_equal(twice["data"], 2 * x.ravel().astype(float), equal_nan=True)
    assert np.array_equal(echoed.get("data", np.frombuffer(answer.body[length:], "<i8")), ids)


def test_tensors_as_bytes_follow_the_json_in_its_order(server):
    request = {
        "inputs": [as_bytes(IDS, 16), as_bytes(X, 16)],
        "outputs": [{"name": "ids"}, {"name": "twice"}],
        "parameters": {"binary_data_output": True},
    }
    answer = server.ask(INFER, *with_bytes(request, struct.pack("<2q4f", 5, -6, 1, 2, 3, 4)))
    length = int(answer.headers[LENGTH])
    outputs = json.loads(answer.body[:length])["outputs"]
    assert [(x["name"], x["shape"], x["parameters"]) for x in outputs] == [
        ("ids", [2], {"binary_data_size": 16}),
        ("twice", [2, 2], {"binary_data_size": 16}),
    ]
    assert answer.body[length:] == struct.pack("<2q4f", 5, -6, 2, 4, 6, 8)


def test_nan_and_an_empty_batch_pass_through(server):
    inputs = [tensor("x", [np.nan, np.inf], [1, 2]), tensor("ids", [], [0], "INT64")]
    twice, ids = server.ask(INFER, {"inputs": inputs}).json["outputs"]
    assert np.array_equal(twice["data"], [np.nan, np.inf], equal_nan=True) and ids == inputs[1]


def asking(x=X, ids=IDS, **rest):
    return {"inputs": [x, ids], **rest}, {}


REFUSALS = {
    "is not JSON": (b"{", {}),
    "Expected `object`, got `array`": (b"[]", {}),
    "missing required field `inputs`": ({"instances": []}, {}),
    "input 'ids' is missing": ({"inputs": [X]}, {}),
    "input 'x' is given twice": asking(ids=X),
    "there is no output 'y'": asking(outputs=[{"name": "y"}]),
    "has shape [3, 2], but its data has [4]": asking({**X, "shape": [3, 2]}),
    "has shape [2, 2], but its data has [1, 4]": asking({**X, "data": [[1, 2, 3, 4]]}),
    ">= 0 - at `$.inputs[0].shape[0]`": asking({**X, "shape": [-1, 2]}),
    "cannot have shape": asking({**X, "shape": [0, 10**30], "data": []}),
    "takes rank 2": asking({**X, "shape": [4]}),
    "differ in length": asking({**X, "data": [[1], [2, 3, 4]]}),
    "must hold only numbers": asking({**X, "data": ["1", 2, 3, None]}),
    "1.5, which int64 cannot hold": asking(ids={**IDS, "data": [1.5, 2]}),
    "300, which uint8 cannot hold": asking(ids=tensor("ids", [300], [1], "UINT8")),
    "1e+39, which float32 cannot hold": asking({**X, "data": [1, 2, 3, 1e39]}),
    "too large for float32": asking({**X, "data": [1, 2, 3, 10**400]}),
    "value 0.5, which int64": asking(ids=tensor("ids", [0] * 2**17 + [0.5], [2**17 + 1])),
    "output 'ids' is given twice": asking(outputs=[{"name": "ids"}] * 2),
    "has shape [2, 2], but its data has [2]": with_bytes({"inputs": [as_bytes(X, 8)]}, bytes(8)),
    "is BYTES; expected one of": asking({**X, "datatype": "BYTES"}),
    "needs either data or": asking({**X, "data": None}),
    "unknown field `sequence_id`": asking(parameters={"sequence_id": 1}),
    "unknown field `classification`": asking(
        outputs=[{"name": "ids", "parameters": {"classification": 3}}]
    ),
    "got `str` - at `$.parameters.binary_data_output`": asking(
        parameters={"binary_data_output": "no"}
    ),
    "of 16, but 8 bytes are left": with_bytes({"inputs": [as_bytes(X, 16), IDS]}, bytes(8)),
    "no whole number of float32": with_bytes({"inputs": [as_bytes(X, 15), IDS]}, bytes(15)),
    "4 bytes of the body belong to no": with_bytes({"inputs": [as_bytes(X, 16), IDS]}, bytes(20)),
    "must be from 1 to 2, got 3": (b"{}", {LENGTH: "3"}),
    "must be from 1 to 2, got two": (b"{}", {LENGTH: "two"}),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_bad_request_gets_its_cause(server, cause):
    status, error = server.ask(INFER, *REFUSALS[cause]).refusal
    assert status == 400 and cause in error


def test_a_model_that_takes_no_images_says_where_tensors_go(server):
    status, error = server.ask("/predict", b"an image").refusal
    assert status == 400 and INFER in error
    assert "note: serving only tensors" in server.log


def test_offsets_are_a_tensor_of_their_own(tmp_path):
    model = saved(tmp_path / "m", handmade.sum_of_sequences())
    with serving(model, "--name", "sum é", "--engine", "reference") as server:
        path = "/v2/models/sum%20%C3%A9"
        assert [x["name"] for x in server.ask(path).json["inputs"]] == ["x", "x.lod"]
        inputs = [tensor("x", [1, 2, 4], [3, 1]), tensor("x.lod", [0, 2, 3], [3], "INT64")]
        assert server.ask(f"{path}/infer", {"inputs": inputs}).json["outputs"][0]["data"] == [3, 4]
