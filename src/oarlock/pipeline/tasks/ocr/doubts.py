"""Signs that a page was not read well, and their likely cause."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.tasks.ocr.blocks import count_letters, is_wide
from oarlock.pipeline.tasks.orientation import lie_sideways

LOW_SCORE = 0.8
_NEARLY_ALL = 0.75
_LONG = 5  # a line's length over its height, from which its characters are worth counting
_FEWEST_CHARACTERS = 0.7  # to each height of a line's length; print has about two
_SURE_BOX = 0.7  # rules and rows of dashes score less
_MANY_UNREAD, _UNREAD_SHARE = 3, 0.2
_TURN = "give a line classifier, as `classifier=` or after `*then`, or `page_orientation=`"
_SCRIPT = (
    "The recognizer or its dictionary probably does not fit the script: "
    "use one that was trained for this language"
)


def warning_for(
    lines: Sequence[Decoded], read_upside_down: Callable[[Decoded], Decoded] | None
) -> str | None:
    """`read_upside_down` recognizes a line the other way up. A classifier leaves no need."""
    low = [line for line in lines if line["score"] < LOW_SCORE]
    long = [line for line in lines if _length(line) >= _LONG]
    if any(c.isalnum() for line in lines for c in line["text"]):
        long = [line for line in long if line["box_score"] >= _SURE_BOX]
    unread = [line for line in long if _is_unread(line)]
    if lines and len(low) >= _NEARLY_ALL * len(lines):
        doubted, cure = low, f"{_SCRIPT}, unless the page is illegible"
        sign = f"{len(low)} of {len(lines)} lines score below {LOW_SCORE}"
    elif unread and len(unread) >= min(_MANY_UNREAD, _UNREAD_SHARE * len(long)):
        doubted, cure = unread, _SCRIPT
        sign = f"{len(unread)} of {len(lines)} lines gave few characters or none"
    elif read_upside_down and lie_sideways(lines) and not _is_chinese_or_japanese(lines):
        return f"its lines run up or down, so their order may be wrong. To turn the page, {_TURN}"
    else:
        return None
    longest = sorted(doubted, key=_length)[-3:]
    turned = map(read_upside_down, longest) if read_upside_down else ()
    if 2 * sum(line["score"] >= LOW_SCORE and not _is_unread(line) for line in turned) > len(
        longest
    ):
        cure = f"They are upside down: {_TURN}"
    return f"{sign}. {cure}"


def _length(line: Decoded) -> float:
    """In heights of the line."""
    first, second, _, fourth = np.array(line["corners"]) @ (1, 1j)
    short, long = sorted((abs(second - first), abs(fourth - first)))
    return float(long / max(short, 1))


def _is_unread(line: Decoded) -> bool:
    """A recognizer takes letters that it does not know for blanks, and is sure of the rest."""
    text = line["text"]
    characters = count_letters(text) + sum(not (c.isalpha() or c.isspace()) for c in text)
    return bool(characters < _FEWEST_CHARACTERS * _length(line))


def _is_chinese_or_japanese(lines: Sequence[Decoded]) -> bool:
    text = "".join(line["text"] for line in lines)
    return 2 * sum(map(is_wide, text)) > len(text)
