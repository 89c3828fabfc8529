"""`oarlock serve` under many clients: its throughput beside plain loops, and its memory."""

import asyncio
import io
import json
import multiprocessing
import os
import random
import signal
import statistics
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from .accuracy import dictionary
from .contest import Contest
from .environments import ROOT, Failure, variables
from .models import chosen, corpus_job
from .process import megabytes
from .report import Report

CLIENTS = 32
MOST_GROWTH = 1.10
SHAPES = ROOT / "examples" / "shapes"
_JSON_LENGTH = "Inference-Header-Content-Length"
_INFER = "/v2/models/m/infer"


@dataclass(frozen=True)
class Request:
    path: str
    body: bytes
    is_right: Callable[[int, bytes], bool]  # given the answer's status and body
    headers: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Workload:
    models: Sequence[Path]
    given: bytes | dict[str, np.ndarray]  # an image's file, or tensors
    labels: Path | None = None

    def arguments(self) -> list[str | Path]:
        then = [part for model in self.models[1:] for part in ("--then", model)]
        return [self.models[0], *then, *(["--labels", self.labels] if self.labels else [])]


def throughput(args: Namespace, contest: Contest) -> Report:
    """Count answers a second to 32 clients, and runs a second of a plain loop on each core."""
    cores = len(os.sched_getaffinity(0))
    report = Report(
        f"Results a second: from {cores} processes that each loop on one thread, and from the "
        f"server to {CLIENTS} clients, which share the cores with it."
    )
    workloads = _workloads(args, contest)
    spawning = multiprocessing.get_context("spawn")
    for name in chosen(workloads, args.rows):
        workload = workloads[name]
        with (
            ProcessPoolExecutor(cores, spawning, _load, (workload,)) as loops,
            running_server(workload.arguments()) as (port, _),
        ):
            request = _request_for(workload, loops.submit(_once).result())
            list(loops.map(_loop, [0.5] * cores))
            asyncio.run(send_all(port, repeat(request, 2 * cores)))
            plain, served = [], []
            for _ in range(args.rounds):
                plain.append(sum(loops.map(_loop, [args.seconds] * cores)))
                count = max(round(plain[-1] * args.seconds), CLIENTS)
                start = time.perf_counter()
                if wrong := asyncio.run(send_all(port, repeat(request, count))):
                    raise Failure(f"{name}: {wrong} of {count} answers were wrong")
                served.append(count / (time.perf_counter() - start))
        share = statistics.median(np.divide(served, plain).tolist())
        rates = {"Plain loops": statistics.median(plain), "Server": statistics.median(served)}
        row = {"Workload": name, "Route": request.path, **rates, "Share": share}
        report.add(row | {"A plain run, ms": 1000 * cores / rates["Plain loops"]})
    return report


