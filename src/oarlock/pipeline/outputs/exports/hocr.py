"""hOCR 1.2, as XHTML: pages, areas, paragraphs, lines and words."""

from __future__ import annotations

import html
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from urllib.parse import quote

from oarlock._version import __version__
from oarlock.pipeline.outputs.exports.document import ExportTarget, OcrDocument
from oarlock.pipeline.outputs.exports.plain import on_one_line
from oarlock.pipeline.postprocessing import Decoded

_START = f"""<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE html>
<html xmlns="http://www.w3.org/1999/xhtml">
<head>
<title>OCR</title>
<meta http-equiv="Content-Type" content="text/html; charset=utf-8"/>
<meta name="ocr-system" content="oarlock {__version__}"/>
<meta name="ocr-capabilities" content="ocr_page ocr_carea ocr_par ocr_line ocrx_word ocr_photo ocrp_wconf"/>
</head>
<body>
"""  # noqa: E501


def write(documents: Iterable[OcrDocument], target: ExportTarget) -> None:
    with target.text() as file:
        file.write(_START)
        pages = ((document, record) for document in documents for record in document.records())
        for number, (document, record) in enumerate(pages, 1):
            file.writelines(_HocrPage(record, number).markup(document.name))
        file.write("</body>\n</html>\n")


class _HocrPage:
    def __init__(self, record: Decoded, number: int) -> None:
        self._record, self._number, self._ids = record, number, count(1)
        self._size = record.get("size", (0, 0))  # one that failed has none

    def markup(self, name: str) -> Iterator[str]:
        record = self._record
        # Readers split a title at every semicolon, even between quotes.
        image = re.sub('[;"]', lambda found: quote(found[0]), on_one_line(name))
        title = f'image "{image}"; bbox 0 0 {self._size[0]} {self._size[1]}'
        title += f"; ppageno {record.get('page', 1) - 1}"
        if dpi := round(record.get("dpi", 0)):
            title += f"; scan_res {dpi} {dpi}"
        yield f'<div class="ocr_page" id="page_{self._number}" title="{html.escape(title)}">\n'
        for block in record.get("blocks", ()):
            yield from self._block(block)
        yield "</div>\n"

    def _block(self, block: Decoded) -> Iterator[str]:
        if block["type"] == "figure":
            yield self._open("div", "ocr_photo", [block["box"][:2], block["box"][2:]]) + "</div>\n"
        if lines := [self._record["lines"][number] for number in block["lines"]]:
            points = [point for line in lines for point in line["corners"]]
            yield self._open("div", "ocr_carea", points) + self._open("p", "ocr_par", points) + "\n"
            yield from map(self._line, lines)
            yield "</p></div>\n"

    def _line(self, line: Decoded) -> str:
        words = line.get("words") or [line]
        # A word's corners start at its own top left, whichever way its line runs.
        (x, y), (next_x, next_y) = words[0]["corners"][0], words[0]["corners"][3]
        angle = 90 * round(math.degrees(math.atan2(next_x - x, next_y - y)) / 90) % 360
        points = [point for each in (line, *words) for point in each["corners"]]
        parts = [self._open("span", "ocr_line", points, f"; textangle {angle}" if angle else "")]
        rest = line["text"].strip()
        for word in words:
            # Chinese characters are words, but have no spaces between them.
            is_attached = len(parts) == 1 or rest.startswith(word["text"])
            rest = rest.partition(word["text"])[2]
            score = f"; x_wconf {round(100 * word['score'])}"
            start = self._open("span", "ocrx_word", word["corners"], score)
            text = html.escape(on_one_line(word["text"]), quote=False)
            parts.append(f"{'' if is_attached else ' '}{start}{text}</span>")
        return "".join(parts) + "</span>\n"

    def _open(self, tag: str, kind: str, points: Sequence[Sequence[float]], more: str = "") -> str:
        xs, ys = zip(*points)
        sides = zip((min(xs), min(ys), max(xs), max(ys)), (*self._size, *self._size))
        box = " ".join(str(min(max(round(side), 0), most)) for side, most in sides)
        name = f"{kind.partition('_')[2]}_{self._number}_{next(self._ids)}"
        return f'<{tag} class="{kind}" id="{name}" title="bbox {box}{more}">'
