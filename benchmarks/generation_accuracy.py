"""Checkpoints against transformers: tokens, preprocessing, and what int8 costs a trained model."""

import math
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from .checkpoints import chat_tokens, regions, seeded_vl, smollm2, start, tokens_of
from .contest import Contest
from .process import Worker
from .report import Report

_ENGINES = ("Oarlock float32", "transformers float32")
_REQUESTS = ("What is the capital of France?", "Explain tides.", "Write a Python function to sort.")
_MOST_RISE = 2  # percent


def accuracy(args: Namespace, contest: Contest) -> Report:
    """Check tokens and preprocessing against transformers, and SmolLM2's perplexity in int8."""
    report = Report("Oarlock against transformers in float32. A check that fails is a warning.")

    def add(check: str, result: str, holds: bool) -> None:
        report.add({"Check": check, "Result": result})
        report.alarms += [] if holds else [f"{check}: {result}"]

    def compare(check: str, workers: list[Worker], batches: list[list[Any]], tokens: int) -> None:
        own, theirs = (
            [
                t
                for q in batches
                for row in w.call("generate", questions=q, tokens=tokens)[0]
                for t in row
            ]
            for w in workers
        )
        same = sum(a == b for a, b in zip(own, theirs))
        add(check, f"{same} of {len(theirs)} equal, {len(set(theirs))} distinct", own == theirs)

    threads = max(args.threads)
    with ExitStack() as stack:
        workers = [start(args, contest, n, seeded_vl(args), threads, stack)[0] for n in _ENGINES]
        pages = [p for p in args.pages.glob("*/*") if p.suffix in (".tiff", ".jpg", ".png")]
        error = max(_input_error(workers, page, args.work) for page in pages)
        add(f"inputs for {len(pages)} real pages", f"differ by {error:.1g} at most", error < 1e-6)
        compare("seeded PaddleOCR-VL's tokens", workers, [regions(args)[2:9:3]], 48)
    with ExitStack() as stack:
        workers = [start(args, contest, n, smollm2(), threads, stack)[0] for n in _ENGINES]
        compare("SmolLM2's tokens", workers, [[chat_tokens(r)] for r in _REQUESTS], 128)
    texts = [path.read_text("utf-8") for path in sorted(args.pages.glob("books/*.txt"))]
    plain, count = _perplexity(texts, "float32")
    for precision in ("bfloat16", "int8"):
        rise = 100 * (_perplexity(texts, precision)[0] / plain - 1)
        result = f"{rise:+.2f}% from {plain:.2f}, on {count:,} tokens"
        add(f"SmolLM2's perplexity in {precision}", result, rise < _MOST_RISE)
    return report


def _input_error(workers: list[Worker], page: Path, work: Path) -> float:
    saved = []
    for worker in workers:
        worker.call("save_generator_inputs", questions=[page], path=work / "inputs.npz")
        saved.append(dict(np.load(work / "inputs.npz")))
    own, theirs = saved
    return max(
        float(abs(own[name] - theirs[name]).max())
        if own[name].shape == theirs[name].shape
        else math.inf
        for name in ("input_ids", "attention_mask", "pixel_values", "image_grid_thw")
    )


def _perplexity(texts: list[str], precision: str) -> tuple[float, int]:
    import oarlock

    predictor, losses = oarlock.load(smollm2(), outputs=["logits"]).compile(precision=precision), []
    for ids in map(np.array, tokens_of(texts)):
        logits = predictor.run({"input_ids": ids[None]})[0][:-1]
        logits -= logits.max(axis=1, keepdims=True)
        losses += list(np.log(np.exp(logits).sum(axis=1)) - logits[range(len(logits)), ids[1:]])
    return math.exp(np.mean(losses)), len(losses)
