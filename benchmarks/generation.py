"""The speed and the memory of generation, beside llama.cpp and transformers."""

import statistics
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .checkpoints import chat_tokens, regions, seeded_vl, smollm2, start
from .contest import Contest
from .environments import Failure
from .process import Worker, megabytes
from .report import Report

INT8, LLAMA_CPP = "Oarlock int8", "llama.cpp Q8_0"
ENGINES = [INT8, "Oarlock bfloat16", "Oarlock float32", LLAMA_CPP]
ENGINES += ["transformers bfloat16", "transformers float32"]
_TOKENS = 100


def page(args: Namespace, contest: Contest) -> Report:
    """Time PaddleOCR-VL, with seeded weights, on twelve regions of 100 tokens each."""
    report = Report(
        f"Seconds from twelve PNG files to {_TOKENS} tokens for each, decoded together, after a "
        "warm-up on one. Memory is the process's peak, with loading."
    )
    _contest(args, contest, report, seeded_vl(args), regions(args), {}, prompt_counts=True)
    return report


def decoding(args: Namespace, contest: Contest) -> Report:
    """Time the decoding of one sequence, in seeded PaddleOCR-VL and in SmolLM2."""
    report = Report(f"Seconds for {_TOKENS} tokens after the first, for one sequence.")
    story = chat_tokens("Write a long story about a lighthouse keeper.")
    for name, folder, question in (
        ("PaddleOCR-VL", seeded_vl(args), regions(args)[0]),
        ("SmolLM2-135M", smollm2(), story),
    ):
        _contest(args, contest, report, folder, [question], {"Model": name}, prompt_counts=False)
    return report


def _contest(
    args: Namespace,
    contest: Contest,
    report: Report,
    folder: Path,
    questions: list[Any],
    heading: dict[str, str],
    prompt_counts: bool,
) -> None:
    engines = [
        name for name in ENGINES if name == INT8 or any(w in name for w in args.rows or [""])
    ]
    if args.llama_cpp is None and LLAMA_CPP in engines:
        engines.remove(LLAMA_CPP)
        report.alarms.append("llama.cpp was left out, since --llama-cpp was not given")
    for threads in args.threads:
        times: dict[str, list[float]] = {name: [] for name in engines}
        with ExitStack() as stack:
            workers = {}
            for name in engines:
                workers[name] = start(args, contest, name, folder, threads, stack)
                _seconds(workers[name][0], questions[:1], 8)
            for number in range(contest.rounds):
                for name in engines[:: -1 if number % 2 else 1]:
                    worker = workers[name][0]
                    before = 0 if prompt_counts else _seconds(worker, questions, 1)
                    whole = _seconds(worker, questions, _TOKENS + (not prompt_counts))
                    times[name].append(whole - before)
            for name in engines:
                ratios = (theirs / own for theirs, own in zip(times[name], times[INT8]))
                row = {
                    "Engine": name,
                    "Threads": threads,
                    "Seconds": statistics.median(times[name]),
                }
                row["Times int8's"] = statistics.median(ratios)
                row["Peak GB"] = megabytes(workers[name][1], "VmHWM") * 2**20 / 1e9
                report.add(heading | row)


def _seconds(worker: Worker, questions: list[Any], tokens: int) -> float:
    answers, seconds = worker.call("generate", questions=questions, tokens=tokens)
    worker.freeze()
    # Both models end and pad with tokens below 3. An answer that ended early took less work.
    if any(len(answer) != tokens or answer[-1] < 3 for answer in answers):
        raise Failure(f"an answer has fewer than {tokens} tokens")
    return seconds
