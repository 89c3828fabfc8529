"""From the start of a process to its first result, and its peak memory."""

import compileall
import tempfile
import time
from argparse import Namespace
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace

from .contest import Contest, Outcome, ratio
from .engines import OARLOCK, TITLES, Setup
from .environments import ROOT
from .latency import SUITE, WIDE, suite_job
from .models import Job, chosen, corpus_job
from .report import Report

MODELS = ["ppocrv4_det", "ppocrv4_rec", "ppocr_v2_cls"]
HEAVY = [
    *("ernie3_nano-pdmodel", "ppocrv5_server_det-pir", "ppocrv5_server_rec-pir"),
    *("resnet50-pdmodel", "rtdetr_l-pdmodel", "faster_rcnn_r50_fpn-pdmodel"),
    "yolov3_darknet53-pdmodel",
]
EMPTY_CACHE = "Oarlock, empty cache"
RUNS_BEFORE_PEAK = 2


def startup(args: Namespace, contest: Contest) -> Report:
    """Time fresh processes up to their first result, and read their peak memory."""
    compileall.compile_dir(ROOT / "src", quiet=1)  # As pip does when it installs a package.
    threads = max(args.threads)
    report = Report(f"Fresh processes with {threads} threads and dynamic shapes.")
    for name in MODELS:
        with tempfile.TemporaryDirectory() as cache:
            setups, faults = _checked_setups(args, contest, suite_job(args, name), threads, cache)
            samples = defaultdict(list)
            for _ in range(contest.rounds):
                for title, setup in setups.items():
                    with tempfile.TemporaryDirectory() as empty:
                        used = _with_cache(setup, empty) if title == EMPTY_CACHE else setup
                        samples[title].append(_start(contest, used, threads))
        times = {title: Outcome(fault=fault) for title, fault in faults.items()}
        peaks = {}
        for title, measured in samples.items():
            seconds, megabytes = zip(*measured)
            times[title].ms = 1000 * contest.typical(seconds)
            peaks[title] = max(megabytes)
        report.rows.append({"Model": name, "Figure": "first result, ms", **times})
        report.rows.append({"Model": name, "Figure": "peak memory, MB", **peaks})
    return report


def memory(args: Namespace, contest: Contest) -> Report:
    """Read the peak memory of fresh processes, on each model with over 50 MB of weights."""
    threads = max(args.threads)
    report = Report(
        f"Peak MB with {threads} threads. The ratio is Oarlock's over the leanest peer's."
    )
    for name in chosen(HEAVY, args.rows):
        job = corpus_job(args.corpus, name, (WIDE | SUITE)[name], args.work)
        with ExitStack() as stack:
            entrants = contest.enter_all(job, args.engines, threads, False, stack)
            peaks = {n: x.worker.call("memory")["peak"] for n, x in entrants.items() if x.worker}
        leanest = min((peak for name, peak in peaks.items() if name != OARLOCK), default=None)
        columns = {TITLES[name]: peaks.get(name) for name in args.engines}
        report.add({**job.heading, **columns, "Ratio": ratio(peaks.get(OARLOCK), leanest)})
    return report


def _checked_setups(
    args: Namespace, contest: Contest, job: Job, threads: int, cache: str
) -> tuple[dict[str, Setup], dict[str, str | None]]:
    """The setups that run, and every engine's fault. Checking them fills the caches."""
    entries = {}
    for engine in args.engines:
        entries[TITLES[engine]] = contest.engines.setups(engine, job)
        if engine == OARLOCK:
            entries[EMPTY_CACHE] = contest.engines.setups(engine, job)
            entries[TITLES[engine]] = (_with_cache(s, cache) for s in entries[TITLES[engine]])
        if engine == "openvino":
            entries["OpenVINO, model cache"] = (
                replace(setup, options=setup.options | {"cache": cache})
                for setup in contest.engines.setups(engine, job)
            )
    with ExitStack() as stack:
        entrants = {title: contest.enter(ways, threads, stack) for title, ways in entries.items()}
        for entrant in entrants.values():
            if entrant.worker:
                entrant.worker.finish()
    setups = {title: entrant.setup for title, entrant in entrants.items() if entrant.setup}
    return setups, {title: entrant.fault for title, entrant in entrants.items()}


def _with_cache(setup: Setup, folder: str) -> Setup:
    return replace(setup, variables={"OARLOCK_CACHE_DIR": folder})


def _start(contest: Contest, setup: Setup, threads: int) -> tuple[float, float]:
    start = time.perf_counter()
    with setup.spawn(contest.engines.environments, threads) as worker:
        setup.load(worker, threads)
        seconds = time.perf_counter() - start
        for _ in range(RUNS_BEFORE_PEAK):
            worker.call("time_runs", seconds=0, warm_up=False)
        return seconds, worker.call("memory")["peak"]
