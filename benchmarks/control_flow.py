"""Ragged batches and row-wise branches."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from .contest import Contest, ratio
from .engines import OARLOCK
from .latency import against_fastest
from .models import Job, built_job, corpus_case, lay_out
from .report import Report, Row

SENTENCES = 32
PADDLES = ["paddle33", "paddle33-plain", "paddle26", "paddle26-plain", "paddle18-plain"]


def ragged_words(corpus: Path, random: np.random.Generator) -> dict[str, np.ndarray]:
    """An input for LAC's word segmenter."""
    offsets = np.cumsum([0, *random.integers(8, 48, SENTENCES)])
    known_words = [s.inputs["words"] for s in corpus_case(corpus, "lac_seg").samples()]
    return {"words": np.resize(np.concatenate(known_words), (offsets[-1], 1)), "words.lod": offsets}


def lac(args: Namespace, contest: Contest) -> Report:
    """Time LAC's word segmenter on a ragged batch beside Paddle Inference."""
    feed = ragged_words(args.corpus, np.random.default_rng(0))
    folder = lay_out(args.corpus, "lac_seg", args.work)
    np.savez(folder / "input.npz", **feed)
    job = Job(folder, folder / "input.npz")
    report = Report(
        f"Milliseconds for {SENTENCES} sentences, {len(feed['words'])} characters in all."
    )
    for threads in args.threads:
        outcomes = contest.hold_on(job, [OARLOCK, *PADDLES], threads, fixed_shapes=False)
        report.rows.append({"Model": "lac_seg", "Threads": threads, **against_fastest(outcomes)})
    return report


def if_else(args: Namespace, contest: Contest) -> Report:
    """Time an IfElse with two equal, heavy branches beside one branch on the whole batch."""
    report = Report("Milliseconds a run. Half of the rows take each branch.")
    for layer in ("conv", "fc"):
        jobs = {
            title: built_job(contest.engines.environments, args.work, f"{kind}-{layer}")
            for title, kind in [("Oarlock, IfElse", "ifelse"), ("Oarlock, one branch", "branch")]
        }
        for threads in args.threads:
            entries = {title: contest.engines.setups(OARLOCK, job) for title, job in jobs.items()}
            outcomes = contest.hold(entries, threads)
            row: Row = {"Branch": f"4 {layer} layers", "Threads": threads, **outcomes}
            row["Ratio"] = ratio(*(outcome.valid_ms for outcome in outcomes.values()))
            report.rows.append(row)
    return report


def loops(args: Namespace, contest: Contest) -> Report:
    """Time a loop that fills a buffer and one that grows a tensor, beside Paddle Inference."""
    import oarlock

    report = Report("Milliseconds a run, on rows of 32 numbers.")
    for name in ("fill", "grow"):
        folder = args.corpus.parent / "reported" / "loops" / name
        rows, count = (port.name for port in oarlock.load(folder).inputs)
        for turns in (300, 3000):
            feed = args.work / f"{name}-{turns}.npz"
            x = np.random.default_rng(0).uniform(-1, 1, (8, 32)).astype(np.float32)
            np.savez(feed, **{rows: x, count: np.array([turns], np.int64)})
            for threads in args.threads:
                engines = [OARLOCK, "paddle33-plain"]  # With oneDNN, Paddle is slower here.
                outcomes = contest.hold_on(Job(folder, feed), engines, threads, fixed_shapes=False)
                row: Row = {"Model": name, "Turns": turns, "Threads": threads}
                report.add(row | against_fastest(outcomes))
    return report
