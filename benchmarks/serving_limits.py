"""`oarlock serve` under the costliest requests that its default limits admit."""

import http.client
import json
import math
import socket
import subprocess
import time
from argparse import Namespace
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import onnx
import psutil

from .contest import Contest
from .models import chosen
from .process import megabytes
from .report import Report
from .serving import SHAPES, running_server
from .worst_requests import REQUESTS, Request, ordinary

MOST_RATIO = 10
MOST_HEALTH_SECONDS = 1
CAP_BYTES = 3 * 10**9
BYTES_PER_PIXEL = 32  # the server's own allowance, and what its watchdog may overshoot
BUFFERS_MB = 8  # blocks and socket buffers, whatever the size
_MB_PER_MIB = 1.048576
_OCR = ["ocr", "--models", "tiny", "--max-megabytes", "64"]


def limits(args: Namespace, contest: Contest) -> Report:
    """Send the worst request of each kind, and watch the memory and the health routes."""
    report = Report(
        f"Each request goes {args.clients} at a time to a new server, capped at "
        f"{CAP_BYTES * args.clients / 1e9:g} GB. Growth is the rise in its peak resident memory, "
        "with its child processes, for each request. Tensors go through a ReLU and come back."
    )
    relu, without_pixels = _relu(args.work), []
    for name in chosen(REQUESTS, args.rows):
        request = REQUESTS[name]()
        route = request.path.partition("?")[0]
        model = {"/predict": [SHAPES], "/export": _OCR}.get(route, [relu])
        with running_server([*model, "--timeout", "30"], subprocess.DEVNULL) as (port, pid):
            statuses, growth, slowest = _measure(request, port, pid, args.clients)
        size = request.expanded_bytes / 1e6
        row = {"Request": name, "Status": statuses, "Sent, MB": len(request.body) / 1e6}
        row |= {"Expanded, MB": size, "Megapixels": request.pixels / 1e6 or None}
        row |= {"Growth, MB": growth, "Ratio": growth / size, "Health, s": slowest}
        report.add(row)
        if not request.pixels and size > 10:
            without_pixels.append(growth / size)
        if growth > MOST_RATIO * size + BYTES_PER_PIXEL * request.pixels / 1e6 + BUFFERS_MB:
            report.alarms.append(f"{name}: it took over {MOST_RATIO} times its size, pixels aside")
        if slowest > MOST_HEALTH_SECONDS:
            report.alarms.append(f"{name}: a health route took {slowest:.1f} s")
        if "500" in statuses or "none" in statuses:
            report.alarms.append(f"{name}: the server failed")
    report.summary["Highest ratio, over 10 MB and without pixels"] = max(
        without_pixels, default=None
    )
    for column in ("Growth, MB", "Health, s"):
        report.summary[f"{column}, highest"] = max(row[column] for row in report.rows)
    return report


def _relu(folder: Path) -> Path:
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]>'
        "relu (float[n,1,1,1] x) => (float[n,1,1,1] y) { y = Relu(x) }"
    )
    onnx.save(model, path := folder / "relu.onnx")
    return path


def _measure(request: Request, port: int, pid: int, clients: int) -> tuple[str, float, float]:
    """The statuses, the growth in MB for each client, and the slowest probe in seconds."""
    server = psutil.Process(pid)
    for warming in ordinary(request.path):
        _send(warming, port)
    server.rlimit(psutil.RLIMIT_DATA, (CAP_BYTES * clients,) * 2)
    before = 0.0
    for process in (server, *server.children()):
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # resets the peak
        before += megabytes(process.pid, "VmRSS")
    with ThreadPoolExecutor(clients + 1) as pool:
        answers = [pool.submit(_send, request, port) for _ in range(clients)]
        slowest = pool.submit(_slowest_probe, port, answers)
        peak = _peak(server)
        while not slowest.done():
            time.sleep(0.005)
            peak = max(peak, _peak(server))
    statuses = " ".join(sorted({answer.result() for answer in answers}))
    return statuses, max(peak - before, 0) * _MB_PER_MIB / clients, slowest.result()


def _peak(server: psutil.Process) -> float:
    total = 0.0
    for process in (server, *server.children()):
        with suppress(OSError):  # It has just ended.
            total += megabytes(process.pid, "VmHWM")
    return total


def _send(request: Request, port: int) -> str:
    headers = {"Host": "127.0.0.1", **request.headers}
    if "Transfer-Encoding" not in headers:
        headers["Content-Length"] = str(len(request.body))
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=120) as connection:
            with suppress(ConnectionError):  # A refusal may have come first.
                connection.sendall(
                    f"{request.method} {request.path} HTTP/1.1\r\n{lines}\r\n".encode()
                )
                connection.sendall(request.body)
            answer = http.client.HTTPResponse(connection)
            answer.begin()
            while answer.read(1 << 20):
                pass
            return str(answer.status)
    except (OSError, http.client.HTTPException):
        return "none"


def _slowest_probe(port: int, answers: list[Future[str]]) -> float:
    """Each probe makes a new connection, as a cluster's does."""
    slowest = 0.0
    while True:
        is_last = all(answer.done() for answer in answers)
        for route in ("live", "ready"):
            start = time.perf_counter()
            try:
                with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as probe:
                    probe.request("GET", f"/v2/health/{route}")
                    if not json.load(probe.getresponse()).get(route):
                        return math.inf
            except (OSError, http.client.HTTPException):
                return math.inf
            slowest = max(slowest, time.perf_counter() - start)
            time.sleep(0.02)
        if is_last:
            return slowest
