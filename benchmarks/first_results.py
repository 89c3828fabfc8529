"""Short-lived processes beside ONNX Runtime: the first result, and twelve new sizes."""

import compileall
import random
import tempfile
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from .agreement import disagreement
from .checkouts import LATEST_RELEASE, variables_for
from .contest import Contest, Outcome, outputs_of, paired_ratio
from .engines import Setup, file_setups
from .environments import OWN, ROOT
from .latency import SUITE
from .models import Feed, Job, chosen, corpus_feeds, corpus_job, save_feeds
from .onnx_models import published_file
from .report import Report

SIZES = 12
FIGURES = "first result", f"{SIZES} sizes", "exit"
PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
WARM, PEER = "Oarlock", "ONNX Runtime"
EMPTY, EARLIER = "Oarlock, empty cache", "Last release, empty cache"
Draw = Callable[[Path, random.Random], Feed]


def _image(lender: str, height: range, width: range) -> Draw:
    def draw(corpus: Path, chance: random.Random) -> Feed:
        shape = 1, 3, chance.choice(height), chance.choice(width)
        return next(corpus_feeds(corpus, lender, {"x": shape}))

    return draw


def _sentence(corpus: Path, chance: random.Random) -> Feed:
    shapes = dict.fromkeys(("input_ids", "token_type_ids"), (1, chance.randint(8, 128)))
    return next(corpus_feeds(corpus, "ernie3_nano-pdmodel", shapes))


def _phonemes(corpus: Path, chance: random.Random) -> Feed:
    """With no noise, so that engines can be compared."""
    ids = [chance.randint(3, 40) for _ in range(chance.randint(20, 128))]
    scales = np.array([0, 1, 0], "float32")
    return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}


DRAWS: dict[str, Draw] = {
    "ppocrv6_det": _image("ppocrv4_det", range(256, 961, 32), range(256, 961, 32)),
    "ppocrv6_rec": _image("ppocrv4_rec", range(48, 49), range(40, 1000)),
    "resnet50-pdmodel": _image("resnet50-pdmodel", range(160, 321), range(160, 321)),
    "ernie3_nano-pdmodel": _sentence,
    "piper": _phonemes,
}


def first_results(args: Namespace, contest: Contest) -> Report:
    """Time fresh processes to their first result, and to the last of twelve new sizes."""
    compileall.compile_dir(ROOT / "src", quiet=1)  # As pip does when it installs a package.
    threads = max(args.threads)
    report = Report(
        f"Milliseconds from the start of a process, with {threads} threads. The warm cache has "
        "seen one other size. Shares are medians of each round's."
    )
    for name in chosen(DRAWS, args.rows):
        chance, (own_file, onnx_file) = random.Random(0), _files(args, contest, name)
        feeds = (DRAWS[name](args.corpus, chance) for _ in range(SIZES + 1))
        seen, *unseen = save_feeds(feeds, args.work / f"{name}-sizes")
        job = Job(own_file, unseen[0])
        own = Setup(job, OWN, "oarlock", {"path": own_file})
        setups = {
            WARM: own,
            PEER: next(file_setups("onnxruntime", job, onnx_file, False)),
            EMPTY: own,
            EARLIER: replace(own, variables=variables_for(LATEST_RELEASE, args.work)),
        }
        times = _rounds(contest, setups, threads, seen, unseen[1:])
        for figure, outcomes in zip(FIGURES, times):
            shares = {
                "Share of its time": paired_ratio(outcomes[WARM], outcomes[PEER]),
                "Empty, over last release": paired_ratio(outcomes[EMPTY], outcomes[EARLIER]),
            }
            report.add({"Model": name, "Figure": figure, **outcomes, **shares})
    return report


def _files(args: Namespace, contest: Contest, name: str) -> tuple[Path, Path]:
    """What Oarlock reads, and what ONNX Runtime does."""
    if name in SUITE:
        job = corpus_job(args.corpus, name, SUITE[name], args.work)
        return job.folder, contest.engines.paddle2onnx_file(job)
    if name == "piper":
        from huggingface_hub import hf_hub_download

        return (Path(hf_hub_download(*PIPER)),) * 2
    return (published_file(contest, name),) * 2


def _rounds(
    contest: Contest, setups: dict[str, Setup], threads: int, seen: Path, others: list[Path]
) -> list[dict[str, Outcome]]:
    """The outcomes for each of the figures. The last results are held to the peer's."""
    figures: list[dict[str, Outcome]] = [defaultdict(Outcome) for _ in FIGURES]
    outputs, environments = {}, contest.engines.environments
    for _ in range(contest.rounds):
        for title, setup in setups.items():
            with tempfile.TemporaryDirectory() as cache:
                setup = replace(setup, variables=setup.variables | {"OARLOCK_CACHE_DIR": cache})
                if title == WARM:
                    with setup.spawn(environments, threads) as worker:
                        replace(setup, job=replace(setup.job, feed=seen)).load(worker, threads)
                        worker.finish()
                start = time.perf_counter()
                with setup.spawn(environments, threads) as worker:
                    setup.load(worker, threads)
                    figures[0][title].turns_ms.append(1000 * (time.perf_counter() - start))
                    worker.call("time_feeds", paths=others)
                    figures[1][title].turns_ms.append(1000 * (time.perf_counter() - start))
                    outputs[title] = outputs_of(worker)
                    worker.finish()
                    figures[2][title].turns_ms.append(1000 * (time.perf_counter() - start))
    for outcomes in figures:
        for title, outcome in outcomes.items():
            outcome.ms = contest.typical(outcome.turns_ms)
            outcome.fault = disagreement(outputs[title], outputs[PEER], None)
    return figures
