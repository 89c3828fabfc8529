"""`precision="int8"` on float models, beside float32 on Oarlock and on the peers."""

from argparse import Namespace
from contextlib import ExitStack
from dataclasses import replace

from .agreement import l2_error
from .contest import Contest, Entrant, paired_ratio
from .engines import OARLOCK, OARLOCK_INT8, TITLES
from .latency import SUITE, WIDE
from .models import chosen, corpus_job
from .onnx_models import PEERS as ONNX_PEERS
from .onnx_models import enter_published
from .precisions import against_any_peer
from .report import Report, Row

PUBLISHED = "ppocrv6_rec"
MODELS = ["ppocrv4_rec", PUBLISHED, "resnet50-pdmodel", "ernie3_nano-pdmodel", "vit_tiny-pdmodel"]
MODELS += ["picodet_s-pdmodel"]
PEERS = ["paddle33", *ONNX_PEERS]
_SHAPES = WIDE | SUITE
_NOISE = 0.97


def speed(args: Namespace, contest: Contest) -> Report:
    """Time precision="int8" beside Oarlock's and the peers' float32."""
    report = Report(
        "Milliseconds a run. Each ratio is the median of the rounds' ratios, and is for int8. "
        "Its error is the relative L2 error against float32."
    )
    for name in chosen({**_SHAPES, PUBLISHED: {}}, args.rows) if args.rows else MODELS:
        for threads in args.threads:
            with ExitStack() as stack:
                heading, entrants = _enter(args, contest, name, threads, stack)
                full = entrants[OARLOCK]
                assert full.setup
                setup = replace(full.setup, options=full.setup.options | {"precision": "int8"})
                entrants[OARLOCK_INT8] = contest.enter_unchecked(setup, threads, stack)
                outcomes = contest.time(entrants)
            row: Row = {**heading, "Threads": threads}
            row |= {TITLES[engine]: outcome for engine, outcome in outcomes.items()}
            row["Over float32"] = gain = paired_ratio(outcomes[OARLOCK], outcomes[OARLOCK_INT8])
            row |= against_any_peer(
                outcomes, OARLOCK_INT8, [p for p in args.peers if p in outcomes]
            )
            error = l2_error(entrants[OARLOCK_INT8].outputs, full.outputs)
            report.add(row | {"Error, %": error and 100 * error})
            if not gain or gain < _NOISE:
                report.alarms.append(f"{name} is slower in int8")
    report.summarize("Speed-up", report.rows)
    report.summarize("Over float32", report.rows)
    return report


def _enter(
    args: Namespace, contest: Contest, name: str, threads: int, stack: ExitStack
) -> tuple[Row, dict[str, Entrant]]:
    if name == PUBLISHED:
        job, entrants = enter_published(args, contest, name, threads, stack)
    else:
        job = corpus_job(args.corpus, name, _SHAPES[name], args.work)
        entrants = contest.enter_all(job, [OARLOCK, *args.peers], threads, True, stack)
    return job.heading, entrants
