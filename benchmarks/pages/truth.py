"""Pages with their ground truth, by kind."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .layouts import typeset_pages


@dataclass(frozen=True)
class KnownPage:
    kind: str
    path: Path
    text: str


def known_pages(published: Path, work: Path) -> list[KnownPage]:
    """The `published` books, receipts and tables, and pages that are typeset under `work`."""
    pages = [*_books(published), *_receipts(published), *_tables(published)]
    prose = " ".join(page.text for page in pages if page.kind == "books").split()
    work.mkdir(parents=True, exist_ok=True)
    for kind, name, sheet in typeset_pages(prose):
        sheet.save_scan(path := work / f"{kind}-{name}.jpg")
        pages.append(KnownPage(kind, path, sheet.text))
    return pages


def _books(folder: Path) -> Iterator[KnownPage]:
    for path in sorted(folder.glob("books/*.tiff")):
        yield KnownPage("books", path, path.with_suffix(".txt").read_text("utf-8"))


def _receipts(folder: Path) -> Iterator[KnownPage]:
    for path in sorted(folder.glob("receipts/*.jpg")):
        rows = path.with_suffix(".csv").read_text("utf-8").splitlines()
        yield KnownPage("receipts", path, "\n".join(row.split(",", 8)[8] for row in rows if row))


def _tables(folder: Path) -> Iterator[KnownPage]:
    for line in (folder / "tables" / "truth.jsonl").read_text("utf-8").splitlines():
        table = json.loads(line)
        cells = [
            "".join(token for token in cell["tokens"] if not re.fullmatch("</?[a-z]+>", token))
            for cell in table["html"]["cells"]
        ]
        yield KnownPage("tables", folder / "tables" / table["filename"], " ".join(cells))
