"""Markdown: CommonMark, with GitHub's tables and `$$` around formulas."""

from __future__ import annotations

import base64
import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from urllib.parse import quote

from PIL import Image

from oarlock.core.types import Array
from oarlock.pipeline.inputs.images import encode_png
from oarlock.pipeline.joining import joined
from oarlock.pipeline.outputs.exports.document import ExportTarget, OcrDocument
from oarlock.pipeline.outputs.exports.plain import failure_note, on_one_line
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.generated import LATEX
from oarlock.pipeline.postprocessing.geometry import crop
from oarlock.pipeline.postprocessing.table_grid import html_rows, text_grid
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
            paragraph["has_latex"] = paragraph.get("has_latex") or block.get("has_latex")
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
    kind, text, has_latex = block["type"], block["text"], block.get("has_latex", False)
    if kind == "heading":
        return _heading(text, block["level"], has_latex)
    if kind == "failure":
        return f"> {_escaped(text)}"
    if block.get("cells"):
        return _table(block["cells"], has_latex)
    if block.get("latex", "").strip():
        return f"$$ {_latex(block['latex'])} $$"
    if kind in ("figure", "formula") or (kind == "table" and not text):
        return f"![{_inline(text).replace(']', '&#93;')}]({cropper(block)})"
    if has_latex:
        text = LATEX.sub(lambda formula: on_one_line(formula[0]), text)
    return "\n\n".join(_escaped(row, has_latex) for row in text.split("\n") if row.strip())


def _paragraph(block: Decoded) -> str:
    """Only a bullet becomes Markdown's. A renderer would count a list's numbers afresh."""
    text, has_latex = block["text"], block.get("has_latex", False)
    if block["type"] == "list_item" and text[0] in BULLETS and text[1:].strip():
        return f"- {_escaped(text[1:], has_latex)}"
    return _escaped(text, has_latex)


def _heading(text: str, level: int, has_latex: bool = False) -> str:
    return "#" * level + " " + re.sub("#$", r"\\#", _inline(text, has_latex))


def _inline(text: str, has_latex: bool = False) -> str:
    return _around_formulas(text, has_latex, partial(_INLINE_MARKUP.sub, r"\\\g<0>"), _latex)


def _around_formulas(
    text: str, has_latex: bool, plain: Callable[[str], str], latex: Callable[[str], str]
) -> str:
    """Escapes the text and any formulas in it, each in its own way."""
    first, *rest = LATEX.split(on_one_line(text)) if has_latex else [on_one_line(text)]
    formulas = (latex(inline or display).strip() for inline, display in zip(rest[::3], rest[1::3]))
    marked = (f"${each}$" if each else "" for each in formulas)
    return plain(first) + "".join(each + plain(after) for each, after in zip(marked, rest[2::3]))


def _escaped(text: str, has_latex: bool = False) -> str:
    return _BLOCK_MARKUP.sub(r"\1\\", _inline(text, has_latex))


def _latex(latex: str) -> str:
    """Spaces mean nothing to LaTeX, and keep tags and links dead where no formulas are drawn."""
    latex = re.sub(r"\\.|\$", lambda found: found[0].rjust(2, "\\"), on_one_line(latex))
    return re.sub(r"<|\](?=[(\[:])", r"\g<0> ", latex)


def _table(cells: Sequence[Decoded], has_latex: bool) -> str:
    has_spans = any(cell["rowspan"] > 1 or cell["colspan"] > 1 for cell in cells)
    # A bar in a formula would part a Markdown table's cell.
    if has_spans or (has_latex and any("|" in cell["text"] for cell in cells)):
        rows = html_rows(cells, lambda text: _around_formulas(text, has_latex, _in_html, _in_html))
        return "\n".join(["<table>", *rows, "</table>"])
    head, *body = ([_inline(text, has_latex) for text in row] for row in text_grid(cells))
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))


def _in_html(text: str) -> str:
    return html.escape(text, quote=False).replace("$", "&#36;")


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
