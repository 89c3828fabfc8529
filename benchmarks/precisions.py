"""Oarlock in bfloat16, beside its own float32 and the peers at their default precision."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

import numpy as np

from .agreement import identical, l2_error
from .contest import Contest, Entrant, Outcome, paired_ratio
from .engines import BFLOAT16_L2_LIMIT, OARLOCK, OARLOCK_BFLOAT16, OPENVINO_DEFAULT, TITLES
from .latency import SUITE
from .models import Shapes, chosen, corpus_job
from .report import Report, Row

FROM_SUITE = [
    "ppocrv4_det",
    "ppocrv4_rec",
    "resnet50-pdmodel",
    "ppliteseg-pdmodel",
    "ernie3_nano-pdmodel",
]
MODELS: dict[str, Shapes] = {
    **{name: SUITE[name] for name in FROM_SUITE},
    "vit_tiny-pdmodel": {"x": (1, 3, 224, 224)},
}
PEERS = ["paddle33", "onnxruntime", OPENVINO_DEFAULT]
FELL_BACK = (
    "bfloat16 gave the very bits of float32 on {}, so it fell back and its figures are float32's. "
    "Where the processor has no bfloat16 instructions, OARLOCK_TWINS=amx emulates them."
)
AGAINST_PEERS = (
    "Speed-up is the median of each round's ratio of the fastest peer's time to Oarlock's. "
    "A peer that is marked wrong still counts, so that its rounding cannot flatter Oarlock."
)


def precisions(args: Namespace, contest: Contest) -> Report:
    """Time bfloat16 beside float32, and beside the peers at their default precision."""
    report = Report(
        f"Milliseconds a run. Both ratios are for bfloat16. {AGAINST_PEERS} Errors are relative "
        f"L2 errors against Paddle's float32, and may reach {BFLOAT16_L2_LIMIT:.0%}."
    )
    engines = [OARLOCK, OARLOCK_BFLOAT16, *args.peers]
    fell_back = {}
    for name in chosen(MODELS, args.rows):
        job = corpus_job(args.corpus, name, MODELS[name], args.work)
        for threads in args.threads:
            with ExitStack() as stack:
                entrants = contest.enter_all(job, engines, threads, not args.dynamic_shapes, stack)
                outcomes = contest.time(entrants)
                report.summary |= openvino_precision(entrants)
            full, reduced = entrants[OARLOCK], entrants[OARLOCK_BFLOAT16]
            if reduced.outputs and identical(full.outputs, reduced.outputs):
                fell_back[name] = True
            row: Row = {**job.heading, "Threads": threads}
            row |= {TITLES[engine]: outcome for engine, outcome in outcomes.items()}
            row["Over float32"] = paired_ratio(outcomes[OARLOCK], outcomes[OARLOCK_BFLOAT16])
            row |= against_any_peer(outcomes, OARLOCK_BFLOAT16, args.peers)
            rounding = {
                e: entrants[e] for e in engines if e in (OARLOCK_BFLOAT16, OPENVINO_DEFAULT)
            }
            report.add(row | errors(rounding, contest.expected(job)))
    report.summarize("Speed-up", report.rows)
    report.summarize("Over float32", report.rows)
    if fell_back:
        report.alarms.append(FELL_BACK.format(", ".join(fell_back)))
    return report


def against_any_peer(outcomes: Mapping[str, Outcome], ours: str, peers: Sequence[str]) -> Row:
    """The fastest peer that ran, however far off its outputs, and Oarlock's speed over it."""
    times = {peer: ms for peer in peers if (ms := outcomes[peer].ms)}
    if not times:
        return {"Fastest peer": None, "Speed-up": None}
    peer = min(times, key=times.__getitem__)
    forgiven = Outcome(times[peer], turns_ms=outcomes[peer].turns_ms)
    return {"Fastest peer": TITLES[peer], "Speed-up": paired_ratio(forgiven, outcomes[ours])}


def errors(entrants: Mapping[str, Entrant], expected: Sequence[np.ndarray]) -> Row:
    found = {name: l2_error(entrant.outputs, expected) for name, entrant in entrants.items()}
    return {f"Error of {TITLES[name]}, %": error and 100 * error for name, error in found.items()}


def openvino_precision(entrants: Mapping[str, Entrant]) -> Row:
    """A line for the summary, if OpenVINO was left to choose and has run."""
    entrant = entrants.get(OPENVINO_DEFAULT)
    if entrant is None or entrant.worker is None:
        return {}
    return {"OpenVINO's default precision here": entrant.worker.call("openvino_precision")}
