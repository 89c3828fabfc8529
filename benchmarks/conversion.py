"""Oarlock's ONNX export beside paddle2onnx's, and its .pdmodel files beside their sources."""

import sys
import time
from argparse import Namespace
from collections import defaultdict
from pathlib import Path

from .contest import Contest, Outcome, paired_ratio, ratio
from .engines import Setup
from .latency import WIDE, suite_job
from .models import Job, corpus_job
from .process import run_command
from .report import Report, Row

MODELS = ["ppocrv4_det", "ppocrv4_rec"]


def convert(args: Namespace, contest: Contest) -> Report:
    """Compare conversion time, node count, and ONNX Runtime's speed on the two files."""
    report = Report("Each converter's own command. Ratio is paddle2onnx's figure over Oarlock's.")
    for name in MODELS:
        job = suite_job(args, name)
        ours, theirs = args.work / f"{name}-oarlock.onnx", args.work / f"{name}-paddle2onnx.onnx"
        commands: list[list[str | Path]] = [
            [sys.executable, "-m", "oarlock", "convert", job.folder, "-o", ours],
            contest.engines.paddle2onnx_command(job, theirs),
        ]
        seconds = defaultdict(list)
        for _ in range(contest.rounds):
            for index, command in enumerate(commands):
                start = time.perf_counter()
                run_command(*command)
                seconds[index].append(time.perf_counter() - start)
        report.rows.append(_row(name, "conversion, s", *map(contest.typical, seconds.values())))
        report.rows.append(_row(name, "compute nodes", *map(_compute_nodes, (ours, theirs))))
        for threads in args.threads:
            entries = {
                path.name: [
                    Setup(job, "peers", "onnxruntime", {"path": path, "fixed_shapes": False})
                ]
                for path in (ours, theirs)
            }
            title = f"ONNX Runtime on {threads} thread{'s' * (threads > 1)}, ms"
            report.rows.append(_row(name, title, *contest.hold(entries, threads).values()))
    return report


def _compute_nodes(path: Path) -> int:
    import onnx

    return sum(node.op_type not in ("Constant", "Identity") for node in onnx.load(path).graph.node)


def _row(model: str, figure: str, ours: float | Outcome, theirs: float | Outcome) -> Row:
    numbers = [value.valid_ms if isinstance(value, Outcome) else value for value in (theirs, ours)]
    row: Row = {"Model": model, "Figure": figure, "Oarlock": ours, "paddle2onnx": theirs}
    return row | {"Ratio": ratio(*numbers)}


def pdmodel(args: Namespace, contest: Contest) -> Report:
    """Time Paddle on PP-OCRv5 as Oarlock writes it, beside Paddle on the source."""
    import oarlock

    report = Report("Milliseconds a run. A ratio is the time over Paddle 3.3's for the source.")
    for name in ("ppocrv5_mobile_det-pir", "ppocrv5_mobile_rec-pir"):
        source = corpus_job(args.corpus, name, WIDE[name], args.work)
        written = Job(args.work / f"{name}-written", source.feed)
        oarlock.load(source.folder).save(written.folder / "inference.pdmodel")
        for threads in args.threads:
            entries = {
                "Source on 3.3": _on_paddle(contest, "paddle33", source),
                "Written on 2.6": _on_paddle(contest, "paddle26", written),
                "Written on 3.3": _on_paddle(contest, "paddle33", written),
            }
            outcomes = contest.hold(entries, threads)
            first, *others = outcomes.items()
            ratios = {f"Ratio, {k[-3:]}": paired_ratio(found, first[1]) for k, found in others}
            report.add({**source.heading, "Threads": threads, **outcomes, **ratios})
    return report


def _on_paddle(contest: Contest, release: str, job: Job) -> list[Setup]:
    """With oneDNN, or else without: Paddle 3.3's oneDNN fails on some of its own PIR files."""
    return [*contest.engines.setups(release, job), *contest.engines.setups(f"{release}-plain", job)]
