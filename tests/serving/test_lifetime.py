"""Starting, the token, the queue, deadlines and stopping."""

import asyncio
import os
import signal
import socket
import sys
import threading
import time

import numpy as np
import pytest
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from model import handmade
from oarlock.cli import main
from oarlock.cli.serve import name_of
from oarlock.errors import LimitError
from oarlock.pipeline.options import PipelineOptions
from oarlock.pipeline.runners.models import JobModels
from oarlock.pipeline.runners.plan import plan_job
from oarlock.serving import service as service_module
from oarlock.serving.deadlines import Deadline
from oarlock.serving.limits import RequestLimits
from oarlock.serving.protocol import InferenceProtocol
from oarlock.serving.service import Service
from pipeline import pages, toys
from serving.servers import finish, saved, serving, tensor

INFER = "/v2/models/count/infer"


def counting(step, seconds=None):
    """With a step of 0 it never ends."""
    inputs = [tensor("x", [0], [1]), tensor("step", [step], [1])]
    return {"inputs": inputs, "parameters": seconds and {"timeout": int(seconds * 1e6)}}


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("models") / "count", handmade.count_to_ten())


@pytest.fixture(scope="module")
def server(counter):
    with serving(counter, "--threads", 1, "--max-queue", 1) as started:
        yield started


def test_a_full_server_says_so_at_once_and_then_goes_on(server):
    running = server.begin(INFER, counting(0, seconds=2))
    server.wait_for(running=1, queued=0)
    waiting = server.begin(INFER, counting(4))
    server.wait_for(running=1, queued=1)
    refused = server.ask(INFER, counting(4))
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    assert "--max-queue 1" in refused.json["error"]
    assert server.ask("/v2/health/ready").status == 200
    assert finish(running).refusal == (504, "the request was stopped at its timeout of 2 s")
    assert finish(waiting).json["outputs"][0]["data"] == [12]


def test_a_client_that_hangs_up_leaves_the_queue(server):
    running = server.begin(INFER, counting(0, seconds=1.5))
    server.wait_for(running=1, queued=0)
    waiting = server.begin(INFER, counting(0))
    server.wait_for(running=1, queued=1)
    waiting.close()
    assert finish(running).status == 504
    server.wait_for(running=0, queued=0)
    assert server.metric("oarlock_requests_total", status="499") == 1


def test_the_timeout_stops_a_run_and_an_upload(counter):
    with serving(counter, "--timeout", 0.5, "--threads", 2) as server:
        stalled = server.begin(INFER, b"{", {"Content-Length": "99"})
        assert server.ask(INFER, counting(0, seconds=999)).refusal[1].endswith("timeout of 0.5 s")
        assert finish(stalled).refusal == (408, "the body did not arrive within --timeout 0.5")
        server.wait_for(running=0, queued=0)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM that a process can catch")
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_admitted_requests_finish(counter, stop):
    with serving(counter, "--threads", 1, "--engine", "reference") as server:
        running = server.begin(INFER, counting(0, seconds=1.5))
        server.wait_for(running=1, queued=0)
        waiting = server.begin(INFER, counting(3))
        server.wait_for(running=1, queued=1)
        server.process.send_signal(stop)
        assert finish(running).status == 504
        assert finish(waiting).json["outputs"][0]["data"] == [12]
        assert server.process.wait(30) == 0


def test_a_token_guards_all_but_the_page_and_the_probes(counter):
    with serving(counter, "--engine", "reference", token="s3cret\n") as server:
        assert [server.ask(x).status for x in ("/", "/v2/health/live", "/v2/health/ready")] == [
            200
        ] * 3
        assert b"count" not in server.ask("/").body.partition(b"<script>")[0]
        for path, body in [("/metrics", None), ("/v2/models/count", None), (INFER, counting(5))]:
            statuses = [
                server.ask(path, body, {"Authorization": given} if given else {}).status
                for given in ("", "Bearer", "Bearer s3creé", "Basic s3cret", "bearer s3cret")
            ]
            assert statuses == [401, 401, 401, 401, 200]
        for path in ("/predict", "/export?format=txt"):
            refused = server.ask(path, b"image")
            assert (refused.status, refused.headers["WWW-Authenticate"]) == (401, "Bearer")


def request_of(body=b""):
    messages = [{"type": "http.request", "body": body}]

    async def receive():
        return messages.pop() if messages else await asyncio.Future()

    return Request({"type": "http", "headers": [], "path_params": {}}, receive)


