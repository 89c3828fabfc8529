"""POST /predict?format=jsonl: a record a line, as each page is done."""

import io
import json
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import psutil
import pytest
from PIL import Image

from pipeline import pages, toys
from serving.servers import finish, serving, wait_until
from serving.uploads import image_in, pdf, png, slow_pdf

pytest.importorskip("cv2")
pytest.importorskip("pypdfium2")

STREAM = "/predict?format=jsonl"


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    detector, recognizer = pages.reader(tmp_path_factory.mktemp("models"))
    return detector, "--then", recognizer, "--dpi", 72, "--threads", 1, "--engine", "reference"


@pytest.fixture(scope="module")
def server(reader):
    with serving(*reader, "--max-pages", 6) as started:
        yield started


@contextmanager
def streaming(server, body):
    with closing(server.begin(STREAM, body)) as connection, connection.getresponse() as response:
        yield response


def records_of(answer):
    return list(map(json.loads, answer.body.splitlines()))


def children(server):
    return psutil.Process(server.process.pid).children()


def test_the_lines_are_the_records_of_a_plain_answer(server):
    body = pdf("rg", None, "gb", "br")
    answer = server.ask(f"{STREAM}&pages=2-", body)
    assert answer.headers["Content-Type"] == "application/jsonl"
    assert answer.headers["Oarlock-Pages"] == "3"
    assert [record.get("text") for record in records_of(answer)] == [None, "gb", "br"]
    assert records_of(answer) == server.ask("/predict?pages=2-", body).json
    assert [record["text"] for record in records_of(server.ask(STREAM, png("rb")))] == ["rb"]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"text", 400, "expected an image"),
        (png("rg")[:200], 400, "cannot read the image"),
        (pdf(*["rg"] * 7), 413, "7 pages are more than --max-pages 6"),
    ],
    ids=["text", "cut", "pages"],
)
def test_an_error_of_the_whole_file_is_a_status(server, body, status, cause):
    answer = server.ask(STREAM, body)
    assert answer.status == status and cause in answer.json["error"]


def test_a_page_arrives_before_the_next_is_done_and_hanging_up_stops_that(server):
    with streaming(server, slow_pdf("rg", None, "gb")) as response:
        assert json.loads(response.readline())["text"] == "rg"
        server.wait_for(running=1, queued=0)
        (child,) = children(server)
        done = server.metric("oarlock_pages_total")
    server.wait_for(running=0, queued=0)
    assert not child.is_running() and server.metric("oarlock_pages_total") == done


def test_streams_take_turns_on_one_thread_and_one_child(server):
    texts = [["rg", "gb", "br", "rb", "gr"], ["bg", "br", "gr", "rg", "gb"], ["r", "g", "b"] * 2]
    with ThreadPoolExecutor(3) as pool:
        answers = pool.map(lambda each: server.ask(f"{STREAM}&pages=1,3-", pdf(*each)), texts)
        got = [[(r["page"], r["text"]) for r in records_of(answer)] for answer in answers]
    assert got == [[pair for pair in enumerate(each, 1) if pair[0] != 2] for each in texts]
    assert len(children(server)) == 1


def test_a_request_may_ask_for_words(server):
    assert "words" not in server.ask("/predict", png("rg")).json["lines"][0]
    (line,) = server.ask("/predict?words=true", png("rg")).json["lines"]
    assert [word["text"] for word in line["words"]] == ["rg"]


def test_a_preview_has_the_size_of_a_screen(server):
    Image.new("RGB", (3200, 400), (250, 240, 230)).save(file := io.BytesIO(), "PNG")
    preview = image_in(server.ask("/predict?draw=preview", file.getvalue()).json["drawing"], "jpeg")
    assert preview.size == (1600, 200)
    np.testing.assert_allclose(preview.getpixel((800, 100)), (250, 240, 230), atol=3)


def noise(count):
    """A TIFF file whose every page gives 7 MB of JSON from `toys.echo`."""
    image = Image.effect_noise((350, 350), 60)
    return pages.save_tiff(io.BytesIO(), *[image] * count).getvalue()


def unread_stream(server, body):
    connection = server.connect()
    connection.connect()
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    connection.request("POST", STREAM, body)
    return connection


def test_an_unread_stream_holds_no_thread_and_gives_way_when_the_server_is_full(tmp_path):
    options = "--engine", "reference", "--threads", 1, "--max-queue", 0
    with (
        serving(toys.echo(tmp_path / "echo"), "--rgb", *options) as server,
        closing(unread_stream(server, noise(20))) as connection,
    ):
        response = connection.getresponse()
        server.wait_for(running=0, queued=1)
        wait_until(lambda: server.ask("/predict", png(size=(2, 2))).status == 200)
        wait_until(lambda: children(server) == [])
        *records, last = response.read().splitlines()
    assert 0 < len(records) < 5
    assert "this stream was not being read" in json.loads(last)["error"]


def test_the_timeout_is_for_each_page(tmp_path):
    options = "--rgb", "--engine", "reference", "--timeout", 10
    with (
        serving(toys.echo(tmp_path / "echo"), *options) as server,
        closing(unread_stream(server, noise(5))) as connection,
    ):
        response = connection.getresponse()
        for page in range(1, 6):
            assert response.readline().startswith(b'{"input": null, "page": %d' % page)
            time.sleep(3.5 if page < 4 else 0)


def test_a_page_past_the_timeout_ends_the_stream_with_an_error(reader):
    with serving(*reader, "--timeout", 10, "--threads", 2) as server:
        plain = server.begin("/predict", body := slow_pdf("rg", None, "gb"))
        first, last = records_of(server.ask(STREAM, body))
        assert "with format=jsonl in the query" in finish(plain).json["error"]
    assert first["text"] == "rg"
    assert last == {"error": "the request was stopped at its timeout of 10 s"}


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM that a process can catch")
def test_a_signal_ends_a_stream_with_an_error(reader):
    with serving(*reader, "--max-pages", 2000) as server:
        with streaming(server, pdf(*["rg"] * 2000)) as response:
            server.process.send_signal(signal.SIGTERM)
            last = response.read().splitlines()[-1]
        assert json.loads(last) == {"error": "the server is stopping"}
        assert server.process.wait(30) == 0
