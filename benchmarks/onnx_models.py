"""Paddle models that were published as ONNX, and a whole library that runs them."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from .contest import Contest, Entrant, paired_ratio
from .engines import OARLOCK, TITLES, Setup, file_setups
from .environments import OWN, variables
from .latency import suite_job
from .models import Job, chosen, corpus_feeds
from .process import Worker
from .report import Report, Row

# Each model's file in its wheel, its input, and the corpus model whose sample is tiled to that.
PUBLISHED = {
    "ppocrv6_det": ("PP-OCRv6_det_small.onnx", "x", (1, 3, 640, 640), "ppocrv4_det"),
    "ppocrv6_rec": ("PP-OCRv6_rec_small.onnx", "x", (1, 3, 48, 320), "ppocrv4_rec"),
    "layout_cdla": ("layout_cdla.onnx", "image", (1, 3, 800, 608), "ppocrv4_det"),
    "orientation": ("rapid_orientation.onnx", "x", (1, 3, 224, 224), "ppocrv4_det"),
}
PEERS = ("onnxruntime", "openvino")


def published(args: Namespace, contest: Contest) -> Report:
    """Time RapidAI's ONNX models beside ONNX Runtime and OpenVINO, in float32."""
    report = Report(
        "Milliseconds a run. Outputs are held to ONNX Runtime's. Speed-up is the median of each "
        "round's ratio of the faster peer's time to Oarlock's."
    )
    for name in chosen(PUBLISHED, args.rows):
        for threads in args.threads:
            with ExitStack() as stack:
                job, entrants = enter_published(args, contest, name, threads, stack)
                outcomes = contest.time(entrants)
            ratios = [paired_ratio(outcomes[peer], outcomes[OARLOCK]) for peer in PEERS]
            row: Row = {**job.heading, "Threads": threads}
            row |= {TITLES[engine]: outcome for engine, outcome in outcomes.items()}
            report.add(row | {"Speed-up": min(filter(None, ratios), default=None)})
    report.summarize("Speed-up", report.rows)
    return report


def enter_published(
    args: Namespace, contest: Contest, name: str, threads: int, stack: ExitStack
) -> tuple[Job, dict[str, Entrant]]:
    path, job = _published_job(args, contest, name)
    ways = {peer: list(file_setups(peer, job, path, True)) for peer in PEERS}
    expected = contest.enter_unchecked(ways[PEERS[0]][-1], threads, stack).outputs
    ways = {OARLOCK: [Setup(job, OWN, "oarlock", {"path": path})], **ways}
    return job, {n: contest.enter(way, threads, stack, expected) for n, way in ways.items()}


def published_file(contest: Contest, name: str) -> Path:
    environment = contest.engines.environments.python("onnx-models").parent.parent
    (path,) = environment.glob(f"lib/*/site-packages/rapid*/models/{PUBLISHED[name][0]}")
    return path


def _published_job(args: Namespace, contest: Contest, name: str) -> tuple[Path, Job]:
    _, input_name, shape, lender = PUBLISHED[name]
    folder = args.work / name
    folder.mkdir(exist_ok=True)
    sample = next(corpus_feeds(args.corpus, lender, {"x": shape}))["x"]
    np.savez(folder / "input.npz", **{input_name: sample})
    return published_file(contest, name), Job(folder, folder / "input.npz")


def round_trip(args: Namespace, contest: Contest) -> Report:
    """Time Oarlock on paddle2onnx's files beside the Paddle models that they came from."""
    report = Report("Milliseconds a run. Cost is the median of each round's ratio of the two.")
    for name in args.rows or ("ppocrv4_det", "ppocrv4_rec"):
        job = suite_job(args, name)
        paths = {"Oarlock": job.folder, "Oarlock from ONNX": contest.engines.paddle2onnx_file(job)}
        entries = {n: [Setup(job, OWN, "oarlock", {"path": path})] for n, path in paths.items()}
        for threads in args.threads:
            outcomes = contest.hold(entries, threads)
            cost = paired_ratio(*reversed(outcomes.values()))
            report.add({**job.heading, "Threads": threads, **outcomes, "Cost": cost})
    return report


def page(args: Namespace, contest: Contest) -> Report:
    """Time rapidocr on a page, on ONNX Runtime and unchanged under `oarlock exec --onnxruntime`."""
    image = (args.image or args.corpus / "page.png").resolve()
    python = contest.engines.environments.python("page-onnx")
    launchers = {"ONNX Runtime": [], "Oarlock": ["-m", "oarlock", "exec", "--onnxruntime"]}
    texts, entrants = [], {}
    with ExitStack() as stack:
        for title, launcher in launchers.items():
            worker = stack.enter_context(Worker([python, *launcher], variables()))
            texts.append(worker.call("load_onnx_ocr", image=image))
            worker.freeze()
            fault = None if texts[-1] == texts[0] else "its text is not what ONNX Runtime read"
            entrants[title] = Entrant(worker, None, fault)
        outcomes = contest.time(entrants, warm_up=False)
    row: Row = {"Image": image.name, "Lines": len(texts[0]), **outcomes}
    row["Share of the time"] = paired_ratio(outcomes["Oarlock"], outcomes["ONNX Runtime"])
    return Report("Milliseconds a page, with each engine's default thread count.", [row])
