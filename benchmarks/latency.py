"""Steady latency beside the peers: the suite, or any one model."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping

from .contest import Contest, Outcome, fastest, ratio
from .engines import OARLOCK, TITLES
from .environments import Failure
from .models import Job, Shapes, chosen, corpus_job, random_job
from .process import run_command
from .report import Report, Row

SUITE: dict[str, Shapes] = {
    "ppocrv4_det": {"x": (1, 3, 640, 640)},
    "ppocrv4_rec": {"x": (1, 3, 48, 320)},
    "ppocr_v2_cls": {"x": (6, 3, 48, 192)},
    "slanet_plus": {},
    "resnet50-pdmodel": {"x": (1, 3, 224, 224)},
    "picodet_s-pdmodel": {},
    "ppliteseg-pdmodel": {"x": (1, 3, 512, 512)},
    "ernie3_nano-pdmodel": {"input_ids": (1, 128), "token_type_ids": (1, 128)},
}
_IMAGE, _PAGE, _LINE = (1, 3, 224, 224), (1, 3, 640, 640), (1, 3, 48, 320)
# The corpus's other architectures, at sizes that they are used at.
WIDE: dict[str, Shapes] = {
    "ppocrv4_rec": {"x": (6, 3, 48, 424)},
    "ppocrv5_mobile_det-pir": {"x": _PAGE},
    "ppocrv5_mobile_rec-pir": {"x": _LINE},
    "ppocrv5_server_det-pir": {},  # On larger images its seeded weights make every engine differ.
    "ppocrv5_server_rec-pir": {"x": _LINE},
    "bigru_crf-pdmodel": {},
    "crnn-pdmodel": {},
    "cyclegan_resnet-pdmodel": {"x": (1, 3, 128, 128)},
    "faster_rcnn_r50_fpn-pdmodel": {},
    "gpt_greedy-pdmodel": {},
    "mobilenetv3_small-pdmodel": {"x": _IMAGE},
    "pphgnetv2_b0-pdmodel": {"x": _IMAGE},
    "pplcnet-pdmodel": {"x": _IMAGE},
    "resnet18-pdmodel": {"x": _IMAGE},
    "rtdetr_l-pdmodel": {},
    "segformer_b0-pdmodel": {"x": (1, 3, 256, 256)},
    "slanet-pdmodel": {},
    "svtr_lcnet-pdmodel": {"x": _LINE},
    "unet-pdmodel": {"x": (1, 3, 128, 128)},
    "vit_tiny-pdmodel": {},
    "yolov3_darknet53-pdmodel": {"image": (1, 3, 256, 256)},
}


def suite(args: Namespace, contest: Contest) -> Report:
    """Time eight models of the corpus beside every peer."""
    return _time_jobs(args, contest, [suite_job(args, name) for name in chosen(SUITE, args.rows)])


def wide(args: Namespace, contest: Contest) -> Report:
    """Time the corpus's other architectures beside every peer."""
    names = chosen(WIDE, args.rows)
    jobs = (corpus_job(args.corpus, name, WIDE[name], args.work) for name in names)
    return _time_jobs(args, contest, jobs)


def model(args: Namespace, contest: Contest) -> Report:
    """Time any model beside every peer."""
    folder = args.folder.resolve()
    if args.input:
        return _time_jobs(args, contest, [Job(folder, args.input.resolve())])
    return _time_jobs(args, contest, [random_job(folder, dict(args.shape), args.work)])


def suite_job(args: Namespace, name: str) -> Job:
    return corpus_job(args.corpus, name, SUITE[name], args.work)


def against_fastest(outcomes: Mapping[str, Outcome]) -> Row:
    """A column for each engine, then the fastest peer and its time over Oarlock's."""
    peer, peer_ms = fastest(outcomes, besides=OARLOCK)
    return {
        **{TITLES[name]: outcome for name, outcome in outcomes.items()},
        "Fastest peer": peer and TITLES[peer],
        "Speed-up": ratio(peer_ms, outcomes.get(OARLOCK, Outcome()).valid_ms),
    }


def _time_jobs(args: Namespace, contest: Contest, jobs: Iterable[Job]) -> Report:
    report = Report("Milliseconds a run. Speed-up is the fastest peer's time over Oarlock's.")
    peak = _fma_peak() if OARLOCK in args.engines else None
    for job in jobs:
        flops = _flops(job) if peak else None
        for threads in args.threads:
            outcomes = contest.hold_on(job, args.engines, threads, not args.dynamic_shapes)
            row: Row = {**job.heading, "Threads": threads, **against_fastest(outcomes)}
            if peak:
                gflops = ratio(flops and flops / 1e6, outcomes[OARLOCK].valid_ms)
                row["% of FMA peak"] = ratio(gflops, threads * peak / 100)
            report.add(row)
    report.summarize("Speed-up", report.rows)
    if peak:
        report.summary["FMA peak of one core, GFLOP/s"] = peak
    return report


def _fma_peak() -> float | None:
    code = "from oarlock.engines.native.peak import fma_peak_gflops; print(fma_peak_gflops())"
    try:
        return float(run_command(sys.executable, "-c", code))
    except Failure as failure:
        print(f"The FMA peak was not measured: {failure}", file=sys.stderr)
        return None


def _flops(job: Job) -> float | None:
    command = [sys.executable, "-m", "oarlock", "inspect", str(job.folder), "--json"]
    for name, shape in job.shapes.items():
        if not name.endswith(".lod"):
            command += ["--shape", f"{name}={','.join(map(str, shape))}"]
    try:
        flops: float | None = json.loads(run_command(*command))["flops"]
    except Failure as failure:
        print(f"The FLOPs of {job.folder.name} were not counted: {failure}", file=sys.stderr)
        return None
    return flops
