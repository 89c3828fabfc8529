"""Whole pages to text: the errors, and the time beside rapidocr."""

from argparse import Namespace
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from .accuracy import dictionary
from .contest import Contest, Entrant, paired_ratio
from .environments import OWN, variables
from .models import corpus_job
from .process import Worker
from .report import Report, Row
from .typeset import page_of, save_pdf

MOST_WRONG = 0.01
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
