"""The memory of `oarlock serve`: beside `oarlock run`, and through a long scan."""

import asyncio
import http.client
import io
import json
import statistics
import subprocess
import sys
import time
from argparse import Namespace
from contextlib import closing, suppress
from itertools import cycle, islice, repeat
from pathlib import Path

import numpy as np
import psutil
from PIL import Image, ImageOps

from .contest import Contest
from .environments import Failure, variables
from .models import corpus_job
from .process import megabytes
from .report import Report
from .serving import CLIENTS, running_server, send_all, tensor_request

MOST_RATIO = 1.15
MOST_GROWTH = 1.10
_A4 = 2480, 3508  # at 300 dpi


def beside_run(args: Namespace, contest: Contest) -> Report:
    """Compare the peak memory of serving ResNet-50 with that of running it."""
    report = Report(
        "ResNet-50 at 1x3x224x224, on all cores. Peak resident memory, summed over every process, "
        "with the kernels in the cache."
    )
    job = corpus_job(args.corpus, "resnet50-pdmodel", {"x": (1, 3, 224, 224)}, args.work)
    output = args.work / "scores.npz"
    ran = [_peak_of_run(job.folder, job.feed, "-o", output) for _ in range(2)][-1]
    report.add({"Command": "oarlock run", "MB": ran, "Ratio": 1.0})
    with np.load(job.feed) as feed, np.load(output) as scores:
        request = tensor_request(dict(feed), scores[scores.files[0]])
    with running_server([job.folder]) as (port, pid):
        for clients, count in [(1, 1), (CLIENTS, 4 * CLIENTS)]:
            if asyncio.run(send_all(port, repeat(request, count))):
                raise Failure("the server's answer differs from the run's")
            peak = _summed(pid, "VmHWM")
            name = f"oarlock serve, {clients} at a time"
            report.add({"Command": name, "MB": peak, "Ratio": peak / ran})
    if report.rows[1]["Ratio"] > MOST_RATIO:
        report.alarms.append(f"serving takes over {MOST_RATIO} times the memory of running")
    return report


def _peak_of_run(*arguments: str | Path) -> float:
    command, peak = [sys.executable, "-m", "oarlock", "run", *arguments], 0.0
    with subprocess.Popen(command, env=variables(), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, _summed(process.pid, "VmHWM"))
            time.sleep(0.005)
    if process.returncode:
        raise Failure("oarlock run failed")
    return peak


def _summed(pid: int, field: str) -> float:
    total = 0.0
    for process in (parent := psutil.Process(pid), *parent.children()):
        with suppress(OSError):  # It has just ended.
            total += megabytes(process.pid, field)
    return total


def long_scan(args: Namespace, contest: Contest) -> Report:
    """Stream a color scan through `oarlock serve ocr`, as its page does, and watch the memory."""
    scan = color_scan(args.pages / "books", args.count)
    report = Report(
        f"{args.count} A4 pages at 300 dpi, {len(scan) / 1e6:.0f} MB, with PP-OCRv6 {args.models} "
        "and the default limits. Resident memory of the server and its children, as a median."
    )
    path = "/predict?format=jsonl&draw=preview&words=true&blocks=true"
    with (
        running_server(["ocr", "--models", args.models]) as (port, pid),
        closing(http.client.HTTPConnection("127.0.0.1", port)) as connection,
    ):
        connection.request("POST", path, scan)
        response, sizes, memory = connection.getresponse(), [], []
        for line in response:
            if not json.loads(line).get("text"):
                raise Failure(f"a page gave no text: {line[:100].decode()}")
            sizes.append(len(line))
            memory.append(_summed(pid, "VmRSS"))
    for part in np.array_split(np.arange(args.count), min(args.count, 5)):
        row = {"Pages": f"{part[0] + 1} to {part[-1] + 1}"}
        row |= {"MB": statistics.median(memory[n] for n in part)}
        report.add(row | {"Sent, MB": sum(sizes[n] for n in part) / 1e6})
    growth = report.rows[-1]["MB"] / report.rows[0]["MB"]
    report.summary["Memory at the end, as a ratio"] = growth
    if growth > MOST_GROWTH:
        report.alarms.append("memory grows with the number of pages")
    return report


def color_scan(books: Path, count: int) -> bytes:
    """The book pages on grainy, yellowed paper, as JPEG images in a PDF."""
    import pikepdf

    grain = Image.effect_noise(_A4, 12).convert("RGB")
    pages = []
    for path in sorted(books.glob("*.tiff")):
        with Image.open(path) as page:
            tinted = ImageOps.colorize(page.convert("L"), (30, 25, 40), (255, 246, 220))
        sheet = Image.blend(ImageOps.pad(tinted, _A4, color=(255, 246, 220)), grain, 0.15)
        sheet.save(file := io.BytesIO(), "PDF", resolution=300, quality=75)
        pages.append(file.getvalue())
    scan, opened = pikepdf.new(), []
    for page in islice(cycle(pages), count):  # opened afresh, so that no two share an image
        opened.append(pikepdf.open(io.BytesIO(page)))
        scan.pages.extend(opened[-1].pages)
    scan.save(file := io.BytesIO())
    return file.getvalue()