def _workloads(args: Namespace, contest: Contest) -> dict[str, Workload]:
    labels = args.work / "keys.txt"
    labels.write_text("\n".join(dictionary(contest.engines.environments)), "utf-8")
    detector, recognizer = (args.corpus / "trained" / f"ppocrv4_{part}" for part in ("det", "rec"))
    with Image.open(args.corpus / "page.png") as page:
        top = _png(page.crop((0, 0, page.width, page.height // 4)))
    workloads = {"ocr": Workload([detector, recognizer], top, labels)}
    for name in ("resnet50", "resnet18", "pplcnet"):
        job = corpus_job(args.corpus, f"{name}-pdmodel", {"x": (1, 3, 224, 224)}, args.work)
        with np.load(job.feed) as feed:
            workloads[name] = Workload([job.folder], dict(feed))
    return workloads


_run: Callable[[], Any]  # in a process of the plain loops


def _load(workload: Workload) -> None:
    import oarlock

    global _run
    if isinstance(workload.given, bytes):
        pipeline = oarlock.Pipeline(*workload.models, labels=workload.labels, threads=1)
        _run = partial(pipeline, workload.given)
    else:
        _run = partial(oarlock.load(workload.models[0]).compile(threads=1).run, workload.given)
    _run()


def _once() -> Any:
    return _run()


def _loop(seconds: float) -> float:
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        _run()
        count += 1
    return count / elapsed


def _request_for(workload: Workload, expected: Any) -> Request:
    if isinstance(workload.given, bytes):
        return Request("/predict", workload.given, partial(_says, "text", expected["text"]))
    return tensor_request(workload.given, expected[0])


def tensor_request(inputs: dict[str, np.ndarray], expected: np.ndarray) -> Request:
    entries = [
        {"name": name, "datatype": "FP32", "shape": x.shape}
        | {"parameters": {"binary_data_size": x.nbytes}}
        for name, x in inputs.items()
    ]
    head = json.dumps({"inputs": entries, "parameters": {"binary_data_output": True}}).encode()

    def is_right(status: int, body: bytes) -> bool:
        if status != 200:
            return False
        got = np.frombuffer(body[-expected.nbytes :], np.float32)
        return bool(abs(got - expected.ravel()).max() <= 1e-5 * abs(expected).max())

    body = b"".join([head, *(x.tobytes() for x in inputs.values())])
    return Request(_INFER, body, is_right, {_JSON_LENGTH: len(head)})


def _says(key: str, expected: object, status: int, body: bytes) -> bool:
    return status == 200 and json.loads(body)[key] == expected


def _refuses(expected: int, cause: str, status: int, body: bytes) -> bool:
    return status == expected and cause in json.loads(body)["error"]


def soak(args: Namespace, contest: Contest) -> Report:
    """Send many different requests, a tenth of them bad. Check each answer, and the memory."""
    report = Report(
        f"The example classifier, to {CLIENTS} clients. Half of the good requests are images or "
        "PDF files and half are tensors. Each is made afresh, and held to a run of its own."
    )
    requests = _mixed_requests()
    with running_server([SHAPES, "--max-megabytes", "1", "--max-megapixels", "1"]) as (port, pid):
        share = args.count // 10
        for tenth in range(1, 11):
            wrong = asyncio.run(send_all(port, iter([next(requests) for _ in range(share)])))
            report.add({"Requests": tenth * share, "Wrong": wrong, "MB": megabytes(pid, "VmRSS")})
    growth = report.rows[-1]["MB"] / report.rows[0]["MB"]
    report.summary["Memory after ten times the requests, as a ratio"] = growth
    if any(row["Wrong"] for row in report.rows):
        report.alarms.append("some requests did not get their own answer")
    if growth > MOST_GROWTH:
        report.alarms.append("memory grows with the number of requests")
    return report


def _mixed_requests() -> Iterator[Request]:
    import oarlock

    model, pipeline = oarlock.load(SHAPES).compile(threads=1), oarlock.Pipeline(SHAPES, threads=1)
    rng, noise = random.Random(0), np.random.default_rng(0)
    huge = _png(Image.new("1", (2000, 2000)))
    for number in range(sys.maxsize):
        if number % 10 == 9:
            yield rng.choice(_bad_requests(number, huge))
        elif rng.random() < 0.5:
            x = noise.standard_normal((rng.randint(1, 4), 3, 32, 32), np.float32)
            yield tensor_request({"x": x}, model.run({"x": x})[0])
        else:
            image = Image.new("RGB", (rng.randint(64, 256), rng.randint(64, 256)), "white")
            ImageDraw.Draw(image).ellipse((9, 9, 60, 60), tuple(rng.randbytes(3)))
            image.save(file := io.BytesIO(), rng.choice(["PNG", "JPEG", "PDF"]), dpi=(200, 200))
            is_right = partial(_says, "classes", pipeline(file.getvalue())["classes"])
            yield Request("/predict", file.getvalue(), is_right)


def _bad_requests(number: int, huge: bytes) -> list[Request]:
    """Where the cause can quote the number, it shows that the answer is this request's."""
    short = {"name": "x", "datatype": "FP32", "shape": [number], "data": [0]}
    return [
        Request(path, body, partial(_refuses, status, cause))
        for path, body, status, cause in [
            ("/predict", b"%d" % number, 400, "JPEG, PNG"),
            ("/predict", (SHAPES / "sample.png").read_bytes()[:200], 400, "cannot read"),
            ("/predict", b"%PDF-1.7\n" + bytes(200_000), 400, "damaged"),
            ("/predict", huge, 413, "2,000 by 2,000"),
            ("/predict", bytes(1_000_001), 413, "--max-megabytes"),
            (_INFER, json.dumps({"inputs": [short]}).encode(), 400, f"[{number}]"),
            (f"/v2/models/m{number}/infer", b"{}", 404, f"'m{number}'"),
        ]
    ]


def _png(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@contextmanager
def running_server(
    arguments: Sequence[str | Path], stderr: int | None = None
) -> Iterator[tuple[int, int]]:
    """Its port and its process's number."""
    command = [sys.executable, "-m", "oarlock", "serve", *arguments, "--name", "m", "--port", "0"]
    env = {name: value for name, value in variables().items() if name != "OARLOCK_TOKEN"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=stderr, env=env, text=True
    ) as process:
        try:
            assert process.stdout
            if not (ready := process.stdout.readline()):
                raise Failure("oarlock serve did not start")
            yield int(ready.rpartition(":")[2]), process.pid
        finally:
            process.send_signal(signal.SIGTERM)


async def send_all(port: int, requests: Iterator[Request]) -> int:
    """How many got a wrong answer. The clients are bare, since they take the server's cores."""

    async def client() -> int:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        wrong = 0
        for request in requests:
            headers = {"Host": "127.0.0.1", "Content-Length": len(request.body), **request.headers}
            lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            writer.write(f"POST {request.path} HTTP/1.1\r\n{lines}\r\n".encode())
            writer.write(request.body)
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            body = await reader.readexactly(int(head.split(b"\ncontent-length:")[1].split()[0]))
            wrong += not request.is_right(int(head.split()[1]), body)
        writer.close()
        return wrong

    return sum(await asyncio.gather(*(client() for _ in range(CLIENTS))))
