"""Inputs whose sizes change with every call, as a service sees them."""

import statistics
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from .agreement import disagreement
from .contest import Contest, Outcome, outputs_of
from .control_flow import ragged_words
from .latency import against_fastest
from .models import Job, corpus_feeds, lay_out
from .report import Report

TURN = 20  # inputs that an engine takes before the next has its turn
WARM_TURNS = 5
Feed = dict[str, np.ndarray]


def _sentence(corpus: Path, random: np.random.Generator) -> Feed:
    shape = (1, int(random.integers(8, 129)))
    shapes = {"input_ids": shape, "token_type_ids": shape}
    return next(corpus_feeds(corpus, "ernie3_nano-pdmodel", shapes))


def _line(corpus: Path, random: np.random.Generator) -> Feed:
    return next(
        corpus_feeds(corpus, "ppocrv4_rec", {"x": (1, 3, 48, int(random.integers(64, 641)))})
    )


STREAMS: dict[str, tuple[str, Callable[[Path, np.random.Generator], Feed]]] = {
    "ernie3_nano-pdmodel": ("8 to 128 tokens", _sentence),
    "ppocrv4_rec": ("lines 64 to 640 wide", _line),
    "lac_seg": ("32 ragged sentences", ragged_words),
}


def streams(args: Namespace, contest: Contest) -> Report:
    """Time three models on inputs of random sizes, each run once, beside every peer."""
    warm = WARM_TURNS * TURN
    report = Report(f"Mean milliseconds a run, after the first {warm} inputs.")
    for name, (inputs, draw) in STREAMS.items():
        folder, random = lay_out(args.corpus, name, args.work), np.random.default_rng(0)
        feeds = [args.work / f"stream-{n}.npz" for n in range(warm + contest.rounds * TURN)]
        for path in feeds:
            np.savez(path, **draw(args.corpus, random))
        for threads in args.threads:
            outcomes = _time_stream(args, contest, folder, feeds, threads)
            heading = {"Model": name, "Input": inputs, "Threads": threads}
            report.add(heading | against_fastest(outcomes))
    report.summarize("Speed-up", report.rows)
    return report


def _time_stream(
    args: Namespace, contest: Contest, folder: Path, feeds: list[Path], threads: int
) -> dict[str, Outcome]:
    """The first and the last input are checked against Paddle's outputs."""
    with ExitStack() as stack:
        entrants = contest.enter_all(Job(folder, feeds[0]), args.engines, threads, False, stack)
        outcomes = {name: Outcome(fault=entrant.fault) for name, entrant in entrants.items()}
        workers = {name: entrant.worker for name, entrant in entrants.items() if entrant.worker}
        for start in range(0, len(feeds), TURN):
            for name, worker in workers.items():
                times = worker.call("time_feeds", paths=list(map(str, feeds[start : start + TURN])))
                worker.freeze()
                outcomes[name].turns_ms.append(1000 * statistics.mean(times))
        expected = contest.expected(Job(folder, feeds[-1]))
        for name, worker in workers.items():
            outcome = outcomes[name]
            outcome.ms = statistics.mean(outcome.turns_ms[WARM_TURNS:])
            outcome.fault = outcome.fault or disagreement(outputs_of(worker), expected, None)
    return outcomes
