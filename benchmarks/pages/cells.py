"""How many cells of real tables come out exactly right."""

import json
import re
import unicodedata
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path

import oarlock
from oarlock.pipeline.postprocessing.table_grid import grid_places

from ..contest import Contest
from ..documents import published_file
from ..report import Report

Cells = dict[tuple[int, int], str]  # by row and column


def cells(args: Namespace, contest: Contest) -> Report:
    """Count the exact cells that SLANet_plus and PP-OCRv6 small give on published tables."""
    report = Report(
        "A cell with text is exact if the same row and column has the same text, but for spaces, "
        "the kind of dash and Unicode's compatibility forms."
    )
    readers = [published_file(contest, f"PP-OCRv6_{part}_small") for part in ("det", "rec")]
    pipeline = oarlock.Pipeline(args.corpus / "trained" / "slanet_plus", *readers)
    for path, structure, truth in known_tables(args.pages):
        record = pipeline(path)
        found = comparable(record["cells"])
        report.add(
            {
                "Table": path.stem,
                "Same structure": grid_places(record["structure"]) == grid_places(structure),
                "Cells": len(truth),
                "Exact": sum(found.get(place) == text for place, text in truth.items()),
            }
        )
    exact, count = (sum(row[key] for row in report.rows) for key in ("Exact", "Cells"))
    report.summary["Exact cells, percent"] = 100 * exact / count
    return report


def known_tables(published: Path) -> Iterator[tuple[Path, list[str], Cells]]:
    for line in (published / "tables" / "truth.jsonl").read_text("utf-8").splitlines():
        table = json.loads(line)
        structure = table["html"]["structure"]["tokens"]
        texts = (
            "".join(token for token in cell["tokens"] if not re.fullmatch("</?[a-z]+>", token))
            for cell in table["html"]["cells"]
        )
        placed = (place | {"text": text} for place, text in zip(grid_places(structure), texts))
        yield published / "tables" / table["filename"], structure, comparable(placed)


def comparable(cells: Iterable[dict]) -> Cells:
    """Those with text."""
    texts = {(c["row"], c["column"]): unicodedata.normalize("NFKC", c["text"]) for c in cells}
    plain = {k: re.sub("[\u2010-\u2014\u2212]", "-", "".join(v.split())) for k, v in texts.items()}
    return {place: text for place, text in plain.items() if text}
