"""Quantized models on Oarlock, beside each peer on an int8 file from its own quantizer."""

import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from .checkouts import FIRST_RELEASE, variables_for
from .contest import Contest, Entrant
from .engines import OARLOCK, OPENVINO_DEFAULT, TITLES, Setup, file_setups
from .environments import Failure
from .models import (
    QUANTIZED,
    Feed,
    Job,
    chosen,
    corpus_case,
    corpus_feeds,
    corpus_job,
    save_feeds,
    scratch_for,
)
from .precisions import AGAINST_PEERS, against_any_peer, errors, openvino_precision
from .process import SCRIPTS, run_command
from .report import Report, Row

INT8_FILES = {"onnxruntime": "model.onnx", OPENVINO_DEFAULT: "model.xml"}
PEERS = list(INT8_FILES)
# This only tells a broken file: the published ones are themselves up to about this far from float.
PEER_L2_LIMIT = 0.5


def int8(args: Namespace, contest: Contest) -> Report:
    """Time the quantized models beside peers that have quantized the same networks themselves."""
    report = Report(
        "Milliseconds a run. Oarlock runs the published file, and is held to the outputs that the "
        "corpus records for it. Each peer runs what its own tool made of the same network in "
        "float. Errors are relative L2 errors against that network, and a peer's may reach "
        f"{PEER_L2_LIMIT:.0%}. {AGAINST_PEERS}"
    )
    for name in chosen(QUANTIZED, args.rows):
        job = corpus_job(args.corpus, name, QUANTIZED[name], args.work)
        in_float = _float_outputs(args, contest, job) if args.peers else []
        for threads in args.threads:
            with ExitStack() as stack:
                entrants = {OARLOCK: _enter_oarlock(args, contest, job, threads, stack)}
                for peer in args.peers:
                    setups = _peer_setups(args, contest, peer, job)
                    entrants[peer] = contest.enter(setups, threads, stack, in_float)
                outcomes = contest.time(entrants)
                report.summary |= openvino_precision(entrants)
            row: Row = {**job.heading, "Threads": threads}
            row |= {TITLES[engine]: outcome for engine, outcome in outcomes.items()}
            row |= against_any_peer(outcomes, OARLOCK, args.peers)
            report.add(row | errors(entrants, in_float))
    report.summarize("Speed-up", report.rows)
    return report


def _enter_oarlock(
    args: Namespace, contest: Contest, job: Job, threads: int, stack: ExitStack
) -> Entrant:
    # No oracle that can be installed runs Lite's Arm files, so a recorded sample is the check.
    case = corpus_case(args.corpus, job.folder.name)
    sample_job = corpus_job(args.corpus, job.folder.name, {}, args.work)
    try:
        on_sample, timed = (
            contest.enter_unchecked(next(contest.engines.setups(OARLOCK, each)), threads, stack)
            for each in (sample_job, job)
        )
    except Failure as failure:
        return Entrant(None, None, str(failure))
    return replace(timed, fault=case.fault(on_sample.outputs, next(case.samples()).outputs))


def _peer_setups(args: Namespace, contest: Contest, peer: str, job: Job) -> Iterator[Setup]:
    for setup in file_setups(peer, job, _int8_file(args, contest, peer, job), fixed_shapes=False):
        yield replace(setup, l2_limit=PEER_L2_LIMIT)


def _float_outputs(args: Namespace, contest: Contest, job: Job) -> Sequence[np.ndarray]:
    setups = file_setups("onnxruntime", job, _float_file(args, contest, job), fixed_shapes=False)
    with ExitStack() as stack:
        return contest.enter_unchecked(next(setups), 1, stack).outputs


def _float_file(args: Namespace, contest: Contest, job: Job) -> Path:
    """The quantized model's network with its roundings taken out, as ONNX of fixed shape."""
    target = args.work / f"{job.digest}-float.onnx"
    if not target.exists():
        python = contest.engines.environments.python("quantizers")
        with tempfile.TemporaryDirectory(dir=args.work) as folder:
            quantized, plain = Path(folder, "quantized.onnx"), Path(folder, "float.onnx")
            # Nothing else converts .nb files. A fixed release gives unquantize.py a fixed form.
            convert = ["-m", "oarlock", "convert", job.folder, "-o", quantized, "--no-verify"]
            for name, shape in job.shapes.items():
                convert += ["--input-shape", f"{name}={','.join(map(str, shape))}"]
            run_command(sys.executable, *convert, changes=variables_for(FIRST_RELEASE, args.work))
            run_command(python, SCRIPTS / "unquantize.py", quantized, plain)
            plain.rename(target)
    return target


def _int8_file(args: Namespace, contest: Contest, peer: str, job: Job) -> Path:
    feeds = corpus_feeds(args.corpus, job.folder.name, job.shapes)
    folder = args.work / f"{job.digest}-int8-{peer}"
    return quantized_by(contest, peer, _float_file(args, contest, job), feeds, folder)


def quantized_by(
    contest: Contest, peer: str, source: Path, feeds: Iterable[Feed], folder: Path, *flags: str
) -> Path:
    """What the peer's own tool makes of a float ONNX file. It is kept in `folder`."""
    if not folder.exists():
        scratch = scratch_for(folder)
        python = contest.engines.environments.python("quantizers")
        samples = save_feeds(feeds, scratch)
        run_command(
            python, SCRIPTS / "quantize.py", *flags, source, scratch / INT8_FILES[peer], *samples
        )
        scratch.rename(folder)
    return folder / INT8_FILES[peer]
