"""What `oarlock ocr` gives besides text: word boxes, searchable PDFs, and a PDF's own text."""

import itertools
import json
import random
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..contest import Contest
from ..documents import published_file
from ..environments import Failure, variables
from ..process import megabytes
from ..report import Report
from .layouts import chinese
from .sheet import HEI, SANS, SERIF, SONG, WIDTH, Box, Sheet
from .truth import known_pages

LEAST_OVERLAP, LEAST_SHARE = 0.7, 95
LEAST_SPEEDUP = 20
MOST_GROWTH = 1.2


def _ocr(contest: Contest, *arguments: object) -> tuple[float, float]:
    """The seconds and the peak megabytes of the whole command, with PP-OCRv6 small."""
    command = [sys.executable, "-m", "oarlock", "ocr", *map(str, arguments)]
    for role, name in [
        ("detector", "PP-OCRv6_det_small"),
        ("classifier", "ch_ppocr_mobile_v2.0_cls_mobile"),
        ("recognizer", "PP-OCRv6_rec_small"),
    ]:
        command += [f"--{role}", str(published_file(contest, name))]
    start, peak = time.perf_counter(), 0.0
    with subprocess.Popen(command, env=variables(), stderr=subprocess.DEVNULL) as job:
        while job.poll() is None:
            peak = max(peak, megabytes(job.pid, "VmHWM"))
            time.sleep(0.02)
    if job.returncode:
        raise Failure(f"oarlock ocr failed on {arguments[0]}")
    return time.perf_counter() - start, peak


def _records(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def _prose(args: Namespace) -> Iterator[str]:
    texts = (path.read_text("utf-8") for path in sorted(args.pages.glob("books/*.txt")))
    return itertools.cycle(word for text in texts for word in text.split() if word.isascii())


def word_boxes(args: Namespace, contest: Contest) -> Report:
    """Compare each word's box with the one that it was drawn in."""
    report = Report(
        "The share of drawn words whose box has an intersection over union of 0.7 or more with one "
        "that OCR gives. A true box is as wide as the word's ink, and as high as its type."
    )
    words, characters = _prose(args), chinese(random.Random(0))
    for font, size, dpi in [
        *((SERIF, 11, 200), (SANS, 9, 150), (SERIF, 14, 300), (SANS, 20, 200)),
        *((SONG, 12, 200), (HEI, 10, 150)),
    ]:
        sheet = Sheet(font, dpi)
        source = characters if font in (SONG, HEI) else words
        sheet.prose(source, (60, 60, WIDTH - 60, 400), size, 1.4, justified=font == SERIF)
        sheet.save_scan(page := args.work / "words.png")
        _ocr(contest, page, "--words", "-o", saved := args.work / "words.jsonl")
        (record,) = _records(saved)
        corners = np.array([word["corners"] for line in record["lines"] for word in line["words"]])
        found = np.hstack([corners.min(axis=1), corners.max(axis=1)])
        overlaps = np.array([_overlaps(box, found).max() for box in sheet.word_boxes])
        share = 100 * float(np.mean(overlaps >= LEAST_OVERLAP))
        row = {"Font": font, "Points": size, "Dpi": dpi, "Words": len(overlaps)}
        report.add(row | {"Median overlap": float(np.median(overlaps)), "Share": share})
    total = sum(row["Words"] for row in report.rows)
    share = sum(row["Words"] * row["Share"] for row in report.rows) / total
    report.summary["Share of all the words"] = share
    if share < LEAST_SHARE:
        report.alarms.append("too many word boxes are off")
    return report


def _overlaps(box: Box, others: np.ndarray) -> np.ndarray:
    shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0)
    areas = np.prod(others[:, 2:] - others[:, :2], axis=1) + np.prod(np.subtract(box[2:], box[:2]))
    return shared.prod(axis=1) / (areas - shared.prod(axis=1))


