"""Triton's own client against the server. It needs the extra `clients`, so `.ci/run` names it."""

from contextlib import closing

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from model import handmade
from serving.servers import saved, serving

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]


def token():
    """New each time, since the client adds its own headers to it."""
    return {"Authorization": "Bearer s3cret"}


def client_of(server):
    return closing(triton.InferenceServerClient(f"127.0.0.1:{server.port}", concurrency=8))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    model = saved(tmp_path_factory.mktemp("models") / "conv", handmade.convolution())
    with serving(model, token="s3cret") as server, client_of(server) as connected:
        yield connected


def given(name, array, as_bytes=True):
    made = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return made.set_data_from_numpy(array, binary_data=as_bytes)


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("conv", "1", token()) and not client.is_model_ready(
        "x", "", token()
    )
    assert client.get_server_metadata(token())["name"] == "oarlock"
    (x,) = client.get_model_metadata("conv", headers=token())["inputs"]
    assert x == {"name": "x", "datatype": "FP32", "shape": [-1, 3, 8, 8]}
    (x,) = client.get_model_config("conv", headers=token())["input"]
    assert x == {"name": "x", "data_type": "TYPE_FP32", "dims": [-1, 3, 8, 8]}


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("bytes_out", [None, False, True])
@pytest.mark.parametrize("bytes_in", [False, True])
def test_it_gets_the_right_tensors(client, bytes_in, bytes_out, compression):
    x = handmade.whole_numbers(1, 2, 3, 8, 8)
    result = client.infer(
        "conv",
        [given("x", x, bytes_in)],
        outputs=None if bytes_out is None else [triton.InferRequestedOutput("y", bytes_out)],
        request_id="first",
        headers=token(),
        timeout=60_000_000,
        request_compression_algorithm=compression,
        response_compression_algorithm=compression,
    )
    assert result.get_response()["id"] == "first"
    np.testing.assert_array_equal(result.as_numpy("y"), handmade.convolved(x), strict=True)


def test_requests_in_flight_together_get_their_own_tensors(client):
    batches = [handmade.whole_numbers(seed, seed % 4, 3, 8, 8) for seed in range(40)]
    pending = [client.async_infer("conv", [given("x", x)], headers=token()) for x in batches]
    for x, request in zip(batches, pending):
        np.testing.assert_array_equal(request.get_result().as_numpy("y"), handmade.convolved(x))


def test_it_shows_the_cause_of_a_refusal(client):
    x = np.zeros((1, 8, 8, 3), np.float32)
    with pytest.raises(InferenceServerException, match=r"\[400\].*It looks channels-last"):
        client.infer("conv", [given("x", x)], headers=token())
    with pytest.raises(InferenceServerException, match=r"\[401\] a token is needed"):
        client.infer("conv", [given("x", x)])


def test_every_dtype_comes_back_as_it_went(tmp_path):
    files = handmade.files({name: (name, (-1,)) for name in DTYPES}, [], " ".join(DTYPES))
    arrays = {"bool": np.array([True, False, True])}
    for name in DTYPES[1:]:
        bounds = np.finfo(name) if name.startswith("float") else np.iinfo(name)
        arrays[name] = np.array([bounds.min, 1, bounds.max], name)
    with serving(saved(tmp_path / "echo", files)) as server, client_of(server) as client:
        for odd in (0, 1):  # every other one as bytes, so that the two kinds are mixed
            inputs = [given(name, arrays[name], n % 2 == odd) for n, name in enumerate(DTYPES)]
            outputs = [triton.InferRequestedOutput(x, n % 2 != odd) for n, x in enumerate(DTYPES)]
            result = client.infer("echo", inputs, outputs=outputs)
            for name, array in arrays.items():
                np.testing.assert_array_equal(result.as_numpy(name), array, strict=True)


@pytest.mark.parametrize("as_bytes", [False, True])
def test_a_large_tensor_with_nan_comes_back(tmp_path, as_bytes):
    x = np.random.default_rng(0).standard_normal((800_000, 3), np.float32)
    x[1] = np.nan, np.inf, -np.inf
    outputs = [triton.InferRequestedOutput("x", as_bytes)]
    with serving(saved(tmp_path / "echo", handmade.echo())) as server, client_of(server) as client:
        result = client.infer("echo", [given("x", x, as_bytes)], outputs=outputs)
    np.testing.assert_array_equal(result.as_numpy("x"), x, strict=True)
