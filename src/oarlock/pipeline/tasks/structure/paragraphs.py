"""Rows of text as paragraphs. A row joins the one above only where that one had to wrap."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from oarlock.pipeline.joining import ends_in_hyphen, ends_sentence
from oarlock.pipeline.tasks.ocr.blocks import Line, is_wide
from oarlock.pipeline.tasks.structure.rows import BULLETS, TextRow, text_rows

# In heights of a line.
_LARGEST_STEP = 2.6  # as in double-spaced text
_INDENT = 0.55
_SLACK = 0.6  # how far a detector's box may be off
_LARGEST_GROWTH = 1.6
_PARAGRAPH_STEP = 1.3  # times the usual one
_NEAR = 5  # rows, among which a margin is looked for
_FIELD = re.compile(r"[^\s:\uff1a]{1,12}( \S{1,12}){0,2} ?[:\uff1a]")
_AMOUNT = re.compile(r"\d[.,]\d\d\W?[A-Z]{0,2}$|(\. ?){4}\s*\d+$")  # or a page, after leaders


@dataclass
class Paragraph:
    rows: list[TextRow]
    is_indented: bool = False
    is_full: bool = False  # its last row reaches the margin
    is_first: bool = False  # in its column, or after a gap

    @property
    def lines(self) -> list[Line]:
        return [line for row in self.rows for line in row.lines]

    @property
    def type(self) -> str:
        first = self.rows[0]
        return "row" if first.has_cells else "list_item" if first.has_marker else "paragraph"

    @property
    def is_prose(self) -> bool:
        return len(self.rows) > 1 and any(row.is_running_text for row in self.rows)

    @property
    def may_continue(self) -> bool:
        """Whether it starts as the rest of a paragraph would."""
        first = self.rows[0]
        if self.type != "paragraph" or not self.is_first:
            return False
        if first.starts_small:
            return first.is_running_text or ends_sentence(first.text)
        return not self.is_indented and (self.is_prose or ends_sentence(first.text))

    @property
    def may_run_on(self) -> bool:
        """Whether it stops at the margin, in the middle of a sentence."""
        last = self.rows[-1]
        return self.is_full and last.is_running_text and not ends_sentence(last.text)

    def runs_into(self, other: Paragraph) -> bool:
        """Whether `other`, at the top of a column or after a figure, is the rest of it."""
        last, first = self.rows[-1], other.rows[0]
        if not (self.may_run_on and other.may_continue and _are_alike(last, first)):
            return False
        # After a mere gap, or after what may be a heading, it takes a small letter to be sure.
        return first.starts_small or (self.is_prose and first.middle < last.middle)


def paragraphs_of(lines: Sequence[Line]) -> list[Paragraph]:
    columns = list(_columns(text_rows(lines)))
    pairs = (pair for column in columns for pair in pairwise(column) if pair[1].starts_small)
    step = median_low([(b.middle - a.middle) / a.height for a, b in pairs] or [_LARGEST_STEP])
    return [each for column in columns for each in _TextColumn(column, step).paragraphs()]


def _columns(rows: Sequence[TextRow]) -> Iterator[Sequence[TextRow]]:
    breaks = [n for n, pair in enumerate(pairwise(rows), 1) if not _is_below(*pair)]
    return (rows[start:stop] for start, stop in pairwise([0, *breaks, len(rows)]) if stop)


def _is_below(row: TextRow, following: TextRow) -> bool:
    step = (following.middle - row.middle) / max(row.height, following.height)
    # A short last line may end before the next paragraph's indent.
    faces = following.left < row.right + 3 * row.height and following.right > row.left
    return 0 < step < _LARGEST_STEP and faces


def _are_alike(row: TextRow, other: TextRow) -> bool:
    return max(row.height, other.height) < _LARGEST_GROWTH * min(row.height, other.height)


class _TextColumn:
    """Rows that stand one below the other."""

    def __init__(self, rows: Sequence[TextRow], usual_step: float) -> None:
        self._rows, self._usual_step = rows, usual_step  # in the page's prose, in heights of a line
        self._height = median_low(row.height for row in rows)
        self._rights = [row.right for row in rows]
        self._steps = [below.middle - row.middle for row, below in pairwise(rows)]

    def paragraphs(self) -> list[Paragraph]:
        rows = self._rows
        margin = min(row.left for row in rows[:3])
        is_indented = rows[0].left - margin > _INDENT * self._height
        is_full = self._room_after(0) < 0.2 * rows[0].width
        found = [Paragraph([rows[0]], is_indented, is_full, is_first=True)]
        for number, row in enumerate(rows[1:], 1):
            if self._belongs_to(found[-1], number):
                found[-1].rows.append(row)
            else:
                is_indented = row.left - margin > _INDENT * self._height
                found.append(Paragraph([row], is_indented, is_first=self._has_gap_before(number)))
            found[-1].is_full = self._room_after(number) < 0.2 * row.width
        return found

    def _belongs_to(self, paragraph: Paragraph, number: int) -> bool:
        above, row = self._rows[number - 1 : number + 1]
        if above.has_cells or row.has_cells or self._has_gap_before(number):
            return False
        if self._starts_item(paragraph, number) or self._are_entries(number):
            return False
        if row.is_page_number and row.left - above.left > 3 * self._height:
            return False
        room = self._room_after(number - 1) - row.first_word_width - _SLACK * self._height
        if row.starts_small or ends_in_hyphen(above.text):
            is_wordy = above.is_running_text or len(paragraph.rows) > 1 or row.is_running_text
            is_shifted = self._is_shifted(paragraph, number)
            return room < (0 if is_shifted else 0.25 * above.width) and (
                is_wordy or ends_in_hyphen(above.text)
            )
        if room > 0 or not _are_alike(above, row) or self._is_shifted(paragraph, number):
            return False
        if ends_sentence(above.text):  # The longest of several sentences only seems to be full.
            near = self._rows[max(number - _NEAR, 0) : number + _NEAR]
            if not any(e.is_running_text and not ends_sentence(e.text) for e in near):
                return False
        is_wordy = row.is_running_text and above.width > 0.85 * row.width
        return above.is_running_text or paragraph.is_prose or is_wordy

    def _has_gap_before(self, number: int) -> bool:
        steps = sorted(self._steps[max(number - 1 - _NEAR, 0) : number + _NEAR])
        # Wider rows, such as a table's, may outnumber the paragraph's own.
        usual = min(steps[len(steps) // 3], max(self._steps[: number - 1][-2:], default=steps[-1]))
        if number == 1 and ends_sentence(self._rows[0].text):  # Its own are in another column.
            usual = min(usual, self._usual_step * self._height)
        return self._steps[number - 1] > _PARAGRAPH_STEP * usual

    def _starts_item(self, paragraph: Paragraph, number: int) -> bool:
        """A dash or a number may also start a row in the middle of a sentence."""
        above, row = self._rows[number - 1 : number + 1]
        if not row.has_marker:
            return False
        if row.text[0] in BULLETS or paragraph.type == "list_item" or ends_sentence(above.text):
            return True
        following = self._rows[number + 1 : number + 3]
        return self._room_after(number - 1) > 3 * self._height or any(
            each.has_marker for each in following
        )

    def _are_entries(self, number: int) -> bool:
        """Of a form, a bill or a table of contents, each of which was read as one line."""
        above, row = self._rows[number - 1 : number + 1]
        if _FIELD.match(above.text) and _FIELD.match(row.text):
            return True
        near = self._rows[max(number - 2, 0) : number + 2]
        if above.text[-1].isdigit() and sum(each.text[-1].isdigit() for each in near) > 2:
            return True
        return bool(_AMOUNT.search(above.text[-20:]) and _AMOUNT.search(row.text[-20:]))

    def _is_shifted(self, paragraph: Paragraph, number: int) -> bool:
        """Whether an indent begins a paragraph here, or the end of a hanging one does."""
        above, row = self._rows[number - 1 : number + 1]
        shift = (row.left - above.left) / self._height
        if any(
            map(is_wide, row.text[:3])
        ):  # Its indent is two characters, and its punctuation half blank.
            shift /= 2
        if len(paragraph.rows) == 1:
            is_hanging = paragraph.type == "list_item" or not ends_sentence(above.text)
            return shift > _INDENT and not is_hanging
        return abs(shift) > _INDENT and (ends_sentence(above.text) or abs(shift) < 4)

    def _room_after(self, number: int) -> float:
        """To the margin, which may move in mid-sentence, as it does beside an image."""
        rights, right = self._rights, self._rights[number]
        sides = rights[max(number - _NEAR, 0) : number + 1], rights[number : number + _NEAR + 1]
        room = max(map(max, sides)) - right
        if room < self._height or ends_sentence(self._rows[number].text):
            return room
        ends = (sorted(side)[-3:] for side in sides if len(side) > 2)
        return min((c - right for a, _, c in ends if c - a < 2 * self._height), default=room)