def searchable(args: Namespace, contest: Contest) -> Report:
    """Read searchable PDFs back with pdftotext and PDFium, and check them with qpdf."""
    import pypdfium2

    from oarlock.pipeline.text import word_spans

    if not (shutil.which("pdftotext") and shutil.which("qpdf")):
        raise Failure("this needs pdftotext and qpdf: Debian's poppler-utils and qpdf")

    def bag(text: str) -> Counter:
        text = text.replace("\ufffe", "-\n")  # PDFium's mark for a hyphen at a line's end
        return Counter(text[start:stop] for start, stop in word_spans(text))

    report = Report("The recognized words that each reader gets back exactly, in %.")
    counts: dict[str, Counter] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as scratch:
        pages = known_pages(args.pages, args.work / "pages")[:: args.step]
        (inputs := Path(scratch, "in")).mkdir()
        for page in pages:
            shutil.copy(page.path, inputs)
        _ocr(contest, inputs, "-o", outputs := Path(scratch, "out"))
        records = {Path(r["input"]).name: r for r in _records(outputs / ".oarlock-pdf.jsonl")}
        for page in pages:
            pdf, record = outputs / f"{page.path.stem}.pdf", records[page.path.name]
            text = subprocess.check_output(["pdftotext", "-layout", pdf, "-"], encoding="utf-8")
            drawn, wanted = pypdfium2.PdfDocument(pdf)[0], bag(record["text"])
            scale = record["size"][0] / drawn.get_width() * (1 - 1e-6)
            pixels = drawn.render(scale, rev_byteorder=True).to_numpy()
            original = ImageOps.exif_transpose(Image.open(page.path)).convert("RGB")
            counts[page.kind].update(
                pages=1,
                words=wanted.total(),
                poppler=(wanted & bag(text)).total(),
                pdfium=(wanted & bag(drawn.get_textpage().get_text_range())).total(),
                same=int(np.array_equal(pixels, original)),
                valid=not subprocess.run(["qpdf", "--check", pdf], capture_output=True).returncode,
            )
    for kind, count in counts.items():
        shares = {name: 100 * count[name] / count["words"] for name in ("poppler", "pdfium")}
        row = {"Pages": f"{count['pages']} {kind}", "pdftotext": shares["poppler"]}
        checks = {"Same pixels": count["same"], "Pass qpdf": count["valid"]}
        report.add(row | {"PDFium": shares["pdfium"]} | checks)
        if min(shares.values()) < 99 or min(checks.values()) < count["pages"]:
            report.alarms.append(f"the PDFs of {kind} do not hold what they should")
    return report


def _save_typed(path: Path, words: Iterator[str], count: int) -> list[str]:
    """Pages of 48 lines in 11-point Times, below a rule. Returns their texts."""
    import pikepdf

    file, texts = pikepdf.new(), []
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Times-Roman"}
    font["/Encoding"] = "/WinAnsiEncoding"
    font = file.make_indirect(pikepdf.Dictionary({k: pikepdf.Name(v) for k, v in font.items()}))
    for _ in range(count):
        prose = " ".join(itertools.islice(words, 1000))
        lines = textwrap.wrap(prose, 90, break_on_hyphens=False)[:48]
        shown = " ".join(f"<{line.encode().hex()}> '" for line in lines)
        page = file.add_blank_page(page_size=(595, 842))
        page.add_resource(font, pikepdf.Name.Font, pikepdf.Name.F)
        content = f"60 790 475 0.5 re f BT /F 11 Tf 14.5 TL 60 780 Td {shown} ET"
        page.obj.Contents = file.make_stream(content.encode())
        texts.append("\n".join(lines))
    file.save(path)
    return texts


def text_layer(args: Namespace, contest: Contest) -> Report:
    """Time a born-digital PDF with its text layer, and with every page recognized."""
    report = Report("The whole command, to a .jsonl file.")
    texts = _save_typed(typed := args.work / "typed.pdf", _prose(args), args.count)
    saved = args.work / "typed.jsonl"
    _ocr(contest, typed, "--no-text-layer", "--pages", 1, "-o", saved)  # fills the kernel cache
    for flag in ("--text-layer", "--no-text-layer"):
        seconds, peak = _ocr(contest, typed, flag, "-o", saved)
        exact = sum(record["text"] == text for record, text in zip(_records(saved), texts))
        report.add({"Option": flag, "Exact pages": exact, "Seconds": seconds, "Peak MB": peak})
    taken, recognized = report.rows
    report.summary["Times as fast"] = speedup = recognized["Seconds"] / taken["Seconds"]
    if taken["Exact pages"] < args.count or (args.count >= 100 and speedup < LEAST_SPEEDUP):
        report.alarms.append("the text layer is not exact, or is slow")
    return report


def memory(args: Namespace, contest: Contest) -> Report:
    """Measure the peak memory of `oarlock ocr` on 10 scanned pages and on many, in each format."""
    report = Report("Peak MB of the whole command. A page is a noisy strip with three lines.")
    sheet = Sheet(SERIF, 150)
    sheet.prose(_prose(args), (20, 10, 300, 60), 11)
    with tempfile.TemporaryDirectory() as scratch:
        sheet.save_scan(drawn := Path(scratch, "page.png"))
        strip = Image.open(drawn).crop((0, 0, 660, 160))
        for count, suffix in itertools.product((10, args.count), ("pdf", "tif")):
            others = itertools.repeat(strip, count - 1)
            strip.save(f"{scratch}/{count}.{suffix}", save_all=True, append_images=list(others))
        _ocr(contest, drawn, "-o", f"{scratch}/warm.txt")  # Compiling has a peak of its own.
        pairs = [("tif", "pdf"), *(("pdf", kind) for kind in ("pdf", "txt", "jsonl", "md", "hocr"))]
        for source, kind in pairs:
            few, many = (
                _ocr(contest, f"{scratch}/{count}.{source}", "-o", f"{scratch}/out.{kind}")[1]
                for count in (10, args.count)
            )
            report.add({"From": source, "To": kind, "10 pages": few, f"{args.count:,} pages": many})
            if many > MOST_GROWTH * few:
                report.alarms.append(f"memory grows with the pages, from {source} to {kind}")
    return report
