"""Clients that stop sending, or stop reading."""

import http.client
import json
import time
from contextlib import ExitStack

import pytest

from model import handmade
from serving.servers import answer_on, saved, serving, tensor, wait_until

INFER = "/v2/models/echo/infer"
GOOD = {"inputs": [tensor("x", [1, 2, 3], [1, 3])]}
LIVE = b"GET /v2/health/live HTTP/1.1\r\nHost: localhost\r\n\r\n"


def head(length, path=INFER):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    model = saved(tmp_path_factory.mktemp("models") / "echo", handmade.echo())
    return model, "--engine", "reference", "--threads", 1


@pytest.fixture(scope="module")
def impatient(echo):
    with serving(*echo, "--timeout", 1) as started:
        yield started


def test_stalled_uploads_take_no_place_in_the_queue(echo):
    with serving(*echo) as server, ExitStack() as stalled:
        for _ in range(100):
            stalled.enter_context(server.send_raw(head(60_000_000) + b"{"))
        assert server.ask(INFER, GOOD).status == 200
        wait_until(lambda: server.metric("oarlock_requests_receiving") == 100)
        assert server.metric("oarlock_requests_queued") == 0


def test_the_longest_silent_upload_gives_up_its_memory(echo):
    body = json.dumps(GOOD).encode().ljust(1000)
    with serving(*echo, "--max-queue", 1, "--max-megabytes", 0.001) as server, ExitStack() as held:
        uploads = []
        for _ in range(2):
            uploads.append(held.enter_context(server.send_raw(head(1000) + body[:-1])))
            assert server.ask("/v2/health/live").status == 200  # By now the upload has been read.
        assert server.ask(INFER, GOOD).status == 200
        statuses = []
        for upload in uploads:
            upload.sendall(body[-1:])
            statuses.append(answer_on(upload).status)
        assert statuses == [503, 200]


@pytest.mark.parametrize("is_second", [False, True])
def test_half_a_head_times_out(impatient, is_second):
    with impatient.send_raw(LIVE if is_second else b"") as connection:
        assert not is_second or answer_on(connection).status == 200
        connection.sendall(LIVE[:-5])
        assert answer_on(connection).refusal == (
            408,
            "the request's headers did not arrive within 1 s",
        )
        assert connection.recv(1) == b""


def test_a_silent_connection_is_closed(impatient):
    with impatient.send_raw(b"") as connection:
        assert connection.recv(1) == b""


@pytest.mark.parametrize(
    "start", [LIVE[:-2] + b"A: ", head(10**6, "/nowhere")], ids=["head", "refused"]
)
def test_a_trickle_does_not_keep_a_connection_open(impatient, start):
    with impatient.send_raw(start) as connection, pytest.raises(ConnectionError):
        for _ in range(400):
            connection.sendall(b"a")
            time.sleep(0.05)


def test_a_connection_outlives_the_timeout_between_requests(impatient):
    with impatient.send_raw(LIVE) as connection:
        assert answer_on(connection).status == 200
        time.sleep(1.2)
        connection.sendall(LIVE)
        assert answer_on(connection).status == 200


def test_an_answer_that_is_not_read_is_dropped(impatient):
    entry = tensor("x", None, [2_000_000, 3], "UINT8") | {
        "parameters": {"binary_data_size": 6_000_000}
    }
    text = json.dumps({"inputs": [entry], "parameters": {"binary_data_output": True}}).encode()
    length = {"Inference-Header-Content-Length": len(text)}
    connection = impatient.begin(INFER, text + bytes(6_000_000), length)
    answer = connection.getresponse()
    assert answer.status == 200
    time.sleep(2)
    with pytest.raises((ConnectionError, http.client.IncompleteRead)):
        answer.read()
    connection.close()


def test_requests_sent_far_ahead_of_their_answers_end_the_connection(impatient):
    with impatient.send_raw(b"") as connection, pytest.raises(ConnectionError):
        for _ in range(100):
            connection.sendall(LIVE * 20_000)
