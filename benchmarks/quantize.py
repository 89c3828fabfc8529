"""The speed of what `oarlock quantize --all-layers` makes, beside the peers' own int8 models."""

import json
import sys
import tempfile
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from .contest import Contest, paired_ratio
from .engines import OARLOCK, TITLES, Setup, file_setups
from .environments import OWN
from .int8 import PEER_L2_LIMIT, quantized_by
from .models import Job, Shapes, chosen, corpus_feeds, corpus_job, save_feeds
from .precisions import AGAINST_PEERS, MODELS, against_any_peer, errors, openvino_precision
from .process import run_command
from .report import Report, Row

TRANSFORMERS = ("ernie3_nano-pdmodel", "vit_tiny-pdmodel")
FLOAT32 = "float32"
L2_LIMIT = 0.2  # Most of these models have random weights, and no guard is kept.


def speed(args: Namespace, contest: Contest) -> Report:
    """Time six models after `oarlock quantize --all-layers`, beside the peers' int8 ones."""
    report = Report(
        "Milliseconds a run. Each engine runs what its own tool made of the same float model and "
        "samples. Errors are relative L2 errors against Paddle's float32, and may reach "
        f"{L2_LIMIT:.0%} for Oarlock and {PEER_L2_LIMIT:.0%} for a peer. {AGAINST_PEERS}"
    )
    for name in chosen(MODELS, args.rows):
        job = corpus_job(args.corpus, name, MODELS[name], args.work)
        with tempfile.TemporaryDirectory() as scratch:
            samples, small = Path(scratch, "samples"), Path(scratch, "int8")
            save_feeds(corpus_feeds(args.corpus, name, job.shapes), samples)
            run_quantize(job.folder, samples, small, "--all-layers")
            ways = {
                OARLOCK: [Setup(job, OWN, "oarlock", {"path": small}, l2_limit=L2_LIMIT)],
                FLOAT32: list(contest.engines.setups(OARLOCK, job)),
                **{peer: _peer_setups(args, contest, peer, job) for peer in args.peers},
            }
            for threads in args.threads:
                _add_row(report, contest, job, ways, threads)
    report.summarize("Speed-up", report.rows)
    report.summarize("Over float32", report.rows)
    return report


def _add_row(
    report: Report, contest: Contest, job: Job, ways: dict[str, list[Setup]], threads: int
) -> None:
    with ExitStack() as stack:
        entrants = {engine: contest.enter(way, threads, stack) for engine, way in ways.items()}
        outcomes = contest.time(entrants)
        report.summary |= openvino_precision(entrants)
    row: Row = {**job.heading, "Threads": threads}
    row |= {TITLES.get(engine, "Oarlock float32"): outcomes[engine] for engine in ways}
    row["Over float32"] = paired_ratio(outcomes[FLOAT32], outcomes[OARLOCK])
    row |= against_any_peer(outcomes, OARLOCK, [x for x in ways if x not in (OARLOCK, FLOAT32)])
    del entrants[FLOAT32]
    report.add(row | errors(entrants, contest.expected(job)))


def run_quantize(model: Path, samples: Path, output: Path, *flags: str) -> dict[str, Any]:
    """The command's report."""
    command = ["-m", "oarlock", "quantize", model, samples, "-o", output, "--json", *flags]
    return dict(json.loads(run_command(sys.executable, *command)))


def _peer_setups(args: Namespace, contest: Contest, peer: str, job: Job) -> list[Setup]:
    source = float_onnx(job.folder, args.work / f"{job.digest}-fixed.onnx", job.shapes)
    feeds = corpus_feeds(args.corpus, job.folder.name, job.shapes)
    flags = ["--transformer"] if job.folder.name in TRANSFORMERS else []
    path = quantized_by(contest, peer, source, feeds, args.work / f"{job.digest}-by-{peer}", *flags)
    return [replace(way, l2_limit=PEER_L2_LIMIT) for way in file_setups(peer, job, path, False)]


def float_onnx(model: Path, target: Path, shapes: Shapes) -> Path:
    """Oarlock's export, with batch norms and scales folded, on which the peers run fastest."""
    if not target.exists():
        command = ["-m", "oarlock", "convert", model, "-o", target]
        for name, shape in shapes.items():
            command += ["--input-shape", f"{name}={','.join(map(str, shape))}"]
        run_command(sys.executable, *command)
    return target
