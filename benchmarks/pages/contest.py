"""Both scores, seconds a page and peak memory, for each engine and each kind of page."""

import statistics
import tempfile
from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from PIL import Image

from ..contest import Contest
from ..documents import published_file
from ..environments import OWN, variables
from ..process import Worker
from ..report import Report
from .scores import order_score, word_score
from .truth import KnownPage, known_pages

OARLOCK, FAST = "Oarlock", "Oarlock --fast"
# Each engine's environment, and its name in the worker.
ENGINES = {
    OARLOCK: (OWN, "oarlock"),
    FAST: (OWN, "oarlock_fast"),
    "faster-paddle": ("ocr-peers", "faster_paddle"),
    "rapidocr on OpenVINO": ("ocr-peers", "rapidocr"),
}
MOST_WORDS_BEHIND, MOST_WORDS_LOST = 0.5, 0.3  # the best engine; by --fast
LEAST_ORDER = 90  # on multi-column pages
MOST_TIME, MOST_MEGABYTES = 12, 700  # for ten times the pixels


def _start(engine: str, contest: Contest, stack: ExitStack) -> Worker:
    environment, name = ENGINES[engine]
    python = contest.engines.environments.python(environment)
    worker = stack.enter_context(Worker([python], variables()))
    models = [published_file(contest, f"PP-OCRv6_{part}_small") for part in ("det", "rec")]
    worker.call("load_page_reader", name=name, models=models)
    return worker


def pages(args: Namespace, contest: Contest) -> Report:
    """Score and time OCR of real and typeset pages, beside faster-paddle and rapidocr."""
    report = Report(
        "PP-OCRv6 small, from each page's file to its text, on every core and with default "
        "settings, but no line classifier. Scores and seconds are means over the pages."
    )
    known = known_pages(args.pages, args.work / "pages")
    known = [page for page in known if not args.rows or page.kind in args.rows]
    texts: dict[tuple[str, KnownPage], str] = {}
    seconds: dict[tuple[str, KnownPage], list[float]] = defaultdict(list)
    with ExitStack() as stack:
        workers = {engine: _start(engine, contest, stack) for engine in ENGINES}
        for worker in workers.values():
            worker.call("read_page", path=known[0].path)
            worker.freeze()
        for page in known * args.rounds:
            for engine, worker in workers.items():
                texts[engine, page], taken = worker.call("read_page", path=page.path)
                seconds[engine, page].append(taken)
                worker.freeze()
        peaks = {engine: worker.call("memory")["peak"] for engine, worker in workers.items()}
    groups: dict[str, Sequence[KnownPage]] = {
        kind: [page for page in known if page.kind == kind] for kind in (p.kind for p in known)
    }
    for kind, group in {**groups, "all": known}.items():
        rows = {}
        for engine in ENGINES:
            rows[engine] = {
                "Pages": f"{len(group)} {kind}",
                "Engine": engine,
                "Words": statistics.mean(word_score(texts[engine, p], p.text) for p in group),
                "Order": statistics.mean(order_score(texts[engine, p], p.text) for p in group),
                "Seconds": statistics.mean(statistics.median(seconds[engine, p]) for p in group),
                "Peak MB": peaks[engine] if kind == "all" else None,
            }
            report.add(rows[engine])
        if max(row["Words"] for row in rows.values()) - rows[OARLOCK]["Words"] > MOST_WORDS_BEHIND:
            report.alarms.append(f"a peer gets more words right in {kind}")
        if rows[OARLOCK]["Words"] - rows[FAST]["Words"] > MOST_WORDS_LOST:
            report.alarms.append(f"--fast loses words in {kind}")
        if kind == "all":
            peer = min(row["Seconds"] for name, row in rows.items() if ENGINES[name][0] != OWN)
            report.summary |= {
                f"Speed-up of {n}": peer / rows[n]["Seconds"] for n in (OARLOCK, FAST)
            }
        if kind == "columns" and rows[OARLOCK]["Order"] < LEAST_ORDER:
            report.alarms.append("multi-column pages are out of order")
    return report


def growth(args: Namespace, contest: Contest) -> Report:
    """Measure the time and peak memory of OCR on a long image and on a tenth of it."""
    report = Report("PP-OCRv6 small on receipts, one below the other, 1,080 pixels wide.")
    tenth = Image.new("RGB", (1080, 3000), "white")
    for number, name in enumerate(("245", "318")):
        tenth.paste(Image.open(args.pages / "receipts" / f"{name}.jpg"), (150, 1650 * number))
    for count in (1, 10):
        image = Image.new("RGB", (tenth.width, count * tenth.height))
        for number in range(count):
            image.paste(tenth, (0, number * tenth.height))
        with ExitStack() as stack:
            image.save(path := Path(stack.enter_context(tempfile.TemporaryDirectory()), "long.png"))
            worker = _start(OARLOCK, contest, stack)
            runs = [worker.call("read_page", path=path) for _ in range(1 + args.rounds)][1:]
            report.add(
                {
                    "Height": image.height,
                    "Lines": len(runs[0][0].splitlines()),
                    "Seconds": statistics.median(taken for _, taken in runs),
                    "Peak MB": worker.call("memory")["peak"],
                }
            )
    short, long = report.rows
    report.summary["Time for ten times the pixels, as a ratio"] = long["Seconds"] / short["Seconds"]
    if long["Seconds"] > MOST_TIME * short["Seconds"] or long["Peak MB"] > MOST_MEGABYTES:
        report.alarms.append("the long image costs too much")
    return report
