"""Whole pages to text: the errors, the time beside rapidocr, and memory over many pages."""

import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from .accuracy import dictionary
from .contest import Contest, Entrant, paired_ratio
from .environments import OWN, Failure, variables
from .models import corpus_job
from .process import Worker, megabytes
from .report import Report, Row
from .typeset import page_of, save_pdf, save_scan

MOST_WRONG = 0.01
MOST_GROWTH = 1.10
# PaddleOCR's settings, and so Oarlock's. With rapidocr's own, lines are cut to other sizes.
SAME_BOXES = {"Det.unclip_ratio": 1.5, "Det.use_dilation": False, "Det.box_thresh": 0.6}
# Columns and angle.
LAYOUTS = [(1, 0), (1, 180), (1, 90), (1, 270), (2, 0), (2, 180), (2, 90), (3, 0)]


@dataclass(frozen=True)
class Reader:
    detector: Path
    classifier: Path
    recognizer: Path
    labels: tuple[str, ...] | None = None


def published_file(contest: Contest, name: str) -> Path:
    folder = contest.engines.environments.python("onnx-models").parent.parent
    (path,) = folder.glob(f"lib/*/site-packages/*/models/{name}.onnx")
    return path


def _version_4(args: Namespace, contest: Contest) -> Reader:
    names = "ppocrv4_det", "ppocr_v2_cls", "ppocrv4_rec"
    detector, classifier, recognizer = (args.corpus / "trained" / name for name in names)
    return Reader(detector, classifier, recognizer, dictionary(contest.engines.environments))


def _version_6(contest: Contest) -> Reader:
    """The models that rapidocr runs by default."""
    names = "PP-OCRv6_det_small", "ch_ppocr_mobile_v2.0_cls_mobile", "PP-OCRv6_rec_small"
    return Reader(*(published_file(contest, name) for name in names))


def errors(args: Namespace, contest: Contest) -> Report:
    """Count the wrong characters in a PDF of upright, turned and many-column pages."""
    from rapidfuzz.distance import Levenshtein

    import oarlock

    report = Report(
        "Characters wrong, in % of the page's wording in reading order, spaces and line ends "
        "included. Each page is named by its columns and its angle."
    )
    pages = [page_of(columns, angle, seed) for seed, (columns, angle) in enumerate(LAYOUTS)]
    truths = ["\n".join(line.text for line in page.lines) for page in pages]
    save_pdf(pages, pdf := args.work / "layouts.pdf")
    page_model = published_file(contest, "rapid_orientation")
    for title, reader in {"v4": _version_4(args, contest), "v6": _version_6(contest)}.items():
        for turner, then, page_orientation in [
            ("line classifier", [reader.classifier], None),
            ("page classifier", [], page_model),
        ]:
            pipeline = oarlock.Pipeline(
                reader.detector,
                *then,
                reader.recognizer,
                labels=reader.labels,
                page_orientation=page_orientation,
            )
            texts = [record["text"] for record in pipeline.map(pdf)]
            wrong = list(map(Levenshtein.distance, texts, truths))
            row: Row = {"PP-OCR": title, "Turned by": turner}
            for (columns, angle), count, truth in zip(LAYOUTS, wrong, truths, strict=True):
                row[f"{columns}, {angle}°"] = 100 * count / len(truth)
            share = sum(wrong) / sum(map(len, truths))
            report.add(row | {"All": 100 * share})
            if share >= MOST_WRONG:
                report.alarms.append(f"{title} with the {turner} has {share:.1%} wrong")
    return report


def speed(args: Namespace, contest: Contest) -> Report:
    """Time a page's file to its text by Pipeline, and by rapidocr on ONNX Runtime."""
    image = (args.image or args.corpus / "page.png").resolve()
    report = Report(
        "Milliseconds from the file to its text, on every core. Both run the same ONNX files and "
        "the line classifier, with the page at its own size. PP-OCRv4's are from paddle2onnx."
    )
    newer = _version_6(contest)
    detector, recognizer = (
        contest.engines.paddle2onnx_file(corpus_job(args.corpus, f"ppocrv4_{part}", {}, args.work))
        for part in ("det", "rec")
    )
    (keys := args.work / "keys.txt").write_text(
        "\n".join(dictionary(contest.engines.environments)), "utf-8"
    )
    for title, models, labels in [
        ("v4", [detector, newer.classifier, recognizer], keys),
        ("v6", [newer.detector, newer.classifier, newer.recognizer], None),
    ]:
        params = {"Det.model_path": models[0], "Rec.model_path": models[2], **SAME_BOXES}
        with ExitStack() as stack:
            pythons = map(contest.engines.environments.python, ("page-onnx", OWN))
            peer, own = (stack.enter_context(Worker([python], variables())) for python in pythons)
            expected = peer.call(
                "load_onnx_ocr", image=image, params=params | {"Rec.rec_keys_path": labels}
            )
            peer.freeze()
            lines = own.call("load_pipeline", models=models, labels=labels, image=image)
            own.freeze()
            fault = None if lines == expected else "its text is not what rapidocr read"
            entrants = {"rapidocr": Entrant(peer, None, None), "Oarlock": Entrant(own, None, fault)}
            outcomes = contest.time(entrants, warm_up=False)
        row: Row = {"PP-OCR": title, "Lines": len(expected), **outcomes}
        report.add(row | {"Share": paired_ratio(outcomes["Oarlock"], outcomes["rapidocr"])})
    return report


def memory(args: Namespace, contest: Contest) -> Report:
    """Measure the peak memory of `oarlock run` on a scanned PDF of few pages and of many."""
    report = Report("PP-OCRv4 with the line classifier, to a .jsonl file. The whole command.")
    reader = _version_4(args, contest)
    with tempfile.TemporaryDirectory() as scratch:
        typed, scan, labels, saved = (
            Path(scratch, name) for name in ("typed.pdf", "scan.pdf", "keys.txt", "out.jsonl")
        )
        labels.write_text("\n".join(reader.labels or ()), "utf-8")
        pages = [page_of(1 + seed % 2, 0, seed) for seed in range(5)]
        # Lines cost time, and it is the pages' pixels that could pile up.
        save_pdf([replace(page, lines=page.lines[::8]) for page in pages], typed)
        command = [sys.executable, "-m", "oarlock", "run", reader.detector, scan, "-o", saved]
        command += ["--then", reader.classifier, "--then", reader.recognizer, "--labels", labels]
        # The first run fills the kernel cache, since compiling has a peak of its own.
        for count in (1, args.count, 10 * args.count):
            save_scan(typed, count, scan)
            start, peak = time.perf_counter(), 0.0
            with subprocess.Popen(command, env=variables(), stderr=subprocess.DEVNULL) as job:
                while job.poll() is None:
                    peak = max(peak, megabytes(job.pid, "VmHWM"))
                    time.sleep(0.05)
            if job.returncode or saved.read_bytes().count(b"\n") != count:
                raise Failure(f"oarlock run failed on {count} pages")
            row = {"Pages": count, "File MB": os.path.getsize(scan) / 1e6, "Peak MB": peak}
            report.add(row | {"Seconds": time.perf_counter() - start})
    del report.rows[0]
    growth = report.rows[1]["Peak MB"] / report.rows[0]["Peak MB"]
    report.summary["Peak for ten times the pages, as a ratio"] = growth
    if growth > MOST_GROWTH:
        report.alarms.append("memory grows with the number of pages")
    return report
