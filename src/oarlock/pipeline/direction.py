"""Right-to-left text. A recognizer gives characters from the left, whatever their script."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from oarlock.pipeline.text import word_spans

_RIGHT_TO_LEFT = ("R", "AL")  # Unicode's bidirectional classes
_FIRST_RIGHT_TO_LEFT = "\u0590"
# In visual order, a Latin word and then a number that stands before right-to-left text.
_UNIT_AND_AMOUNT = re.compile(r"^\W*[A-Za-z]+ (?=[0-9][0-9.,]* [^\x00-\u058f])")
_MARK = "\u200f"  # an invisible right-to-left letter


def _letters(text: str) -> list[bool]:
    """For each character that has a direction of its own, whether that is right to left."""
    classes = map(unicodedata.bidirectional, text)
    return [kind != "L" for kind in classes if kind == "L" or kind in _RIGHT_TO_LEFT]


def runs_right_to_left(texts: Iterable[str]) -> bool | None:
    """By most of the words. None if they have no letters."""
    text = " ".join(texts)
    if not any(unicodedata.bidirectional(c) in _RIGHT_TO_LEFT for c in set(text)):
        return False if any(map(str.isalpha, text)) else None
    words = [letters[0] for letters in map(_letters, text.split()) if letters]
    return 2 * sum(words) >= len(words) if words else None


def in_logical_order(visual: str, on_right_to_left_page: bool | None = None) -> str:
    """A line whose two ends differ in direction takes its page's, or that of most of its words."""
    if max(visual, default="") < _FIRST_RIGHT_TO_LEFT or not any(
        unicodedata.bidirectional(c) in (*_RIGHT_TO_LEFT, "AN") for c in visual
    ):
        return visual
    # PaddleX uses this one of python-bidi's two implementations. Only it mirrors brackets.
    from bidi.algorithm import get_display  # type: ignore[import-untyped, unused-ignore]

    letters = _letters(visual) or [False]
    if letters[0] and letters[-1]:
        is_right_to_left = True
    elif letters[0] != letters[-1] and on_right_to_left_page is not None:
        is_right_to_left = on_right_to_left_page
    else:
        is_right_to_left = bool(runs_right_to_left([visual]))
    if is_right_to_left:
        # "10 USD" and "USD 10" look alike at the end of such a line. The first is the usual one.
        visual = _UNIT_AND_AMOUNT.sub(rf"\g<0>{_MARK}", visual)
    return str(get_display(visual, base_dir="R" if is_right_to_left else "L")).replace(_MARK, "")


def words_in_logical_order(words: list[dict[str, Any]], line: str) -> list[dict[str, Any]]:
    """Words in visual order, as they stand and are spelled in `line`, which is in logical order."""
    if max(line, default="") < _FIRST_RIGHT_TO_LEFT or not any(_letters(line)):
        return words
    left = words[::-1] if runs_right_to_left([line]) else list(words)
    ordered = []
    for start, stop in word_spans(line):
        letters = _bag(line[start:stop])
        if (
            word := next((each for each in left if _bag(each["text"]) == letters), None)
        ) is not None:
            left.remove(word)
            ordered.append(word | {"text": line[start:stop]})
    return ordered + [word | {"text": in_logical_order(word["text"])} for word in left]


def _bag(word: str) -> list[str]:
    return sorted(filter(str.isalnum, unicodedata.normalize("NFKD", word)))
