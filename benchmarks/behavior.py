"""How a run behaves: stopping it, giving it too many threads, and dropping its model."""

import statistics
import threading
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack

from .agreement import disagreement
from .contest import Contest, outputs_of, paired_ratio
from .engines import OARLOCK
from .environments import Failure
from .latency import SUITE, suite_job
from .machine import cores
from .models import chosen, corpus_job
from .process import Worker
from .report import Report

CROWD = 32
# Allocators and the kernel cache take this many loads to settle.
SETTLING_LOADS = 3


def interrupt(args: Namespace, contest: Contest) -> Report:
    """Measure how long Ctrl-C and a timeout take to stop a long run."""
    job = corpus_job(args.corpus, "ppocrv5_server_det-pir", {"x": (1, 3, 1280, 1280)}, args.work)
    setup = next(contest.engines.setups(OARLOCK, job))
    report = Report(
        "PP-OCRv5 server detection at 1280\u00d71280. Milliseconds from the signal or the deadline "
        f"to the exception, at {contest.rounds} moments spread over a run."
    )
    for threads in args.threads:
        with ExitStack() as stack:
            entrant = contest.enter_unchecked(setup, threads, stack)
            assert entrant.worker
            worker = entrant.worker
            (run_seconds,) = worker.call("time_runs", seconds=0, warm_up=False)
            moments = [run_seconds * (n + 0.5) / contest.rounds for n in range(contest.rounds)]
            ways: dict[str, Callable[[Worker, float], float]] = {
                "Ctrl-C": _ctrl_c_delay,
                "timeout": _timeout_delay,
            }
            for title, delay_at in ways.items():
                delays = [1000 * delay_at(worker, moment) for moment in moments]
                row = {"Stopped by": title, "Threads": threads, "Whole run": 1000 * run_seconds}
                report.add(row | {"Median": statistics.median(delays), "Worst": max(delays)})
            if fault := disagreement(outputs_of(worker), entrant.outputs):
                report.alarms.append(f"after the stopped runs on {threads} threads, {fault}")
    return report


def crowd(args: Namespace, contest: Contest) -> Report:
    """Time 32 threads beside one for each core."""
    few, many = "Oarlock, one for each core", f"Oarlock, {CROWD} threads"
    report = Report("Milliseconds a run. Cost is the median of each round's ratio of the two.")
    for name in chosen(SUITE, args.rows):
        job = suite_job(args, name)
        setup = next(contest.engines.setups(OARLOCK, job))
        with ExitStack() as stack:
            plain = contest.enter_unchecked(setup, cores(), stack)
            crowded = contest.enter([setup], CROWD, stack, plain.outputs)
            outcomes = contest.time({few: plain, many: crowded})
        cost = paired_ratio(outcomes[many], outcomes[few])
        report.add({**job.heading, **outcomes, "Cost": cost})
    costs = [row["Cost"] for row in report.rows]
    if all(costs):
        report.summary["Cost, geometric mean"] = statistics.geometric_mean(costs)
        report.summary["Cost, highest"] = max(costs)
    return report


def drop(args: Namespace, contest: Contest) -> Report:
    """Watch resident memory while ResNet-18 is loaded, run and dropped, with the collector off."""
    if args.count <= SETTLING_LOADS:
        raise SystemExit(f"--count must be more than {SETTLING_LOADS}")
    job = corpus_job(args.corpus, "resnet18-pdmodel", {"x": (1, 3, 224, 224)}, args.work)
    setup = next(contest.engines.setups(OARLOCK, job))
    report = Report("Resident megabytes after ResNet-18 was loaded, run and dropped so many times.")
    for title, compiled in [("model.run", False), ("model.compile().run", True)]:
        with setup.spawn(contest.engines.environments, cores()) as worker:
            worker.call("set_feed", path=job.feed)
            mb = worker.call("load_and_drop", path=job.folder, count=args.count, compiled=compiled)
        row = {"Run by": title, **{f"After {n}": mb[n - 1] for n in (1, SETTLING_LOADS, len(mb))}}
        growth = (mb[-1] - mb[SETTLING_LOADS - 1]) / (len(mb) - SETTLING_LOADS)
        report.add(row | {"Most": max(mb), f"Growth a load, after {SETTLING_LOADS}": growth})
    return report


def _ctrl_c_delay(worker: Worker, moment: float) -> float:
    # This process sends it: a thread of the worker's might have to wait for the GIL first.
    sent = []

    def press() -> None:
        sent.append(time.monotonic())
        worker.interrupt()

    timer = threading.Timer(moment, press)
    timer.start()
    try:
        seen = worker.call("run_until_interrupted", seconds=moment + 10)
    finally:
        timer.cancel()
    if seen is None:
        raise Failure("Oarlock never raised KeyboardInterrupt for a Ctrl-C")
    return float(seen - sent[0])


def _timeout_delay(worker: Worker, moment: float) -> float:
    # A run that ends before its deadline says nothing, so the deadline is brought forward.
    while (late := worker.call("run_with_timeout", seconds=moment)) is None:
        moment *= 0.75
    return float(late)
