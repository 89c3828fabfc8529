"""Small requests that ask for much memory get their answer from a server under a cap."""

import gzip
import io
import json
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
from PIL import Image

from model import handmade
from oarlock.pipeline.inputs.images import Decoding
from oarlock.serving import children
from oarlock.serving.deadlines import Deadline
from oarlock.serving.limits import RequestLimits
from oarlock.serving.uploaded_file import DecodeTask, UploadedFile
from pipeline import toys
from serving.servers import finish, saved, serving, tensor, wait_until
from serving.uploads import pdf_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it caps another process")

INFER = "/v2/models/shapes/infer"
GZIP = {"Content-Encoding": "gzip"}
IMAGE = (toys.SHAPES / "sample.png").read_bytes()


def cap(server, limit, most):
    psutil.Process(server.process.pid).rlimit(limit, (most, psutil.RLIM_INFINITY))


def data_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmData:\s*(\d+)", status)[1]) * 1024


@pytest.fixture(scope="module")
def server():
    with serving(toys.SHAPES, "--engine", "reference", "--threads", 1) as started:
        assert started.ask("/predict", IMAGE).status == 200
        cap(started, psutil.RLIMIT_DATA, data_bytes(started) + 80_000_000)
        yield started


def request(data, shape=b"[1]", rest=b""):
    return b'{"inputs":[{"name":"x","datatype":"FP32","shape":%b,"data":%b}]%b}' % (
        shape,
        data,
        rest,
    )


def many(item):
    """A list of 8 MB."""
    return b"[" + (item + b",") * (8_000_000 // (len(item) + 1)) + item + b"]"


BODIES = {
    "a string among numbers": (
        lambda: request(json.dumps([0] * 20_000 + ["a" * 20_000]).encode(), b"[20001]"),
        (400, "must hold only numbers"),
    ),
    "a string among many": (lambda: request(many(b"0")[:-1] + b',"a"]'), (413, "only numbers")),
    "empty lists as data": (lambda: request(many(b"[]")), (400, "its data has [2666667, 0]")),
    "deep lists as data": (lambda: request(many(b"[[[0]]]"), b"[1000001,1,1,1]"), (400, "shape")),
    "short floats": (lambda: request(many(b"0.5"), b"[2000001]"), (400, "takes rank 4")),
    "NaN": (lambda: request(many(b"NaN"), b"[2000001]"), (400, "takes rank 4")),
    "empty lists as the request": (lambda: many(b"[]"), (413, "over 250,000 bytes")),
    "objects in an unknown field": (
        lambda: request(b"[0]", rest=b',"a":' + many(b"{}")),
        (413, "over 250,000 bytes"),
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_json_takes_at_most_ten_times_its_size(server, name):
    make, (status, cause) = BODIES[name]
    answer = server.ask(INFER, gzip.compress(make(), 1), GZIP)
    assert answer.status == status and cause in answer.json["error"]


def test_a_refusal_does_not_quote_a_long_name_whole(server):
    status, error = server.ask(INFER, {"inputs": [tensor("é" * 30_000, [0], [1])]}).refusal
    assert status == 400 and len(error) < 3000 and error.endswith("inputs are ['x']")


def test_an_image_of_countless_segments_is_refused(server):
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "JPEG")
    body = b"\xff\xd8" + b"\xff\xe5\0\2" * 1_000_000 + file.getvalue()[2:]
    assert server.ask("/predict", body).refusal == (
        413,
        "the image is split into too many segments; save it again",
    )


def test_a_forms_file_is_not_written_to_disk():
    part = b'--E\r\nContent-Disposition: form-data; name="f"; filename="a.png"\r\n\r\n'
    form = part + IMAGE + bytes(3_000_000) + b"\r\n--E--\r\n"
    with serving(toys.SHAPES, "--engine", "reference") as server:
        cap(server, psutil.RLIMIT_FSIZE, 100_000)
        answer = server.ask("/predict", form, {"Content-Type": "multipart/form-data; boundary=E"})
        assert answer.json["classes"][0]["label"] == "red triangle"


def test_the_body_of_a_client_that_hung_up_is_freed(tmp_path):
    endless = {"inputs": [tensor("x", [0], [1]), tensor("step", [0], [1])]}
    model = saved(tmp_path / "shapes", handmade.count_to_ten())
    with serving(model, "--threads", 1, "--max-queue", 1) as server:
        running = server.begin(INFER, endless)
        server.wait_for(running=1, queued=0)
        cap(server, psutil.RLIMIT_DATA, data_bytes(server) + 80_000_000)
        for _ in range(12):
            waiting = server.begin(INFER, bytes(10_000_000))
            server.wait_for(running=1, queued=1)
            waiting.close()
            server.wait_for(running=1, queued=0)
        running.close()


def decoders(server):
    return psutil.Process(server.process.pid).children()


@pytest.mark.skipif(not find_spec("pypdfium2"), reason="it needs pypdfium2")
class TestDocuments:
    BLANK = pdf_of(b"")
    SLOW = pdf_of(b"0 0 m 360 9 l 9 360 l f\n" * 100_000)

    def test_one_that_takes_too_much_memory_is_refused(self):
        with serving(toys.SHAPES, "--engine", "reference", "--max-megapixels", 1.1) as server:
            status, error = server.ask("/predict", pdf_of(b"q " * 3_000_000)).refusal
            assert status == 413 and "decoding the file takes over 183 MB" in error
            assert server.ask("/predict", self.BLANK).status == 200

    def test_one_that_takes_too_long_frees_its_thread(self):
        with serving(toys.SHAPES, "--engine", "reference", "--threads", 1) as server:
            slow = server.begin("/predict", self.SLOW)
            server.wait_for(running=1, queued=0)
            wait_until(lambda: decoders(server))
            (decoder,) = decoders(server)
            slow.close()
            wait_until(lambda: not decoder.is_running())
            assert server.ask("/predict", self.BLANK).status == 200

    def test_a_decoder_that_dies_costs_only_its_own_request(self):
        with serving(toys.SHAPES, "--engine", "reference") as server:
            assert decoders(server) == []
            assert server.ask("/predict", self.BLANK).status == 200
            (idle,) = decoders(server)
            idle.kill()
            wait_until(lambda: idle.status() == psutil.STATUS_ZOMBIE)
            assert server.ask("/predict", self.BLANK).status == 200
            (busy,) = decoders(server)
            seconds = busy.cpu_times().user
            slow = server.begin("/predict", self.SLOW)
            wait_until(lambda: busy.cpu_times().user > seconds + 0.05)
            busy.kill()
            assert "the decoder crashed" in finish(slow).json["error"]
            assert server.ask("/predict", self.BLANK).status == 200


def test_an_idle_child_ends(monkeypatch):
    monkeypatch.setattr(children, "_IDLE_SECONDS", 2)
    Image.new("RGB", (8, 6)).save(file := io.BytesIO(), "BMP")
    before = set(psutil.Process().children())
    pool = children.ChildPool(RequestLimits(), 1)
    upload = UploadedFile(DecodeTask(file.getvalue(), Decoding(), 1), None, pool)
    assert upload.next_page(Deadline(60)).content.rgb.shape == (6, 8, 3)
    (child,) = set(psutil.Process().children()) - before
    wait_until(lambda: not child.is_running())
