"""Markdown: CommonMark, with GitHub's tables and `$$` around formulas."""

from __future__ import annotations

import base64
import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from urllib.parse import quote

from PIL import Image

from oarlock.core.types import Array
from oarlock.pipeline.inputs.images import encode_png
from oarlock.pipeline.joining import joined
from oarlock.pipeline.outputs.exports.document import ExportTarget, OcrDocument
from oarlock.pipeline.outputs.exports.plain import failure_note, on_one_line
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.geometry import crop
from oarlock.pipeline.postprocessing.table_grid import text_grid
from oarlock.pipeline.tasks.orientation import turned
from oarlock.pipeline.tasks.structure.arrangement import BESIDE_THE_TEXT
from oarlock.pipeline.tasks.structure.rows import BULLETS
from oarlock.staging import add_to_folder

# "]" is left alone, since some renderers take \[ with \] for a formula.
_INLINE_MARKUP = re.compile(
    r"[\\`*\[<|$~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|:(?=//)|(?<=www)\.|(?<=\S)@(?=\w)",
    re.IGNORECASE,
)
_BLOCK_MARKUP = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[#>]|[-+:](?:[-\s]|$)))")
_MOST_HELD = 20  # blocks that wait for a paragraph to end

# Gives the address of a block's image.
Cropper = Callable[[Decoded], str]


def write(documents: Iterable[OcrDocument], target: ExportTarget) -> None:
    with target.text() as file:
        parts = (part for document in documents for part in _parts(document, target))
        for number, part in enumerate(filter(None, parts)):
            file.write(f"\n{part}\n" if number else f"{part}\n")


def _parts(document: OcrDocument, target: ExportTarget) -> Iterator[str]:
    """A paragraph is held back, with any figures after it, until it is known to have ended."""
    if target.has_several:
        yield _heading(document.name, 1)
    paragraph: Decoded | None = None
    held: list[str] = []
    for block, cropper in _blocks(document, target):
        if paragraph and block.get("continues"):
            texts = paragraph["text"], block["text"]
            paragraph["text"] = joined(texts, f"{texts[0][-3000:]}\n{texts[1]}".lower())
        elif paragraph and block["type"] in BESIDE_THE_TEXT and len(held) < _MOST_HELD:
            held.append(_rendered(block, cropper))
        else:
            yield from (_paragraph(paragraph), *held) if paragraph else ()
            paragraph, held = None, []
            if block["type"] in ("paragraph", "list_item"):
                paragraph = dict(block)
            else:
                yield _rendered(block, cropper)
    yield from (_paragraph(paragraph), *held) if paragraph else ()


def _blocks(document: OcrDocument, target: ExportTarget) -> Iterator[tuple[Decoded, Cropper]]:
    page, is_open = 0, False
    for record in document.records():
        cropper = partial(_save_crop, cache(partial(document.pixels, record)), record, target)
        blocks = [e for e in record.get("blocks", ()) if e["type"] not in ("header", "footer")]
        if "error" in record:
            blocks = [{"type": "failure", "text": failure_note(record)}]
        is_open &= record.get("page") == page + 1
        page, is_first = record.get("page", 0), True
        for block in blocks:
            if block["type"] not in BESIDE_THE_TEXT:
                if is_first and not is_open:
                    block = block | {"continues": False}
                is_first, is_open = False, block.get("runs_on", False)
            yield block, cropper


def _rendered(block: Decoded, cropper: Cropper) -> str:
    kind, text = block["type"], block["text"]
    if kind == "heading":
        return _heading(text, block["level"])
    if kind == "failure":
        return f"> {_escaped(text)}"
    if block.get("cells"):
        return _table(block["cells"])
    if block.get("latex", "").strip():
        return _formula(block["latex"])
    if kind in ("figure", "formula") or (kind == "table" and not text):
        return f"![{_inline(text).replace(']', '&#93;')}]({cropper(block)})"
    return "\n\n".join(map(_escaped, text.split("\n")))


def _paragraph(block: Decoded) -> str:
    """Only a bullet becomes Markdown's. A renderer would count a list's numbers afresh."""
    text = block["text"]
    if block["type"] == "list_item" and text[0] in BULLETS and text[1:].strip():
        return f"- {_escaped(text[1:])}"
    return _escaped(text)


def _heading(text: str, level: int) -> str:
    return "#" * level + " " + re.sub("#$", r"\\#", _inline(text))


def _inline(text: str) -> str:
    return _INLINE_MARKUP.sub(r"\\\g<0>", on_one_line(text))


def _escaped(text: str) -> str:
    return _BLOCK_MARKUP.sub(r"\1\\", _inline(text))


def _formula(latex: str) -> str:
    """Spaces mean nothing to LaTeX, and keep tags and links dead where no formulas are drawn."""
    latex = re.sub(r"\\.|\$", lambda found: found[0].rjust(2, "\\"), on_one_line(latex))
    return "$$ " + re.sub(r"<|\](?=[(\[:])", r"\g<0> ", latex) + " $$"


def _table(cells: Sequence[Decoded]) -> str:
    if any(cell["rowspan"] > 1 or cell["colspan"] > 1 for cell in cells):
        return _html_table(cells)
    head, *body = ([_inline(text) for text in row] for row in text_grid(cells))
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))


def _html_table(cells: Sequence[Decoded]) -> str:
    def tag(cell: Decoded) -> str:
        spans = "".join(f' {key}="{cell[key]}"' for key in ("rowspan", "colspan") if cell[key] > 1)
        text = html.escape(on_one_line(cell["text"]), quote=False).replace("$", "&#36;")
        return f"<td{spans}>{text}</td>"

    rows = {row: "".join(map(tag, each)) for row, each in groupby(cells, lambda cell: cell["row"])}
    lines = (f"<tr>{rows.get(row, '')}</tr>\n" for row in range(max(rows) + 1))
    return f"<table>\n{''.join(lines)}</table>"


def _save_crop(
    pixels: Callable[[], Array], record: Decoded, target: ExportTarget, block: Decoded
) -> str:
    upright = turned(crop(pixels(), block["box"]), record.get("angle", 0) // 90)
    png = encode_png(Image.fromarray(upright))
    if target.path is None:
        return f"data:image/png;base64,{base64.b64encode(png).decode()}"
    name = f"page{record.get('page', 1)}-{block['type']}-{block['box'][0]}x{block['box'][1]}.png"
    path = add_to_folder(target.path, f"{target.path.stem}_figures", name, png)
    return quote(path.as_posix(), errors="surrogateescape")
