"""A page's lines and regions as blocks, in reading order."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median

from oarlock.pipeline.direction import runs_right_to_left
from oarlock.pipeline.joining import joined
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.geometry import box_areas, box_around, box_corners
from oarlock.pipeline.tasks.ocr.order import Order, in_reading_order, leveled_lines
from oarlock.pipeline.tasks.orientation import lie_sideways
from oarlock.pipeline.tasks.structure.headings import add_headings, rank_headings
from oarlock.pipeline.tasks.structure.paragraphs import Paragraph, paragraphs_of
from oarlock.pipeline.tasks.structure.regions import FLOATS, PageRegion, line_boxes
from oarlock.pipeline.tasks.structure.rows import TextRow, text_rows

# The blocks that a paragraph may run on past.
BESIDE_THE_TEXT = ("table", "figure", "caption", "note", "header", "footer")

_HEADING_ROWS = 3
_TEXT_SHARE = 0.2  # of a figure's area. Its labels cover less
_OPERATOR = re.compile(r"[=<>+^_/|\\\u00b1\u00d7\u0391-\u03c9\u2190-\u22ff]")
_LONG_WORD = re.compile(r"[^\W\d]{4,}")

# Lines by their numbers, and the region that they lie in.
Group = tuple[PageRegion | None, list[int]]


class Arrangement:
    """The lines of an upright page, which come in the order that their places alone give."""

    def __init__(self, lines: Sequence[Decoded]) -> None:
        self._records, self.boxes = lines, line_boxes(lines)
        self._turns, self.lines = 0, []
        if lines:
            is_mirrored = bool(runs_right_to_left(line["text"] for line in lines))
            self._turns = int(lie_sideways(lines))
            self.lines = leveled_lines(lines, self._turns, is_mirrored)
            rises = sum(b.middle < a.middle for a, b in pairwise(self.lines))
            if self._turns and 2 * rises >= len(lines):  # The lines run upward.
                self._turns, self.lines = 3, leveled_lines(lines, 3, is_mirrored)
        self._height = median([line.height for line in self.lines] or [1])
        self._context = "\n".join(line["text"] for line in lines).lower()

    def in_models_order(self, regions: Sequence[PageRegion]) -> list[Group]:
        """A line in no region follows the region of the line before it."""
        owners = {line: region for region in regions for line in region.lines}
        strays: dict[PageRegion | None, list[int]] = {}
        before = None
        for line in range(len(self.lines)):
            if line in owners:
                before = owners[line]
            else:
                strays.setdefault(before, []).append(line)
        groups: list[Group] = [(None, strays.get(None, []))]
        for region in regions:
            lines = self._ordered(region.lines, "auto")
            if self.is_text(region):
                groups += [(region, [])] * (region.kind == "figure") + [(None, lines)]
            else:
                groups.append((region, lines))
            groups.append((None, strays.get(region, [])))
        return [(region, lines) for region, lines in groups if region or lines]

    def in_lines_order(self, regions: Sequence[PageRegion], order: Order) -> list[Group]:
        """For a model that gives no order. The lines tell paragraphs better than it does."""
        doubted = list(filter(self.is_text, regions))
        regions = [region for region in regions if region not in doubted]
        owners = {line: each for each in regions if each.kind != "text" for line in each.lines}
        places = [(owners.get(line), line) for line in range(len(self.lines))]
        if floats := [region for region in regions if region.kind in FLOATS]:
            # Each stands in the order as one line across its middle.
            items = [
                {**self._records[line], "place": (region, line)}
                for region, line in places
                if region not in floats
            ]
            for region in floats:
                left, top, right, bottom = region.box
                top = (top + bottom - self._height) / 2
                corners = box_corners([left, top, right, top + self._height])
                items.append({"corners": corners, "place": (region, -1)})
            places = [item["place"] for item in in_reading_order(items, order, self._turns)]
        for figure in (region for region in doubted if region.kind == "figure"):
            first = next((n for n, (_, line) in enumerate(places) if line in figure.lines), 0)
            places.insert(first, (PageRegion("figure", figure.box), -1))
        groups: list[Group] = []
        for region, run in groupby(places, key=lambda place: place[0]):
            if region is None:
                groups.append((None, [line for _, line in run]))
            elif all(region is not earlier for earlier, _ in groups):
                groups.append((region, region.lines))
        return groups

    def blocks(self, groups: Sequence[Group], has_headings: bool = False) -> list[Decoded]:
        found = [each for group in groups for each in self._blocks_in(*group)]
        body = [each for each in found if each[0]["type"] not in BESIDE_THE_TEXT]
        if has_headings:
            add_headings(body)
            rank_headings([block for block, _ in body], self.lines)
        _link([(block, None if block["type"] == "heading" else each) for block, each in body])
        return [block for block, _ in found]

    def _blocks_in(
        self, region: PageRegion | None, numbers: Sequence[int]
    ) -> Iterator[tuple[Decoded, Paragraph | None]]:
        kind = region.kind if region else "text"
        if kind in ("table", "listing"):
            numbers = self._ordered(numbers, "rows")
        lines = [self.lines[number] for number in numbers]
        rows = text_rows(lines)
        if region and kind in FLOATS:
            box = region.box.round().astype(int).tolist()
            yield self._block(kind, rows, wraps=False) | {"box": box}, None
        elif kind == "listing":
            yield from ((self._block("row", [row]), None) for row in rows)
        elif kind in ("title", "heading") and len(rows) <= _HEADING_ROWS:
            yield self._block("heading", rows) | {"level": 1 if kind == "title" else 2}, None
        elif kind in ("header", "footer") or (kind == "caption" and len(rows) <= _HEADING_ROWS):
            yield self._block(kind, rows), None
        else:
            for paragraph in paragraphs_of(lines):
                name = kind if kind in ("caption", "note") else paragraph.type
                yield self._block(name, paragraph.rows), paragraph

    def is_text(self, region: PageRegion) -> bool:
        """Whether a figure has more than labels, or a formula has words and no operator."""
        rows = text_rows([self.lines[number] for number in region.lines])
        if region.kind == "formula":
            text = " ".join(row.text for row in rows)
            return len("".join(_LONG_WORD.findall(text))) > 7 and not _OPERATOR.search(text)
        if region.kind != "figure":
            return False
        if any(row.is_running_text and row.letters > 30 for row in rows):
            return True
        covered = box_areas(self.boxes[region.lines]).sum()
        return bool(covered > _TEXT_SHARE * box_areas(region.box))

    def _block(self, kind: str, rows: Sequence[TextRow], wraps: bool = True) -> Decoded:
        numbers = [line.index for row in rows for line in row.lines]
        texts = [row.text for row in rows]
        box = box_around(self.boxes[numbers].reshape(-1, 2)).round().tolist() if numbers else []
        return {
            "type": kind,
            "box": list(map(int, box)),
            "text": joined(texts, self._context) if wraps else "\n".join(texts),
            "lines": numbers,
        }

    def _ordered(self, numbers: Sequence[int], order: Order) -> list[int]:
        items = [{**self._records[number], "number": number} for number in numbers]
        return [item["number"] for item in in_reading_order(items, order, self._turns)]


def _link(body: Sequence[tuple[Decoded, Paragraph | None]]) -> None:
    """Marks the parts of a paragraph. Those at the ends of the page are only candidates."""
    for (block, paragraph), (next_block, following) in pairwise(body):
        if paragraph and following and paragraph.runs_into(following):
            block["runs_on"] = next_block["continues"] = True
    for end, inner, key in ((0, 1, "continues"), (-1, -2, "runs_on")):
        parts = [body[end], body[inner]] if len(body) > 1 else body
        for block, paragraph in parts:
            if paragraph and (paragraph.may_run_on if end else paragraph.may_continue):
                if block is parts[0][0]:
                    block[key] = True
                elif end or paragraph.rows[0].starts_small:
                    block[key], parts[0][0]["type"] = True, "note"
                break
            # With no layout model, a page's number or its running head may stand in the way.
            if not (paragraph and len(paragraph.rows) == 1 and paragraph.type != "list_item"):
                break
            if end and not paragraph.rows[0].is_page_number:
                break
