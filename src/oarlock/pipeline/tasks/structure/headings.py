"""The levels of a page's headings, and those that a layout model missed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from oarlock.pipeline.joining import ends_sentence
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.tasks.ocr.blocks import Line
from oarlock.pipeline.tasks.structure.paragraphs import Paragraph

# Times the height of the body's lines.
_HEADING_SIZE, _TITLE_SIZE = 1.3, 1.45
_SECTION_NUMBER = re.compile(r"\d{1,2}((?:\.\d{1,2})*)\.?(?=\s*[^\W\d])")


def add_headings(body: Sequence[tuple[Decoded, Paragraph | None]]) -> None:
    """A row that stands apart, above prose, and is large or has a section's number."""
    for (block, paragraph), (_, following) in pairwise(body):
        if not (paragraph and paragraph.is_first and len(paragraph.rows) == 1 and following):
            continue
        (row,), below = paragraph.rows, following.rows
        if row.has_cells or row.starts_small or row.letters < 4 or ends_sentence(row.text):
            continue
        is_large = row.height > _HEADING_SIZE * median(each.height for each in below)
        is_numbered = _SECTION_NUMBER.match(row.text) and row.width < 0.8 * below[0].width
        if following.is_prose and following.type == "paragraph" and (is_large or is_numbered):
            block |= {"type": "heading", "level": 2}


def section_level(heading: str) -> int | None:
    number = _SECTION_NUMBER.match(heading)
    return min(2 + number[1].count("."), 6) if number else None


def rank_headings(body: Sequence[Decoded], lines: Sequence[Line]) -> None:
    """By their numbers. Some models call the title a heading too, but it is first, and larger."""

    def size(block: Decoded) -> float:
        return float(median(lines[number].height for number in block["lines"]))

    headings = [block for block in body if block["type"] == "heading"]
    has_title = any(block["level"] == 1 for block in headings)
    for block in headings:
        if block["level"] > 1 and (level := section_level(block["text"])):
            block["level"] = level
        elif block is headings[0] and block in body[:2] and not has_title:
            usual = median(line.height for line in lines)
            if size(block) > max([_TITLE_SIZE * usual, *(1.15 * size(e) for e in headings[1:])]):
                block["level"] = 1