@pytest.fixture
def service():
    job = plan_job(JobModels.load(toys.SHAPES), PipelineOptions(threads=2))
    made = Service(job, "shapes", RequestLimits(), None)
    yield made
    made.close()


def test_it_is_ready_only_once_every_model_has_run(service, monkeypatch):
    may_end, warm_up = threading.Event(), service_module.warm_up
    monkeypatch.setattr(
        service_module, "warm_up", lambda *given: warm_up(*given) or may_end.wait(60)
    )
    protocol = InferenceProtocol(service)
    compiling = service.start()
    try:
        assert asyncio.run(protocol.live(request_of())).status_code == 200
        assert asyncio.run(protocol.ready(request_of())).status_code == 503
        with pytest.raises(HTTPException, match="503: the model is still compiling"):
            asyncio.run(service.answer(request_of(), None))
    finally:
        may_end.set()
    compiling.result()
    assert asyncio.run(protocol.ready(request_of())).status_code == 200


def test_one_request_gets_all_threads_and_many_get_one_each(service):
    service.start().result()

    async def threads_given(count):
        together = threading.Barrier(count, timeout=60)

        def work(body, deadline):
            while service.admitted < count:
                time.sleep(0.001)
            together.wait()
            threads = service.predictors(deadline).threads
            together.wait()
            return Response(str(threads))

        answers = await asyncio.gather(*(service.answer(request_of(), work) for _ in range(count)))
        return [int(answer.body) for answer in answers]

    assert [asyncio.run(threads_given(count)) for count in (1, 2, 1)] == [[2], [1, 1], [2]]


def test_a_canceled_request_stops_before_its_next_run(service):
    service.start().result()
    stage, inputs = service.job.stages[0], {"x": np.zeros((1, 3, 32, 32), np.float32)}
    predictors = service.predictors(deadline := Deadline(60))

    def run(predictors, line):
        deadline.is_canceled = len(done) >= 2
        done.append(predictors.run(stage, inputs))

    done = []
    with pytest.raises(LimitError):
        predictors.for_each(run, range(50))
    assert 2 <= len(done) <= 3  # one may have begun on the other thread


@pytest.fixture
def refusal(capsys, monkeypatch):
    """What `oarlock serve` says as it fails to start."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.delenv("OARLOCK_TOKEN", raising=False)

    def start(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["serve", "--port", "0", *map(str, arguments)])
        out, err = capsys.readouterr()
        assert (stop.value.code, out) == (1, "")
        return err

    return start


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--name", "a/b"], "one part of a URL's path"),
        (["--timeout", 0], "--timeout takes a number above 0"),
        (["--allow-host", "*"], "--allow-host takes a host such as"),
        (["--task", "mask"], "expected a model for mask"),
        (["--engine", "nothing"], "unknown engine"),
    ],
)
def test_a_bad_option_stops_the_start(refusal, options, cause):
    assert cause in refusal(toys.SHAPES, *options)


def test_labels_that_do_not_fit_stop_the_start(refusal, tmp_path):
    pytest.importorskip("cv2")
    detector, recognizer = pages.reader(tmp_path, letters="a")
    assert "2 or 3 entries; got 1" in refusal(
        detector, "--then", recognizer, "--engine", "reference"
    )


def test_an_empty_token_stops_the_start(refusal, monkeypatch):
    monkeypatch.setenv("OARLOCK_TOKEN", " ")
    assert "OARLOCK_TOKEN is set, so it must hold a token" in refusal(toys.SHAPES)


def test_a_missing_package_is_named(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_multipart", None)
    assert "needs more packages: pip install python-multipart" in refusal(toys.SHAPES)


def test_a_port_that_is_taken_is_named(refusal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on 127.0.0.1, port {port}" in refusal(toys.SHAPES, "--port", port)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (f"{toys.SHAPES}/", "shapes"),
        ("models/det_v2.0/inference.pdmodel", "det_v2.0"),
        ("models/det/inference", "det"),
        ("models/det/__model__", "det"),
        ("repository/det/1/model.onnx", "det"),
        ("models/ppocr_v2.0_cls.ONNX", "ppocr_v2.0_cls"),
        ("det_infer.tar.gz", "det_infer"),
        ("hf://PaddlePaddle/PP-OCRv5_mobile_det@main/inference.json", "PP-OCRv5_mobile_det"),
    ],
)
def test_the_default_name(model, name):
    assert name_of(model) == name
