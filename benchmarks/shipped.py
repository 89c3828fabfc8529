"""ONNX files as they are shipped, quantized or optimized, beside ONNX Runtime on changing sizes."""

import random
import statistics
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .agreement import disagreement, l2_error
from .contest import Contest, Outcome, outputs_of, paired_ratio
from .engines import Setup, file_setups
from .environments import OWN, ROOT
from .first_results import DRAWS, Draw
from .models import Feed, Job, chosen, save_feeds
from .onnx_models import published_file
from .process import run_command
from .report import Report

MINILM, KOKORO = "Xenova/all-MiniLM-L6-v2", "onnx-community/Kokoro-82M-v1.0-ONNX"
OARLOCK, PEER = "Oarlock", "ONNX Runtime"
# A last bit moves a range, and so every integer after it. This limit only tells a broken run.
CHAOTIC = 0.25
PHASES = 0.01  # Kokoro takes sines of 10,000 radians, which float32 holds to 0.001.


def _tokens(corpus: Path, chance: random.Random) -> Feed:
    ids = np.array(
        [[101, *(chance.randint(2000, 8000) for _ in range(chance.randint(6, 126))), 102]]
    )
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}


def _phonemes(corpus: Path, chance: random.Random) -> Feed:
    ids = np.array([[0, *(chance.randint(43, 68) for _ in range(chance.randint(10, 40))), 0]])
    return {"input_ids": ids, "style": np.zeros((1, 256), "f"), "speed": np.ones(1, "f")}


class Shipped(NamedTuple):
    source: tuple[str, str] | str  # a repository and its file, or one of `PUBLISHED`
    tool: str | None
    draw: Draw
    l2_limit: float | None = None
    turn: int = 10  # inputs


MODELS = {
    "minilm-quantized": Shipped((MINILM, "onnx/model_quantized.onnx"), None, _tokens, CHAOTIC),
    "minilm-4-bit": Shipped((MINILM, "onnx/model.onnx"), "4-bit", _tokens),
    "minilm-optimized": Shipped((MINILM, "onnx/model.onnx"), "optimized", _tokens),
    "kokoro": Shipped((KOKORO, "onnx/model.onnx"), "steady", _phonemes, PHASES, 1),
    "ppocrv6_det-dynamic": Shipped("ppocrv6_det", "dynamic", DRAWS["ppocrv6_det"], CHAOTIC, 2),
    "ppocrv6_rec-dynamic": Shipped("ppocrv6_rec", "dynamic", DRAWS["ppocrv6_rec"], CHAOTIC),
}
_WARM_TURNS = 3


def speed(args: Namespace, contest: Contest) -> Report:
    """Time files from ONNX Runtime's tools, and Kokoro, on inputs of random sizes."""
    report = Report(
        f"Mean milliseconds a run, after {_WARM_TURNS} turns. Each input is run once. Error is the "
        "last one's relative L2 distance from ONNX Runtime's outputs."
    )
    for name in chosen(MODELS, args.rows):
        model, chance = MODELS[name], random.Random(0)
        path, count = _file(args, contest, name), (_WARM_TURNS + contest.rounds) * model.turn
        drawn = (model.draw(args.corpus, chance) for _ in range(count))
        feeds = save_feeds(drawn, args.work / f"{name}-sizes")
        for threads in args.threads:
            outcomes, error = _timed(contest, model, path, feeds, threads)
            gain = paired_ratio(outcomes[PEER], outcomes[OARLOCK])
            heading = {"Model": name, "Threads": threads}
            report.add({**heading, **outcomes, "Speed-up": gain, "Error": f"{error:.1e}"})
    report.summarize("Speed-up", report.rows)
    return report


def _file(args: Namespace, contest: Contest, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    source, tool = MODELS[name][:2]
    if isinstance(source, str):
        original = published_file(contest, source)
    else:
        original = Path(hf_hub_download(*source))
    if tool and not (args.work / f"{name}.onnx").exists():
        python = contest.engines.environments.python("runtime-tools")
        script = ROOT / "benchmarks/worker/ship.py"
        run_command(python, script, tool, original.resolve(), args.work / f"{name}.onnx")
    return args.work / f"{name}.onnx" if tool else original


def _timed(
    contest: Contest, model: Shipped, path: Path, feeds: list[Path], threads: int
) -> tuple[dict[str, Outcome], float]:
    job = Job(path, feeds[0])
    setups = {
        OARLOCK: Setup(job, OWN, "oarlock", {"path": path}),
        PEER: next(file_setups("onnxruntime", job, path, False)),
    }
    outcomes = {title: Outcome() for title in setups}
    with ExitStack() as stack:
        workers = {n: contest.enter_unchecked(x, threads, stack).worker for n, x in setups.items()}
        for turn, start in enumerate(range(0, len(feeds), model.turn)):
            for title, worker in workers.items():
                times = worker.call("time_feeds", paths=feeds[start : start + model.turn])
                worker.freeze()
                outcomes[title].turns_ms += [1000 * statistics.mean(times)] * (turn >= _WARM_TURNS)
        got, expected = (outputs_of(worker) for worker in workers.values())
    for outcome in outcomes.values():
        outcome.ms = statistics.mean(outcome.turns_ms)
    outcomes[OARLOCK].fault = disagreement(got, expected, model.l2_limit)
    return outcomes, l2_error(got, expected) or 0
