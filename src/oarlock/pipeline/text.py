"""What counts as a word."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence


def is_unspaced(character: str) -> bool:
    """Whether it is Chinese or Japanese, which have no spaces between words. Korean has."""
    if character < "\u2e80" or unicodedata.east_asian_width(character) not in "WF":
        return False
    return not unicodedata.name(character, "").startswith("HANGUL")


def word_spans(characters: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The start and the stop of each word. A Chinese or Japanese character is one by itself.

    Each of `characters` may have a space after it.
    """
    start = 0
    for index, character in enumerate(characters):
        is_space = not character.strip()
        is_alone = not is_space and is_unspaced(character[0])
        if is_space or is_alone:
            if start < index:
                yield start, index
            start = index + is_space
        if not is_space and (is_alone or character[-1].isspace()):
            yield start, index + 1
            start = index + 1
    if start < len(characters):
        yield start, len(characters)
