"""How Oarlock's time and memory follow image size, uptime and op count."""

import itertools
import random
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .contest import Contest, ratio
from .engines import OARLOCK
from .environments import Failure
from .models import Job, built_job, corpus_job
from .process import Worker
from .report import Report, Row

SIZES = list(itertools.product(range(320, 961, 32), repeat=2))
SMALL, TEN_TIMES_SMALL, HUGE = (320, 320), (800, 1280), (3072, 3072)


def sizes(args: Namespace, contest: Contest) -> Report:
    """Compare new image sizes with warm ones, and ten times the pixels with one."""
    if args.count > len(SIZES):
        raise SystemExit(f"there are only {len(SIZES)} different sizes")
    report = Report("PP-OCRv4 detection on Oarlock.")
    threads = max(args.threads)
    stream = random.Random(0).sample(SIZES, args.count)
    with _oarlock(contest, _detector(args), threads) as worker:
        first, second = map(sum, zip(*worker.call("time_sizes", sizes=stream, repeats=2)))
        report.rows.append(_row(f"{args.count} sizes, warm and new, s", second, first))
        pair = [SMALL, TEN_TIMES_SMALL] * contest.rounds
        times = [min(runs[1:]) for runs in worker.call("time_sizes", sizes=pair, repeats=3)]
    small, large = (1000 * contest.typical(times[start::2]) for start in (0, 1))
    report.rows.append(_row("320\u00d7320 and 800\u00d71280, ms", small, large))
    memory = [_activation_mb(args, contest, size) for size in (SMALL, TEN_TIMES_SMALL)]
    report.rows.append(_row("their activation memory, MB", *memory))
    return report


def soak(args: Namespace, contest: Contest) -> Report:
    """Watch resident memory over many random image sizes, then across one huge image."""
    stream = random.Random(0).choices(SIZES, k=args.count)
    tenth = max(args.count // 10, 1)
    with _oarlock(contest, _detector(args), max(args.threads)) as worker:
        resident = []
        for part in (stream[:tenth], stream[tenth:], [HUGE], stream[:tenth]):
            worker.call("time_sizes", sizes=part, repeats=1)
            resident.append(worker.call("memory")["now"])
        peak = worker.call("memory")["peak"]
    early, late, after_huge, recovered = resident
    rows = [
        _row(f"after {tenth} runs, and after {args.count}", early, late),
        _row("before a 3072\u00d73072 image, and during it", late, peak),
        _row("before it, and just after it", late, after_huge),
        _row(f"before it, and {tenth} runs later", late, recovered),
    ]
    return Report("Resident megabytes of PP-OCRv4 detection on Oarlock.", rows)


def op_count(args: Namespace, contest: Contest) -> Report:
    """Time loading, compiling and the first run of a program, and of one ten times as long."""
    environments = contest.engines.environments
    counts = [args.count // 10, args.count]
    tiny, *jobs = (built_job(environments, args.work, "chain", str(n)) for n in (8, *counts))
    for job in jobs:
        with _oarlock(contest, job, 1):
            pass  # Checks the answer and fills the kernel cache.
    seconds = defaultdict(list)
    for job in jobs * contest.rounds:
        setup = next(contest.engines.setups(OARLOCK, job))
        with setup.spawn(environments, 1) as worker:
            # A fixed cost, such as importing, would flatter the ratio.
            next(contest.engines.setups(OARLOCK, tiny)).load(worker, 1)
            seconds[job].append(setup.load(worker, 1))
    row = _row(f"{counts[0]} and {counts[1]} ops", *(contest.typical(seconds[j]) for j in jobs))
    return Report("Seconds from `load` to the first result.", [row])


def _activation_mb(args: Namespace, contest: Contest, size: tuple[int, int]) -> float:
    """How far one run lifts the memory of a process that has only seen a tiny image."""
    with _oarlock(contest, _detector(args, (32, 32)), max(args.threads)) as worker:
        worker.call("set_feed", path=_detector(args, size).feed)
        worker.call("reset_peak_memory")
        before = worker.call("memory")["now"]
        worker.call("time_runs", seconds=0, warm_up=False)
        return float(worker.call("memory")["peak"] - before)


def _detector(args: Namespace, size: tuple[int, int] = (288, 288)) -> Job:
    return corpus_job(args.corpus, "ppocrv4_det", {"x": (1, 3, *size)}, args.work)


@contextmanager
def _oarlock(contest: Contest, job: Job, threads: int) -> Iterator[Worker]:
    with ExitStack() as stack:
        entrant = contest.enter(contest.engines.setups(OARLOCK, job), threads, stack)
        if entrant.fault or entrant.worker is None:
            raise Failure(f"Oarlock on {job.folder.name}: {entrant.fault}")
        yield entrant.worker


def _row(title: str, first: float, second: float) -> Row:
    return {"Compared": title, "First": first, "Second": second, "Ratio": ratio(second, first)}
