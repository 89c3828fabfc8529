"""python -m benchmarks.cluster: `oarlock run --scheduler` on two Dask workers on loopback.

Checks that results equal a local run's, also when a worker is killed, and measures the
coordinator's memory. Needs the extra `cluster`, and Linux.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from PIL import Image, ImageDraw

from .process import megabytes
from .report import Report, Row

MODEL = Path(__file__).parents[1] / "examples" / "shapes"
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
MOST_GROWTH = 1.10


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--images", type=int, default=1000, help="and ten times as many")
    count = parser.parse_args().images
    with tempfile.TemporaryDirectory() as scratch, _cluster(Path(scratch)) as (address, workers):
        few, many = (_draw(Path(scratch, str(n)), n) for n in (count, 10 * count))
        rows = [
            _run("local", few),
            _run("two workers", few, address),
            _run("local", many),
            _run("two workers", many, address),
            _run("one of two killed midway", few, address, victim=workers[0]),
        ]
    growth = rows[3]["peak MB"] / rows[1]["peak MB"]
    summary = {"coordinator's memory for ten times the images, as a ratio": growth}
    print(Report("A folder of images through the example classifier.", rows, summary).markdown())
    sys.exit(0 if all(row["same as local"] for row in rows) and growth < MOST_GROWTH else 1)


def _draw(folder: Path, count: int) -> Path:
    folder.mkdir()
    pick = random.Random(0).randrange
    for number in range(count):
        image = Image.new("RGB", (pick(96, 192), pick(96, 192)), "white")
        pen = ImageDraw.Draw(image)
        corners = pick(30), pick(30), pick(60, 96), pick(60, 96)
        (pen.ellipse, pen.rectangle)[pick(2)](corners, (pick(256), pick(256), pick(256)))
        image.save(folder / f"{number:05}.jpg")
    return folder


@contextmanager
def _dask(*arguments: str | Path) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def _cluster(scratch: Path) -> Iterator[tuple[str, list[subprocess.Popen[bytes]]]]:
    from distributed import Client

    card = scratch / "scheduler.json"
    with ExitStack() as stack:
        stack.enter_context(_dask("scheduler", "--port", "0", "--scheduler-file", card))
        options = ["--scheduler-file", card, "--local-directory", scratch, "--nthreads", "1"]
        workers = [stack.enter_context(_dask("worker", "--no-nanny", *options)) for _ in range(2)]
        with Client(scheduler_file=str(card)) as client:
            client.wait_for_workers(2, timeout=120)
        yield json.loads(card.read_text())["address"], workers


def _run(
    title: str, folder: Path, address: str = "", victim: subprocess.Popen[bytes] | None = None
) -> Row:
    count = len(os.listdir(folder))
    output = folder.with_suffix(".cluster.jsonl" if address else ".jsonl")
    output.unlink(missing_ok=True)
    command = [sys.executable, "-m", "oarlock", "run", MODEL, folder, "-o", output]
    start, peak, killed_at = time.perf_counter(), 0.0, None
    with subprocess.Popen([*command, *(["--scheduler", address] if address else [])]) as job:
        while job.poll() is None:
            peak = max(peak, megabytes(job.pid, "VmHWM"))
            if victim and killed_at is None and (done := _lines(output)) >= count // 3:
                victim.kill()
                killed_at = done
            time.sleep(0.01)
    if job.returncode or _lines(output) != count or (victim and killed_at in (None, count)):
        sys.exit(f"{title}: status {job.returncode}, {_lines(output)} results, kill at {killed_at}")
    return {
        "run": title,
        "images": count,
        "killed after": killed_at,
        "seconds": time.perf_counter() - start,
        "peak MB": peak,
        "same as local": output.read_bytes() == folder.with_suffix(".jsonl").read_bytes(),
    }


def _lines(path: Path) -> int:
    return path.read_bytes().count(b"\n") if path.exists() else 0


if __name__ == "__main__":
    main()
