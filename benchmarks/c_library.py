"""Models compiled to C libraries, beside Oarlock in Python and Paddle Lite."""

import statistics
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np

from .contest import Contest, Outcome, paired_ratio
from .engines import OARLOCK, Setup
from .environments import OWN
from .latency import SUITE, suite_job
from .models import Job, chosen
from .process import run_command
from .report import Report, Row

MODELS = [name for name in SUITE if name != "slanet_plus"]  # which has a loop
# Each library takes these ranges, as a deployed one would. Other sizes are the job's own.
RANGES = {
    "ppocrv4_det": ["1,3,32..2048,32..2048"],
    "ppocrv4_rec": ["1,3,48,16..3200"],
    "ppocr_v2_cls": ["1..6,3,48,192"],
    "ernie3_nano-pdmodel": ["1,1..512", "1,1..512"],
}
FROM_C, IN_PYTHON, LITE = "Oarlock from C", "Oarlock in Python", "Paddle Lite"


def speed(args: Namespace, contest: Contest) -> Report:
    """Time C libraries beside the same models in Python and on Paddle Lite's x86 build."""
    report = Report(
        "Milliseconds a run. Ratios are medians of each round's. Start is the time from loading "
        "the library to its first result, less one run. Code includes the plans."
    )
    for name in chosen(MODELS, args.rows):
        job = suite_job(args, name)
        library, code_mb = _compiled(job, RANGES.get(name), args.work / f"{name}-library")
        entries = {FROM_C: [library], IN_PYTHON: list(contest.engines.setups(OARLOCK, job))}
        lite = {LITE: [Setup(job, "lite", "lite", {"program": job.program, "params": job.params})]}
        for threads in args.threads:
            # Lite's x86 wheel has no setting for threads, and uses one.
            outcomes = contest.hold(entries | (lite if threads == 1 else {}), threads)
            row: Row = {**job.heading, "Threads": threads, **outcomes}
            row["C over Python"] = paired_ratio(outcomes[FROM_C], outcomes[IN_PYTHON])
            if LITE in outcomes:
                row["Speed-up on Lite"] = paired_ratio(outcomes[LITE], outcomes[FROM_C])
            row["Start, ms"] = _start_ms(contest, library, threads, outcomes[FROM_C])
            report.add(row | {"Code, MB": code_mb})
    report.summarize("C over Python", report.rows)
    report.summarize(
        "Speed-up on Lite", [row for row in report.rows if row.get("Speed-up on Lite")]
    )
    return report


def _compiled(job: Job, ranges: list[str] | None, folder: Path) -> tuple[Setup, float]:
    """A shared library, so that the worker can call it, and its megabytes beside the weights."""
    import oarlock

    model = oarlock.load(job.folder)
    names = [info.name for info in model.inputs]
    shapes = ranges or [",".join(map(str, job.shapes[name])) for name in names]
    flags = [f"--input-shape={shape}" for shape in shapes]
    said = run_command(
        sys.executable, "-m", "oarlock", "compile", job.folder, "-o", folder, "--no-verify", *flags
    )
    amount, unit = said.partition("weights, and ")[2].split()[:2]
    run_command("cc", "-shared", folder / "model.o", "-pthread", "-o", folder / "model.so")
    dtypes = [np.dtype(info.dtype).name for info in model.outputs]
    options = {"path": folder / "model.so", "names": names, "dtypes": dtypes}
    return Setup(job, OWN, "library", options), float(amount) / (1 if unit == "MB" else 1000)


def _start_ms(contest: Contest, library: Setup, threads: int, steady: Outcome) -> float | None:
    times = []
    for _ in range(5):
        with library.spawn(contest.engines.environments, threads) as worker:
            times.append(1000 * library.load(worker, threads))
    return steady.ms and statistics.median(times) - steady.ms
