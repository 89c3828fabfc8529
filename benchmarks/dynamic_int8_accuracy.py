"""What `precision="int8"` costs trained models, on real pages and their text."""

import re
import statistics
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from .accuracy import dictionary
from .contest import Contest
from .latency import suite_job
from .onnx_models import published_file
from .pages.scores import words_of
from .quantize_accuracy import count_found
from .report import Report

PRECISIONS = ("float32", "int8")
MOST_POINTS_LOST = 0.3
_EMBEDDER = "Xenova/all-MiniLM-L6-v2"
_SENTENCES, _CROPS = 200, 10

Line = tuple[list[list[int]], str]  # its corners and its text


def accuracy(args: Namespace, contest: Contest) -> Report:
    """Score trained models in float32 and with precision="int8"; needs no peers."""
    report = Report("Each figure is a percentage.")
    receipts = dict(_receipts(args.pages))
    v4, labels = suite_job(args, "ppocrv4_rec").folder, dictionary(contest.engines.environments)
    v6_rec, v6_det = (published_file(contest, f"ppocrv6_{part}") for part in ("rec", "det"))
    v4_det, orienter = suite_job(args, "ppocrv4_det").folder, published_file(contest, "orientation")
    for model, measure, score in [
        ("PP-OCRv4 recognition", "characters right", lambda p: _read(v4, labels, receipts, p)),
        ("PP-OCRv6 recognition", "characters right", lambda p: _read(v6_rec, None, receipts, p)),
        ("PP-OCRv4 detection", "F1 of lines", lambda p: _detect(v4_det, receipts, p)),
        ("PP-OCRv6 detection", "F1 of lines", lambda p: _detect(v6_det, receipts, p)),
        ("Page orientation", "angles right", lambda p: _classify(orienter, args.pages, p)),
        ("all-MiniLM-L6-v2", "mean cosine with float32", lambda p: _embed(args.pages, p)),
    ]:
        full, small = map(score, PRECISIONS)
        report.add(
            {"Model": model, "Measure": measure, "float32": f"{full:.2f}", "int8": f"{small:.2f}"}
        )
        if full - small > MOST_POINTS_LOST:
            report.alarms.append(f"{model} loses {full - small:.2f} points")
    return report


def _receipts(pages: Path) -> Iterator[tuple[Path, list[Line]]]:
    for path in sorted(pages.glob("receipts/*.jpg")):
        rows = (
            row.split(",", 8) for row in path.with_suffix(".csv").read_text("utf-8").split("\n")
        )
        yield path, [(np.array(r[:8], int).reshape(4, 2).tolist(), r[8]) for r in rows if r[8:]]


def _read(
    model: Path, labels: Sequence[str] | None, receipts: dict[Path, list[Line]], precision: str
) -> float:
    from rapidfuzz.distance import Levenshtein

    from oarlock import Pipeline
    from oarlock.pipeline.postprocessing.text_boxes import cut_out

    read, wrong, total = Pipeline(model, task="text", labels=labels, precision=precision), 0, 0
    for path, lines in receipts.items():
        rgb = np.asarray(Image.open(path).convert("RGB"))
        for corners, text in lines:
            got = read(cut_out(rgb, corners, turn_tall=False))["text"]
            got, wanted = ("".join(words_of(each)) for each in (got, text))
            wrong, total = wrong + Levenshtein.distance(got, wanted), total + len(wanted)
    return 100 * (1 - wrong / total)


def _detect(model: Path, receipts: dict[Path, list[Line]], precision: str) -> float:
    from oarlock import Pipeline

    detect, matched, total = Pipeline(model, task="text-boxes", precision=precision), 0, 0
    for path, lines in receipts.items():
        found, wanted = detect(path)["lines"], [{"corners": corners} for corners, _ in lines]
        matched += count_found(wanted, found, least_overlap=0.5)
        total += len(found) + len(wanted)
    return 200 * matched / total


def _classify(model: Path, pages: Path, precision: str) -> float:
    """On parts of the scans, at each of the four angles."""
    from oarlock import load
    from oarlock.pipeline.tasks.orientation import PAGE_ANGLES, choose_orienter
    from oarlock.pipeline.tasks.stages import Predictors

    orienter = choose_orienter(load(model), PAGE_ANGLES)
    predictors = Predictors({orienter.stage: orienter.stage.compile("native", None, precision)}, 1)
    random, right = np.random.default_rng(0), []
    for path in sorted([*pages.glob("books/*.tiff"), *pages.glob("receipts/*.jpg")]):
        rgb = np.asarray(Image.open(path).convert("RGB"))
        side = min(rgb.shape[:2]) * 3 // 4
        for _ in range(_CROPS):
            top, left = (random.integers(size - side) for size in rgb.shape[:2])
            for turns in range(4):
                part = np.rot90(rgb[top : top + side, left : left + side], -turns)
                right.append(orienter.turns(predictors, part) == turns)
    return 100 * statistics.mean(right)


def _embed(pages: Path, precision: str) -> float:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    from oarlock import load

    model = load(hf_hub_download(_EMBEDDER, "onnx/model.onnx"))
    described = Tokenizer.from_file(hf_hub_download(_EMBEDDER, "tokenizer.json"))
    described.padding = None
    tokenizer = described.compile()
    prose = " ".join(path.read_text("utf-8") for path in sorted(pages.glob("books/*.txt")))
    predictors, cosines = [model.compile(precision=p) for p in ("float32", precision)], []
    for sentence in re.split(r"(?<=[.?!])\s+", prose)[:_SENTENCES]:
        ids = np.array([tokenizer.encode(sentence).ids])
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        full, small = (predictor.run(feed)[0][0].mean(axis=0) for predictor in predictors)
        cosines.append(float(full @ small / np.linalg.norm(full) / np.linalg.norm(small)))
    return 100 * statistics.mean(cosines)
